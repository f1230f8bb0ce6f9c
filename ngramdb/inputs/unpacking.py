"""Reading a file's bytes, decompressed if need be, with a limit on how far they may expand."""

import bz2
import io
import lzma
import sys
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any

from ngramdb import limits
from ngramdb._util.outfiles import compression_of
from ngramdb.errors import InputError
from ngramdb.inputs.files import STDIN, InputFile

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
