"""Choosing among a recogniser's hypotheses."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import NamedTuple, cast

from ngramdb._util.arguments import finite_number
from ngramdb.errors import ParameterError, require
from ngramdb.inputs.corpus import Corpus, varied
from ngramdb.inputs.records import Record, record_error
from ngramdb.inputs.texts import Item, Texts, as_many
from ngramdb.messages import option, warn
from ngramdb.results import Hypothesis, Score


class Winner(NamedTuple):
    """The best row of a group, with its place among all the rows."""

    place: int
    record: Record
    hypothesis: Hypothesis
    rows: int = 0  # in the group


def rescore(
    scored: Iterable[tuple[Item, Score]],
    empty_log10_prob: float,
    group: str,
    score_column: str | None,
    lm_weight: float,
    word_bonus: float,
) -> list[Winner]:
    """Return each group's best row, given the rows of `nbest_rows` with their scores.

    Groups come in the order in which they first appear, and the first row wins a tie. A blank
    hypothesis gets `empty_log10_prob`.
    """
    require(
        isinstance(word_bonus, Real) and math.isfinite(word_bonus),
        f"{option('word_bonus')} must be a finite number",
    )
    lm_weight = finite_number(lm_weight, "lm_weight")
    best: dict[str, Winner] = {}
    sizes: Counter[str] = Counter()
    words = unknown = 0
    for place, (record, score) in enumerate(cast(Iterable[tuple[Record, Score]], scored)):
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
        sizes[key] += 1
        if key not in best or total > best[key].hypothesis.total:
            hypothesis = Hypothesis(name, record.text, total, log10_prob, record.line)
            best[key] = Winner(place, record, hypothesis)
    if 2 * unknown > words:
        warn(f"the model lacks {unknown:,} of the {words:,} tokens; is their letter case the same?")
    return [winner._replace(rows=sizes[key]) for key, winner in best.items()]


def nbest_rows(
    nbest: Texts, group: str, score_column: str | None, whole_rows: bool
) -> Iterator[Record]:
    """Yield the rows of an n-best list, with the group and score columns kept."""
    many = as_many(nbest)
    if isinstance(many, Corpus):
        keep = (group,) if score_column is None else (group, score_column)
        many = varied(many, keep=keep, whole_rows=whole_rows)
    for item in many:
        if not isinstance(item, Record):
            raise ParameterError("an n-best list is a table: give a Path, a Corpus or records")
        yield item


def _number(record: Record, column: str) -> float:
    """Return the recogniser's score in a row, or raise `InputError` if it is no number."""
    value = record.kept.get(column)
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not number < math.inf:
        raise record_error(record, f"the score in {column!r} is not a number: {value!r}")
    return number
