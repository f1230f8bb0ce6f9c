"""Bytes to text: the one place where files are unpacked and decoded."""

import bz2
import codecs
import io
import lzma
import re
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, Self, cast

from ngramdb import limits
from ngramdb._util.outfiles import compression_of
from ngramdb.errors import InputError, NgramDBError, option
from ngramdb.files.input_file import InputFile, split_extension
from ngramdb.files.options import ReadOptions

NO_TEXT_FILES = "none of the files is text, so nothing was read"

_BLOCK_BYTES = 1 << 16
_TRUSTED_BYTES = 4_000_000  # this much is passed on at once, however well it was compressed
_BZIP2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P)")  # text may well start with its first three
_XZ = b"\xfd7zXZ\0"
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BINARY = re.compile(
    rb"PAR1\x15|%PDF-\d\.\d\s*[\r\n%]|%!PS-|\x89PNG|\xff\xd8\xff|PK\x03\x04|Rar!\x1a|7z\xbc\xaf|\x7fELF"
    rb"|SQLite format 3\0|\xd0\xcf\x11\xe0|\{\\rtf|(?s:.{257})ustar *\0"
)
_ARPA_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#.*\n)*\\data\\\s+ngram +1 *=")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BYTE_ORDER_MARK = re.compile(b"|".join(_BYTE_ORDER_MARKS))
_AS_BROWSERS_DO = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gbk"}
_WHITE_SPACE = re.compile(r"[ \t\n]|\r(?=.)", re.DOTALL)  # a final CR may be half of a CRLF

# Undecodable bytes become this lone surrogate, which lets the error name their line.
_UNDECODABLE = "\udc80"
codecs.register_error("ngramdb", lambda error: (_UNDECODABLE, getattr(error, "end", 0)))


class NotTextError(InputError):
    """Raised when a file is binary. Callers skip such a file if it was found in a folder."""


