"""Reading Parquet files, a bounded batch at a time."""

import re
from collections.abc import Iterator
from typing import Any

from ngramdb.errors import require
from ngramdb.inputs.formats.arrow import ArrowReader, batch_rows, pyarrow
from ngramdb.inputs.streams import read_errors

_LIST_LEVELS = re.compile(r"\.(list\.(element|item)|bag\.array_element|array)(?=\.|$)")


class ParquetReader(ArrowReader):
    """A reader of Parquet. It can't read a stream, since the layout is at the file's end."""

    def open(self) -> None:
        require(self.file.size is not None, f"{self.file} is a stream, but Parquet must be a file")
        library = pyarrow("pyarrow.parquet")
        with read_errors(self.file):
            # With a buffer, even a huge row group is read a page at a time.
            self._parquet = library.ParquetFile(
                self.file.path, buffer_size=1 << 20, pre_buffer=False
            )
            self.schema = self._parquet.schema_arrow
        self._rows = 0

    def close(self) -> None:
        self._parquet.close()

    @property
    def position(self) -> int:
        return int((self.file.size or 0) * self._rows // max(self._parquet.metadata.num_rows, 1))

    def batches(self, paths: list[list[str]] | None) -> Iterator[Any]:
        metadata, layout = self._parquet.metadata, self._parquet.schema
        leaves = [layout.column(place).path for place in range(len(layout))]
        wanted = list(range(len(leaves)))
        if paths is not None:
            starts = tuple(".".join([*path, ""]) for path in paths)
            wanted = [
                n
                for n in wanted
                if any(
                    f"{each}.".startswith(starts)
                    for each in (leaves[n], _LIST_LEVELS.sub("", leaves[n]))
                )
            ]
        columns = None if paths is None else [leaves[n] for n in wanted]
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            size = sum(group.column(n).total_uncompressed_size for n in wanted)
            rows = batch_rows(group.num_rows, size)
            for batch in self._parquet.iter_batches(rows, [number], columns, use_threads=False):
                yield batch
                self._rows += len(batch)
