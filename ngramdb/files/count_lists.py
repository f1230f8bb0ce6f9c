"""Reading lists of n-grams with their counts: SRILM's, Web1T's and Google Books'."""

import os
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NoReturn

from ngramdb import limits
from ngramdb._util.threads import batches
from ngramdb.errors import InputError, option
from ngramdb.files.input_file import InputFile
from ngramdb.files.reader import FileReader
from ngramdb.files.streams import TextStream
from ngramdb.settings import MAX_ORDER
from ngramdb.text.chunks import Chunk
from ngramdb.text.symbols import RESERVED, START, STOP
from ngramdb.text.tokenizer import Tokenizer, unreadable_warning

CountRow = tuple[list[str], int]

NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?%?")
_CAPITAL_MARKERS = {marker.upper(): marker for marker in RESERVED}
_YEARLY_ROW = re.compile(r"\t\d{4}(\t\d+\t\d+|,\d+,\d+)\s*$")
_ENOUGH_EXAMPLES = 100_000
_OTHER_COLUMNS = f"if the file has a header or other columns, pass {option('count_column')}"

_TAGS = r"NOUN|VERB|ADJ|ADV|PRON|DET|ADP|NUM|CONJ|PRT|X|\.|ROOT"
_ANNOTATED = re.compile(rf"\S_({_TAGS})(?!\S)|(?<!\S)_({_TAGS})_|\S=>\S")  # red_ADJ, _ADJ_, a=>b
_GOOGLE_MARKERS = {"_START_": START, "_END_": STOP}
_WEB1T_FILE = re.compile(
    r"(?:^|/)(\d+gms/(?:vocab|vocab_cs|\d+gm-\d+)|\d+\.counts?)(?:\.(?:gz|bz2|xz|zst))?$"
)


class CountsReader(FileReader):
    """A reader of n-gram counts, which a store can ingest but which hold no text to score."""

    has_counts = True
    _markers = _CAPITAL_MARKERS

    def count_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        """Yield each n-gram and its count, which follows the last tab, or else the last space."""
        numeric, last = {0, 1, 2, -1}, ""  # the cells before the count that held only numbers
        for line in self.lines():
            if line := line.rstrip():
                delimiter = "\t" if "\t" in line else " "
                if delimiter == "\t" and _YEARLY_ROW.search(line):
                    raise self.error(f"the row has a year; pass {option('format', 'google-books')}")
                text, _, count = line.rpartition(delimiter)
                if numeric:
                    cells = text.strip().split("\t" if delimiter == "\t" else None)
                    places = (n for n in numeric if max(n, 1) < len(cells))
                    numeric, last = {n for n in places if NUMBER.fullmatch(cells[n])}, line
                yield self.ngram(text, tokenizer), self.count(count)
        if numeric and last:
            raise self.error(
                f"every line has a second number, which would count as a word; say which is the "
                f"count, with {option('count_column')}"
            )

    def ngram(self, text: str, tokenizer: Tokenizer) -> list[str]:
        """Return the `tokens`, with markers in lower case until the file shows that they aren't."""
        ngram = [self._markers.get(token, token) for token in self.tokens(text, tokenizer)]
        if START in text or STOP in text:  # then <S> is a word, as it is in an export
            self._markers = {}
        return ngram

    def lines(self) -> Iterator[str]:
        """Yield the file's lines, and note the number of each for `error`."""
        for number, line in enumerate(self.stream.lines(), 1):
            self._line = number
            yield line

    def tokens(self, text: str, tokenizer: Tokenizer) -> list[str]:
        """Return the tokens of a listed n-gram, normalised and split only at white space."""
        if len(text) > limits.MAX_RUN_CHARS:
            raise self.error(
                f"the n-gram is longer than the limit of {limits.MAX_RUN_CHARS:,} characters"
            )
        normalized = text if tokenizer.reads_whole_lines else tokenizer.normalize(text)
        if not (tokens := tokenizer.runs(normalized)):
            raise self.error(f"expected an n-gram, a tab or a space, and a count; {_OTHER_COLUMNS}")
        return tokens

    def count(self, text: str) -> int:
        """Parse a count, or raise InputError unless it is a whole number."""
        text = text.strip()
        if not (text.isascii() and text.isdigit() and len(text) < 100):
            advice = "write it in digits alone" if self.options.count_column else _OTHER_COLUMNS
            raise self.error(f"the count must be a whole number, not {text[:40]!r}; {advice}")
        return int(text)

    def error(self, cause: str) -> InputError:
        """Return an InputError that names the line that was read last."""
        return self.stream.file.error(self._line, cause)

    def chunks(self, tokenizer: Tokenizer) -> Iterator[Chunk]:
        """Yield the file's rows as the chunks that a store keeps."""
        unreadable: set[str] = set()
        for rows in batches(self._checked_rows(tokenizer), _row_chars, limits.BLOCK_CHARS):
            chunk = Chunk.of_counts(rows)
            if len(unreadable) < _ENOUGH_EXAMPLES:
                unreadable.update(tokenizer.unreadable(chunk.tokens))
            yield chunk
        if unreadable:
            self.notes.warnings.append(unreadable_warning(str(self.file), unreadable))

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

    def rows(self, as_documents: bool = False) -> NoReturn:
        raise InputError(
            f"{self.file} is read as counts, not text; pass {option('format', 'text')} if it is"
        )

    running_text = rows


def _row_chars(row: CountRow) -> int:
    """Return about how many characters a row takes in a count file."""
    return sum(map(len, row[0])) + len(row[0]) + 4


class GoogleBooksReader(CountsReader):
    """A reader of Google Books n-grams, which adds up each n-gram's counts over the years.

    Version 2 has a line for each year. Version 3 has a cell for each: `year,count,volumes`.
    """

    def count_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        for text, years in groupby(self._yearly_counts(), lambda row: row[0]):
            text = " ".join(_GOOGLE_MARKERS.get(word, word) for word in text.split(" "))
            yield self.tokens(text, tokenizer), sum(count for _, count in years)

    def _yearly_counts(self) -> Iterator[tuple[str, int]]:
        """Yield each line's n-gram and total count, skipping n-grams with syntactic annotations."""
        for line in self.lines():
            text, *cells = line.rstrip().split("\t")
            if (text or cells) and not _ANNOTATED.search(text):
                years = [cell.split(",") for cell in cells] if "," in line[len(text) :] else [cells]
                if any(len(year) != 3 for year in years):
                    raise self.error("expected an n-gram, and a year with two counts, between tabs")
                yield text, sum(self.count(count) for _, count, _ in years)


class Web1TReader(CountsReader):
    """A reader of all the count files in a Web1T folder, as one source.

    It reads only one of any two copies: `vocab_cs` is `vocab` in another order, and a file may be
    there both compressed and not.
    """

    has_stream = False
    position = 0

    def open(self) -> None:
        self._files: dict[str, InputFile] = {}
        for name, file in zip(self.file.parts, self.file.part_files(), strict=True):
            if match := _WEB1T_FILE.search(name.replace(os.sep, "/")):
                self._files.setdefault(name[: match.end(1)].removesuffix("_cs"), file)
        if not self._files:
            raise InputError(
                f"{self.file} has no count files such as 1gms/vocab.gz, 2gms/2gm-0000.gz or "
                "1.counts"
            )

    def count_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        for file in self._files.values():
            self.stream, self._markers = TextStream(file, self.options), _CAPITAL_MARKERS
            with self.stream.bytes as stream:
                yield from super().count_rows(tokenizer)
            self.position += stream.position