class TextStream:
    """The decompressed, decoded text of an open file, to be read by the block or by the line.

    Attributes:
        line: The number of lines that have been read so far.
    """

    def __init__(self, file: InputFile, options: ReadOptions, digest: Any = None) -> None:
        """Open the file, or raise InputError if its first bytes show that it is not text."""
        self.file, self.options, self.line = file, options, 0
        self.bytes = ByteStream(file, digest)
        try:
            self._head = next(self.bytes.blocks, b"")
            self._check_signature(self._head[:8192])
        except BaseException:
            self.bytes.close()
            raise
        self._peeked, self._rest = "", self._decoded()

    def start(self) -> str:
        """Return the file's first few characters, after any white space."""
        return self._head.decode(self.options.encoding, "ignore").lstrip("\ufeff \t\r\n")[:1000]

    def follow_declaration(self, declaration: re.Pattern[bytes]) -> None:
        """Take the encoding that a pattern finds named in the file, unless its bytes belie that."""
        if (named := declaration.search(self._head)) and not self._head.startswith(codecs.BOM_UTF8):
            # A page that was saved again as UTF-8 often keeps its old declaration.
            for name in ["utf-8"] * (not self._head.isascii()) + [named[1].decode()]:
                with suppress(LookupError, UnicodeError):
                    name = _AS_BROWSERS_DO.get(name := codecs.lookup(name).name, name)
                    if named[0].decode(name) == named[0].decode("latin-1"):
                        codecs.getincrementaldecoder(name)().decode(self._head)
                        self.options = replace(self.options, encoding=name)
                        return

    def peek(self, size: int, enough: Callable[[str], object] = lambda _: False) -> str:
        """Return the text up to at least `size` characters, or until the last piece is `enough`.

        It is still to be read, so call this only before reading.
        """
        pieces, length = [self._peeked], len(self._peeked)
        while length < size and not enough(pieces[-1]) and (piece := next(self._rest, "")):
            pieces.append(piece)
            length += len(piece)
        self._peeked = "".join(pieces)
        return self._peeked

    def blocks(self) -> Iterator[str]:
        """Yield the text, with its own line ends, in bounded pieces that end at white space."""
        return cut_at_spaces(self.pieces(limits.BLOCK_CHARS), str(self.file))

    def pieces(self, size: int) -> Iterator[str]:
        """Yield the text in pieces of `size` characters, even if that cuts a word."""
        held = ""
        for text in self._texts():
            held += text
            while len(held) >= size:
                yield held[:size]
                held = held[size:]
        if held:
            yield held

    def line_batches(self) -> Iterator[tuple[range, list[str]]]:
        """Yield the lines, with their own line ends, in batches with their numbers.

        A batch never waits for more input, so that each line from a pipe can be answered at once.
        """
        self.bytes.line_overhead = limits.ROW_OVERHEAD_BYTES
        begun, done = "", 0
        for text in chain(self._texts(), [""]):
            lines = io.StringIO(text, newline="").readlines() or [""]
            begun += lines[0]
            self.file.check_record(len(begun), done + 1)
            lines[0] = begun
            begun = lines.pop() if text and not text.endswith(("\n", "\r")) else ""
            if any(lines):
                numbers = range(done + 1, done + len(lines) + 1)
                self.line = done = numbers[-1]
                yield numbers, lines

    def lines(self) -> Iterator[str]:
        """Yield each line, with its own line end."""
        return chain.from_iterable(lines for _, lines in self.line_batches())

    def _texts(self) -> Iterator[str]:
        return chain(filter(None, [self._peeked]), self._rest)

    def _decoded(self) -> Iterator[str]:
        """Yield the text as it arrives, in pieces that are not empty and never divide a CRLF."""
        errors = "ngramdb" if self.options.errors == "strict" else "replace"
        codec = codecs.getincrementaldecoder(self.options.encoding)(errors)
        decoder, mark = io.IncrementalNewlineDecoder(codec, translate=False), "\ufeff"
        for block in chain([self._head], self.bytes.blocks, [b""]):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                raise InputError(
                    f"cannot decode {self.file}: {error}; check {option('encoding')}"
                ) from error
            if text:
                text, mark = text.removeprefix(mark), ""
            if text:
                self._check_characters(text)
                self.line += _line_ends(text)
                yield text

    def _check_characters(self, text: str) -> None:
        """Raise InputError, naming the line, if the text has an undecodable byte or a NUL."""
        if _UNDECODABLE in text:
            raise self.file.error(
                self.line + 1 + _line_ends(text.partition(_UNDECODABLE)[0]),
                f"not valid {self.options.encoding}. Save it as that, or pass "
                f"{option('errors', 'replace')} to read bad bytes as U+FFFD, or name the "
                f"encoding, such as {option('encoding', 'cp1252')} (that applies to all the files "
                f"given, so {option('exclude')} this one and read it apart if the others differ)",
            )
        if "\0" in text:
            raise self.file.error(
                self.line + 1 + _line_ends(text.partition("\0")[0]),
                "a NUL character, so the file is binary, damaged or in another "
                f"{option('encoding')}",
            )

    def _check_signature(self, head: bytes) -> None:
        """Raise InputError if the first bytes show a binary or ARPA file, or another encoding."""
        file, encoding = self.file, self.options.encoding
        if _BINARY.match(head):
            raise NotTextError(
                f"{file} is not plain text; give it the extension of its format, or save it as "
                "text or CSV"
            )
        if _ARPA_HEADER.match(head) or (
            ".arpa" in file.path.lower() and split_extension(file.path)[1] == ".arpa"
        ):
            raise InputError(
                f"{file} is an ARPA file, which holds probabilities, not counts; "
                "query it in place of a store, or keep it in one with import"
            )
        mark = _BYTE_ORDER_MARK.match(head)
        if mark and not encoding.startswith(marked := _BYTE_ORDER_MARKS[mark[0]]):
            raise InputError(
                f"{file}, line 1: it starts with the byte order mark of {marked}, "
                f"but is read as {encoding}; save it as that, or pass {option('encoding', marked)}"
            )
        if b"\0" in head and not encoding.startswith(("utf-16", "utf-32")):
            raise NotTextError(
                f"{file} is binary, not text (if it is UTF-16, pass "
                f"{option('encoding', 'utf-16-le')})"
            )


