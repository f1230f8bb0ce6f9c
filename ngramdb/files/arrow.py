"""Reading typed columns in Arrow's batches, from data frames, Arrow files and Parquet."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from decimal import Decimal
from itertools import groupby, repeat
from typing import Any

import numpy as np

from ngramdb._util.arguments import extra
from ngramdb.errors import InputError, option
from ngramdb.files.records import RowLayout, Rows
from ngramdb.files.streams import read_errors, whole_file, with_lf
from ngramdb.files.tables import AmbiguousName, TableReader, steps, value_at, wanted_columns

# This module is imported only once a frame or a Parquet file is met.
pa = extra("pyarrow", "parquet", "reading Parquet, Arrow or a frame, or writing Parquet,")

_BATCH_BYTES = 4_000_000
_BATCH_ROWS = 2048
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view(), pa.null()
# Arrow would drop the nanoseconds of a time of day, and may give a half float as numpy's.
_AWKWARD_TYPES = pa.time64("ns"), pa.float16()
_UNFIT = (ArithmeticError, LookupError, ValueError)  # what `as_py` raises for some values
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


class ArrowReader(TableReader):
    """The base of readers of Arrow's batches. Only the wanted columns become Python values."""

    has_typed_cells = True
    states_columns = True
    has_stream = False
    schema: Any

    @abstractmethod
    def record_batches(self) -> Iterator[Any]:
        """Yield batches with at least the fields on `paths`, or with all for whole rows."""

    def paths(self) -> list[list[str]]:
        """Return the field names that lead to each wanted column, or none for a folder's."""
        return [self._path(*each) for each in wanted_columns(self.options)]

    def batches(self) -> Iterator[Rows]:
        wanted, done = list(zip(wanted_columns(self.options), self.paths(), strict=True)), 0
        with read_errors(self.file):
            for batch in self.record_batches():
                lines = range(done + 1, done + len(batch) + 1)
                columns = [self._column(batch, name, path, lines) for (_, name), path in wanted]
                rows = self.rows_of(columns, lines, (), range(len(batch)), ArrowLayout(batch))
                rows.raws = [with_lf(text) + "\n" for text in rows.texts]
                yield rows
                done += len(batch)

    def no_rows(self) -> Rows:
        empty = [pa.nulls(0, kind) for kind in self.schema.types]
        batch = pa.RecordBatch.from_arrays(empty, schema=self.schema)
        return Rows(str(self.file), [], [], layout=ArrowLayout(batch))

    def _column(self, batch: Any, name: str, path: list[str], lines: Sequence[int]) -> list[Any]:
        """Return a batch's values in the wanted column that has this name and path."""
        if not path:
            return [self.partition[name]] * len(batch)
        values = _python_values(batch, path[0], str(self.file), lines)
        return list(map(value_at, values, repeat(".".join(path[1:])))) if path[1:] else values

    def _path(self, naming: str, name: str) -> list[str]:
        """Return the path of field names to the column that the option `naming` calls `name`."""
        try:
            found = _follow(pa.struct(self.schema), name)
        except AmbiguousName as error:
            raise InputError(f"{self.file}: {error}") from None
        if not found and name in self.partition:
            return []
        if not found:
            names = [".".join(path) for path, _ in leaves(pa.struct(self.schema))]
            raise self.no_column(1, naming, name, names)
        path, kind = found
        if self.schema.names.count(path[0]) > 1:
            raise InputError(f"{self.file} has several columns named {path[0]!r}; rename one")
        kind = kind.value_type if hasattr(kind, "value_field") else kind  # a list
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        may_be_numbers = self.options.count_column or self.options.fields_key
        if naming == "text_column" and kind not in _TEXT_TYPES and not may_be_numbers:
            raise InputError(
                f"the column {name!r} of {self.file} holds {kind}, not text; name another with "
                f"{option('text_column')}"
            )
        return path


class FrameReader(ArrowReader):
    """A reader of the data frame in `file.frame`, which it converts to an Arrow table."""

    def open(self) -> None:
        frame = self.file.frame
        try:
            if hasattr(frame, "iloc"):
                frame = pa.Table.from_pandas(self._convertible(frame), preserve_index=False)
            self._table = pa.table(frame)
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"cannot read {self.file}: {error}") from None
        self.schema = self._table.schema

    def record_batches(self) -> Iterator[Any]:
        size = self._table.get_total_buffer_size()
        yield from self._table.to_batches(batch_rows(len(self._table), size))

    def _convertible(self, frame: Any) -> Any:
        """Return a pandas frame with string column names, and its unwanted columns blanked.

        pandas allows columns that Arrow can't convert, and an unwanted one must not stop us.
        """
        frame = frame.rename(columns=str)
        if self.options.whole_rows:
            return frame
        names, wanted = tuple(frame.columns), wanted_columns(self.options)
        with suppress(AmbiguousName):  # reading reports it
            used = {key for _, name in wanted for key, _ in steps(names, name)}
            frame = frame.assign(**{name: None for name in names if name not in used})
        return frame


