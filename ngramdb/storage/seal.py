"""The checksum at the end of a backup, which shows quickly that the file is as it was written.

SQLite takes a file's size from its header, and ignores what follows the last page. Any later write
raises the header's change counter, and so shows that the checksum no longer applies.
"""

import os
import struct
import zlib
from typing import BinaryIO

from ngramdb._util.open_stores import identities, open_store_files
from ngramdb.errors import DamageError

_MARK = b"ngramdb backup\n"
_SEAL = struct.Struct(f">{len(_MARK)}s4sI")  # the mark, the change counter and a CRC-32
_CHANGE_COUNTER = slice(24, 28)
_BLOCK_BYTES = 1 << 20


def seal(path: str) -> None:
    """Append a checksum to a backup that no connection has open."""
    with open(path, "rb+") as file:
        file.write(_SEAL.pack(_MARK, _change_counter(file), _crc(file, os.path.getsize(path))))


def is_sealed(path: str) -> bool:
    """Return whether a file is a backup that has not been written since it was made.

    Raise DamageError if it is one, but its bytes have changed.
    """
    size = os.path.getsize(path) - _SEAL.size
    if size <= 0 or identities([path]) & open_store_files():
        return False
    with open(path, "rb") as file:
        file.seek(size)
        mark, counter, recorded = _SEAL.unpack(file.read())
        if (mark, counter) != (_MARK, _change_counter(file)):
            return False
        if recorded != _crc(file, size):
            raise DamageError("its bytes don't match the checksum that backup gave it")
    return True


def _change_counter(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read(_CHANGE_COUNTER.stop)[_CHANGE_COUNTER]


def _crc(file: BinaryIO, size: int) -> int:
    """Return the CRC-32 of a file's first bytes, and leave its position after them."""
    crc = file.seek(0)
    for start in range(0, size, _BLOCK_BYTES):
        crc = zlib.crc32(file.read(min(_BLOCK_BYTES, size - start)), crc)
    return crc
