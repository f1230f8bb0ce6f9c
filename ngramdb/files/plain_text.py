"""Reading a file that is one document: plain text, or the text that a library takes from it."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from ngramdb import limits
from ngramdb._util.threads import batches
from ngramdb.errors import InputError, option
from ngramdb.files.input_file import split_extension
from ngramdb.files.reader import FileReader
from ngramdb.files.records import Rows
from ngramdb.files.streams import cut_at_spaces, read_errors, with_lf
from ngramdb.text.prose import SAMPLE_CHARS

MARKUP_EXTENSIONS = {  # for which there is no reader
    ".ass", ".conll", ".conllup", ".conllx", ".dfxp", ".ipynb", ".sbv", ".sgm", ".sgml", ".smi",
    ".ssa", ".tex", ".tmx", ".ttml", ".vert", ".vrt", ".xlf", ".xliff",
}  # fmt: skip

_BATCH_SENTENCES = 500
_PIECE_CHARS = 1 << 16
_MARKUP_START = re.compile(r"<!doctype html|<html[\s>]|<\?xml\s|WEBVTT\s", re.IGNORECASE)


class TextReader(FileReader):
    """A reader of plain text, where each line or sentence is a record and the file a document."""

    def open(self) -> None:
        super().open()
        if not (self.options.format or self.file.is_held_as_text) and (
            _MARKUP_START.match(self.stream.start())
            or split_extension(self.file.path)[1] in MARKUP_EXTENSIONS
        ):
            self.close()
            raise InputError(
                f"{self.file} is markup, whose tags would count as words; name its format, as in "
                f"{option('format', 'html')}, or leave it out with {option('exclude')}, or pass "
                f"{option('format', 'text')} if that is meant"
            )

    def wording(self) -> Iterator[str]:
        """Yield the text as it is written, in bounded pieces that end at white space."""
        return self.stream.blocks()

    def running_text(self) -> Iterator[str]:
        yield from self.splitter.lines(map(with_lf, self.wording()))
        yield "\n"

    def settle_split(self) -> None:
        if self.splitter.split == "auto":
            start = self.stream.peek(SAMPLE_CHARS)
            self.splitter.split = "sentences" if self.splitter.is_prose(start) else "lines"

    def rows(self, as_documents: bool = False) -> Iterator[Rows]:
        source, label = str(self.file), self.file.label
        if as_documents:
            yield Rows(source, [1], [self._whole_text()], [label])
            return
        is_plain = self.splitter.split != "sentences" and not self.own_split
        for lines, raws in self.stream.line_batches() if is_plain else self._sentence_batches():
            texts = list(map(str.rstrip, raws, repeat("\r\n")))
            yield Rows(source, lines, texts, [label] * len(raws), raws, [n > 1 for n in lines])

    def _whole_text(self) -> str:
        text = ""
        for piece in self.running_text():
            text += piece
            self.file.check_record(len(text), 1)
        return text.rstrip("\n")

    def _sentence_batches(self) -> Iterator[tuple[Sequence[int], list[str]]]:
        """Yield the file's whole sentences in batches, with their numbers."""
        begun, batch, done = "", list[str](), 0
        for piece in chain(self.running_text(), [""]):
            *whole, begun = (begun + piece).split("\n")
            self.file.check_record(len(begun), done + len(batch) + 1)
            batch += (each + "\n" for each in whole if each)
            if batch and (not piece or len(batch) >= _BATCH_SENTENCES):
                yield range(done + 1, done + len(batch) + 1), batch
                batch, done = [], done + len(batch)


class DocumentReader(TextReader):
    """The base of readers that take a document's text out of another form, by default as prose."""

    own_split = "sentences"

    @abstractmethod
    def pieces(self) -> Iterator[str]:
        """Yield the text in pieces of any size, with a blank line after each paragraph."""

    def open(self) -> None:
        self.file.require_bytes()
        FileReader.open(self)

    def wording(self) -> Iterator[str]:
        size = limits.BLOCK_CHARS
        joined = map("".join, batches(self.pieces(), len, _PIECE_CHARS))
        cut = (text[at : at + size] for text in joined for at in range(0, len(text), size))
        with read_errors(self.file):
            yield from cut_at_spaces(cut, str(self.file))
