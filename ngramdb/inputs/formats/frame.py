"""Reading a pandas or Polars DataFrame, or an Arrow table."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ngramdb.errors import InputError
from ngramdb.inputs.formats.arrow import ArrowReader, batch_rows, size_of
from ngramdb.inputs.formats.arrow_values import pyarrow
from ngramdb.inputs.formats.columns import wanted_columns
from ngramdb.inputs.formats.nested import AmbiguousName, steps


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
