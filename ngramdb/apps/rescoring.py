"""Reading an n-best list and its references, and choosing the best hypothesis of each group."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from operator import attrgetter
from typing import Any, NamedTuple

from ngramdb._util.arguments import whole_number
from ngramdb._util.outfiles import not_an_input, output_file
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import batches
from ngramdb.apps.error_rates import Weights, error_rates
from ngramdb.apps.scoring import Scoring
from ngramdb.batch.jobs import AddColumn, AddedColumns
from ngramdb.batch.passes import Done, Tally, write_rows
from ngramdb.batch.running import is_folder
from ngramdb.errors import InputError, ParameterError, few, option, require
from ngramdb.files.corpus import Corpus, Item, Texts, as_many, paths_of, read, varied
from ngramdb.files.input_file import split_extension
from ngramdb.files.json_lines import as_cell
from ngramdb.files.outputs import writer_for
from ngramdb.files.reader import has_columns
from ngramdb.files.records import Record, Rows, record_error
from ngramdb.files.streams import with_lf
from ngramdb.lm.probability import trace
from ngramdb.results import ErrorRates, Hypothesis, ProgressCallback, Written
from ngramdb.settings import StrPath
from ngramdb.text.symbols import START, STOP

References = StrPath | Mapping[Any, str] | Sequence[str]

_WINNERS_AT_ONCE = 2000
_KALDI_ID = "id"
_BRACKETED = re.compile(r"\(.+\)")
_DIGIT = re.compile(r"\d")
_RANK = re.compile(r"(?<=.)-\d+$")  # which ends a hypothesis's id
_NOT_BOTH = "give either {} or {}, not both"


class _Candidate(NamedTuple):
    """One hypothesis, with the recogniser's own score and the record that it came from."""

    group: Any
    text: str
    score: float
    record: Record

    @property
    def key(self) -> str:
        """Return a text that is the same for all of a group, whatever the type of its name."""
        return as_cell(self.group)


class _Winner(NamedTuple):
    """The best hypothesis of a group, with its place among them all."""

    place: int
    record: Record
    hypothesis: Hypothesis


_Scored = Iterable[tuple[_Candidate, float]]  # each with the model's log10 probability


class Rescoring:
    """One n-best list, under a model and some `RescoringOptions`."""

    def __init__(
        self,
        scoring: Scoring,
        nbest: Texts,
        group: str | None,
        lm_weight: float = 1.0,
        word_bonus: float = 0.0,
        references: References | None = None,
        tune: bool = False,
        **layout: Any,
    ) -> None:
        require(
            not tune or references is not None,
            f"{option('tune', True)} needs {option('references')}",
        )
        self._scoring, self._references, self._tune = scoring, references, tune
        self._nbest = _Nbest(as_many(nbest), group, **layout)
        self._weights = Weights(lm_weight, word_bonus)

    def best(self) -> list[Hypothesis] | ErrorRates:
        """Return each group's best hypothesis or, given references, the error rates."""
        scored = self._scored(self._nbest.candidates(False))
        if self._references is None:
            return [winner.hypothesis for winner in _winners(scored, self._weights)]
        return self._error_rates(scored, self._references)

    def write(
        self, out: StrPath, add_column: AddColumn, progress: ProgressCallback | None
    ) -> Written | ErrorRates:
        """Write each group's best row. Return a summary or, given references, the error rates."""
        is_text, rows = split_extension(os.fspath(out))[1] == ".txt", self._nbest.rows
        require(not is_folder(out), "a group may span several files, so give a file to write to")
        require(
            not (is_text and add_column), f"a .txt file has no columns; drop {option('add_column')}"
        )
        added = AddedColumns.parse(add_column, {"total": "total"}, Hypothesis)
        new_writer = None if is_text else writer_for(out)
        inputs = *paths_of(rows), *self._nbest.cost_files, self._references
        paths = [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]
        meter = ProgressMeter(progress, "scoring", None, "records")
        with output_file(out, self._scoring.handle.guard(), not_an_input(paths)) as file:
            scored = self._scored(meter.counting(self._nbest.candidates(True)))
            weights, rates = self._weights, None
            if self._references is not None:
                rates = self._error_rates(scored := list(scored), self._references)
                weights = Weights(rates.lm_weight, rates.word_bonus)
            best = _winners(scored, weights)
            if new_writer:
                tally = write_rows(_in_order(best), added, "total", rows, new_writer, file)
            else:
                file.writelines(map(_kaldi_line, best))
                tally = Tally(kept=len(best))
        return rates or replace(tally, records=meter.done).summary(out)

    def _scored(self, candidates: Iterable[_Candidate]) -> _Scored:
        """Yield each hypothesis with its log10 probability, all under one commit of the model."""
        originals, copies = tee(candidates)
        with self._scoring.handle.pinned() as pinned:
            with pinned.open() as model:
                (empty,) = trace(model, [STOP], [START])
            scores = replace(self._scoring, handle=pinned).scores((c.text for c in copies), False)
            for each, score in zip(originals, scores, strict=True):
                yield each, empty.log10_prob if score.log10_prob is None else score.log10_prob

    def _error_rates(self, scored: _Scored, references: References) -> ErrorRates:
        numbers: dict[str, int] = {}
        rows, texts = [], []
        for each, log10_prob in scored:
            number = numbers.setdefault(each.key, len(numbers))
            rows.append((number, each.score, log10_prob, len(each.text.split())))
            texts.append(each.text)
        true_texts = _references_for(list(numbers), references, self._nbest)
        return error_rates(rows, texts, true_texts, self._weights, self._tune)


