"""SRILM count files, `w1 w2<TAB>count`, to chunks."""

from collections.abc import Iterator

import numpy as np

from ngramdb import limits
from ngramdb.errors import InputError
from ngramdb.inputs.formats.reader import FileReader
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import TextStream
from ngramdb.messages import option
from ngramdb.settings import MAX_ORDER
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.encoder import LabelledChunk
from ngramdb.tokens.symbols import RESERVED, START, STOP
from ngramdb.tokens.tokenizer import Tokenizer, unreadable_warning

_CAPITAL_MARKERS = {marker.upper(): marker for marker in RESERVED}
_ENOUGH_EXAMPLES = 100_000


class CountsReader(FileReader):
    """A store can take it in, but it holds no text to score."""

    def chunks(self, tokenizer: Tokenizer) -> Iterator[LabelledChunk]:
        unreadable: set[str] = set()
        for chunk in _count_chunks(self.stream, tokenizer):
            if len(unreadable) < _ENOUGH_EXAMPLES:
                unreadable.update(tokenizer.unreadable(chunk.tokens))
            yield self.file.label, chunk
        if unreadable:
            self.notes.append(unreadable_warning(str(self.file), unreadable))

    def records(self) -> Iterator[Record]:
        raise self._not_text()

    def documents(self) -> Iterator[Record]:
        raise self._not_text()

    def running_text(self) -> Iterator[str]:
        raise self._not_text()

    def _not_text(self) -> InputError:
        return InputError(
            f"{self.file} is read as counts, not text; pass {option('format', 'text')} if it is"
        )


def _count_chunks(stream: TextStream, tokenizer: Tokenizer) -> Iterator[Chunk]:
    """The file's rows, without the `<s>` unigram and counts of 0."""
    tokens: list[str] = []
    counts: list[int] = []
    size = total = 0
    markers = _CAPITAL_MARKERS
    for line in stream.lines():
        ngram, count = _parse(stream, tokenizer, tokenizer.normalize(line), markers)
        if START in line or STOP in line:  # then <S> is a word, as it is in an export
            markers = {}
        total += count
        if total > limits.MAX_COUNT:
            raise stream.error(stream.line, "the counts add up to more than the limit of 2^53")
        if count and ngram != [START]:
            tokens += [*ngram, ""]
            counts.append(count)
            size += len(line)
        if size > limits.BLOCK_CHARS:
            yield _chunk(tokens, counts)
            tokens, counts, size = [], [], 0
    if counts:
        yield _chunk(tokens, counts)


def _parse(
    stream: TextStream, tokenizer: Tokenizer, line: str, markers: dict[str, str]
) -> tuple[list[str], int]:
    if not line.strip():
        return [], 0
    text, _, count = line.rstrip().rpartition("\t")
    ngram, count = [markers.get(token, token) for token in tokenizer.runs(text)], count.strip()
    if not ngram:
        problem = "expected an n-gram, a tab and a count"
    elif not (count.isascii() and count.isdigit() and len(count) < 100):
        problem = f"the count must be a whole number, not {count[:40]!r}"
    elif len(ngram) > MAX_ORDER:
        problem = f"the n-gram has {len(ngram)} tokens, and the limit is {MAX_ORDER}"
    elif len(text) > limits.MAX_RUN_CHARS:
        problem = f"the n-gram is longer than the limit of {limits.MAX_RUN_CHARS:,} characters"
    elif START in ngram[1:] or STOP in ngram[:-1]:
        problem = "<s> may only begin an n-gram, and </s> only end one"
    else:
        return ngram, int(count)
    raise stream.error(stream.line, problem)


def _chunk(tokens: list[str], counts: list[int]) -> Chunk:
    # The empty token ends a row, since here </s> is part of an n-gram.
    index = {"": END}
    indices = np.array([index.setdefault(token, len(index)) for token in tokens], np.int32)
    return Chunk([STOP, *list(index)[1:]], indices, np.array(counts, np.int64))
