"""Bytes to text: the one place where files are opened, unpacked and decoded."""

import bz2
import codecs
import io
import lzma
import re
import sys
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ngramdb import limits
from ngramdb._util.outfiles import compression_of
from ngramdb.errors import InputError, NgramDBError, option
from ngramdb.files.finding import STDIN, InputFile, split_extension
from ngramdb.files.options import ReadOptions

_BLOCK_BYTES = 1 << 18
_TRUSTED_BYTES = 4_000_000  # this much is passed on at once, however well it was compressed

# The standard library stops silently at padding or damage after these formats' first stream.
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ\0": lzma.LZMADecompressor,
}
_OTHER_SIGNATURES = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"  # gzip and zstd


class CountedFile(io.RawIOBase):
    """A binary file that counts the bytes read from it in `position`, even if it is a pipe."""

    def __init__(self, file: InputFile) -> None:
        self.name, self.position = file.path, 0
        if file.path == STDIN and sys.stdin is None:
            raise InputError("cannot read standard input: it is closed")
        source = sys.stdin.fileno() if file.path == STDIN else file.path
        self._file = io.FileIO(source, closefd=file.path != STDIN)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer) or 0
        self.position += size
        return size

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


class Unpacked(io.RawIOBase):
    """A binary stream of a file's contents, decompressed if the file is compressed.

    Each line counts for `row_overhead` more bytes against the limit on expansion.
    """

    def __init__(self, file: InputFile, raw: CountedFile) -> None:
        self.row_overhead = 0
        self._file, self._raw = file, raw
        self._blocks, self._rest = self._read(), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        self._blocks.close()
        super().close()

    def _read(self) -> Generator[bytes, None, None]:
        """Yield the contents in blocks, choosing a decompressor by signature or extension."""
        with io.BufferedReader(self._raw) as packed:
            for signature, decompressor in _DECOMPRESSORS.items():
                if packed.peek(len(signature)).startswith(signature):
                    yield from self._limit_expansion(_decompress_streams(packed, decompressor))
                    return
            if not (
                compression_of(self._file.path) or packed.peek(4).startswith(_OTHER_SIGNATURES)
            ):
                yield from iter(partial(packed.read1, _BLOCK_BYTES), b"")
                return
            # With threads, xopen reads a truncated .zst file without complaint.
            from xopen import xopen

            with xopen(packed, "rb", threads=0) as file:
                blocks = iter(partial(file.read1, _BLOCK_BYTES), b"")  # type: ignore[attr-defined]
                yield from self._limit_expansion(blocks)

    def _limit_expansion(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield decompressed blocks, but raise InputError if they expand past the limit.

        Blocks that expand suspiciously far are held back, since parsing them would delay the error.
        """
        charged = 0
        with tempfile.SpooledTemporaryFile(_TRUSTED_BYTES) as held:

            def released() -> Iterator[bytes]:
                """Yield the blocks that were held back, and forget them."""
                held.seek(0)
                yield from iter(partial(held.read, _BLOCK_BYTES), b"")
                held.seek(0)
                held.truncate()

            for block in blocks:
                allowed = max(self._raw.position * limits.MAX_EXPANSION_RATIO, _TRUSTED_BYTES)
                charged += len(block)
                if self.row_overhead:
                    charged += self.row_overhead * max(block.count(b"\n"), block.count(b"\r"))
                if charged <= allowed:
                    yield from released()
                    yield block
                elif charged <= limits.FREE_EXPANSION_BYTES:
                    held.write(block)
                else:
                    raise InputError(
                        f"{self._file} unpacks to more than {limits.MAX_EXPANSION_RATIO} times its "
                        "size, which is past the limit; if it really is text, unpack it first"
                    )
            yield from released()


def _decompress_streams(
    packed: io.BufferedIOBase, new_decompressor: Callable[[], Any]
) -> Iterator[bytes]:
    """Yield the decompressed blocks of every stream in a file. Only zeros may lie between two."""
    data = b""
    while data := data or packed.read1():
        if data := data.lstrip(b"\0"):
            decompressor = new_decompressor()
            while not decompressor.eof:
                if decompressor.needs_input and not (data := data or packed.read1()):
                    raise EOFError("it ends in the middle of a stream")
                if block := decompressor.decompress(data, _BLOCK_BYTES):
                    yield block
                data = b""
            data = decompressor.unused_data


# Undecodable bytes become this lone surrogate, which lets the error name their line.
_UNDECODABLE = "\udc80"
codecs.register_error("ngramdb", lambda error: (_UNDECODABLE, getattr(error, "end", 0)))

_BINARY_SIGNATURE = re.compile(
    rb"PAR1\x15|%PDF-|%!PS-|\x89PNG|\xff\xd8\xff|GIF8[79]a|PK\x03\x04|Rar!\x1a|7z\xbc\xaf|\x7fELF"
    rb"|SQLite format 3\0|\xd0\xcf\x11\xe0|\{\\rtf|(?s:.{257})ustar *\0"
)
_ARPA_HEADER = re.compile(rb"(?:\s|#.*\n)*\\data\\\s+ngram +1 *=")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WHITE_SPACE = re.compile(r"[ \t\n]|\r(?=.)", re.DOTALL)  # a final CR may be half of a CRLF

NO_TEXT_FILES = "none of the files is text, so nothing was read"


class NotTextError(InputError):
    """Raised when a file is binary. Callers skip such a file if it was found in a folder."""


class TextStream:
    """The decompressed, decoded text of a file. Open it, then read its `blocks` or `lines`."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self.file = file
        self.options = options
        self.line = 0  # the number of line ends read so far
        self._resources = ExitStack()

    def open(self) -> None:
        """Open the file, or raise InputError if its first bytes show that it is not text."""
        with ExitStack() as resources, read_errors(self.file):
            self._raw = resources.enter_context(CountedFile(self.file))
            self._unpacked = Unpacked(self.file, self._raw)
            unpacked = resources.enter_context(io.BufferedReader(self._unpacked))
            self._head = unpacked.peek(8192)[:8192]
            check_signature(self.file, self._head, self.options.encoding)
            errors = "ngramdb" if self.options.errors == "strict" else "replace"
            self._text = io.TextIOWrapper(unpacked, self.options.encoding, errors)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    @property
    def position(self) -> int:
        """Return how many of the file's bytes have been read, before decompression."""
        return self._raw.position

    def blocks(self, exact: bool = False) -> Iterator[str]:
        """Yield the text in bounded pieces that end at white space.

        Every line end becomes LF, unless they are to be `exact`.
        """
        if exact:
            self._text.reconfigure(newline="")
        return cut_at_spaces(self.pieces(limits.BLOCK_CHARS), str(self.file))

    def pieces(self, size: int) -> Iterator[str]:
        """Yield the text in pieces of `size` characters, even if that cuts a word."""
        return self._read(self._text.read, size)

    def starts_with(self, text: str) -> bool:
        """Return whether the file starts with `text`, after any white space."""
        start = self._head.decode(self.options.encoding, "ignore")
        return start.lstrip("\ufeff \t\r\n").startswith(text)

    def lines(self) -> Iterator[str]:
        """Yield each line, with its line end as the file has it."""
        self._text.reconfigure(newline="")
        self._unpacked.row_overhead = limits.ROW_OVERHEAD_BYTES
        for line in self._read(self._text.readline, limits.MAX_RECORD_CHARS + 1):
            self.line += not line.endswith(("\n", "\r"))
            self.check_record(len(line), self.line)
            yield line

    def line_blocks(self, size: int) -> Iterator[str]:
        """Yield the text in pieces of about `size` characters, each made of whole lines."""
        self._text.reconfigure(newline="")
        self._unpacked.row_overhead = limits.ROW_OVERHEAD_BYTES

        def read(size: int) -> str:
            start, rest = self._text.read(size), self._text.readline(limits.MAX_RECORD_CHARS + 1)
            if len(start) + len(rest) > limits.MAX_RECORD_CHARS:
                begun = len(start) - 1 - max(start.rfind("\n"), start.rfind("\r"))
                self.check_record(begun + len(rest), self.line + 1 + _line_ends(start))
            return start + rest

        return self._read(read, size)

    def check_record(self, length: int, line: int) -> None:
        """Raise InputError, naming `line`, if a record of this length is past the limit."""
        if length > limits.MAX_RECORD_CHARS:
            raise self.file.error(
                line,
                f"the record is longer than the limit of {limits.MAX_RECORD_CHARS:,} characters; "
                "split it, or look for a quote that is never closed",
            )

    def _read(self, read: Callable[[int], str], size: int) -> Iterator[str]:
        """Yield the results of `read(size)` to the end, checking characters and counting lines."""
        with read_errors(self.file):
            text = read(size).removeprefix("\ufeff")
            while text:
                self._check_characters(text)
                self.line += _line_ends(text)
                yield text
                text = read(size)

    def _check_characters(self, text: str) -> None:
        """Raise InputError, naming the line, if the text has an undecodable byte or a NUL."""
        if _UNDECODABLE in text:
            raise self.file.error(
                self.line + 1 + _line_ends(text.partition(_UNDECODABLE)[0]),
                f"not valid {self.options.encoding}. Save it as that, or pass "
                f"{option('errors', 'replace')} to read bad bytes as U+FFFD, or name the "
                "encoding, such as "
                f"{option('encoding', 'latin-1')} (that applies to all the files given, so "
                f"{option('exclude')} this one and read it apart if the others differ)",
            )
        if "\0" in text:
            raise self.file.error(
                self.line + 1 + _line_ends(text.partition("\0")[0]),
                "a NUL character, so the file is binary, damaged or in another "
                f"{option('encoding')}",
            )


def check_signature(file: InputFile, head: bytes, encoding: str) -> None:
    """Raise InputError if the first bytes show a binary or ARPA file, or another encoding."""
    if _BINARY_SIGNATURE.match(head):
        raise NotTextError(f"{file} is not plain text; unpack it, or save it as text or CSV")
    if _ARPA_HEADER.match(head.removeprefix(codecs.BOM_UTF8)) or (
        ".arpa" in file.path.lower() and split_extension(file.path)[1] == ".arpa"
    ):
        raise InputError(
            f"{file} is an ARPA file, which holds probabilities, not counts; "
            "query it in place of a store, or keep it in one with import"
        )
    marked = next((n for mark, n in _BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
    if marked and not encoding.startswith(marked):
        raise InputError(
            f"{file}, line 1: it starts with the byte order mark of {marked}, "
            f"but is read as {encoding}; save it as that, or pass {option('encoding', marked)}"
        )
    if b"\0" in head and not encoding.startswith(("utf-16", "utf-32")):
        raise NotTextError(
            f"{file} is binary, not text (if it is UTF-16, pass {option('encoding', 'utf-16-le')})"
        )


def _line_ends(text: str) -> int:
    """Return the number of line ends in a text, which are LF, CRLF or else CR."""
    return text.count("\n") or text.count("\r")


def with_lf(text: str) -> str:
    """Return a text with LF for every line end."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@contextmanager
def read_errors(file: InputFile) -> Iterator[None]:
    """Turn any failure to open, decompress or decode a file in this block into an InputError."""
    try:
        yield
    except NgramDBError:
        raise
    except UnicodeError as error:
        raise InputError(f"cannot decode {file}: {error}; check {option('encoding')}") from error
    except Exception as error:  # each decompressor has error classes of its own
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        raise InputError(f"cannot read {file}: {cause}") from error


def cut_at_spaces(pieces: Iterable[str], where: str, line: int = 1) -> Iterator[str]:
    """Yield the text of some pieces, recut at white space so that no token is split.

    Raise InputError if a run without white space is past the limit. The message names the source
    `where`, and counts lines from `line`.
    """
    run = ""
    for piece in pieces:
        space = _WHITE_SPACE.search(piece)
        if len(run) + (space.start() if space else len(piece)) > limits.MAX_RUN_CHARS:
            raise InputError(
                f"{where}, line {line}: more than {limits.MAX_RUN_CHARS:,} characters without "
                "white space, which is past the limit; break it up or take it out"
            )
        if space:
            cut = max(*map(piece.rfind, " \t\n"), piece.rfind("\r", 0, -1)) + 1
            yield run + piece[:cut]
            run = piece[cut:]
            line += _line_ends(piece)
        else:
            run += piece
    if run:
        yield run


def string_blocks(text: str, where: str, line: int = 1) -> Iterable[str]:
    """Cut a string at white space into bounded pieces, under the same limits as a file."""
    size = limits.BLOCK_CHARS
    if len(text) <= size:
        return (text,)
    return cut_at_spaces((text[i : i + size] for i in range(0, len(text), size)), where, line)