def _winners(scored: _Scored, weights: Weights) -> list[_Winner]:
    """Return each group's best, in the order in which the groups appear. The first wins a tie."""
    best: dict[str, _Winner] = {}
    for place, (each, log10_prob) in enumerate(scored):
        key, total = each.key, weights.total(each.score, log10_prob, len(each.text.split()))
        if key not in best or total > best[key].hypothesis.total:
            hypothesis = Hypothesis(each.group, each.text, total, log10_prob, each.record.line)
            best[key] = _Winner(place, each.record, hypothesis)
    return list(best.values())


def _in_order(winners: list[_Winner]) -> Iterator[Done]:
    """Yield the winners' rows in batches, in the order of the list."""
    for some in batches(sorted(winners, key=attrgetter("place")), lambda _: 1, _WINNERS_AT_ONCE):
        _, records, hypotheses = zip(*some, strict=True)
        yield Done([*Rows.of(records)], hypotheses, None)


def _kaldi_line(winner: _Winner) -> bytes:
    name = as_cell(winner.hypothesis.group)
    if name.split() != [name]:
        cause = f"a Kaldi id can't hold white space, as {name!r} does; write a table"
        raise record_error(winner.record, cause)
    return f"{' '.join([name, *winner.hypothesis.text.split()])}\n".encode()


@dataclass(frozen=True)
class _Nbest:
    """An n-best list, and the arguments of `Model.rescore` that say how it is laid out."""

    rows: Iterable[Item]
    group: str | None
    group_size: int | None = None
    score_column: str | None = None
    costs: StrPath | Sequence[StrPath] | None = None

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
        return _KALDI_ID if self.is_kaldi and not (self.group or self.group_size) else self.group

    def candidates(self, whole_rows: bool) -> Iterator[_Candidate]:
        """Yield each hypothesis, or raise InputError for one that lacks a group or a score."""
        costs, number = [(path, _read_costs(path)) for path in self.cost_files], 0
        text_column = None  # the one column that the text comes from, which may hold lists
        if isinstance(self.rows, Corpus) and len(self.rows.options.text_column) < 2:
            text_column = next(iter(self.rows.options.text_column), "text")
        for number, record in enumerate(self._records(text_column, whole_rows), 1):
            items = record.kept.get(text_column or "")
            is_inner = "." in (text_column or "") and text_column in record.kept
            if (items is None and is_inner) or (isinstance(items, list) and not items):
                # Its list is empty, so the recogniser heard nothing. Any real hypothesis wins.
                yield _Candidate(self._group_of(record, number, True), "", -math.inf, record)
                continue
            group = self._group_of(record, number, isinstance(items, list))
            texts = list(map(_item_text, items)) if isinstance(items, list) else [record.text]
            scores = self._scores(record, costs, len(texts))
            for text, score in zip(texts, scores, strict=True):
                yield _Candidate(group, text, score, record)
        if self.group_size and number % self.group_size:
            raise InputError(
                f"the list has {number:,} rows, which is no multiple of "
                f"{option('group_size', self.group_size)}"
            )

    def _records(self, text_column: str | None, whole_rows: bool) -> Iterator[Record]:
        rows = self.rows
        if isinstance(rows, Corpus):
            named = self.group_column, self.score_column, self.cost_files and _KALDI_ID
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
        column = _KALDI_ID if costs else self.score_column
        if column is None:
            return [0.0] * size
        given = record.kept.get(column)
        values = given if isinstance(given, list) else [given]
        if len(values) != size:
            raise record_error(record, f"there are {size} texts, but {len(values)} of {column!r}")
        if not costs:
            return [_number(record, f"the score in {column!r}", each) for each in values]
        for path, listed in costs:
            if missing := [each for each in values if str(each) not in listed]:
                raise record_error(record, f"{path} has no cost for {missing[0]!r}")
        return [-sum(listed[str(each)] for _, listed in costs) for each in values]


def _item_text(item: Any) -> str:
    return "" if item is None else with_lf(str(item))


def _read_costs(path: StrPath) -> dict[str, float]:
    """Return the cost of each id, from a file with an id and a number on each line."""
    costs: dict[str, float] = {}
    for record in read(path, format="kaldi", keep=_KALDI_ID):
        if (id := record.kept[_KALDI_ID]) in costs:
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


def _references_for(names: list[str], given: References, nbest: _Nbest) -> list[str]:
    """Return each group's reference. Raise InputError for a group or reference that has no mate."""
    found = _read_references(given, nbest, names) if isinstance(given, str | os.PathLike) else given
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


def _read_references(path: StrPath, nbest: _Nbest, names: list[str]) -> dict[str, str] | list[str]:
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
        return _by_group(varied(corpus, files, keep=(_KALDI_ID,)), _KALDI_ID)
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
