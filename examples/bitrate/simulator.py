"""Video streaming over simulated networks, for many sessions at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Policy = Callable[[Floats], NDArray[np.intp]]

BITRATES = np.array([0.3, 0.75, 1.2, 1.85, 2.85, 4.3])  # Mbit/s
CHUNKS, CHUNK_SECONDS, BUFFER_SECONDS, HISTORY = 32, 4.0, 16.0, 6
STALL_COST = 4.3
OBSERVATIONS = HISTORY + 4


def networks(rng: np.random.Generator, count: int, volatile_share: float) -> Floats:
    """Each trace's throughput in Mbit/s, for each chunk and for the `HISTORY` before them."""
    swing = np.where(rng.random(count) < volatile_share, rng.uniform(0.5, 0.8, count), rng.uniform(0.02, 0.12, count))
    drift = rng.normal(0, 0.06, (count, HISTORY + CHUNKS)).cumsum(axis=1)
    return np.asarray(np.exp(rng.normal(0.8, 0.6, (count, 1)) + drift + swing[:, None] * rng.normal(size=drift.shape)))


@dataclass
class Sessions:
    qoe: Floats
    """The mean over the chunks of the bitrate, less what stalls and switches cost."""
    observations: Floats
    """By session and chunk: the recent log throughputs, the buffer, its last change, the bitrate and the progress."""
    actions: NDArray[np.intp]


def play(policy: Policy, throughput: Floats) -> Sessions:
    """The last axis of `throughput` is time, and the others are sessions."""
    buffer, change, bitrate, qoe = (np.full(throughput.shape[:-1], start) for start in (CHUNK_SECONDS, 0, 0.3, 0.0))
    observations, actions, logs = [], [], np.log(throughput)
    for chunk in range(CHUNKS):
        player = [buffer / BUFFER_SECONDS, change / CHUNK_SECONDS, bitrate / 4, np.full_like(buffer, chunk / CHUNKS)]
        observations.append(np.concatenate([logs[..., chunk : chunk + HISTORY], np.stack(player, -1)], -1))
        actions.append(policy(observations[-1]))
        chosen = BITRATES[actions[-1]]
        download = CHUNK_SECONDS * chosen / throughput[..., chunk + HISTORY]
        qoe = qoe + chosen - STALL_COST * np.maximum(download - buffer, 0) - np.abs(chosen - bitrate)
        filled = np.minimum(np.maximum(buffer - download, 0) + CHUNK_SECONDS, BUFFER_SECONDS)
        buffer, change, bitrate = filled, filled - buffer, chosen
    return Sessions(qoe / CHUNKS, np.stack(observations, -2), np.stack(actions, -1))


def facts(sessions: Sessions) -> dict[str, Floats]:
    """What an operator would read off each state."""
    states = sessions.observations.reshape(-1, OBSERVATIONS)
    history, (buffer, change, _, progress) = states[:, :HISTORY], states[:, HISTORY:].T
    return {
        "throughput": np.exp(history.mean(axis=1)),
        "swing": history.std(axis=1),
        "trend": history[:, -2:].mean(axis=1) - history[:, :-2].mean(axis=1),
        "buffer": buffer * BUFFER_SECONDS,
        "buffer_change": change * CHUNK_SECONDS,
        "chunk": progress * CHUNKS,
    }
