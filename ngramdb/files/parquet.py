"""Reading and writing Parquet, a bounded batch at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import accumulate, groupby, islice
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Extent, Spool
from ngramdb.errors import InputError, require
from ngramdb.files.arrow import ArrowReader, batch_rows
from ngramdb.files.arrow_types import CommonType, JsonTypes, joined, no_one_type, parts_by_name
from ngramdb.files.arrow_values import nested_types, pyarrow
from ngramdb.files.json_lines import as_cell
from ngramdb.files.records import ArrowRow, Record, RecordBlock
from ngramdb.files.streams import read_errors
from ngramdb.files.writer import (
    CellCount,
    NewColumn,
    NewValues,
    TableWriter,
    arrow_batches,
    row_of,
    rows_of,
)

_LIST_LEVELS = re.compile(r"\.(list\.(element|item)|bag\.array_element|array)(?=\.|$)")
_CODECS = "SNAPPY", "GZIP", "BROTLI", "LZ4", "ZSTD"
_MOST_MICROSECONDS = 2**63 // 1000  # that 64 bits of nanoseconds can hold


class ParquetReader(ArrowReader):
    """A reader of Parquet. It can't read a stream, since the layout is at the file's end."""

    def open(self) -> None:
        require(self.file.size is not None, f"{self.file} is a stream, but Parquet must be a file")
        with read_errors(self.file), ExitStack() as on_failure:
            self._parquet = self._open("us")
            on_failure.callback(self.close)
            self.schema = self._parquet.schema_arrow
            self._leaves = self._wanted_leaves()
            if self._needs_nanoseconds():
                self.close()
                self._parquet = self._open("ns")
                self.schema = self._parquet.schema_arrow
            on_failure.pop_all()
        self._rows = 0

    def _open(self, unit: str) -> Any:
        """Return the file, opened to read INT96 timestamps in this unit."""
        # With a buffer, even a huge row group is read a page at a time.
        return pyarrow("pyarrow.parquet").ParquetFile(
            self.file.path, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit=unit
        )

    def close(self) -> None:
        self._parquet.close()

    @property
    def position(self) -> int:
        return int((self.file.size or 0) * self._rows // max(self._parquet.metadata.num_rows, 1))

    @property
    def compression(self) -> str:
        """Return the name that Arrow's writer has for the codec of the file's first column."""
        metadata = self._parquet.metadata
        codec = metadata.row_group(0).column(0).compression if metadata.num_row_groups else ""
        return {"UNCOMPRESSED": "NONE"}.get(codec, codec if codec in _CODECS else "SNAPPY")

    def batches(self) -> Iterator[Any]:
        metadata = self._parquet.metadata
        columns = None if self.options.whole_rows else list(self._leaves.values())
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            size = sum(group.column(n).total_uncompressed_size for n in self._leaves)
            rows = batch_rows(group.num_rows, size)
            for batch in self._parquet.iter_batches(rows, [number], columns, use_threads=False):
                yield batch
                self._rows += len(batch)

    def _wanted_leaves(self) -> dict[int, str]:
        """Return the dotted path of each innermost column that must be read, by its number."""
        layout = self._parquet.schema
        leaves = {place: layout.column(place).path for place in range(len(layout))}
        if self.options.whole_rows:
            return leaves
        starts = tuple(".".join([*path, ""]) for path in self.paths())
        return {
            place: leaf
            for place, leaf in leaves.items()
            if any(f"{each}.".startswith(starts) for each in (leaf, _LIST_LEVELS.sub("", leaf)))
        }

    def _needs_nanoseconds(self) -> bool:
        """Return whether a wanted INT96 timestamp is finer than a microsecond.

        Arrow has 64 bits for one, which hold either nanoseconds or years outside 1677 to 2262, and
        it drops the other in silence. Raise InputError if both are needed.
        """
        layout, fine, far = self._parquet.schema, None, None
        leaves = {
            n: leaf for n, leaf in self._leaves.items() if layout.column(n).physical_type == "INT96"
        }
        if not leaves:
            return False
        by_arrow = (self._parquet.metadata.created_by or "").startswith("parquet-cpp")
        with self._open("ns") as finer:
            for place, leaf in leaves.items():
                for micro, nano in zip(
                    _ticks(self._parquet, place), _ticks(finer, place), strict=True
                ):
                    is_fine = nano != micro * 1000  # both overflow alike
                    if by_arrow:  # whose old versions wrote times before 1970 as 2^64 ns later
                        micro = micro - (is_fine & (micro > _MOST_MICROSECONDS)) * (2**64 // 1000)
                    if is_fine.any():
                        fine = leaf
                    if (np.abs(micro) > _MOST_MICROSECONDS).any():
                        far = leaf
        if fine and far:
            raise InputError(
                f"{self.file} has INT96 timestamps with nanoseconds in the column {fine!r}, and "
                f"outside the years 1677 to 2262 in {far!r}; Arrow can't read both, so round them "
                "to microseconds"
            )
        return bool(fine)


def _ticks(parquet: Any, leaf: int) -> Iterator[Array]:
    """Yield the timestamps in an innermost column of a file, as arrays of integers."""
    groups = range(parquet.num_row_groups)
    for batch in parquet.reader.iter_batches(1 << 16, groups, [leaf], use_threads=False):
        array = batch.column(0)
        while array.type.num_fields:
            array = array.field(0) if pyarrow().types.is_struct(array.type) else array.values
        yield array.drop_null().cast("int64").to_numpy()


# Their readers trust these descriptions of the columns, and would not see a new column.
_DESCRIBES_COLUMNS = re.compile(
    rb"(^|[.:_-])schema$|spark\.sql\.parquet\.row\.metadata|^(parquet\.)?(proto|thrift)\."
    rb"|^writer\.model\.name$",
    re.IGNORECASE,
)
_NUMPY_NAMES = {"double": "float64", "float": "float32"}


def footer_with(
    metadata: dict[bytes, bytes], fields: list[Any], one_file: bool
) -> dict[bytes, bytes]:
    """Return the inputs' metadata as it applies to their rows with some more columns, `fields`.

    A description of the columns is extended if it says more than the types do, or else dropped.
    """
    footer = {}
    kinds = {each.name: _NUMPY_NAMES.get(str(each.type), str(each.type)) for each in fields}
    for key, value in metadata.items():
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
            if key == b"pandas":
                value = json.dumps(_pandas(json.loads(value), kinds, one_file)).encode()
            elif key == b"huggingface":
                value = json.dumps(_hugging_face(json.loads(value), kinds)).encode()
            if not _DESCRIBES_COLUMNS.search(key):
                footer[key] = value
    return footer


def _pandas(description: Any, kinds: dict[str, str], one_file: bool) -> Any:
    """Return pandas' description of a frame's index and types, with some more columns."""
    description["columns"] += (
        {
            "name": name,
            "field_name": name,
            "pandas_type": "unicode" if kind == "string" else kind,
            "numpy_type": "object" if kind == "string" else kind,
            "metadata": None,
        }
        for name, kind in kinds.items()
    )
    # A new name is a plain string, which pandas would try to parse as the other names' type.
    description["column_indexes"] = []
    if not one_file:  # an index that is stored as a range numbers the rows of one file
        indexes = description["index_columns"]
        description["index_columns"] = [each for each in indexes if isinstance(each, str)]
    return description


def _hugging_face(description: Any, kinds: dict[str, str]) -> Any:
    """Return a data set's features with some more, and without what identifies the old data set."""
    added = {name: {"dtype": kind, "_type": "Value"} for name, kind in kinds.items()}
    return {"info": {"features": description["info"]["features"] | added}}


