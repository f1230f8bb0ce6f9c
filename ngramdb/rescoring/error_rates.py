"""The word error rates of an n-best list, before and after rescoring."""

import re
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from ngramdb._util.arrays import group_starts
from ngramdb.errors import InputError, require
from ngramdb.messages import option
from ngramdb.rescoring.choosing import Scored, Weights
from ngramdb.rescoring.nbest import Nbest
from ngramdb.rescoring.references import References, references_for
from ngramdb.rescoring.weight_search import Hypotheses, best_weights
from ngramdb.results import ErrorRates

_SPACES = re.compile(r"\s\s+")
_MARKER = re.compile(r"<\w+>|\[\w+\]")


def require_references(references: References | None, tune: bool) -> None:
    """Raise ParameterError if there is tuning to do, and nothing to tune against."""
    require(
        not tune or references is not None, f"{option('tune', True)} needs {option('references')}"
    )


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
    true_texts = references_for(names, references, nbest)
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
    hypotheses = Hypotheses(table[0].astype(int), table[1:4], table[4].astype(int))
    if tune:
        weights = best_weights(hypotheses, weights)
    starts = group_starts(hypotheses.groups[None])
    first, oracle = hypotheses.errors.take(starts), np.minimum.reduceat(hypotheses.errors, starts)
    rates = (
        int(each) / words for each in (first.sum(), hypotheses.errors_under(weights), oracle.sum())
    )
    first_rate, rescored, oracle_rate = rates
    return ErrorRates(
        first_rate,
        rescored,
        oracle_rate,
        words,
        float(weights.lm_weight),
        float(weights.word_bonus),
    )


def _words(text: str) -> list[str]:
    """Return a text's words as jiwer finds them, to which a lone tab is part of a word."""
    return list(filter(None, _SPACES.sub(" ", text).strip().split(" ")))


def _in_capitals(texts: list[str]) -> bool:
    """Return whether some texts are all in capitals, apart from markers such as `<unk>`."""
    return _MARKER.sub("", " ".join(texts)).isupper()
