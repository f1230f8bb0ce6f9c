"""Finding the weight and bonus that make the fewest errors, by branch and bound.

A hypothesis's total is linear in three coefficients: those of its score, its probability and its
length. Only their ratio matters, so all the choices lie in two triangles, one for each sign of the
bonus. A hypothesis that loses to another at a triangle's corners loses everywhere in it, which
bounds the errors there. The most promising triangle is halved until none can do better.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, group_numbers, group_starts
from ngramdb.rescoring.choosing import Weights

_MOST_TRIANGLES = 50_000
_SMALLEST_SIDE = 1e-7  # where the ties of several groups coincide, halving would never end
_IMPOSSIBLE = -1e12  # stands for minus infinity, which a coefficient of 0 must cancel


class Hypotheses(NamedTuple):
    """The hypotheses by group. `features` has rows of scores, log10 probabilities and words."""

    groups: Array
    features: Array
    errors: Array

    def errors_under(self, weights: Weights) -> int:
        """Return the errors of the groups' winners."""
        starts = group_starts(self.groups[None])
        return int(self.errors.take(_winners(weights.total(*self.features), starts)).sum())


class _Triangle(NamedTuple):
    """Some choices, with the hypotheses of the groups whose errors still vary among them."""

    bound: int  # no choice here makes fewer errors
    number: int  # which breaks ties in favour of large triangles
    corners: Array
    places: Array
    settled: int  # the errors of the other groups


def best_weights(hypotheses: Hypotheses, start: Weights) -> Weights:
    """Return the weights with the fewest errors, in few digits. `start` wins a tie."""
    features, scales = _standardised(hypotheses)
    best, fewest, numbers = start, hypotheses.errors_under(start), count()
    everything = np.arange(len(hypotheses.errors))
    halves = [np.diag([1.0, 1.0, sign]) for sign in (1, -1)]
    waiting = [_Triangle(0, next(numbers), corners, everything, 0) for corners in halves]
    while waiting and waiting[0].bound < fewest and waiting[0].number < _MOST_TRIANGLES:
        _, _, corners, places, settled = heapq.heappop(waiting)
        groups, errors = hypotheses.groups.take(places), hypotheses.errors.take(places)
        starts, totals = group_starts(groups[None]), corners @ features.take(places, axis=1)
        leaders = _winners(totals.sum(axis=0), starts)
        # The newest corner is tried too, since it may lie where the weight or the bonus is 0.
        for point, chosen in (
            (corners.sum(axis=0), leaders),
            (corners[0], _winners(totals[0], starts)),
        ):
            if point[0] and settled + errors.take(chosen).sum() < fewest:
                _, lm_weight, word_bonus = (point / scales / (point[0] / scales[0])).tolist()
                weights = Weights(lm_weight / math.log(10), word_bonus)
                if (made := hypotheses.errors_under(weights)) < fewest:
                    best, fewest = weights, made
        owners = group_numbers(starts, len(places))
        rivals = leaders.take(owners)
        gains, is_earlier = totals - totals.take(rivals, axis=1), np.arange(len(places)) <= rivals
        may_win = ((gains > 0) | ((gains == 0) & is_earlier)).any(axis=0)
        least = np.minimum.reduceat(np.where(may_win, errors, errors.max()), starts)
        is_open = np.maximum.reduceat(errors * may_win, starts) > least
        bound, left = settled + int(least.sum()), places[may_win & is_open.take(owners)]
        for half in _halves(corners) if bound < fewest and len(left) else ():
            triangle = _Triangle(
                bound, next(numbers), half, left, settled + int(least[~is_open].sum())
            )
            heapq.heappush(waiting, triangle)
    return best if best is start else _shortest(hypotheses, best, fewest)


def _standardised(hypotheses: Hypotheses) -> tuple[Array, Array]:
    """Return the features less each group's first, over their usual sizes, and those sizes."""
    features = np.maximum(hypotheses.features, _IMPOSSIBLE)
    firsts = group_starts(hypotheses.groups[None]).take(hypotheses.groups)
    features -= features.take(firsts, axis=1)
    scales = np.array([np.median(np.abs(row[row != 0])) if row.any() else 1 for row in features])
    return features / scales[:, None], scales


def _winners(totals: Array, starts: Array) -> Array:
    """Return the place of each group's highest total. The first wins a tie."""
    highest = np.maximum.reduceat(totals, starts).take(group_numbers(starts, len(totals)))
    best = np.flatnonzero(totals == highest)
    return best.take(best.searchsorted(starts))


def _halves(corners: Array) -> Iterator[Array]:
    """Yield the two halves of a triangle, each with the new corner first, unless it is tiny."""
    kept, first, second = corners
    if np.abs(first - second).max() > _SMALLEST_SIDE:
        yield from (np.array([(first + second) / 2, kept, end]) for end in (first, second))


def _shortest(hypotheses: Hypotheses, weights: Weights, errors: int) -> Weights:
    """Return some weights rounded to the fewest digits that make no more errors."""
    for digits in range(1, 16):
        rounded = Weights(*(float(f"{value:.{digits}g}") for value in vars(weights).values()))
        if hypotheses.errors_under(rounded) <= errors:
            return rounded
    return weights
