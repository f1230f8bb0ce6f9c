"""Reading Parquet files, a bounded batch at a time."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import InputError, require
from ngramdb.inputs.formats.arrow import ArrowReader, batch_rows
from ngramdb.inputs.formats.arrow_values import pyarrow
from ngramdb.inputs.streams import read_errors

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
