"""Writing Parquet."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, islice
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from ngramdb.counting.spool import Extent, Spool
from ngramdb.errors import InputError
from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.formats.arrow_values import nested_types, pyarrow
from ngramdb.inputs.records import ArrowRow, Record
from ngramdb.outputs.column_types import JsonTypes, no_one_type
from ngramdb.outputs.joining import joined, parts_by_name
from ngramdb.outputs.json import as_cell
from ngramdb.outputs.schema import CommonSchema, count_fields
from ngramdb.outputs.writer import (
    CellCount,
    Columns,
    NewColumn,
    TableWriter,
    arrow_batches,
    row_of,
    rows_of,
)

_ROW_GROUP_BYTES = 24_000_000
_ROW_GROUP_CELLS = 10_000_000  # bounds the nulls that fill in for missing columns
_ARRAY_BYTES = 500  # what an array takes beside its values
_JSON_ROWS = 256  # are converted at once; so few, since each gets a cell for all their keys


class _Batch(NamedTuple):
    """Rows for the writer, with the counts that show how many of their cells are gaps."""

    rows: Any  # a pyarrow RecordBatch
    objects: int  # rows, and JSON objects in lists
    values: int


class ParquetWriter(TableWriter):
    """A writer of Parquet, whose one schema holds the columns and values of all the rows.

    After `plan`, rows are written as they come. Otherwise they wait in a spill file until `finish`,
    since any row may widen the schema.
    """

    def __init__(
        self, file: BinaryIO, added: Sequence[NewColumn], first: Record, compression: str = "SNAPPY"
    ) -> None:
        super().__init__(file, added, first)
        self._kinds, self._compression = [column.kind for column in added], compression
        self._added = [pyarrow().field(name, _array([], kind).type) for name, kind in added]
        self._columns = CommonSchema(next(_batches([first])).rows.schema, first.source, self._added)
        self._cells = CellCount()
        self._spool = Spool(None)
        self._held: list[tuple[Extent, int]] = []
        self._groups: _RowGroups | None = None

    def plan(self, samples: Iterable[Record]) -> None:
        for sample in samples:
            self._columns.add(cast(ArrowRow, row_of(sample)).batch.schema, sample.source)
        self._groups = _RowGroups(self.file, self._columns.schema(), self._compression)

    def write(self, block: RecordBlock, columns: Columns) -> None:
        unused = list(map(iter, columns))
        for source, records in groupby(block.records, lambda each: each.source):
            for batch, objects, filled in _batches(list(records)):
                self._columns.add(batch.schema, source)
                for field, kind, values in zip(self._added, self._kinds, unused, strict=True):
                    batch = batch.append_column(
                        field, _array(list(islice(values, len(batch))), kind)
                    )
                self._cells.add(objects, filled, self._columns.width, source)
                if self._groups:
                    self._groups.add(batch, objects * self._columns.width)
                else:
                    self._hold(batch, objects)

    def _hold(self, batch: Any, objects: int) -> None:
        """Keep a batch in the spill file until `finish`."""
        stream = pyarrow().BufferOutputStream()
        with pyarrow().ipc.new_stream(stream, batch.schema) as writer:
            writer.write_batch(batch)
        self._held.append((self._spool.append(memoryview(stream.getvalue())), objects))

    def finish(self) -> None:
        schema = self._columns.schema()
        self._groups = self._groups or _RowGroups(self.file, schema, self._compression)
        if schema != self._groups.schema:
            raise InputError("an input's columns changed while it was being read; try again")
        for extent, objects in self._held:
            batch = pyarrow().ipc.open_stream(self._spool.read(*extent)).read_next_batch()
            self._groups.add(batch, objects * self._columns.width)
        self._groups.flush()

    def close(self) -> None:
        self._spool.close()
        if self._groups:
            self._groups.close()


class _RowGroups:
    """A Parquet file that gathers Arrow batches into row groups of a useful size."""

    def __init__(self, file: BinaryIO, schema: Any, compression: str) -> None:
        self.schema = schema
        self._writer = _open_writer(file, schema, compression)
        self._batches: list[Any] = []
        self._bytes = self._cells = 0

    def add(self, batch: Any, cells: int) -> None:
        """Add a batch, which has this many cells once it has all the file's columns."""
        self._batches.append(batch)
        # A slice keeps its whole batch in memory.
        self._bytes += batch.get_total_buffer_size() + _ARRAY_BYTES * batch.num_columns
        self._cells += cells
        if self._bytes > _ROW_GROUP_BYTES or self._cells > _ROW_GROUP_CELLS:
            self.flush()

    def flush(self) -> None:
        if self._batches:
            table = self._table(self._batches)
            for group in [table] if _categories_fit(table) else table.to_batches():
                self._writer.write(group)
            self._batches, self._bytes, self._cells = [], 0, 0

    def _table(self, batches: list[Any]) -> Any:
        """Return some batches as one table with the file's schema."""
        library = pyarrow()
        if all(batch.schema == self.schema for batch in batches):
            return library.Table.from_batches(batches, self.schema)
        *starts, length = accumulate(map(len, batches), initial=0)
        parts = parts_by_name(
            (start, batch.schema, batch.columns)
            for start, batch in zip(starts, batches, strict=True)
        )
        columns = []
        for field in self.schema:
            same = [array for _, array in parts[field.name] if array.type == field.type]
            if len(same) == len(batches):
                columns.append(library.chunked_array(same))
            else:
                columns.append(joined(parts[field.name], length, field.type, (field.name,)))
        return library.Table.from_arrays(columns, schema=self.schema)

    def close(self) -> None:
        self._writer.close()


