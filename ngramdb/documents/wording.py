"""Packing a piece of wording as its difference from the tokens that were read from it.

The tokens, joined by spaces, are Zstandard's prefix. So text that was already tokenised takes
almost no room, and prose little more than its capitals and spacing do.
"""

import struct
import sys
from typing import NamedTuple

from ngramdb.inputs.streams import with_lf
from ngramdb.tokens.chunks import damaged_text
from ngramdb.tokens.normalizing import not_unicode

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEADER = struct.Struct("<III")
_MAX_UNPACKED_BYTES = 1 << 26
_SHORT_BYTES = 16_000

_SHORT: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
# A match lies a whole piece back, which is beyond the reach of the usual window and table.
_LONG = _SHORT | {
    zstd.CompressionParameter.window_log: 23,
    zstd.CompressionParameter.hash_log: 19,
    zstd.CompressionParameter.min_match: 7,
}


class PieceSize(NamedTuple):
    """How many tokens a piece stands for, counting sentence ends, and the size of its text."""

    tokens: int
    characters: int
    line_ends: int


def pack_piece(wording: str, tokens: int, token_text: bytes) -> bytes:
    """Return a piece of wording as bytes, given the number and the `Chunk.text` of its tokens."""
    header = _HEADER.pack(tokens, len(wording), with_lf(wording).count("\n"))
    prefix = _joined(token_text)
    try:
        data = wording.encode()
    except UnicodeEncodeError as error:
        raise not_unicode(wording[error.start]) from None
    if not data or data == prefix:
        return header
    options = _SHORT if len(data) < _SHORT_BYTES else _LONG
    return header + zstd.compress(data, options=options, zstd_dict=_as_prefix(prefix))


def unpack_piece(blob: bytes, token_text: bytes) -> str:
    """Return the wording that `pack_piece` made these bytes from, or raise DamageError."""
    size, frame, prefix = piece_size(blob), blob[_HEADER.size :], _joined(token_text)
    try:
        data = prefix if size.characters else b""
        if frame:
            unpacker = zstd.ZstdDecompressor(_as_prefix(prefix))
            data = unpacker.decompress(frame, _MAX_UNPACKED_BYTES)
        wording = data.decode()
    except (zstd.ZstdError, UnicodeError) as error:
        raise damaged_text(error) from error
    if len(wording) != size.characters or (frame and not unpacker.eof):
        raise damaged_text("a piece of wording has the wrong length")
    return wording


def piece_size(blob: bytes) -> PieceSize:
    """Return the size of a packed piece, without unpacking it."""
    try:
        return PieceSize(*_HEADER.unpack_from(blob))
    except struct.error as error:
        raise damaged_text(error) from error


def _joined(token_text: bytes) -> bytes:
    return token_text.replace(b" \n", b"\n")


def _as_prefix(prefix: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(prefix.rjust(8), is_raw=True).as_prefix  # none may be shorter
