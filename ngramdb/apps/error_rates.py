"""The word error rates of an n-best list, and the weight and bonus that make the fewest errors.

A hypothesis's total is linear in three coefficients: those of its score, its probability and its
length. Only their ratio matters, so all the choices lie in two triangles, one for each sign of the
bonus. A hypothesis that loses to another at a triangle's corners loses everywhere in it, which
bounds the errors there. The most promising triangle is halved until none can do better.
"""

import heapq
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from ngramdb._util.arrays import Array, group_numbers, group_starts
from ngramdb.apps.rescoring import KALDI_ID, Nbest, Scored, Weights
from ngramdb.errors import InputError, few, option, require
from ngramdb.files.corpus import Corpus, read, varied
from ngramdb.files.json_lines import as_cell
from ngramdb.files.reader import has_columns
from ngramdb.files.records import Record, record_error
from ngramdb.results import ErrorRates
from ngramdb.settings import StrPath

References = StrPath | Mapping[Any, str] | Sequence[str]

_MOST_TRIANGLES = 50_000
_SMALLEST_SIDE = 1e-7  # where the ties of several groups coincide, halving would never end
_IMPOSSIBLE = -1e12  # stands for minus infinity, which a coefficient of 0 must cancel

_SPACES = re.compile(r"\s\s+")
_MARKER = re.compile(r"<\w+>|\[\w+\]")
_BRACKETED = re.compile(r"\(.+\)")
_DIGIT = re.compile(r"\d")


def error_rates(
    scored: Scored, nbest: Nbest, references: References, weights: Weights, tune: bool
) -> ErrorRates:
    """Return the error rates under some weights or, to `tune`, under the best ones."""
    numbers: dict[str, int] = {}
    names: list[Any] = []
    rows, texts = [], []
    for each, log10_prob in scored:
        if (number := numbers.setdefault(each.key, len(numbers))) == len(names):
            names.append(each.group)
        rows.append((number, each.score, log10_prob, len(each.text.split())))
        texts.append(each.text)
    true_texts = _references_for(names, references, nbest)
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


def _references_for(groups: list[Any], given: References, nbest: Nbest) -> list[str]:
    """Return each group's reference. Raise InputError for a group or reference that has no mate."""
    names = list(map(as_cell, groups))
    found = _read(given, nbest, names) if isinstance(given, str | os.PathLike) else given
    if isinstance(found, Mapping):
        texts = {as_cell(name): text for name, text in found.items()}
    else:
        texts = dict(zip(names, found, strict=False))
        if surplus := [n for n, text in enumerate(found, 1) if n > len(names) and text.strip()]:
            raise InputError(f"reference {surplus[0]:,} has no group, as there are {len(names):,}")
    if lacking := [name for name in names if name not in texts]:
        raise InputError(f"these groups have no reference: {few(lacking)}")
    if strays := sorted(texts.keys() - set(names)):
        raise InputError(f"these references have no group: {few(strays)}")
    require(all(isinstance(t, str) for t in texts.values()), f"{option('references')} must be text")
    return [texts[name] for name in names]


def _read(path: StrPath, nbest: Nbest, names: list[str]) -> dict[str, str] | list[str]:
    """Return a file's references by group if it names the groups, and otherwise in order."""
    corpus, column = read(path), nbest.group_column
    if isinstance(nbest.rows, Corpus):
        options = nbest.rows.options
        corpus = varied(corpus, encoding=options.encoding, errors=options.errors)
    if any(map(has_columns, corpus.files)):
        if column:
            is_headless = isinstance(nbest.rows, Corpus) and nbest.rows.options.no_header
            if is_headless:
                corpus, column = varied(corpus, no_header=True, text_column=("2",)), "1"
            return _by_group(varied(corpus, keep=(column,)), column)
        return [record.text for record in corpus]
    lines = [record.text for record in corpus]
    words = [line.split() for line in lines if line.split()]
    known = set(names)
    if words and all(_BRACKETED.fullmatch(each[-1]) and each[-1][1:-1] in known for each in words):
        return {each[-1][1:-1]: " ".join(each[:-1]) for each in words}  # sclite's `trn`
    first_words = [each[0] for each in words]
    names_groups = 2 * len(known.intersection(first_words)) > min(len(lines), len(names))
    if column and names_groups:
        files = [replace(file, format="kaldi") for file in corpus.files]
        return _by_group(varied(corpus, files, keep=(KALDI_ID,)), KALDI_ID)
    for ends in first_words, [each[-1] for each in words]:
        if _are_ids(ends):
            raise InputError(
                f"each line of {path} has an id, such as {ends[0]}, but the groups are named "
                f"{few(names, 2)}; make the ids match, or leave them out"
            )
    return lines


def _are_ids(words: list[str]) -> bool:
    """Return whether several words all differ and all hold a digit, as no sentences' would."""
    return len(set(words)) == len(words) > 2 and all(map(_DIGIT.search, words))


def _by_group(records: Iterable[Record], column: str) -> dict[str, str]:
    texts: dict[str, str] = {}
    for record in records:
        if not (name := as_cell(record.kept[column])):
            raise record_error(record, f"the row has no {column!r} to say which group it is for")
        if name in texts:
            raise record_error(record, f"the group {name} has a reference already")
        texts[name] = record.text
    return texts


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
