"""Reading Kaldi's `text` files, in which each line has an id and then its words."""

from collections.abc import Iterator

from ngramdb.files.records import Rows
from ngramdb.files.tables import Header, TableReader


class KaldiReader(TableReader):
    """A reader of Kaldi's lines, as a table with the columns `id` and `text`."""

    def batches(self) -> Iterator[Rows]:
        header = Header(self, ["id", "text"])
        for lines, raws in self.stream.line_batches():
            cells = [[*raw.strip().split(maxsplit=1), "", ""][:2] for raw in raws]
            yield header.rows(cells, lines, raws).at([n for n, row in enumerate(cells) if row[0]])
