"""Reading an ARPA file's header, and cutting its sections into blocks of whole lines."""

import io
import os
import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

from ngramdb import limits
from ngramdb._util.open_stores import is_database
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import InputError
from ngramdb.files.finding import InputFile, path_text
from ngramdb.files.streams import CountedFile, Unpacked, read_errors
from ngramdb.results import ProgressCallback
from ngramdb.settings import MAX_ORDER

_BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 20  # how much of a file's start is searched for a header

HEADER = re.compile(rb"(?:^|\A\xef\xbb\xbf)[ \t]*\\data\\\s*\n(?=[ \t]*ngram\s)", re.MULTILINE)
_OTHER_FORMAT = re.compile(rb"^\s*([iq]ARPA)\b", re.MULTILINE)
_DECLARATION = re.compile(rb"\s*ngram\s+(\d{1,2})\s*=\s*(\d{1,15})[ \t\r]*\n")
_HEADING = re.compile(rb"\\(?:(\d{1,2})-grams:|end\\\x1a?)[ \t\r]*\n")


class Lines(NamedTuple):
    """A block of whole lines from the section of n-grams of order `n`."""

    n: int
    data: bytes
    line: int  # the number of the first


def model_input(path: str) -> InputFile:
    """Return a model file as an input, or raise `InputError` if it is no ordinary file.

    A model is read more than once, so it can't come through a pipe.
    """
    if not os.path.isfile(path):
        raise InputError(f"cannot read {path_text(path)}: there is no such ordinary file")
    if is_database(path):
        raise InputError(f"{path_text(path)} is a store, not a model file; open or merge it")
    return InputFile(path, None, "arpa", os.path.getsize(path))


class ArpaSections:
    """Reads an ARPA file as blocks of lines, and checks its header and headings.

    `order` and `declared` are set once the first block has been asked for.
    """

    order: int
    declared: list[int]  # the header's count of each order's n-grams

    def __init__(self, file: InputFile, progress: ProgressCallback | None) -> None:
        self._file, self._progress = file, progress

    def blocks(self) -> Generator[Lines, None, None]:
        """Yield every section's lines, and raise `InputError` if the file stops too soon."""
        meter = ProgressMeter(self._progress, "reading", self._file.size, "bytes")
        with (
            read_errors(self._file),
            CountedFile(self._file) as raw,
            io.BufferedReader(Unpacked(self._file, raw)) as file,
        ):
            head = file.read(HEAD_BYTES)
            start = self._read_header(head)
            n, line, data = 0, head.count(b"\n", 0, start) + 1, head[start:]
            while True:
                more = file.read(_BLOCK_BYTES)
                meter.advance(raw.position - meter.done)
                if not more:
                    data += b"\n"
                end = data.rfind(b"\n") + 1
                if len(data) - end > limits.MAX_RUN_CHARS:
                    raise self._file.error(
                        line, "the line is longer than the limit of 1,000,000 bytes"
                    )
                for lines, heading in _sections(data[:end]):
                    if not (more or heading):
                        break
                    if lines and not lines.isspace():
                        if not n:
                            raise self._file.error(line, "expected the heading \\1-grams:")
                        yield Lines(n, lines, line)
                    line += lines.count(b"\n")
                    if heading:
                        if not (n := self._order_of(heading, n, line)):
                            return
                        line += 1
                if not more:
                    raise self._file.error(
                        line + lines.rstrip(b"\n").count(b"\n"),
                        "the file stops before \\end\\, so it is truncated; copy or build it again",
                    )
                data = data[end:] + more

    def _read_header(self, head: bytes) -> int:
        """Read the declared number of n-grams of each order, and return where they end."""
        header = HEADER.search(head)
        if other := _OTHER_FORMAT.search(head, 0, header.start() if header else 100):
            raise InputError(
                f"{self._file} is in IRSTLM's {other[1].decode()} format; turn it into ARPA with "
                "compile-lm's text output"
            )
        if not header:
            raise InputError(
                f"{self._file} is not an ARPA file in UTF-8: it has no \\data\\ header"
            )
        declared: list[int] = []
        position = header.end()
        while (line := _DECLARATION.match(head, position)) and int(line[1]) == len(declared) + 1:
            declared.append(int(line[2]))
            position = line.end()
        self.order, self.declared = len(declared), declared
        if not 1 <= self.order <= MAX_ORDER:
            raise self._file.error(
                head.count(b"\n", 0, position) + 1,
                f"expected `ngram 1=COUNT` and so on, up to an order of at most {MAX_ORDER}",
            )
        return position

    def _order_of(self, heading: bytes, before: int, line: int) -> int:
        """Return the order of the section that a heading starts, or 0 for the closing line."""
        match = _HEADING.fullmatch(heading)
        if match and not match[1]:
            if any(self.declared[before:]):
                raise self._file.error(line, f"the file ends without its {before + 1}-grams")
            return 0
        if not match or int(match[1]) != before + 1 or before == self.order:
            expected = f"\\{before + 1}-grams:" if before < self.order else "\\end\\"
            raise self._file.error(line, f"expected the heading {expected}")
        return before + 1


def _sections(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each run of whole lines with the heading after it. The last run has none."""
    start = position = 0
    while (backslash := data.find(b"\\", position)) >= 0:
        line_start = data.rfind(b"\n", 0, backslash) + 1
        position = data.index(b"\n", backslash) + 1
        if not data[line_start:backslash].strip():
            yield data[start:line_start], data[backslash:position]
            start = position
    yield data[start:], b""
