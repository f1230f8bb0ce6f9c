"""A pandas or Polars DataFrame, or an Arrow table."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ngramdb.errors import InputError
from ngramdb.inputs.formats.arrow import ArrowReader, batch_rows, pyarrow
from ngramdb.inputs.formats.columns import wanted_columns
from ngramdb.inputs.formats.nested import AmbiguousName, steps


class FrameReader(ArrowReader):
    """The frame is `file.frame`."""

    def open(self) -> None:
        frame, library = self.file.frame, pyarrow()
        try:
            if hasattr(frame, "iloc"):
                frame = library.Table.from_pandas(self._convertible(frame), preserve_index=False)
            self._table = library.table(frame)
        except (library.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"cannot read {self.file}: {error}") from None
        self.schema = self._table.schema

    def close(self) -> None:
        """The frame is the caller's."""

    @property
    def position(self) -> int:
        return 0

    def batches(self, paths: list[list[str]] | None) -> Iterator[Any]:
        yield from (self._table.to_batches(batch_rows(len(self._table), self._table.nbytes)))

    def _convertible(self, frame: Any) -> Any:
        """pandas allows columns that Arrow doesn't, so those that aren't wanted are blanked."""
        frame = frame.rename(columns=str)
        if self.options.whole_rows:
            return frame
        names, wanted = tuple(frame.columns), wanted_columns(self.options, self.keep)
        with suppress(AmbiguousName):  # reading reports it
            used = {key for _, name in wanted for key, _ in steps(names, name)}
            frame = frame.assign(**{name: None for name in names if name not in used})
        return frame
