"""Reading the sentences of a treebank in CoNLL-U."""

from collections.abc import Iterator
from typing import Any

from ngramdb._util.arguments import extra
from ngramdb.errors import InputError
from ngramdb.files.plain_text import DocumentReader

conllu = extra("conllu", "formats", "reading CoNLL-U")

_COLUMNS = 10


class ConlluReader(DocumentReader):
    """A reader of each sentence's `text`, or of its words where it has none."""

    own_split = "lines"

    def pieces(self) -> Iterator[str]:
        for number, block in enumerate(conllu.parse_sentences(self._lines()), 1):
            sentence = conllu.parse_token_and_metadata(block)
            text = sentence.metadata.get("text")
            if any(len(word) != _COLUMNS for word in sentence) or (text and not sentence):
                raise InputError(
                    f"{self.file}, sentence {number}: it is truncated, or is not CoNLL-U, which "
                    f"has a line of {_COLUMNS} columns for each word"
                )
            if text := text or "".join(_forms(sentence)).rstrip():
                yield text + "\n"

    def _lines(self) -> Iterator[str]:
        """Yield the file's lines, and refuse a sentence that is past the limit."""
        size = 0
        for number, line in enumerate(self.stream.lines(), 1):
            size = size + len(line) if line.strip() else 0
            self.file.check_record(size, number)
            yield line.rstrip("\r\n") + "\n"


def _forms(sentence: Any) -> Iterator[str]:
    """Yield a sentence's words as they were written, each with any space that follows it."""
    covered = 0  # the last word that is part of a contraction, such as "zum"
    for word in sentence:
        first, kind, last = word["id"] if isinstance(word["id"], tuple) else (word["id"], "", 0)
        if kind != "." and first > covered:
            yield word["form"] + " " * ((word["misc"] or {}).get("SpaceAfter") != "No")
            covered = last
