"""Reading lists of n-grams with their counts, as SRILM writes them: `w1 w2<TAB>count`."""

import re
from collections.abc import Iterator
from typing import NoReturn

from ngramdb import limits
from ngramdb._util.batches import batches
from ngramdb.errors import InputError
from ngramdb.inputs.formats.reader import FileReader
from ngramdb.messages import option
from ngramdb.settings import MAX_ORDER
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.symbols import RESERVED, START, STOP
from ngramdb.tokens.tokenizer import Tokenizer, unreadable_warning

CountRow = tuple[list[str], int]

_CAPITAL_MARKERS = {marker.upper(): marker for marker in RESERVED}
_YEARLY_ROW = re.compile(r"\t\d{4}(\t\d+\t\d+|,\d+,\d+)\s*$")
_ENOUGH_EXAMPLES = 100_000


class CountsReader(FileReader):
    """A reader of n-gram counts, which a store can ingest but which hold no text to score."""

    has_counts = True

    def count_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        """Yield each n-gram and its count, which follows the last tab, or else the last space."""
        markers = _CAPITAL_MARKERS
        for line in self.stream.lines():
            if line := line.rstrip():
                if "\t" in line and _YEARLY_ROW.search(line):
                    raise self.error(f"the row has a year; pass {option('format', 'google-books')}")
                text, _, count = line.rpartition("\t" if "\t" in line else " ")
                ngram = [markers.get(token, token) for token in self.tokens(text, tokenizer)]
                yield ngram, self.count(count)
                if START in line or STOP in line:  # then <S> is a word, as it is in an export
                    markers = {}

    def tokens(self, text: str, tokenizer: Tokenizer) -> list[str]:
        """Return the tokens of a listed n-gram, normalised and split only at white space."""
        if len(text) > limits.MAX_RUN_CHARS:
            raise self.error(
                f"the n-gram is longer than the limit of {limits.MAX_RUN_CHARS:,} characters"
            )
        normalized = text if tokenizer.reads_whole_lines else tokenizer.normalize(text)
        if not (tokens := tokenizer.runs(normalized)):
            raise self.error("expected an n-gram, a tab or a space, and a count")
        return tokens

    def count(self, text: str) -> int:
        """Parse a count, or raise InputError unless it is a whole number."""
        text = text.strip()
        if not (text.isascii() and text.isdigit() and len(text) < 100):
            raise self.error(f"the count must be a whole number, not {text[:40]!r}")
        return int(text)

    def error(self, cause: str) -> InputError:
        """Return an InputError that names the line that was read last."""
        return self.stream.file.error(self.stream.line, cause)

    def chunks(self, tokenizer: Tokenizer) -> Iterator[Chunk]:
        """Yield the file's rows as the chunks that a store keeps."""
        unreadable: set[str] = set()
        for rows in batches(self._checked_rows(tokenizer), _row_chars, limits.BLOCK_CHARS):
            chunk = Chunk.of_counts(rows)
            if len(unreadable) < _ENOUGH_EXAMPLES:
                unreadable.update(tokenizer.unreadable(chunk.tokens))
            yield chunk
        if unreadable:
            self.notes.append(unreadable_warning(str(self.file), unreadable))

    def _checked_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        """Yield the rows, without the `<s>` unigram and counts of 0. Raise at an invalid row."""
        total = 0
        for ngram, count in self.count_rows(tokenizer):
            total += count
            if len(ngram) > MAX_ORDER:
                raise self.error(
                    f"the n-gram has {len(ngram)} tokens, and the limit is {MAX_ORDER}"
                )
            if START in ngram[1:] or STOP in ngram[:-1]:
                raise self.error("<s> may only begin an n-gram, and </s> only end one")
            if total > limits.MAX_COUNT:
                raise self.error("the counts add up to more than the limit of 2^53")
            if count and ngram != [START]:
                yield ngram, count

    def running_text(self) -> NoReturn:
        raise InputError(
            f"{self.file} is read as counts, not text; pass {option('format', 'text')} if it is"
        )

    records = documents = running_text


def _row_chars(row: CountRow) -> int:
    """Return about how many characters a row takes in a count file."""
    return sum(map(len, row[0])) + len(row[0]) + 4
