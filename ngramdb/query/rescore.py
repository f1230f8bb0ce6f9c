"""Choosing among a recogniser's hypotheses."""

import copy
import json
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import tee

from ngramdb.errors import ParameterError
from ngramdb.inputs.corpus import Corpus
from ngramdb.inputs.records import Record, record_error
from ngramdb.inputs.texts import Texts, as_many
from ngramdb.messages import warn
from ngramdb.results import Hypothesis, Score


def rescore(
    score_many: Callable[[Iterable[Record]], Iterator[Score]],
    empty_log10_prob: float,
    nbest: Texts,
    group: str,
    score_column: str | None,
    lm_weight: float,
    word_bonus: float,
) -> list[Hypothesis]:
    """Each group's best row, as the groups first appear. The first wins a tie."""
    records, copies = tee(_rows(nbest, [group] if score_column is None else [group, score_column]))
    best: dict[str, Hypothesis] = {}
    words = unknown = 0
    for score, record in zip(score_many(copies), records, strict=True):
        words, unknown = words + (score.tokens or 1) - 1, unknown + (score.oovs or 0)
        log10_prob = empty_log10_prob if score.log10_prob is None else score.log10_prob
        total = word_bonus * len(record.text.split())
        if lm_weight:  # 0 × −∞ is no number
            total += lm_weight * log10_prob * math.log(10)
        if score_column is not None:
            total += _number(record, score_column)
        name = record.kept.get(group)
        if name is None or name == "":
            raise record_error(record, f"the row has no {group!r} to say which group it is in")
        key = json.dumps(name, sort_keys=True, default=str)
        if key not in best or total > best[key].total:
            best[key] = Hypothesis(name, record.text, total, log10_prob, record.line)
    if 2 * unknown > words:
        warn(f"the model lacks {unknown:,} of the {words:,} tokens; is their letter case the same?")
    return list(best.values())


def _rows(nbest: Texts, columns: list[str]) -> Iterator[Record]:
    many = as_many(nbest)
    if isinstance(many, Corpus):
        many = copy.copy(many)
        many.keep = columns
    for item in many:
        if not isinstance(item, Record):
            raise ParameterError("an n-best list is a table: give a Path, a Corpus or records")
        yield item


def _number(record: Record, column: str) -> float:
    value = record.kept.get(column)
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not number < math.inf:
        raise record_error(record, f"the score in {column!r} is not a number: {value!r}")
    return number
