"""Reading a table of words or n-grams as a count list, given the column that has the counts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from ngramdb.errors import InputError, option
from ngramdb.files import format_of
from ngramdb.files.count_lists import NUMBER, CountRow, CountsReader
from ngramdb.files.delimited import CsvReader
from ngramdb.files.input_file import split_extension
from ngramdb.files.reader import has_columns, reader_for
from ngramdb.files.records import column_key
from ngramdb.files.streams import TextStream
from ngramdb.files.tables import column_number
from ngramdb.text.tokenizer import Tokenizer

_HEAD_ROWS = 100  # which show the column of words
_TEXT_NAMES = "text", "word", "ngram", "n-gram", "token", "term", "type"
_UNIQ_LINE = re.compile(r" *\d+ ")


class FrequencyReader(CountsReader):
    """A reader of any table, or of lines with tabs or spaces between their cells.

    A first row that has no number in the count's column is the header.
    """

    has_stream = False
    takes_columns = True

    def count_rows(self, tokenizer: Tokenizer) -> Iterator[CountRow]:
        rows = ((line, cells) for line, cells in self._rows() if any(cells))
        head, wanted = list(islice(rows, _HEAD_ROWS)), str(self.options.count_column)
        if not head:
            return
        self._line, names = head[0]
        counts = self._place(names, "count_column", wanted)
        if not NUMBER.fullmatch(names[counts]) or not self._line:
            del head[0]
        texts = [self._place(names, "text_column", name) for name in self.options.text_column]
        texts = texts or [self._words_place(names, [cells for _, cells in head], counts)]
        for self._line, cells in chain(head, rows):
            if len(cells) != len(names):
                raise self.error(f"the row has {len(cells)} cell(s), and the first {len(names)}")
            if (text := " ".join(cells[place] for place in texts)).strip():
                yield self.ngram(text, tokenizer), self.count(cells[counts])

    def error(self, cause: str) -> InputError:
        return self.file.error(self._line or 1, cause)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's number and cells. A header that a table's reader found is row 0."""
        options = self.options
        file = replace(
            self.file, format=options.format or format_of(split_extension(self.file.path)[1])
        )
        if not has_columns(file):
            yield from self._lines()
            return
        columns = str(options.count_column), *options.text_column
        no_header = options.no_header or (
            file.format in ("csv", "tsv") and all(map(column_number, columns))
        )
        options = replace(
            options, text_column=columns[:1], no_header=no_header, whole_rows=True, split="lines"
        )
        with reader_for(file, options) as reader:
            names: list[str] = []
            for rows in reader.rows():
                for line, row in zip(rows.lines, rows.dicts(named_only=False), strict=True):
                    if not names and (names := list(row)) and not no_header:
                        yield 0, names
                    yield line, ["" if (v := row.get(n)) is None else str(v).strip() for n in names]
        self.notes.warnings += reader.notes.warnings

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        stream = TextStream(self.file, self.options)
        with stream.bytes:
            first = stream.start().partition("\n")[0]
            delimiter = self.options.delimiter or next(
                (d for d in "\t" + CsvReader.delimiters if d in first), None
            )
            is_uniq = self.options.count_column == "1" and _UNIQ_LINE.match(first)
            if not self.options.delimiter and delimiter != "\t" and " " in first.strip():
                delimiter = None
            for number, line in enumerate(stream.lines(), 1):
                cells = [*line.split(None, 1), "", ""][:2] if is_uniq else line.split(delimiter)
                yield number, list(map(str.strip, cells))

    def _place(self, names: list[str], naming: str, name: str) -> int:
        """Return the index of a column, given its name or its number."""
        keys, number = list(map(column_key, names)), column_number(name)
        if number and number <= len(names):
            return number - 1
        if not number and column_key(name) in keys:
            return keys.index(column_key(name))
        found = ", ".join(repr(each[:40]) for each in names[:30])
        raise self.error(
            f"no column {name!r}; found {found}. Give {option(naming)} a name or a number from 1"
        )

    def _words_place(self, names: list[str], rows: list[list[str]], counts: int) -> int:
        """Return the index of the column that is named for words, or the only one of no numbers."""
        others = [place for place in range(len(names)) if place != counts]
        is_header = not NUMBER.fullmatch(names[counts])
        named = [place for place in others if is_header and column_key(names[place]) in _TEXT_NAMES]
        worded = [
            n for n in others if not all(NUMBER.fullmatch("".join(r[n : n + 1])) for r in rows)
        ]
        for places in named, others, worded:
            if len(places) == 1:
                return places[0]
        raise self.error(f"name the column that has the words, with {option('text_column')}")
