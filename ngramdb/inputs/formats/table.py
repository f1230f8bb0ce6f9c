"""What every format with rows and columns has in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ngramdb.inputs.formats.reader import FileReader
from ngramdb.inputs.prose import split_sentences
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks
from ngramdb.tokens.encoder import LabelledChunk, encoded_by_label
from ngramdb.tokens.tokenizer import Tokenizer


class TableReader(FileReader):
    """The base of readers of tables, where each row is a document. A subclass yields the `rows`."""

    has_columns = True

    @abstractmethod
    def rows(self) -> Iterator[Record]:
        """Yield a record for each row, before any splitting into sentences."""

    def records(self) -> Iterator[Record]:
        for record in self.rows():
            if self.options.split == "sentences":
                sentences = "".join(split_sentences([record.text], self.options.language))
                record = replace(record, text=sentences.rstrip("\n"))
            yield record

    def documents(self) -> Iterator[Record]:
        """Yield each row's record. With a label column, skip and report rows with no label."""
        missing = first = 0
        for record in self.records():
            if record.label or not self.options.label_column:
                yield record
            elif record.text.strip():
                missing, first = missing + 1, first or record.line
        if missing:
            self.notes.append(
                f"{self.file}: left out {missing} row(s) with no label, the first on line {first}"
            )

    def running_text(self) -> Iterator[str]:
        for record in self.records():
            yield from _pieces(record)

    def chunks(self, tokenizer: Tokenizer) -> Iterator[LabelledChunk]:
        def pieces() -> Iterator[tuple[str | None, str]]:
            for row in self.documents():
                if not tokenizer.is_blank(row.text):
                    self.document_counts[row.label] += 1
                    yield from ((row.label, piece) for piece in _pieces(row))

        return encoded_by_label(pieces(), tokenizer)


def _pieces(record: Record) -> Iterable[str]:
    """Return a record's text in bounded pieces, with a final LF and with spaces for NULs."""
    return string_blocks(record.text.replace("\0", " ") + "\n", record.source, record.line)
