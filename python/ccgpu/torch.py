"""Layer sweeps over a PyTorch model that store no activations."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import torch

from ._engine import Backend
from ._inputs import listed
from ._moments import Moments

Pooling: TypeAlias = Literal["mean", "max", "first", "last", "positions"]


def sweep(
    model: torch.nn.Module,
    batches: Iterable[Any],
    layers: str | Iterable[str],
    *,
    pooling: Pooling = "mean",
    feature_axis: int | None = None,
    forward: Callable[[Any], object] | None = None,
    backend: Backend = "auto",
) -> dict[str, Moments]:
    """Runs the model on each batch, in evaluation mode, and returns the moments of each layer's output.

    Args:
        batches: A DataLoader, or any iterable of tensors, of (input, ...) tuples or of dicts of
            arguments. Positions where a dict's ``attention_mask`` is 0 are left out.
        layers: Names from ``model.named_modules()``.
        pooling: How tokens or pixels become a sample. With "positions", each is its own.
        feature_axis: By default 1 for images and volumes, and otherwise the last.
        forward: Runs the model on a batch, if it is called in another way.
    """
    modules, moments = dict(model.named_modules()), {name: Moments(backend) for name in listed(layers) or ()}
    if pooling not in get_args(Pooling):
        raise ValueError(f"pooling is {pooling!r}, but must be one of {get_args(Pooling)}")
    for name in moments.keys() - modules.keys():
        raise ValueError(
            f"the model has no layer {name!r}; the nearest are {difflib.get_close_matches(name, modules, cutoff=0)}"
        )
    mask: torch.Tensor | None = None
    seen: set[str] = set()

    def record(name: str, _module: torch.nn.Module, _inputs: object, output: Any) -> None:
        if name in seen:
            raise ValueError(f"the layer {name!r} runs more than once for a batch, so its outputs would be mixed")
        seen.add(name)
        while not isinstance(output, torch.Tensor):
            output = next(iter(output.values())) if isinstance(output, Mapping) else output[0]
        moments[name].update(_samples(output, mask, pooling, feature_axis), f"the output of {name!r}")

    with ExitStack() as undo, torch.no_grad():
        for module in modules.values():
            undo.callback(setattr, module, "training", module.training)
        for name in moments:
            undo.enter_context(modules[name].register_forward_hook(partial(record, name)))
        model.eval()
        for batch in batches:
            mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
            seen.clear()
            (forward or partial(_call, model))(batch)
            for name in moments.keys() - seen:
                raise ValueError(f"the layer {name!r} did not run")
    return moments


def _call(model: torch.nn.Module, batch: Any) -> object:
    device = next((parameter.device for parameter in model.parameters()), None)
    if isinstance(batch, Mapping):
        return model(**{key: value.to(device) if torch.is_tensor(value) else value for key, value in batch.items()})
    return model((batch[0] if isinstance(batch, list | tuple) else batch).to(device))


def _samples(output: torch.Tensor, mask: torch.Tensor | None, pooling: Pooling, axis: int | None) -> torch.Tensor:
    if output.ndim <= 2:
        return output.reshape(len(output), -1)
    values = output.movedim((1 if output.ndim > 3 else -1) if axis is None else axis, -1).flatten(1, -2)
    counts = torch.ones(values.shape[:2]) if mask is None else mask
    if counts.shape != values.shape[:2]:
        raise ValueError(
            f"attention_mask has shape {tuple(counts.shape)}, which does not fit an output of {tuple(output.shape)}"
        )
    counts = counts.to(values.device).bool()
    if pooling == "positions":
        return values[counts]
    if pooling == "mean":
        return values.masked_fill(~counts[..., None], 0).sum(1, dtype=torch.float32) / counts.sum(1, keepdim=True)
    if pooling == "max":
        return values.masked_fill(~counts[..., None], -torch.inf).amax(1)
    # The running count first reaches 1 at the first position that counts, and its maximum at the last.
    running = counts.cumsum(1)
    return values[torch.arange(len(values)), (running if pooling == "last" else running.clamp(max=1)).argmax(1)]
