"""Reading n-best lists, choosing the best hypothesis of each group, and writing those."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from ngramdb._util.arguments import finite_number, whole_number
from ngramdb._util.outfiles import Guard, not_an_input, output_file
from ngramdb.errors import InputError, ParameterError, option, require
from ngramdb.files.corpus import Corpus, Item, paths_of, read, varied
from ngramdb.files.finding import split_extension
from ngramdb.files.json_lines import as_cell
from ngramdb.files.records import Record, record_error
from ngramdb.files.streams import with_lf
from ngramdb.results import Hypothesis, Written
from ngramdb.settings import StrPath

KALDI_ID = "id"
_RANK = re.compile(r"(?<=.)-\d+$")  # which ends a hypothesis's id
_NOT_BOTH = "give either {} or {}, not both"


class Candidate(NamedTuple):
    """One hypothesis, with the recogniser's own score and the record that it came from."""

    group: Any
    text: str
    score: float
    record: Record

    @property
    def key(self) -> str:
        """Return a text that is the same for all of a group, whatever the type of its name."""
        return json.dumps(self.group, sort_keys=True, default=str)


Scored = Iterable[tuple[Candidate, float]]  # each with the model's log10 probability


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


class Winner(NamedTuple):
    """The best hypothesis of a group, with its place among them all."""

    place: int
    record: Record
    hypothesis: Hypothesis
    rows: int = 0  # hypotheses in the group


def winners(scored: Scored, weights: Weights) -> Iterator[Winner]:
    """Yield each group's best, in the order in which the groups appear. The first wins a tie."""
    best: dict[str, Winner] = {}
    sizes: Counter[str] = Counter()
    for place, (each, log10_prob) in enumerate(scored):
        key, total = each.key, weights.total(each.score, log10_prob, len(each.text.split()))
        sizes[key] += 1
        if key not in best or total > best[key].hypothesis.total:
            hypothesis = Hypothesis(each.group, each.text, total, log10_prob, each.record.line)
            best[key] = Winner(place, each.record, hypothesis)
    yield from (winner._replace(rows=sizes[key]) for key, winner in best.items())


