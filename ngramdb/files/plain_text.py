"""Reading plain text, which has a sentence a line or is prose to be split into sentences."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from ngramdb.files.reader import FileReader
from ngramdb.files.records import Rows
from ngramdb.files.streams import with_lf
from ngramdb.text.prose import split_sentences

_BATCH_SENTENCES = 500


class TextReader(FileReader):
    """A reader of plain text, where each line or sentence is a record and the file a document."""

    def wording(self) -> Iterator[str]:
        """Yield the text as it is written, in bounded pieces that end at white space."""
        return self.stream.blocks()

    def running_text(self) -> Iterator[str]:
        yield from self._sentences()
        yield "\n"

    def rows(self, as_documents: bool = False) -> Iterator[Rows]:
        source, label = str(self.file), self.file.label
        if as_documents:
            yield Rows(source, [1], [self._whole_text()], [label])
            return
        is_prose = self.options.split == "sentences"
        for lines, raws in self._prose_batches() if is_prose else self.stream.line_batches():
            texts = list(map(str.rstrip, raws, repeat("\r\n")))
            yield Rows(source, lines, texts, [label] * len(raws), raws, [n > 1 for n in lines])

    def _sentences(self) -> Iterator[str]:
        """Return the text in bounded pieces, with a sentence on each line."""
        blocks, is_prose = map(with_lf, self.wording()), self.options.split == "sentences"
        return split_sentences(blocks, self.options.language) if is_prose else blocks

    def _whole_text(self) -> str:
        text = ""
        for piece in self.running_text():
            text += piece
            self.stream.check_record(len(text), 1)
        return text.rstrip("\n")

    def _prose_batches(self) -> Iterator[tuple[Sequence[int], list[str]]]:
        """Yield the whole sentences of the file's prose in batches, with their numbers."""
        sentence, batch, done = "", [], 0
        for piece in chain(self._sentences(), [""]):
            sentence += piece
            self.stream.check_record(len(sentence), self.stream.line)
            if sentence.endswith("\n"):
                batch.append(sentence)
                sentence = ""
            if batch and (not piece or len(batch) == _BATCH_SENTENCES):
                yield range(done + 1, done + len(batch) + 1), batch
                batch, done = [], done + len(batch)
