"""The word error rates of an n-best list, and the weight and bonus that make the fewest errors.

A hypothesis's total is linear in three coefficients: those of its score, its probability and its
length. Only their ratio matters, so all the choices lie in two triangles, one for each sign of the
bonus. A hypothesis that loses to another at a triangle's corners loses everywhere in it, which
bounds the errors there. The most promising triangle is halved until none can do better.
"""

import heapq
import math
import re
from dataclasses import dataclass
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from ngramdb._util.arguments import finite_number
from ngramdb._util.arrays import Array, group_numbers, group_starts
from ngramdb.errors import InputError, option, require
from ngramdb.results import ErrorRates

_MOST_TRIANGLES = 50_000
_SMALLEST_SIDE = 1e-7  # where the ties of several groups coincide, halving would never end
_IMPOSSIBLE = -1e12  # stands for minus infinity, which a coefficient of 0 must cancel

_SPACES = re.compile(r"\s\s+")
_MARKER = re.compile(r"<\w+>|\[\w+\]")


@dataclass(frozen=True)
class Weights:
    """What the model's opinion and the number of words count for, beside a recogniser's score."""

    lm_weight: float
    word_bonus: float

    def __post_init__(self) -> None:
        require(
            isinstance(self.word_bonus, Real) and math.isfinite(self.word_bonus),
            f"{option('word_bonus')} must be a finite number",
        )
        finite_number(self.lm_weight, "lm_weight")

    def total(self, score: Any, log10_prob: Any, words: Any) -> Any:
        """Return a hypothesis's total, or an array of them."""
        total = self.word_bonus * words
        if self.lm_weight:  # 0 × −∞ is no number
            total = total + self.lm_weight * log10_prob * math.log(10)
        return total + score


def error_rates(
    rows: list[tuple[int, float, float, int]],
    texts: list[str],
    true_texts: list[str],
    weights: Weights,
    tune: bool,
) -> ErrorRates:
    """Return the error rates under some weights or, to `tune`, under the best ones.

    A hypothesis has a text, and a row of its group's number, score, log10 probability and words.
    """
    if _in_capitals(texts) != _in_capitals(true_texts):  # so one side can't show a word's case
        texts, true_texts = ([text.upper() for text in side] for side in (texts, true_texts))
    truths = list(map(_words, true_texts))
    if not (words := sum(map(len, truths))):
        raise InputError("the references have no words, so there is no error rate")
    errors = [
        Levenshtein.distance(_words(text), truths[row[0]])
        for row, text in zip(rows, texts, strict=True)
    ]
    table = np.column_stack([rows, errors]).T
    table = table.take(table[0].argsort(kind="stable"), axis=1)
    hypotheses = _Hypotheses(table[0].astype(int), table[1:4], table[4].astype(int))
    if tune:
        weights = _best_weights(hypotheses, weights)
    starts = group_starts(hypotheses.groups[None])
    fewest = np.minimum.reduceat(hypotheses.errors, starts)
    totals = hypotheses.errors[starts].sum(), hypotheses.errors_under(weights), fewest.sum()
    first, rescored, oracle = (int(total) / words for total in totals)
    lm_weight, word_bonus = float(weights.lm_weight), float(weights.word_bonus)
    return ErrorRates(first, rescored, oracle, words, lm_weight, word_bonus)


def _words(text: str) -> list[str]:
    """Return a text's words as jiwer finds them, to which a lone tab is part of a word."""
    return list(filter(None, _SPACES.sub(" ", text).strip().split(" ")))


def _in_capitals(texts: list[str]) -> bool:
    """Return whether some texts are all in capitals, apart from markers such as `<unk>`."""
    return _MARKER.sub("", " ".join(texts)).isupper()


class _Hypotheses(NamedTuple):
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
    corners: Array  # the newest first
    places: Array
    settled: int  # the errors of the other groups


def _best_weights(hypotheses: _Hypotheses, start: Weights) -> Weights:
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
        kept, *ends = corners
        if bound < fewest and len(left) and np.abs(ends[0] - ends[1]).max() > _SMALLEST_SIDE:
            settled += int(least[~is_open].sum())
            for end in ends:
                half = np.array([sum(ends) / 2, kept, end])
                heapq.heappush(waiting, _Triangle(bound, next(numbers), half, left, settled))
    return best if best is start else _shortest(hypotheses, best, fewest)


def _standardised(hypotheses: _Hypotheses) -> tuple[Array, Array]:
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


def _shortest(hypotheses: _Hypotheses, weights: Weights, errors: int) -> Weights:
    """Return some weights rounded to the fewest digits that make no more errors."""
    for digits in range(1, 16):
        rounded = Weights(*(float(f"{value:.{digits}g}") for value in vars(weights).values()))
        if hypotheses.errors_under(rounded) <= errors:
            return rounded
    return weights
