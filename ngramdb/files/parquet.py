"""Reading and writing Parquet, a bounded batch at a time."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Extent, Spool
from ngramdb.errors import InputError, require
from ngramdb.files.arrow import ArrowLayout, ArrowReader, batch_rows, leaves, pa
from ngramdb.files.json_lines import as_cell
from ngramdb.files.outputs import NewColumn, NewValues, NewWriter, TableWriter
from ngramdb.files.records import Rows, require_distinct
from ngramdb.files.streams import read_errors, whole_file

pq = import_module("pyarrow.parquet")

_LIST_LEVELS = re.compile(r"\.(list\.(element|item)|bag\.array_element|array)(?=\.|$)")
_CODECS = {"UNCOMPRESSED": "NONE"} | {name: name for name in ("GZIP", "BROTLI", "LZ4", "ZSTD")}
_MOST_MICROSECONDS = 2**63 // 1000  # that 64 bits of nanoseconds can hold

_ROW_GROUP_BYTES = 24_000_000
_MOST_ARRAYS = 50_000  # before batches are joined, since each takes memory beside its values
_DEEPEST = 48  # Arrow can't read a much deeper schema, and Parquet takes two levels for a list
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
# Arrow would round decimals to go with floats, and turn text into bytes.
_CLASHES = {"decimal", "float"}, {"string", "binary"}
_FAMILY = re.compile("decimal|float|double|string|binary")
# Their readers trust these descriptions of the columns, and would not see a new column.
_DESCRIBES_COLUMNS = re.compile(
    rb"(^|[.:_-])schema$|spark\.sql\.parquet\.row\.metadata|^(parquet\.)?(proto|thrift)\."
    rb"|^writer\.model\.name$",
    re.IGNORECASE,
)


class ParquetReader(ArrowReader):
    """A reader of Parquet. It can't read a stream, since the layout is at the file's end."""

    def open(self) -> None:
        require(self.file.size is not None, f"{self.file} is a stream, but Parquet must be a file")
        with read_errors(self.file), ExitStack() as on_failure:
            self._source = self.file.path if self.file.is_on_disk else whole_file(self.file)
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

    def close(self) -> None:
        self._parquet.close()

    @property
    def position(self) -> int:
        return int((self.file.size or 0) * self._rows // max(self._parquet.metadata.num_rows, 1))

    def writer(self) -> NewWriter:
        metadata = self._parquet.metadata
        codec = metadata.row_group(0).column(0).compression if metadata.num_row_groups else ""
        return partial(ParquetWriter, compression=_CODECS.get(codec, "SNAPPY"))

    def record_batches(self) -> Iterator[Any]:
        metadata = self._parquet.metadata
        columns = None if self.options.whole_rows else list(self._leaves.values())
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            size = sum(group.column(n).total_uncompressed_size for n in self._leaves)
            rows = batch_rows(group.num_rows, size)
            for batch in self._parquet.iter_batches(rows, [number], columns, use_threads=False):
                yield batch
                self._rows += len(batch)

    def _open(self, unit: str) -> Any:
        """Return the file, opened to read INT96 timestamps in this unit."""
        # With a buffer, even a huge row group is read a page at a time.
        return pq.ParquetFile(
            self._source, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit=unit
        )

    def _wanted_leaves(self) -> dict[int, str]:
        """Return the dotted path of each innermost column that must be read, by its number."""
        layout = self._parquet.schema
        paths = {place: layout.column(place).path for place in range(len(layout))}
        if self.options.whole_rows:
            return paths
        starts = tuple(".".join([*path, ""]) for path in self.paths() if path)
        return {
            place: leaf
            for place, leaf in paths.items()
            if any(f"{each}.".startswith(starts) for each in (leaf, _LIST_LEVELS.sub("", leaf)))
        }

    def _needs_nanoseconds(self) -> bool:
        """Return whether a wanted INT96 timestamp is finer than a microsecond.

        Arrow has 64 bits for one, which hold either nanoseconds or years outside 1677 to 2262, and
        it drops the other in silence. Raise InputError if both are needed.
        """
        coarse, fine, far = self._parquet, None, None
        for place, leaf in self._leaves.items():
            if coarse.schema.column(place).physical_type == "INT96":
                with self._open("ns") as finer:
                    for us, ns in zip(_ticks(coarse, place), _ticks(finer, place), strict=True):
                        is_fine = ns != us * 1000  # both overflow alike
                        if (coarse.metadata.created_by or "").startswith("parquet-cpp"):
                            # Its old versions wrote times before 1970 as 2^64 ns later.
                            us = us - (is_fine & (us > _MOST_MICROSECONDS)) * (2**64 // 1000)
                        fine = leaf if is_fine.any() else fine
                        far = leaf if (np.abs(us) > _MOST_MICROSECONDS).any() else far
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
            array = array.field(0) if pa.types.is_struct(array.type) else array.values
        yield array.drop_null().cast("int64").to_numpy()


class ParquetWriter(TableWriter):
    """A writer of Parquet, whose one schema holds the columns and values of all the rows.

    After `plan`, rows are written as they come. Otherwise they wait in a spill file until `finish`,
    since any row may widen the schema.
    """

    def __init__(
        self, file: BinaryIO, added: Sequence[NewColumn], first: Rows, compression: str = "SNAPPY"
    ) -> None:
        super().__init__(file, added, first)
        self._kinds, self._compression = [column.kind for column in added], compression
        self._added = [pa.field(name, _array([], kind).type) for name, kind in added]
        self._columns = _Columns(self._batch(first).schema, first.source)
        self._spool = Spool(None)
        self._held: list[Extent] = []
        self._writer: Any = None
        self._group: list[Any] = []
        self._bytes = 0

    def plan(self, inputs: Iterable[Rows]) -> None:
        for rows in inputs:
            self._columns.add(self._batch(rows).schema, rows.source)
        self._start()

    def write(self, rows: Rows, columns: NewValues) -> None:
        batch = self._batch(rows)
        if self._columns.add(batch.schema, rows.source) and self._writer:
            raise InputError("an input's columns changed while it was being read; try again")
        self.count_cells(0, 0, self._columns.width, rows.source)
        for field, kind, values in zip(self._added, self._kinds, columns, strict=True):
            batch = batch.append_column(field, _array(values, kind))
        if self._writer:
            self._gather(batch)
        else:
            with pa.ipc.new_stream(held := pa.BufferOutputStream(), batch.schema) as stream:
                stream.write_batch(batch)
            self._held.append(self._spool.append(memoryview(held.getvalue())))

    def finish(self) -> None:
        if not self._writer:
            self._start()
        for extent in self._held:
            self._gather(pa.ipc.open_stream(self._spool.read(*extent)).read_next_batch())
        self._flush()

    def close(self) -> None:
        self._spool.close()
        if self._writer:
            self._writer.close()

    def _batch(self, rows: Rows) -> Any:
        """Return some rows as a record batch, and count their cells."""
        if isinstance(rows.layout, ArrowLayout):
            self.count_cells(len(rows), len(rows) * len(rows.layout.names(rows)), 0, rows.source)
            return rows.layout.batch(rows)
        dicts, arrays = rows.dicts(), {}
        where = f"{rows.source}, lines {min(rows.lines, default=1)} to {max(rows.lines, default=1)}"
        objects, values, width = _census(list(dicts), where)
        # Arrow fills in every gap, so the limit is checked first.
        self.count_cells(objects + len(rows), values, width, rows.source)
        for name in rows.layout.names(rows):
            try:
                arrays[name] = pa.array([row.get(name) for row in dicts])
            except (pa.ArrowException, OverflowError, UnicodeError) as error:
                cause = f"has a value in {where} that doesn't fit ({error})"
                raise _no_one_type(name, cause) from None
        return pa.record_batch(arrays)

    def _start(self) -> None:
        """Open Arrow's writer, or raise InputError for a column that it refuses."""
        schema = self._columns.schema(self._added)
        try:
            self._writer = pq.ParquetWriter(self.file, schema, compression=self._compression)
        except pa.ArrowNotImplementedError:
            for field in schema:
                try:
                    pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
                except pa.ArrowNotImplementedError:
                    kind = str(field.type).replace("struct<>", "only empty objects")
                    raise _no_one_type(field.name, f"holds {kind}") from None
            raise

    def _gather(self, batch: Any) -> None:
        """Add a batch to the next row group, with the file's columns and types."""
        schema = self._writer.schema
        if batch.schema != schema:
            require_distinct(batch.schema.names, "an input")
            batch = _cast(batch, schema)
        self._group.append(batch)
        self._bytes += batch.get_total_buffer_size()  # a slice keeps its whole batch in memory
        if self._bytes > _ROW_GROUP_BYTES:
            self._flush()
        elif len(self._group) * self._columns.width > _MOST_ARRAYS:
            self._group = _joined(self._group)
            if self._group[1:]:
                self._flush()

    def _flush(self) -> None:
        for batch in _joined(self._group):
            self._writer.write(batch)
        self._group, self._bytes = [], 0


