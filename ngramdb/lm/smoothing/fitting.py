"""Maximising held-out likelihood."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ngramdb._util.arrays import Array

_GOLDEN = (math.sqrt(5) - 1) / 2
_MAX_ITERATIONS = 500
TOLERANCE = 1e-7  # a search ends when the mean log likelihood gains less


def log_likelihood(probabilities: Array) -> float:
    """Return the mean natural log of some probabilities, taking 0 as 1e-300."""
    return float(np.log(np.maximum(probabilities, 1e-300)).mean())


def maximise(
    function: Callable[[float], float], low: float, high: float, precision: float = 1e-4
) -> float:
    """Return where a function with one peak between `low` and `high` has it, by golden section."""
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_left, at_right = function(left), function(right)
    while high - low > precision:
        if at_left > at_right:
            high, right, at_right = right, left, at_left
            left = high - _GOLDEN * (high - low)
            at_left = function(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + _GOLDEN * (high - low)
            at_right = function(right)
    return (low + high) / 2


def converge(improve: Callable[[], float]) -> None:
    """Call `improve` until the log likelihood that it returns stops rising, up to a limit."""
    best = -math.inf
    for _ in range(_MAX_ITERATIONS):
        previous, best = best, improve()
        if best - previous < TOLERANCE:
            break


def mixture_weights(probabilities: Sequence[Array]) -> list[float]:
    """Return the mixture weights, found by EM, that make some words likeliest.

    `probabilities` has an array for each model, with its probability of each of the words.
    """
    parts = np.stack(probabilities)
    parts = parts[:, parts.any(axis=0)]  # no weights help a word that every model rules out
    weights = np.full(len(parts), 1 / len(parts))

    def improve() -> float:
        mixed = weights @ parts
        weights[:] *= (parts / mixed).mean(axis=1)
        return log_likelihood(mixed)

    if parts.size:
        converge(improve)
    return [float(weight) for weight in weights / weights.sum()]
