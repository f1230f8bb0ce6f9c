"""What every format with rows and columns has in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ngramdb._util.batches import batches
from ngramdb.inputs.blocks import RowColumns
from ngramdb.inputs.formats.reader import FileReader
from ngramdb.inputs.prose import split_sentences
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks, with_lf

_BLOCK_CHARS = 100_000


class TableReader(FileReader):
    """The base of readers of tables, where each row is a document. A subclass yields the `rows`."""

    has_columns = True

    @abstractmethod
    def rows(self) -> Iterator[Record]:
        """Yield a record for each row, with its text as it was decoded."""

    def labelled_rows(self) -> Iterator[Record]:
        """Yield the `rows`. With a label column, skip and report those that have no label."""
        missing = first = 0
        for record in self.rows():
            if record.label or not self.options.label_column:
                yield record
            elif record.text.strip():
                missing, first = missing + 1, first or record.line
        if missing:
            self.notes.append(
                f"{self.file}: left out {missing} row(s) with no label, the first on line {first}"
            )

    def columns(self) -> Iterator[RowColumns]:
        """Yield the `labelled_rows` many at a time. A format may do that without records."""
        return in_columns(self.labelled_rows())

    def records(self) -> Iterator[Record]:
        return map(self._in_sentences, self.rows())

    def documents(self) -> Iterator[Record]:
        return map(self._in_sentences, self.labelled_rows())

    def running_text(self) -> Iterator[str]:
        for record in self.records():
            text = record.text.replace("\0", " ") + "\n"
            yield from string_blocks(text, record.source, record.line)

    def _in_sentences(self, record: Record) -> Record:
        """Return a row's record with a sentence on each line of its text, and LF between them."""
        text = with_lf(record.text)
        if self.options.split == "sentences":
            text = "".join(split_sentences([text], self.options.language)).rstrip("\n")
        return record if text is record.text else replace(record, text=text)


def in_columns(records: Iterable[Record]) -> Iterator[RowColumns]:
    """Yield some records as columns, in blocks of bounded size."""
    return map(
        RowColumns.of,
        batches(records, lambda each: len(each.text) + len(each.raw) + 100, _BLOCK_CHARS),
    )
