"""Backups, compacting and format upgrades.

A backup ends with a checksum, since SQLite ignores what follows the last page. Any later write
raises the header's change counter, and so shows that the checksum no longer applies.
"""

import glob
import os
import stat
import struct
import zlib
from contextlib import closing, suppress
from typing import BinaryIO

from ngramdb._util.outfiles import (
    DRAFT,
    LOCK,
    discard,
    identities,
    open_store_files,
    output_path,
    own_files,
)
from ngramdb.db import schema
from ngramdb.db.connection import allow_interrupts
from ngramdb.db.database import Database, is_misbuilt, store_guard
from ngramdb.db.format import require_file
from ngramdb.db.log import Plan, forget_removed_names
from ngramdb.db.readers import Reader
from ngramdb.db.requested import RequestedSettings
from ngramdb.db.sources import entries, forget_removed_fields
from ngramdb.db.sqlite_errors import translate_errors
from ngramdb.db.write_lock import free_turn, writers_turn
from ngramdb.db.writer import Writer
from ngramdb.errors import DamageError
from ngramdb.results import Compaction, Upgrade
from ngramdb.settings import StrPath

_MARK = b"ngramdb backup\n"
_SEAL = struct.Struct(f">{len(_MARK)}s4sI")  # the mark, the change counter and a CRC-32
_CHANGE_COUNTER = slice(24, 28)
_BLOCK_BYTES = 1 << 20


def backup(database: Database, out: StrPath) -> None:
    """Write a consistent copy of the store to `out`.

    The copy is in rollback mode, so it needs no side files.
    """
    database.verify()
    # The copy holds the same text, so no more users may read it.
    most_open = stat.S_IMODE(os.stat(database.path).st_mode) | stat.S_IWUSR
    with (
        output_path(out, store_guard(database), most_open=most_open) as draft,
        free_turn(draft),
        Reader(database.snapshot, is_reusable=False) as snapshot,
        translate_errors(os.fspath(out)),
    ):
        snapshot.drop_overlay()
        snapshot.driver.commit()  # VACUUM takes a snapshot of its own
        _discard_abandoned_copies(draft)
        allow_interrupts(snapshot.driver)
        snapshot.driver.execute("VACUUM INTO CAST(? AS TEXT)", [os.fsencode(draft)])
        seal(draft)


def _discard_abandoned_copies(draft: str) -> None:
    """Delete the drafts that killed backups left beside this one, since they hold text.

    A backup holds its draft's lock. A draft that has no lock file must be for the same name.
    """
    folder, name = os.path.split(draft)
    for other in glob.glob(os.path.join(glob.escape(folder), f".{'[0-9a-f]' * 8}.*.part")):
        is_for_same_name = os.path.basename(other).split(".", 2)[2] == name.split(".", 2)[2]
        if other != draft and (is_for_same_name or os.path.exists(other + LOCK)):
            with free_turn(other) as is_free, suppress(OSError):
                if is_free:
                    discard(*own_files(other))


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


def compact(database: Database, note: str | None) -> Compaction:
    """Clear a store of every trace of what was removed, and return its size before and after."""
    path = database.path
    require_file(path)
    before, database.snapshot.may_advise = os.path.getsize(path), False
    with database.snapshot() as snapshot:
        needs_mending = is_misbuilt(snapshot)
    if needs_mending:  # before any other write, which would spread the damage
        try:
            _vacuum(path)
        except DamageError as error:
            raise DamageError(
                f"this SQLite can't read the malformed pages of {path}; run compact under SQLite "
                "3.40 or later, or merge the store into a new one, which counts its text again"
            ) from error
    with database.transaction(Plan("compact", note)) as transaction:
        forget_removed_names(transaction.connection.driver)
        forget_removed_fields(transaction, entries(transaction))
        transaction.touch()
    return Compaction(before, _vacuum(path))


def _vacuum(path: str) -> int:
    """Write a store's file afresh, and return its new size."""
    with writers_turn(path), translate_errors(path), closing(Writer(path)) as writer:
        discard(*own_files(path + DRAFT))
        writer.vacuum()
        return os.path.getsize(path)


def upgrade(path: str, tokens_only: bool, note: str | None) -> Upgrade:
    """Run the migrations that a store lacks in one transaction, and return both format versions."""
    plan = Plan("upgrade", note)
    require_file(path)
    with closing(Database(path, RequestedSettings(tokens_only=tokens_only or None))) as database:
        if (before := database.verify()) < schema.FORMAT_VERSION:
            with database.transaction(plan):
                pass  # any write upgrades
    return Upgrade(before, schema.FORMAT_VERSION)
