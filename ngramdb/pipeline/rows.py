"""Reading an input's rows whole, in blocks, so that they can be written out again."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from operator import contains
from typing import cast

from ngramdb.errors import require
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.corpus import Corpus, read_each, varied
from ngramdb.inputs.files import InputFile
from ngramdb.inputs.formats.arrow import ArrowReader
from ngramdb.inputs.formats.arrow_values import pyarrow
from ngramdb.inputs.formats.reader import FileReader, reader_for
from ngramdb.inputs.records import ArrowRow, Record, record_error, with_row
from ngramdb.inputs.texts import Item
from ngramdb.messages import option
from ngramdb.outputs.writer import columns_of, row_of


def whole_rows(
    many: Iterable[Item], as_documents: bool, on_position: Callable[[int], None] | None = None
) -> Iterator[Record | RecordBlock]:
    """Yield an input's rows with all their columns. `on_position` gets each file's bytes so far."""

    def of_file(reader: FileReader) -> Iterator[Record | RecordBlock]:
        position = 0
        for part in reader.blocks(as_documents):
            yield part
            if on_position and reader.position != position:
                on_position(position := reader.position)

    if isinstance(many, Corpus):
        yield from read_each(varied(many, whole_rows=True, label_column=None), of_file)
        return
    for number, item in enumerate(many, 1):
        require(
            isinstance(item, str | Record), "only strings and records can be written as a table"
        )
        yield item if isinstance(item, Record) else Record(str(item), "the texts", number)


def require_rereadable(many: Iterable[Item]) -> None:
    """Raise ParameterError if an input can be read only once."""
    is_stream = isinstance(many, Corpus) and any(file.size is None for file in many.files)
    require(
        not (is_stream or isinstance(many, Iterator)),
        f"{option('best')} reads its input twice, so that can't be a pipe or an iterator",
    )


def require_without(names: Iterable[str], block: RecordBlock) -> None:
    """Raise InputError if a row of a block has one of the new columns already."""
    for name in names:
        if block.json and not any(map(contains, block.json.objects, repeat(name))):
            continue
        checked = None
        for record in block.records:
            row = row_of(record)
            layout = row.batch if isinstance(row, ArrowRow) else columns_of(record)
            if layout is not checked and name in columns_of(record):
                raise record_error(
                    record,
                    f"there is a column {name!r} already; name another with {option('add_column')}",
                )
            checked = layout


def is_typed(file: InputFile) -> bool:
    """Return whether a file states its columns and their types before its first row."""
    return file.format in ("parquet", "frame")


def samples(many: Iterable[Item]) -> Iterator[Record]:
    """Yield a blank record with the schema of each file that has one."""
    if isinstance(many, Corpus):
        for file in filter(is_typed, many.files):
            with reader_for(file, varied(many, whole_rows=True).options) as reader:
                schema = cast(ArrowReader, reader).schema
            empty = [pyarrow().nulls(0, kind) for kind in schema.types]
            batch = pyarrow().RecordBatch.from_arrays(empty, schema=schema)
            yield with_row(Record("", str(file), 1), ArrowRow(batch, 0, 0))
