"""Writing a model for other tools. Lines go by token text, so equal counts give equal files."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from ngramdb._util.arguments import one_of, whole_number
from ngramdb._util.arrays import Array, distinct, exact_sums, group_starts, log10s, slices
from ngramdb._util.progress import ProgressMeter
from ngramdb.counting.rows import Rows
from ngramdb.counting.sorter import Sorter
from ngramdb.errors import ModelError, require
from ngramdb.inputs.files import split_extension
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import build_model, counted_parts
from ngramdb.messages import option
from ngramdb.results import ProgressCallback
from ngramdb.settings import Resources, StrPath
from ngramdb.smoothing.registry import names_with
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import START_ID, STOP_ID

_FORMATS = ("arpa", "counts", "vocab")

_LINES_AT_ONCE = 100_000
_LOG_ZERO = -99  # ARPA's convention


def export(
    snapshot: Snapshot,
    spec: ModelSpec,
    file: BinaryIO,
    out: StrPath,
    format: str | None,
    min_count: Sequence[int],
    resources: Resources,
    progress: ProgressCallback | None,
) -> None:
    if format is None:
        extension = split_extension(os.fspath(out))[1].removeprefix(".")
        format = {"count": "counts", "counts": "counts", "vocab": "vocab"}.get(extension, "arpa")
    one_of(format, "format", _FORMATS)
    require(
        format == "arpa" or not min_count,
        f"{option('min_count')} applies to {option('format', 'arpa')} alone",
    )
    model = build_model(snapshot, spec)
    require(
        format == "vocab" or isinstance(model, CountedModel),
        "a mixture has no counts or back-off weights of its own; export one model with "
        f"{option('model')}",
    )
    exporter = _Exporter(
        snapshot, counted_parts(model)[0], _thresholds(min_count, model.order), resources, progress
    )
    lines = {"arpa": exporter.arpa, "counts": exporter.counts, "vocab": exporter.vocab}[format]
    for text in lines():
        file.write(text.encode())


def _thresholds(min_count: Sequence[int], order: int) -> list[int]:
    """One for each order, where the last given stands for the rest. Unigrams are never pruned."""
    given = [whole_number(count, "min_count", 0) for count in min_count] or [1]
    require(
        len(given) <= order,
        f"{option('min_count')} takes at most {order} values, one for each order",
    )
    thresholds = [1, *(given + given[-1:] * order)[1:order]]
    require(
        all(max(low, 1) <= max(high, 1) for low, high in pairwise(thresholds)),
        f"{option('min_count')} must not fall from one order to the next: an n-gram needs its "
        "context",
    )
    return thresholds


class _Exporter:
    def __init__(
        self,
        snapshot: Snapshot,
        model: CountedModel,
        thresholds: list[int],
        resources: Resources,
        progress: ProgressCallback | None,
    ) -> None:
        self._snapshot, self._model = snapshot, model
        self._thresholds, self._resources = thresholds, resources
        self._orders = range(1, model.order + 1)
        self._sizes = snapshot.counts_of_counts(self._model.row.id).ngrams[: model.order]
        self._meter = ProgressMeter(progress, "exporting", sum(self._sizes), "n-grams")
        self._vocabulary = model.vocabulary.ids
        self._ids = np.append(np.int32(START_ID), self._vocabulary)
        self._ranks = np.zeros(self._ids.max() + 1, np.int32)
        self._ranks[self._ids] = np.arange(len(self._ids))

    def vocab(self) -> Iterator[str]:
        for part in _parts(Rows(self._vocabulary[None], self._vocabulary[None])):
            yield "\n".join(self._texts(part.keys)) + "\n"

    def counts(self) -> Iterator[str]:
        if sentences := self._model.row.sentences:
            yield f"<s>\t{sentences}\n"
        for n in self._orders:
            for rows in self._ngrams(n):
                yield "".join(
                    map("{}\t{}\n".format, self._texts(rows.keys), rows.values[0].tolist())
                )

    def arpa(self) -> Iterator[str]:
        if not self._model.backs_off:
            raise ModelError(
                f"{self._model.smoothing} doesn't back off as an ARPA file must; "
                f"choose from {names_with('backs_off')}"
            )
        # KenLM loads a unigram model only if it has an empty bigram section.
        sizes = [len(self._ids), *([self._size(n) for n in self._orders[1:]] or [0])]
        yield "\\data\\\n" + "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))
        for n, size in enumerate(sizes, 1):
            yield f"\n\\{n}-grams:\n"
            parts = self._ngrams(n) if n > 1 else _parts(Rows(self._ids[None], self._ids[None]))
            if not size:
                continue
            for rows in parts:
                probabilities, _ = self._model.probabilities(rows.keys)
                columns = [
                    _logs(probabilities * (rows.keys[-1] != START_ID)),
                    self._texts(rows.keys),
                ]
                if n < len(sizes):
                    columns.append(_logs(self._backoffs(rows.keys)))
                yield "\n".join(map("\t".join, zip(*columns, strict=True))) + "\n"
        yield "\n\\end\\\n"

    def _backoffs(self, contexts: Array) -> Array:
        model, n = self._model, len(contexts) + 1
        backoffs = np.ones(contexts.shape[1])
        if n > model.order:
            return backoffs
        level = model.levels(np.vstack([contexts, np.full_like(contexts[0], STOP_ID)]))[-1]
        if self._thresholds[n - 1] <= 1:
            backoffs *= model.estimator.step(level)[1]
            return backoffs
        # What the surviving followers leave goes to the rest, in proportion to the order below.
        for part in slices(level.followers, _LINES_AT_ONCE):
            found = self._snapshot.followers(model.row.id, contexts[:, part], adjusted=False)
            kept = found.counts >= self._thresholds[n - 1]
            places = found.places[kept] + part.start
            ngrams = np.vstack([contexts.take(places, axis=1), found.ids[kept].astype(np.int32)])
            starts = group_starts(places[None])
            left = 1 - exact_sums(model.probabilities(ngrams)[0], starts)
            room = 1 - exact_sums(model.probabilities(ngrams[1:])[0], starts)
            backoffs[places[starts]] = np.maximum(left, 0) / np.where(room > 1e-15, room, np.inf)
        return backoffs

    def _kept(self, n: int) -> Iterator[Rows]:
        for rows in self._snapshot.ngrams(self._model.row.id, n):
            yield rows.where(rows.values[0] >= self._thresholds[n - 1])

    def _size(self, n: int) -> int:
        return sum(map(len, self._kept(n))) if self._thresholds[n - 1] > 1 else self._sizes[n - 1]

    def _ngrams(self, n: int) -> Iterator[Rows]:
        sorter = Sorter(self._resources.batch_size(n), self._resources.spill_dir)
        for rows in self._kept(n):
            sorter.add(Rows(self._ranks.take(rows.keys), rows.values[:1]))
        for block in sorter.blocks():
            for part in _parts(block):
                yield Rows(self._ids.take(part.keys), part.values)
                self._meter.advance(len(part))

    def _texts(self, ngrams: Array) -> list[str]:
        (ids,), inverse = distinct(ngrams.reshape(1, -1))
        tokens = np.array(self._snapshot.texts(ids), object).take(inverse.reshape(ngrams.shape))
        return list(map(" ".join, zip(*tokens.tolist(), strict=True)))


def _parts(rows: Rows) -> Iterator[Rows]:
    return (rows[start : start + _LINES_AT_ONCE] for start in range(0, len(rows), _LINES_AT_ONCE))


def _logs(values: Array) -> list[str]:
    return list(map("{:.8g}".format, np.maximum(log10s(values), _LOG_ZERO).tolist()))