def _joined(batches: list[Any]) -> list[Any]:
    """Return some batches as one, unless they have too many categories for their type of index."""
    with suppress(pa.ArrowException):
        return [pa.concat_batches(batches)] if batches[1:] else batches
    return batches


class _Columns:
    """The columns of all the inputs so far. One that is the same in all of them stays as it is.

    Attributes:
        width: The number of innermost fields.
    """

    def __init__(self, first: Any, source: str) -> None:
        self._first, self._source, self._has_several = first, source, False
        self._same = {field.name: field for field in first}
        self._footer = _footer(first, one_file=False)
        self._types: dict[str, Any] = {}  # for each column, the type that holds all of its own
        self._sources: dict[Any, str] = {}  # the first with each column's name and type
        self._families: dict[tuple[str, ...], set[str]] = defaultdict(set)  # of each leaf
        self.width = sum(1 for _ in leaves(pa.struct(first)))

    def add(self, schema: Any, source: str) -> bool:
        """Widen the columns to hold those of an input, and return whether any of them was new."""
        if source != self._source:
            self._has_several = True
            self._footer = dict(self._footer.items() & _footer(schema, one_file=False).items())
        if schema == self._first:
            return False
        known = len(self._sources)
        if not known:
            self._widen(self._first, self._source)
        self._widen(schema, source)
        same = (each for each in schema if each.name in self._same)
        self._same = {each.name: each for each in same if each == self._same[each.name]}
        self.width = len(self._families)
        return len(self._sources) > known

    def schema(self, added: list[Any]) -> Any:
        """Return the Arrow schema, with some more fields."""
        fields = [self._same.get(name, pa.field(name, kind)) for name, kind in self._types.items()]
        fields = fields or list(self._first)
        for place, field in enumerate(fields):
            kinds = [getattr(kind, "value_type", kind) for _, kind in leaves(field.type)]
            is_cast = field.name not in self._same or any(kind in kinds for kind in _VIEWS)
            if is_cast and field.type != pa.null():
                # Arrow's casts give an inner field that has only nulls the wrong length.
                fields[place] = field.with_type(_loosened(field.type, null=pa.string()))
        footer = self._footer if self._has_several else _footer(self._first, one_file=True)
        return pa.schema([*fields, *added], dict(sorted(footer.items())) or None)

    def _widen(self, schema: Any, source: str) -> None:
        require_distinct(schema.names, source)
        for name, kind in zip(schema.names, schema.types, strict=True):
            if (name, kind) in self._sources:
                continue
            old, new = self._types.get(name, pa.null()), _loosened(kind, pa.null())
            common = _common(old, new)
            for path, leaf in leaves(new, (name,)):
                families = self._families[path]
                families.update(_FAMILY.findall(str(leaf).replace("double", "float")))
                common = None if any(clash <= families for clash in _CLASHES) else common
            if common is None:
                first = next(where for key, where in self._sources.items() if key[0] == name)
                raise _no_one_type(name, f"holds {kind} in {source}, but {old} in {first}")
            self._types[name] = common
            self._sources[name, kind] = source


