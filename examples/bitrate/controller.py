"""A small neural bitrate controller, trained by evolution strategies."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from simulator import BITRATES, OBSERVATIONS, Floats, play

WIDTHS = [OBSERVATIONS, 24, 24, 1]
PAIRS, TRACES_PER_STEP, NOISE, RATE = 32, 32, 0.05, 0.015


@dataclass
class Controller:
    layers: list[Floats]
    """Each has a row per input, and then the biases. A leading axis makes this a population."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Controller":
        return cls([rng.normal(0, 0.5 / inputs**0.5, (inputs + 1, outputs)) for inputs, outputs in pairwise(WIDTHS)])

    def embed(self, values: Floats) -> Floats:
        """The last hidden layer, which is what the explainer reads."""
        for layer in self.layers[:-1]:
            values = np.tanh(_dense(values, layer))
        return values

    def __call__(self, observations: Floats) -> NDArray[np.intp]:
        """The network gives the log of a bitrate, and the nearest on offer is taken."""
        wanted = _dense(self.embed(observations), self.layers[-1])
        return np.asarray(np.abs(wanted - np.log(BITRATES)).argmin(axis=-1))

    def trained(self, rng: np.random.Generator, traces: Floats, steps: int) -> "Controller":
        layers = self.layers
        for _ in range(steps):
            noises = [rng.normal(size=(PAIRS, *layer.shape)) for layer in layers]
            noises = [np.concatenate([noise, -noise]) for noise in noises]
            population = Controller([layer + NOISE * noise for layer, noise in zip(layers, noises, strict=True)])
            batch = rng.choice(traces, TRACES_PER_STEP)
            qoe = play(population, np.broadcast_to(batch, (2 * PAIRS, *batch.shape))).qoe.mean(axis=1)
            ranks = qoe.argsort().argsort() / (len(qoe) - 1) - 0.5
            layers = [
                layer + RATE / (NOISE * len(qoe)) * np.tensordot(ranks, noise, 1)
                for layer, noise in zip(layers, noises, strict=True)
            ]
        return Controller(layers)


def _dense(values: Floats, layer: Floats) -> Floats:
    return values @ layer[..., :-1, :] + layer[..., -1:, :]
