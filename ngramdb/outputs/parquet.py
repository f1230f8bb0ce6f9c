"""Writing Parquet."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice
from typing import Any, BinaryIO, cast

import numpy as np

from ngramdb.errors import InputError
from ngramdb.inputs.formats.arrow import pyarrow
from ngramdb.inputs.records import ArrowRow, Record
from ngramdb.outputs.writer import (
    Scored,
    SpooledWriter,
    TableWriter,
    arrow_batches,
    other_columns,
    row_of,
    rows_of,
)

_ROW_GROUP_BYTES = 24_000_000


def parquet_writer(file: BinaryIO, column: str, first: Record) -> TableWriter:
    """Return a writer of Parquet.

    Rows that come from Arrow keep their column types. For others, types are inferred from all rows.
    """
    kind = _CopyingWriter if isinstance(row_of(first), ArrowRow) else _ConvertingWriter
    return kind(file, column, first)


class _RowGroups:
    """A Parquet writer that gathers Arrow batches into row groups of a useful size."""

    def __init__(self, file: BinaryIO, schema: Any) -> None:
        self._writer = pyarrow("pyarrow.parquet").ParquetWriter(file, schema)
        self._batches: list[Any] = []

    def add(self, batch: Any) -> None:
        self._batches.append(batch)
        # A slice keeps its whole batch in memory.
        if sum(each.get_total_buffer_size() for each in self._batches) > _ROW_GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._batches:
            self._writer.write_table(pyarrow().Table.from_batches(self._batches))
            self._batches = []

    def close(self) -> None:
        self._writer.close()


class _CopyingWriter(TableWriter):
    """A writer that copies Arrow rows with their types, and appends the new column."""

    def __init__(self, file: BinaryIO, column: str, first: Record) -> None:
        super().__init__(file, column, first)
        self._read_as = cast(ArrowRow, row_of(first)).batch.schema
        self._schema = self._read_as.append(pyarrow().field(column, pyarrow().float64()))
        self._groups = _RowGroups(file, self._schema)

    def write(self, scored: Scored) -> None:
        library, values = pyarrow(), iter([value for _, value in scored])
        for _, records in groupby((record for record, _ in scored), lambda record: record.source):
            first, *others = records
            if not isinstance(row_of(first), ArrowRow):
                raise other_columns(first)
            for batch in arrow_batches([first, *others]):
                added = _floats(list(islice(values, len(batch))))
                columns = [*self._columns(batch, first), added]
                self._groups.add(library.RecordBatch.from_arrays(columns, schema=self._schema))

    def _columns(self, batch: Any, record: Record) -> list[Any]:
        """Return a batch's columns in the order and types of the first file's.

        The programs that write Parquet differ in their order of columns and their types for
        strings.
        """
        if batch.schema.equals(self._read_as):
            return list(batch.columns)
        if sorted(batch.schema.names) != sorted(self._read_as.names):
            raise other_columns(record)
        library, columns = pyarrow(), []
        for field in self._read_as:
            column = batch.column(field.name)
            try:
                kinds = [library.schema([("", kind)]) for kind in (field.type, column.type)]
                library.unify_schemas(kinds, promote_options="permissive")
                columns.append(column.cast(field.type))
            except library.ArrowException:
                raise InputError(
                    f"the column {field.name!r} holds {column.type} in {record.source}, but "
                    f"{field.type} in the first file; name that file first, or score it apart"
                ) from None
        return columns

    def finish(self) -> None:
        self._groups.flush()

    def close(self) -> None:
        self._groups.close()


def _floats(values: list[float | None]) -> Any:
    """Return values as an Arrow array of floats, with null for None.

    `pyarrow.array` would import pandas, which takes longer than scoring a small shard.
    """
    library = pyarrow()
    present = np.packbits([value is not None for value in values], bitorder="little")
    buffers = [library.py_buffer(each) for each in (present, np.array(values, float))]
    return library.Array.from_buffers(library.float64(), len(values), buffers)


class _ConvertingWriter(SpooledWriter):
    """A writer that turns Python rows into Parquet, once it has inferred types from them all."""

    def __init__(self, file: BinaryIO, column: str, first: Record) -> None:
        super().__init__(file, column, first)
        self._schema = pyarrow().schema([(column, pyarrow().float64())])
        self._widen_schema(list(rows_of([first])))

    def write(self, scored: Scored) -> None:
        if rows := self.objects(scored):
            self._widen_schema(rows)
            self.hold(rows)

    def finish(self) -> None:
        schema = pyarrow().schema([self._schema.field(name) for name in self.names])
        with _typing_errors(), closing(_RowGroups(self.file, schema)) as groups:
            for rows in self.held():
                groups.add(pyarrow().RecordBatch.from_pylist(rows, schema))
            groups.flush()

    def _widen_schema(self, rows: list[dict[str, Any]]) -> None:
        """Extend the schema with the columns and types that these rows need."""
        library = pyarrow()
        with _typing_errors():
            seen = library.schema(library.array(rows).type)
            self._schema = library.unify_schemas([self._schema, seen], promote_options="permissive")


@contextmanager
def _typing_errors() -> Iterator[None]:
    """Turn Arrow's failure to find one type for a column in this block into an InputError."""
    try:
        yield
    except (pyarrow().ArrowException, OverflowError) as error:
        raise InputError(
            f"a column has no one type that Parquet can hold ({error}); write JSON Lines"
        ) from None
