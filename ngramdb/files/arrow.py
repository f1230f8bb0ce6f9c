"""Reading typed columns in Arrow's batches, from data frames and from Parquet."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ngramdb.errors import InputError, option
from ngramdb.files.arrow_values import pyarrow, python_values
from ngramdb.files.records import ArrowRow
from ngramdb.files.streams import read_errors
from ngramdb.files.tables import (
    AmbiguousName,
    NestedReader,
    Object,
    no_column,
    steps,
    wanted_columns,
)

_BATCH_BYTES = 4_000_000
_BATCH_ROWS = 2048


class ArrowReader(NestedReader):
    """Reads rows from Arrow batches. Only the wanted columns become Python values."""

    schema: Any

    @abstractmethod
    def batches(self) -> Iterator[Any]:
        """Yield record batches with at least the fields on `paths`, or with all for whole rows."""

    def paths(self) -> list[list[str]]:
        """Return the path of field names to each wanted column that is not only a folder's."""
        return list(filter(None, (self._path(*each) for each in wanted_columns(self.options))))

    def objects(self) -> Iterator[Object]:
        columns, line = list(dict.fromkeys(path[0] for path in self.paths())), 0
        # It shows all the columns' names, so that one can still be named by its number.
        row = dict.fromkeys(self.schema.names)

        def error(place: int, cause: str) -> InputError:
            return self.file.error(line + place + 1, cause)

        with read_errors(self.file):
            for batch in self.batches():
                values = [python_values(batch.column(name), name, error) for name in columns]
                size = size_of(batch) // max(len(batch), 1) if self.options.whole_rows else 0
                for place, cells in enumerate(zip(*values, strict=True)):
                    line += 1
                    row.update(zip(columns, cells, strict=True))
                    yield line, row, None, ArrowRow(batch, place, size)

    def _path(self, naming: str, name: str) -> list[str]:
        """Return the path of field names to the column that the option `naming` calls `name`."""
        types = pyarrow().types
        try:
            found = _follow(pyarrow().struct(self.schema), name)
        except AmbiguousName as error:
            raise InputError(
                f"{self.file} has several columns named {error}; give one exactly"
            ) from None
        if not found and name in self.partition:
            return []
        if not found:
            raise no_column(self.file, 1, naming, name, _paths(pyarrow().struct(self.schema)))
        path, kind = found
        if self.schema.names.count(path[0]) > 1:
            raise InputError(f"{self.file} has several columns named {path[0]!r}; rename one")
        kind = kind.value_type if hasattr(kind, "value_field") else kind  # a list
        kind = kind.value_type if types.is_dictionary(kind) else kind
        tests = types.is_string, types.is_large_string, types.is_string_view, types.is_null
        if naming == "text_column" and not any(test(kind) for test in tests):
            raise InputError(
                f"the column {name!r} of {self.file} holds {kind}, not text; name another with "
                f"{option('text_column')}"
            )
        return path


def size_of(rows: Any) -> int:
    """Return about how many bytes an Arrow table or batch takes."""
    try:
        return int(rows.nbytes)
    except pyarrow().ArrowTypeError:  # older releases can't measure the strings that Polars gives
        # The buffers of a slice are those of its whole table, and so are only an upper bound.
        return min(int(rows.get_total_buffer_size()), len(rows) * _BATCH_BYTES // _BATCH_ROWS)


def batch_rows(rows: int, size: int) -> int:
    """Return how many rows make a batch of a useful size, if `rows` rows take `size` bytes."""
    return min(max(rows * _BATCH_BYTES // max(size, 1), 1), _BATCH_ROWS)


def _fields(kind: Any) -> dict[str, Any]:
    """Return the type of each field of a struct, or of the structs in a list."""
    while hasattr(kind, "value_field"):
        kind = kind.value_type
    return {each.name: each.type for each in kind} if pyarrow().types.is_struct(kind) else {}


def _follow(kind: Any, path: str) -> tuple[list[str], Any] | None:
    """Follow a dotted path into a type, and return the names on the way and the last type."""
    inner = _fields(kind)
    for key, rest in steps(tuple(inner), path):
        if rest is None:
            return [key], inner[key]
        if found := _follow(inner[key], rest):
            return [key, *found[0]], found[1]
    return None


def _paths(kind: Any) -> list[str]:
    """Return the dotted path of each innermost field of a type."""
    names = []
    for key, inner in _fields(kind).items():
        names += [f"{key}.{path}" for path in _paths(inner)] or [key]
    return names


class FrameReader(ArrowReader):
    """A reader of the data frame in `file.frame`, which it converts to an Arrow table."""

    def open(self) -> None:
        frame, library = self.file.frame, pyarrow()
        try:
            if hasattr(frame, "iloc"):
                frame = library.Table.from_pandas(self._convertible(frame), preserve_index=False)
            self._table = library.table(frame)
        except (library.ArrowException, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"cannot read {self.file}: {error}") from None
        self.schema = self._table.schema

    def close(self) -> None:
        """Do nothing, since the frame belongs to the caller."""

    @property
    def position(self) -> int:
        return 0

    def batches(self) -> Iterator[Any]:
        yield from (self._table.to_batches(batch_rows(len(self._table), size_of(self._table))))

    def _convertible(self, frame: Any) -> Any:
        """Return a pandas frame with string column names, and its unwanted columns blanked.

        pandas allows columns that Arrow can't convert, and an unwanted one must not stop the
        reading.
        """
        frame = frame.rename(columns=str)
        if self.options.whole_rows:
            return frame
        names, wanted = tuple(frame.columns), wanted_columns(self.options)
        with suppress(AmbiguousName):  # reading reports it
            used = {key for _, name in wanted for key, _ in steps(names, name)}
            frame = frame.assign(**{name: None for name in names if name not in used})
        return frame
