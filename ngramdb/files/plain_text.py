"""Reading plain text, which has a sentence a line or is prose to be split into sentences."""

from collections.abc import Iterator

from ngramdb.files.reader import FileReader
from ngramdb.files.records import Record
from ngramdb.text.prose import split_sentences


class TextReader(FileReader):
    """A reader of plain text, where each line or sentence is a record and the file a document."""

    def records(self) -> Iterator[Record]:
        split = self.options.split == "sentences"
        for number, raw in enumerate(self._sentences() if split else self.stream.lines(), 1):
            text, label = raw.rstrip("\r\n"), self.file.label
            yield Record(text, str(self.file), number, label, raw=raw, continues=number > 1)

    def documents(self) -> Iterator[Record]:
        pieces, size = [], 0
        for piece in self.running_text():
            size += len(piece)
            self.stream.check_record(size, 1)
            pieces.append(piece)
        yield Record("".join(pieces).rstrip("\n"), str(self.file), 1, self.file.label)

    def running_text(self) -> Iterator[str]:
        if self.options.split == "sentences":
            yield from split_sentences(self.stream.blocks(), self.options.language)
        else:
            yield from self.stream.blocks()
        yield "\n"

    def _sentences(self) -> Iterator[str]:
        """Yield each whole sentence of the file's prose, with its LF."""
        sentence = ""
        for piece in split_sentences(self.stream.blocks(), self.options.language):
            sentence += piece
            self.stream.check_record(len(sentence), self.stream.line)
            if sentence.endswith("\n"):
                yield sentence
                sentence = ""