class ByteStream:
    """The contents of a file, decompressed if need be. Any failure to read is an InputError.

    Attributes:
        blocks: The contents, as they arrive.
        position: How many of the file's own bytes have been read, and added to any `digest`.
        line_overhead: The extra bytes that each line counts for against the limit on expansion.
    """

    def __init__(self, file: InputFile, digest: Any = None) -> None:
        self._file, self._digest = file, digest
        self.position = self.line_overhead = 0
        self.blocks = self._unpacked()

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object) -> None:
        self.blocks.close()

    __exit__ = close

    def as_file(self) -> io.BufferedReader:
        """Return the contents as a binary file, to read in place of the `blocks`."""
        return io.BufferedReader(BlockFile(self.blocks))

    def _unpacked(self) -> Generator[bytes, None, None]:
        with read_errors(self._file), self._file.open() as raw:
            stored = self._stored(raw)
            head = next(stored, b"")
            blocks = chain([head], stored) if head else stored
            # xopen stops in silence at padding or damage after these formats' first stream.
            extension = compression_of(self._file.path)
            if _BZIP2.match(head) or (extension == ".bz2" and head.startswith(b"B")):
                yield from self._limited(_streams(blocks, bz2.BZ2Decompressor))
            elif head.startswith(_XZ):
                yield from self._limited(_streams(blocks, lzma.LZMADecompressor))
            elif extension or head.startswith((_GZIP, _ZSTD)):
                from xopen import xopen

                # With threads, xopen reads a truncated .zst file without complaint. With a buffer,
                # it would read so far ahead that a bomb's first 100 MB would pass the limit.
                format = extension[1:] or ("gz" if head.startswith(_GZIP) else "zst")
                file: Any = xopen(cast(Any, BlockFile(blocks)), "rb", threads=0, format=format)
                with file:
                    yield from self._limited(iter(partial(file.read1, _BLOCK_BYTES), b""))
            else:
                yield from self._limited(blocks) if self._file.member else blocks

    def _stored(self, raw: io.RawIOBase) -> Iterator[bytes]:
        """Yield the file's own bytes, and count and hash them."""
        while block := raw.read(_BLOCK_BYTES):
            self.position += len(block)
            if self._digest:
                self._digest.update(block)
            yield block

    def _limited(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield decompressed blocks, but raise InputError if they expand past the limit.

        Blocks that expand suspiciously far are held back, since parsing them would delay the error.
        """
        charged, ratio = 0, limits.MAX_EXPANSION_RATIO
        with tempfile.SpooledTemporaryFile(_TRUSTED_BYTES) as held:
            for block in chain(blocks, [b""]):
                charged += len(block)
                if self.line_overhead:
                    charged += self.line_overhead * max(block.count(b"\n"), block.count(b"\r"))
                if charged > self._file.most_bytes(self.position):
                    raise too_expanded(self._file)
                held.write(block)
                unpacked = self.position - _BLOCK_BYTES  # the last block may be barely begun
                if charged <= max(unpacked * ratio, _TRUSTED_BYTES) or not block:
                    held.seek(0)
                    yield from iter(partial(held.read, _BLOCK_BYTES), b"")
                    held.seek(0)
                    held.truncate()


class BlockFile(io.RawIOBase):
    """A binary file that reads from an iterator of blocks."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        if isinstance(self._blocks, Generator):
            self._blocks.close()
        super().close()


def _streams(packed: Iterator[bytes], new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Yield the decompressed blocks of every stream in a file. Only zeros may lie between two."""
    data = b""
    while data := data or next(packed, b""):
        if data := data.lstrip(b"\0"):
            decompressor = new_decompressor()
            while not decompressor.eof:
                if decompressor.needs_input and not (data := data or next(packed, b"")):
                    raise EOFError("it ends in the middle of a stream")
                if block := decompressor.decompress(data, _BLOCK_BYTES):
                    yield block
                data = b""
            data = decompressor.unused_data


def whole_file(file: InputFile) -> BinaryIO:
    """Open a document for a library that needs all of it, or raise InputError past the limit."""
    if file.is_on_disk and (file.size or 0) <= limits.MAX_DOCUMENT_BYTES:
        return open(file.path, "rb")
    held = io.BytesIO()
    with ByteStream(file) as stream:
        for block in stream.blocks:
            held.write(block)
            if max(held.tell(), file.size or 0) > limits.MAX_DOCUMENT_BYTES:
                raise InputError(
                    f"{file} is larger than the limit of {limits.MAX_DOCUMENT_BYTES:,} bytes for "
                    "a file that is read whole; unpack it, or divide it"
                )
    held.seek(0)
    return held


def too_expanded(file: InputFile) -> InputError:
    """Return the error for a file that unpacks to more than its `most_bytes`."""
    return InputError(
        f"{file} unpacks to more than {limits.MAX_EXPANSION_RATIO} times its size, which is past "
        "the limit; if it really is text, unpack it first"
    )


@contextmanager
def read_errors(file: InputFile) -> Iterator[None]:
    """Turn any failure to open, decompress or parse a file in this block into an InputError."""
    try:
        yield
    except NgramDBError:
        raise
    except Exception as error:  # each library has error classes of its own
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


def with_lf(text: str) -> str:
    """Return a text with LF for every line end."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _line_ends(text: str) -> int:
    """Return the number of line ends in a text, which are LF, CRLF or else CR."""
    return text.count("\n") or text.count("\r")
