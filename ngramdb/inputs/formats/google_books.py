"""Reading the Google Books Ngram files, versions 2 and 3."""

import re
from collections.abc import Iterator
from itertools import groupby

from ngramdb.inputs.formats.counts import CountRow, CountsReader
from ngramdb.tokens.symbols import START, STOP
from ngramdb.tokens.tokenizer import Tokenizer

_TAGS = r"NOUN|VERB|ADJ|ADV|PRON|DET|ADP|NUM|CONJ|PRT|X|\.|ROOT"
_ANNOTATED = re.compile(rf"\S_({_TAGS})(?!\S)|(?<!\S)_({_TAGS})_|\S=>\S")  # red_ADJ, _ADJ_, a=>b
_MARKERS = {"_START_": START, "_END_": STOP}


class GoogleBooksReader(CountsReader):
    """A reader of Google Books n-grams, which adds up each n-gram's counts over the years.

    Version 2 has a line for each year. Version 3 has a cell for each: `year,count,volumes`.
    """

    def count_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        for text, years in groupby(self._yearly_counts(), lambda row: row[0]):
            ngram = self.tokens(
                " ".join(_MARKERS.get(word, word) for word in text.split(" ")), tokenizer
            )
            yield ngram, sum(count for _, count in years)

    def _yearly_counts(self) -> Iterator[tuple[str, int]]:
        """Yield each line's n-gram and total count, skipping n-grams with syntactic annotations."""
        for line in self.stream.lines():
            text, *cells = line.rstrip().split("\t")
            if (text or cells) and not _ANNOTATED.search(text):
                years = [cell.split(",") for cell in cells] if "," in line[len(text) :] else [cells]
                if any(len(year) != 3 for year in years):
                    raise self.error("expected an n-gram, and a year with two counts, between tabs")
                yield text, sum(self.count(count) for _, count, _ in years)
