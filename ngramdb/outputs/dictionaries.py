"""Writing rows that ngramdb made itself, as opposed to the rows of an input, to a table."""

from collections.abc import Iterable
from contextlib import closing
from itertools import chain, count, islice
from typing import Any, BinaryIO

from ngramdb._util.batches import batches
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.records import WholeRecord
from ngramdb.outputs.registry import writer_for
from ngramdb.outputs.writer import NewColumn
from ngramdb.settings import StrPath

Row = dict[str, Any]

_BATCH_CHARS = 600_000
_ROW_CHARS = 100  # what a row weighs beside its cells


def write_dictionaries(rows: Iterable[Row], example: Row, out: StrPath, file: BinaryIO) -> int:
    """Write rows to an open file in the format that `out` names, and return their number.

    `example` gives an empty table its columns. Its last column comes last in the table too.
    """
    *_, last = example

    def record_of(row: Row, number: int) -> tuple[WholeRecord, Any]:
        cell = row.pop(last)
        return WholeRecord("", str(row.get("source", out)), number, row=row), cell

    records, written = map(record_of, rows, count(1)), 0
    head = list(islice(records, 1))
    first, _ = head[0] if head else record_of(dict(example), 0)
    with closing(writer_for(out)(file, [NewColumn(last, type(example[last]))], first)) as writer:
        for batch in batches(chain(head, records), _weight, _BATCH_CHARS):
            some, cells = zip(*batch, strict=True)
            writer.write(RecordBlock.of(some), [cells])
            written += len(batch)
        writer.finish()
    return written


def _weight(item: tuple[WholeRecord, Any]) -> int:
    """Return about how many characters a row takes."""
    cells: Any = item[0].row
    return _ROW_CHARS + sum(map(len, map(str, [item[1], *cells.values()])))