@dataclass(frozen=True)
class Nbest:
    """An n-best list, and the arguments of `Model.rescore` that say how it is laid out."""

    rows: Iterable[Item]
    group: str | None
    group_size: int | None
    score_column: str | None
    costs: StrPath | Sequence[StrPath] | None

    def __post_init__(self) -> None:
        if self.group_size is not None:
            whole_number(self.group_size, "group_size")
            require(self.group is None, _NOT_BOTH.format(option("group"), option("group_size")))
        if self.cost_files:
            both = _NOT_BOTH.format(option("score_column"), option("costs"))
            require(self.score_column is None, both)

    @property
    def cost_files(self) -> list[StrPath]:
        return [self.costs] if isinstance(self.costs, str | os.PathLike) else list(self.costs or ())

    @property
    def is_kaldi(self) -> bool:
        return isinstance(self.rows, Corpus) and self.rows.options.format == "kaldi"

    @property
    def group_column(self) -> str | None:
        """Return the column that names the groups, if they aren't just numbered from 1."""
        return KALDI_ID if self.is_kaldi and not (self.group or self.group_size) else self.group

    def candidates(self, whole_rows: bool) -> Iterator[Candidate]:
        """Yield each hypothesis, or raise InputError for one that lacks a group or a score."""
        costs, number = [(path, _read_costs(path)) for path in self.cost_files], 0
        text_column = None  # the one column that the text comes from, which may hold lists
        if isinstance(self.rows, Corpus) and len(self.rows.options.text_column) < 2:
            text_column = next(iter(self.rows.options.text_column), "text")
        for number, record in enumerate(self._records(text_column, whole_rows), 1):
            items = record.kept.get(text_column or "")
            if items is None and "." in (text_column or "") and text_column in record.kept:
                # Its list is empty, so the recogniser heard nothing.
                yield Candidate(self._group_of(record, number, True), "", 0.0, record)
                continue
            group = self._group_of(record, number, isinstance(items, list))
            texts = list(map(_item_text, items)) if isinstance(items, list) else [record.text]
            scores = self._scores(record, costs, len(texts))
            for text, score in zip(texts, scores, strict=True):
                yield Candidate(group, text, score, record)
        if self.group_size and number % self.group_size:
            raise InputError(
                f"the list has {number:,} rows, which is no multiple of "
                f"{option('group_size', self.group_size)}"
            )

    def _records(self, text_column: str | None, whole_rows: bool) -> Iterator[Record]:
        rows = self.rows
        if isinstance(rows, Corpus):
            named = self.group_column, self.score_column, self.cost_files and KALDI_ID
            keep = tuple(dict.fromkeys(map(str, filter(None, named))))
            if any(file.format in ("jsonl", "parquet", "arrow", "frame") for file in rows.files):
                keep += (text_column,) if text_column and text_column not in keep else ()
            rows = varied(rows, keep=keep, whole_rows=whole_rows, lists_as_items=True)
        for item in rows:
            if not isinstance(item, Record):
                raise ParameterError("an n-best list is a table: give a Path, a Corpus or records")
            yield item

    def _group_of(self, record: Record, number: int, is_nested: bool) -> Any:
        """Return the name of the group that a row is in, given the row's number from 1."""
        if self.group_size:
            return (number - 1) // self.group_size + 1
        if not self.group_column:
            require(
                is_nested,
                f"say which rows belong together, with {option('group')} or {option('group_size')}",
            )
            return number
        name = record.kept.get(self.group_column)
        if name is None or name == "":
            cause = f"the row has no {self.group_column!r} to say which group it is in"
            raise record_error(record, cause)
        return _RANK.sub("", name) if self.is_kaldi else name

    def _scores(
        self, record: Record, costs: list[tuple[StrPath, dict[str, float]]], size: int
    ) -> list[float]:
        """Return the recogniser's score for each of a row's hypotheses."""
        column = KALDI_ID if costs else self.score_column
        if column is None:
            return [0.0] * size
        given = record.kept.get(column)
        values = given if isinstance(given, list) else [given]
        if size and len(values) != size:
            raise record_error(record, f"there are {size} texts, but {len(values)} of {column!r}")
        if not costs:
            return [_number(record, f"the score in {column!r}", each) for each in values[:size]]
        for path, listed in costs:
            if missing := [each for each in values if str(each) not in listed]:
                raise record_error(record, f"{path} has no cost for {missing[0]!r}")
        return [-sum(listed[str(each)] for _, listed in costs) for each in values[:size]]


def _item_text(item: Any) -> str:
    return "" if item is None else with_lf(str(item))


def _read_costs(path: StrPath) -> dict[str, float]:
    """Return the cost of each id, from a file with an id and a number on each line."""
    costs: dict[str, float] = {}
    for record in read(path, format="kaldi", keep=KALDI_ID):
        if (id := record.kept[KALDI_ID]) in costs:
            raise record_error(record, f"{id!r} has a cost already")
        costs[id] = -_number(record, "the cost", record.text, sign=-1)
    return costs


def _number(record: Record, what: str, value: Any, sign: int = 1) -> float:
    """Return a cell's value times a sign, or raise InputError if that is no score."""
    try:
        number = sign * float(str(value))
    except ValueError:
        number = math.nan
    if not number < math.inf:
        raise record_error(record, f"{what} is not a number: {value!r}")
    return number


def is_transcript(out: StrPath) -> bool:
    """Return whether an output's name asks for Kaldi's lines, and not for a table."""
    return split_extension(os.fspath(out))[1] == ".txt"


def write_transcript(
    winners: Iterable[Winner],
    nbest: Iterable[Item],
    out: StrPath,
    guards: Iterable[Guard],
    add_column: object,
) -> Written:
    """Write a line for each group, in the order of the groups. They are found only if need be."""
    require(not add_column, f"a .txt file has no columns; drop {option('add_column')}")
    hypotheses = groups = 0
    with output_file(out, *guards, not_an_input(paths_of(nbest))) as file:
        for each in winners:
            name = as_cell(each.hypothesis.group)
            if name.split() != [name]:
                cause = f"a Kaldi id can't hold white space, as {name!r} does; write a table"
                raise record_error(each.record, cause)
            file.write(f"{' '.join([name, *each.hypothesis.text.split()])}\n".encode())
            hypotheses, groups = hypotheses + each.rows, groups + 1
    return Written(os.fspath(out), hypotheses, groups)
