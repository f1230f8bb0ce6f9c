"""Many records at once, held as columns so that reading and writing need no object for each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, groupby
from operator import attrgetter
from typing import Any, NamedTuple, cast

from ngramdb.inputs.records import Record


class JsonRows(NamedTuple):
    """Rows of JSON Lines: each one's text without white space around it, and its object."""

    lines: list[str]
    objects: list[dict[str, Any]]


class RecordBlock:
    """Consecutive records. The `Record` objects are made only if they are asked for.

    Attributes:
        items: Each record, or just its text if that is all that a task can need.
        json: The rows, if they are all plain JSON objects.
    """

    def __init__(
        self,
        items: Sequence[str | Record],
        make_records: Callable[[], Iterable[Record]],
        json: JsonRows | None = None,
    ) -> None:
        self.items, self._make_records, self.json = items, make_records, json

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def records(self) -> list[Record]:
        return list(self._make_records())

    @staticmethod
    def of(records: Iterable[Record]) -> "RecordBlock":
        """Return some records as a block."""
        listed = list(records)
        return RecordBlock(listed, listed.__iter__)

    @staticmethod
    def join(parts: "Iterable[Record | RecordBlock]") -> "RecordBlock":
        """Return some records and blocks as one block."""
        blocks = list(_as_blocks(parts))
        if len(blocks) == 1:
            return blocks[0]
        rows = [block.json for block in blocks if block.json]
        return RecordBlock(
            _joined(block.items for block in blocks),
            lambda: chain.from_iterable(block.records for block in blocks),
            JsonRows(*map(_joined, zip(*rows, strict=True))) if len(rows) == len(blocks) else None,
        )

    def where(self, mask: Sequence[bool]) -> "RecordBlock":
        """Return the records that a mask picks."""
        json = self.json and JsonRows(*(_joined([compress(each, mask)]) for each in self.json))
        items = list(compress(self.items, mask))
        return RecordBlock(items, lambda: compress(self.records, mask), json)


def _as_blocks(parts: Iterable[Record | RecordBlock]) -> Iterator[RecordBlock]:
    """Yield each block as it is, and each run of records as a block."""
    for kind, run in groupby(parts, type):
        if kind is RecordBlock:
            yield from cast(Iterable[RecordBlock], run)
        else:
            yield RecordBlock.of(cast(Iterable[Record], run))


def _joined(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


class RowColumns(NamedTuple):
    """Consecutive rows of a table, as a list for each thing that a document takes from its row."""

    texts: list[str]
    lines: Sequence[int]
    labels: list[str | None]
    kept: dict[str, list[Any]]

    @staticmethod
    def of(records: list[Record]) -> "RowColumns":
        """Return the columns of some records, which all have the same kept columns."""
        texts, lines, labels = (
            list(map(attrgetter(name), records)) for name in ("text", "line", "label")
        )
        return RowColumns(
            texts,
            lines,
            labels,
            {name: [each.kept[name] for each in records] for name in records[0].kept},
        )

    def at(self, places: list[int]) -> "RowColumns":
        """Return the rows at some sorted, distinct places."""
        if len(places) == len(self.texts):
            return self
        texts, lines, labels, *kept = (
            list(map(each.__getitem__, places))
            for each in (self.texts, self.lines, self.labels, *self.kept.values())
        )
        return RowColumns(texts, lines, labels, dict(zip(self.kept, kept, strict=True)))
