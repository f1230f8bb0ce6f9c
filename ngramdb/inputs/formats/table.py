"""What every format with rows and columns has in common. A subclass supplies the `rows`."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ngramdb.inputs.formats.reader import FileReader, LabelledChunk
from ngramdb.inputs.prose import split_sentences
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import string_blocks
from ngramdb.tokens.encoder import Encoder
from ngramdb.tokens.tokenizer import Tokenizer

_MAX_PENDING_CHARS = 16_000_000  # not yet tokenised, over all labels


class TableReader(FileReader):
    """Each row is one document."""

    has_columns = True

    @abstractmethod
    def rows(self) -> Iterator[Record]:
        """A record for each row, as the file has it."""

    def records(self) -> Iterator[Record]:
        for record in self.rows():
            if self.options.split == "sentences":
                sentences = "".join(split_sentences([record.text], self.options.language))
                record = replace(record, text=sentences.rstrip("\n"))
            yield record

    def documents(self) -> Iterator[Record]:
        """The rows that have a label, if labels were asked for. The rest are reported."""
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
        encoders: dict[str | None, Encoder] = defaultdict(lambda: Encoder(tokenizer))

        def flush() -> Iterator[LabelledChunk]:
            for label, encoder in encoders.items():
                yield from ((label, chunk) for chunk in encoder.flush())

        pending = 0
        for row in self.documents():
            if tokenizer.is_blank(row.text):
                continue
            self.document_counts[row.label] += 1
            for piece in _pieces(row):
                yield from ((row.label, chunk) for chunk in encoders[row.label].feed(piece))
            pending += len(row.text) + 50
            if pending > _MAX_PENDING_CHARS:
                pending = 0
                yield from flush()
        yield from flush()


def _pieces(record: Record) -> Iterator[str]:
    yield from string_blocks(record.text.replace("\0", " "), record.source, record.line)
    yield "\n"