class CommonSchema:
    """The columns of all the inputs so far, followed by the fields `added`.

    A column or an entry of the footer stays as it is if every input has the same.

    Attributes:
        width: The number of the inputs' fields, at any depth.
    """

    def __init__(self, first: Any, source: str, added: list[Any]) -> None:
        self.width = count_fields(first)
        self._first, self._first_source, self._added = first, source, added
        self._sources = {source}
        self._footer = footer_with(first.metadata or {}, added, one_file=False)
        self._same = {field.name: field for field in first}
        self._common: CommonType | None = None  # until a schema differs from the first

    def add(self, schema: Any, source: str) -> None:
        """Widen the columns to hold those of an input, or raise InputError if they can't."""
        if source not in self._sources:
            self._sources.add(source)
            footer = footer_with(schema.metadata or {}, self._added, one_file=False)
            self._footer = {
                key: each for key, each in self._footer.items() if footer.get(key) == each
            }
        if schema == self._first:
            return
        if not self._common:
            self._common = CommonType()
            self.width = self._common.add(pyarrow().struct(self._first), self._first_source)
        self.width += self._common.add(pyarrow().struct(schema), source)
        self._same = {
            field.name: self._same[field.name]
            for field in schema
            if field.name in self._same and field == self._same[field.name]
        }

    def schema(self) -> Any:
        """Return the Arrow schema."""
        fields, footer = self._first, self._footer
        if self._common:
            fields = [self._same.get(field.name, field) for field in self._common.type()]
        if len(self._sources) == 1:
            footer = footer_with(self._first.metadata or {}, self._added, one_file=True)
        return pyarrow().schema([*map(_writable, fields), *self._added], footer or None)


def _writable(field: Any) -> Any:
    """Return a field with plain strings and bytes for the views of them that Arrow can't write."""
    library = pyarrow()
    views = library.string_view(), library.binary_view()
    if field.type in views and library.cpp_version_info.major >= 21:
        return field
    kinds = (getattr(kind, "value_type", kind) for kind in nested_types(field.type))
    if not any(kind in views for kind in kinds):
        return field
    common = CommonType((field.name,))
    common.add(field.type, f"the column {field.name!r}")
    return field.with_type(common.type())


def count_fields(schema: Any) -> int:
    """Return the number of a schema's fields, at any depth."""
    library = pyarrow()
    structs = filter(library.types.is_struct, nested_types(library.struct(schema)))
    return sum(kind.num_fields for kind in structs)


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

    def write(self, block: RecordBlock, columns: NewValues) -> None:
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
