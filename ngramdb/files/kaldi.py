"""Reading Kaldi's `text` files, in which each line has an id and then its words."""

from collections.abc import Iterator

from ngramdb.files.records import DelimitedRow, Record, with_row
from ngramdb.files.tables import Columns, TableReader

_NAMES = ["id", "text"]


class KaldiReader(TableReader):
    """A reader of Kaldi's lines, as a table with the columns `id` and `text`."""

    def rows(self) -> Iterator[Record]:
        columns = Columns.find(self, _NAMES, 1, "")
        for line, raw in enumerate(self.stream.lines(), 1):
            if cells := raw.strip().split(maxsplit=1):
                cells = [*cells, ""][:2]  # an utterance may have no words
                record = columns.record(cells, line, raw)
                whole = DelimitedRow(_NAMES, cells, " ", self.file.format)
                yield with_row(record, whole) if self.options.whole_rows else record
