"""The explainer in PyTorch: with the published settings, and with the shortest training that is about as good."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy

LEVELS = 3


def descend(optimizer: Any, loss: Callable[..., Any], inputs: Any, targets: Any, epochs: int, batch: int) -> None:
    for _ in range(epochs):
        for x, y in zip(inputs.split(batch), targets.split(batch), strict=True):
            optimizer.zero_grad()
            loss(x, y).backward()
            optimizer.step()


def train(embeddings: Any, actions: Any, scores: Any, is_published: bool) -> Callable[[Any], Any]:
    """Returns a function from embeddings to actions and their contributions."""
    torch.manual_seed(0)
    embeddings, actions, scores = torch.tensor(embeddings).float(), torch.tensor(actions).long(), torch.tensor(scores)
    levels = sum((scores >= scores.quantile(edge, dim=0)).long() for edge in (0.2, 0.6))
    inputs, width = embeddings.shape[1], LEVELS * scores.shape[1]
    if is_published:
        mapping = nn.Sequential(nn.Linear(inputs, 100), nn.ReLU(), nn.LayerNorm(100), nn.Linear(100, width))
        optimizer, epochs = torch.optim.SGD(mapping.parameters(), lr=0.005, momentum=0.25), (200, 500)
    else:
        mapping = nn.Sequential(nn.Linear(inputs, width))
        optimizer, epochs = torch.optim.AdamW(mapping.parameters(), lr=0.003, fused=True), (10, 20)
    mapping.append(nn.Unflatten(1, (LEVELS, -1)))
    output = nn.Linear(width, int(actions.max()) + 1)

    def concepts(x: Any) -> Any:
        return mapping(x).softmax(1).flatten(1).detach()

    def output_loss(x: Any, y: Any) -> Any:
        sparse = output.weight.abs().sum() + output.bias.abs().sum()
        return cross_entropy(output(x), y) + 1e-5 * (0.05 * output.weight.square().sum() + 0.95 * sparse)

    def explain(states: Any) -> tuple[Any, Any]:
        with torch.inference_mode():
            probabilities = concepts(torch.as_tensor(states).float())
            taken = output(probabilities).argmax(1)
            return taken.numpy(), (output.weight[taken] * probabilities).numpy()

    descend(optimizer, lambda x, y: cross_entropy(mapping(x), y), embeddings, levels, epochs[0], 100)
    adam = torch.optim.Adam(output.parameters(), lr=0.075, fused=True)
    descend(adam, output_loss, concepts(embeddings), actions, epochs[1], 200)
    return explain