class ArrowFileReader(ArrowReader):
    """A reader of Arrow's own files and streams, such as Feather and Hugging Face's."""

    def open(self) -> None:
        with read_errors(self.file), ExitStack() as on_failure:
            self._file = (
                pa.OSFile(self.file.path) if self.file.is_on_disk else whole_file(self.file)
            )
            on_failure.callback(self.close)
            is_indexed = self._file.read(6) == b"ARROW1"
            self._file.seek(0)
            self._reader = (pa.ipc.open_file if is_indexed else pa.ipc.open_stream)(self._file)
            self.schema, self._batches = self._reader.schema, self._reader
            if is_indexed:
                self._batches = map(self._reader.get_batch, range(self._reader.num_record_batches))
            on_failure.pop_all()

    def close(self) -> None:
        self._file.close()

    @property
    def position(self) -> int:
        return int(self._file.tell())

    def record_batches(self) -> Iterator[Any]:
        for batch in self._batches:
            batch.validate(full=True)  # Arrow trusts the offsets in such a file
            size = batch_rows(len(batch), batch.get_total_buffer_size())
            yield from (batch.slice(start, size) for start in range(0, len(batch), size))


class ArrowLayout(RowLayout):
    """The layout of rows whose `cells` are their places in a record batch."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch
        # The buffers of a slice are those of its whole table, and so are only an upper bound.
        self.row_bytes = min(batch.get_total_buffer_size(), _BATCH_BYTES) // max(len(batch), 1)

    def names(self, rows: Rows) -> Collection[str]:
        return list(self._batch.schema.names)

    def dicts(self, rows: Rows) -> Sequence[dict[str, Any]]:
        batch, names = self.batch(rows), self._batch.schema.names
        columns = [_python_values(batch, name, rows.source, rows.lines) for name in names]
        return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]

    def batch(self, rows: Rows) -> Any:
        """Return some rows as a record batch. Not every type can be filtered, but any sliced."""
        runs = groupby(enumerate(rows.cells), lambda pair: pair[1] - pair[0])
        spans = ([place for _, place in run] for _, run in runs)
        slices = [self._batch.slice(span[0], len(span)) for span in spans] or [self._batch[:0]]
        return pa.concat_batches(slices) if slices[1:] else slices[0]


def batch_rows(rows: int, size: int) -> int:
    """Return how many rows make a batch of a useful size, if `rows` rows take `size` bytes."""
    return min(max(rows * _BATCH_BYTES // max(size, 1), 1), _BATCH_ROWS)


def leaves(kind: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each innermost type in a type, after the names of the fields that lead to it."""
    if not kind.num_fields:
        yield path, kind
    for field in map(kind.field, range(kind.num_fields)):
        yield from leaves(field.type, (*path, field.name) if pa.types.is_struct(kind) else path)


def _follow(kind: Any, path: str) -> tuple[list[str], Any] | None:
    """Follow a dotted path into a type, and return the names on the way and the last type."""
    while hasattr(kind, "value_field"):
        kind = kind.value_type
    inner = {each.name: each.type for each in kind} if pa.types.is_struct(kind) else {}
    for key, rest in steps(tuple(inner), path):
        if rest is None:
            return [key], inner[key]
        if found := _follow(inner[key], rest):
            return [key, *found[0]], found[1]
    return None


def _python_values(batch: Any, name: str, source: str, lines: Sequence[int]) -> list[Any]:
    """Return a column's values. A date, time or duration that Python can't hold is ISO 8601."""
    column = batch.column(name)
    if not any(kind in _AWKWARD_TYPES for _, kind in leaves(column.type)):
        with suppress(*_UNFIT):
            return list(column.to_pylist())
    values = []
    for line, scalar in zip(lines, column, strict=True):
        try:
            values.append(_python_value(scalar))
        except _UNFIT as cause:
            raise InputError(
                f"{source}, line {line}: cannot read the value in the column {name!r} ({cause})"
            ) from None
    return values


def _python_value(scalar: Any) -> Any:
    """Return one Arrow value as `_python_values` does, at any depth."""
    types, kind = pa.types, scalar.type
    if not scalar.is_valid:
        return None
    if types.is_struct(kind):
        if len({field.name for field in kind}) < kind.num_fields:
            raise ValueError("two of its fields have one name")
        return {field.name: _python_value(scalar[place]) for place, field in enumerate(kind)}
    if types.is_map(kind):
        return [(_python_value(pair[0]), _python_value(pair[1])) for pair in scalar.values]
    if types.is_nested(kind) and hasattr(kind, "value_field"):
        return list(map(_python_value, scalar.values))
    if types.is_dictionary(kind):
        return _python_value(scalar.value)
    if not types.is_temporal(kind):
        return float(scalar.as_py()) if types.is_floating(kind) else scalar.as_py()
    if not (types.is_time64(kind) and kind.unit == "ns" and scalar.value % 1000):
        with suppress(*_UNFIT):
            return scalar.as_py()
    return _iso_text(scalar.value, kind)


def _iso_text(count: int, kind: Any) -> str:
    """Return a date, time or duration, given as a count of its type's units, in ISO 8601."""
    types = pa.types
    if types.is_date(kind):
        return str(np.datetime64(count if types.is_date32(kind) else count // 86_400_000, "D"))
    if types.is_duration(kind):
        return f"{'-' * (count < 0)}PT{Decimal(abs(count)).scaleb(-_DIGITS[kind.unit]):f}S"
    seconds, fraction = divmod(count, 10 ** _DIGITS[kind.unit])
    text = str(np.datetime64(seconds, "s"))
    text += f".{fraction:0{_DIGITS[kind.unit]}}" if fraction else ""
    if types.is_time(kind):
        return text.partition("T")[2]
    return f"{text}+00:00" if kind.tz else text