def _categories_fit(table: Any) -> bool:
    """Return whether each column's categories can all be numbered by its type of index.

    If they can't, Arrow writes a row group that it then fails to read.
    """
    library = pyarrow()
    for column in table.columns:
        dictionaries = filter(library.types.is_dictionary, nested_types(column.type))
        if any(kind.index_type.bit_width < 32 for kind in dictionaries):
            try:
                column.unify_dictionaries()
            except library.ArrowException:
                return False
    return True


def _open_writer(file: BinaryIO, schema: Any, compression: str) -> Any:
    """Return Arrow's writer of a Parquet file, or raise InputError for a column that it refuses."""
    library, new_writer = pyarrow(), pyarrow("pyarrow.parquet").ParquetWriter
    try:
        return new_writer(file, schema, compression=compression)
    except library.ArrowNotImplementedError:
        for field in schema:
            try:
                new_writer(library.MockOutputStream(), library.schema([field])).close()
            except library.ArrowNotImplementedError:
                kind = str(field.type).replace("struct<>", "only empty objects")
                raise no_one_type((field.name,), f"holds {kind}") from None
        raise


def _batches(records: list[Record]) -> Iterator[_Batch]:
    """Yield one file's records as Arrow batches."""
    if isinstance(row_of(records[0]), ArrowRow):
        for batch in arrow_batches(records):
            yield _Batch(batch, len(batch), len(batch) * count_fields(batch.schema))
        return
    for start in range(0, len(records), _JSON_ROWS):
        yield _converted(records[start : start + _JSON_ROWS])


def _converted(records: list[Record]) -> _Batch:
    """Return records whose rows are JSON objects or text as one batch."""
    library, rows = pyarrow(), list(rows_of(records))
    where = f"{records[0].source}, lines {records[0].line} to {records[-1].line}"
    finder = JsonTypes(where)
    schema = library.schema(finder.type_of(rows))
    objects = len(rows) + finder.listed_objects
    # Arrow fills in every gap, so even these rows alone must be within the limit.
    CellCount().add(objects, finder.values, count_fields(schema), records[0].source)
    arrays = []
    for field in schema:
        try:
            arrays.append(library.array([row.get(field.name) for row in rows], field.type))
        except (library.ArrowException, OverflowError, UnicodeError) as error:
            cause = f"has a value in {where} that doesn't fit {field.type} ({error})"
            raise no_one_type((field.name,), cause) from None
    return _Batch(library.RecordBatch.from_arrays(arrays, schema=schema), objects, finder.values)


def _array(values: list[Any], kind: type) -> Any:
    """Return the values of a new column as an Arrow array. All but numbers become text.

    Numbers avoid `pyarrow.array`, which imports pandas. That takes longer than a small shard does.
    """
    library = pyarrow()
    if kind not in (int, float):
        texts = [None if value is None else as_cell(value) for value in values]
        return library.array(texts, library.string())
    present = np.packbits(
        np.array([value is not None for value in values], bool), bitorder="little"
    )
    numbers = np.array([0 if value is None else value for value in values], kind)
    buffers = [library.py_buffer(each) for each in (present, numbers)]
    return library.Array.from_buffers(library.from_numpy_dtype(numbers.dtype), len(values), buffers)
