"""Backups, compacting and format upgrades."""

import glob
import os
import stat
from contextlib import closing, suppress

from ngramdb._util.drafts import discard
from ngramdb._util.open_stores import DRAFT, LOCK, own_files
from ngramdb._util.outfiles import output_path
from ngramdb.errors import DamageError
from ngramdb.results import Compaction, Upgrade
from ngramdb.settings import StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.guard import store_guard
from ngramdb.storage.interrupts import allow_interrupts
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.format import require_file
from ngramdb.storage.lookup.sources import entries
from ngramdb.storage.readers import Reader
from ngramdb.storage.requested import RequestedSettings
from ngramdb.storage.seal import seal
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.documents import forget_removed_fields
from ngramdb.storage.writing.lock import free_turn, writers_turn
from ngramdb.storage.writing.log import Plan, forget_removed_names
from ngramdb.storage.writing.upgrading import is_misbuilt
from ngramdb.storage.writing.writer import Writer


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


def compact(database: Database, note: str | None) -> Compaction:
    """Clear a store of every trace of what was removed, and return its size before and after."""
    path = database.path
    require_file(path)
    before, database.snapshot.may_advise = os.path.getsize(path), False
    with database.snapshot() as snapshot:
        needs_mending = snapshot.is_outdated and is_misbuilt(snapshot.connection)
    if needs_mending:  # before any other write, which would spread the damage
        _mend(path)
    with database.transaction(Plan("compact", note)) as transaction:
        forget_removed_names(transaction.connection.driver)
        forget_removed_fields(transaction, entries(transaction))
        transaction.touch()
    return Compaction(before, _vacuum(path))


def _mend(path: str) -> None:
    """Write a misbuilt store's pages afresh, or raise DamageError if SQLite can't read them."""
    try:
        _vacuum(path)
    except DamageError as error:
        raise DamageError(
            f"this SQLite can't read the malformed pages of {path}; run compact under SQLite 3.40 "
            "or later, or merge the store into a new one, which counts its text again"
        ) from error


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
        database.snapshot.may_advise = False
        database.verify()
        with database.snapshot() as snapshot:
            before = snapshot.file_format
        if before < schema.FORMAT_VERSION:
            with database.transaction(plan):
                pass  # any write upgrades
    return Upgrade(before, schema.FORMAT_VERSION)