def _common(*kinds: Any) -> Any:
    """Return the type that Arrow finds for the values of several, or None."""
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return None


def _loosened(kind: Any, null: Any) -> Any:
    """Return a type without what `unify_schemas` can't merge, or Parquet can't hold.

    That is categories, views, time zones and fields that may not be null. What has only nulls gets
    the type `null`.
    """
    if pa.types.is_struct(kind):
        require_distinct([each.name for each in kind], "an input")  # a cast would keep only one
        return pa.struct([(each.name, _loosened(each.type, null)) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(_loosened(kind.key_type, null), _loosened(kind.item_type, null))
    if hasattr(kind, "value_field"):
        return pa.list_(_loosened(kind.value_type, null))
    if pa.types.is_dictionary(kind):
        values = _loosened(kind.value_type, null)  # Polars keeps its categories as views
        return pa.dictionary(pa.int32(), values) if kind.value_type in _VIEWS else values
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal128(kind):  # Arrow leaves too few digits for an integer beside it
        return pa.decimal128(max(kind.precision, min(kind.scale + 20, 38)), kind.scale)
    return null if kind == pa.null() else _VIEWS.get(kind, kind)


def _cast(batch: Any, schema: Any) -> Any:
    """Return a batch with a wider schema, or raise InputError for a value that it can't hold."""
    own, columns = dict(zip(batch.schema.names, batch.columns, strict=True)), []
    for name, kind in zip(schema.names, schema.types, strict=True):
        column = own[name] if name in own else pa.nulls(len(batch), kind)
        try:
            columns.append(column if column.type == kind else column.cast(kind))
        except pa.ArrowException as error:
            raise _no_one_type(name, f"has a value that doesn't fit {kind} ({error})") from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _census(values: list[Any], where: str, path: str = "", depth: int = 0) -> tuple[int, int, int]:
    """Count the objects in lists, the values in objects and the fields in a column of JSON.

    Raise InputError for what Arrow would change in silence, or write and then fail to read.
    """
    kinds = set(map(type, values)) - {type(None)}
    if depth > _DEEPEST:
        raise _no_one_type(path, f"has over {_DEEPEST} levels in {where}")
    if bool in kinds and len(kinds) > 1:
        raise _no_one_type(path, f"holds true or false among other values in {where}")
    if kinds == {list}:
        items = list(chain.from_iterable(filter(None, values)))
        objects, filled, width = _census(items, where, path, depth + 1)
        return objects + list(map(type, items)).count(dict), filled, width
    fields = defaultdict(list)
    for row in filter(None, values) if kinds == {dict} else ():
        for name, value in row.items():
            fields[name].append(value)
    counts = [(0, sum(map(len, fields.values())), len(fields))]
    counts += (_census(each, where, path or name, depth + 1) for name, each in fields.items())
    objects, filled, width = map(sum, zip(*counts, strict=True))
    return objects, filled, width


def _footer(schema: Any, one_file: bool) -> dict[bytes, bytes]:
    """Return an input's metadata as it applies to its rows with some more columns."""
    footer = {}
    for key, value in (schema.metadata or {}).items():
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            if key == b"huggingface":  # without what identifies the old data set
                features = json.loads(value)["info"]["features"]
                value = json.dumps({"info": {"features": features}}).encode()
            elif key == b"pandas":
                # pandas would parse a new name as the others' type, and a range numbers one file.
                frame = json.loads(value) | {"column_indexes": []}
                indexes = [x for x in frame["index_columns"] if one_file or isinstance(x, str)]
                value = json.dumps(frame | {"index_columns": indexes}).encode()
            if not _DESCRIBES_COLUMNS.search(key):
                footer[key] = value
    return footer


def _array(values: Sequence[Any], kind: type) -> Any:
    """Return the values of a new column as an Arrow array. All but numbers become text.

    Numbers avoid `pyarrow.array`, which imports pandas. That takes longer than a small shard does.
    """
    if kind not in (int, float):
        return pa.array([None if each is None else as_cell(each) for each in values], pa.string())
    present = np.packbits(np.array([each is not None for each in values], bool), bitorder="little")
    numbers = np.array([0 if each is None else each for each in values], kind)
    buffers = [pa.py_buffer(each) for each in (present, numbers)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(values), buffers)


def _no_one_type(name: str, cause: str) -> InputError:
    """Return the error for a column whose values Parquet can't hold as they are."""
    return InputError(
        f"the column {name!r} {cause}, so it has no one type that Parquet can hold; "
        "write JSON Lines"
    )
