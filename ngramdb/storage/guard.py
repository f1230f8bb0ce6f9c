"""The guard that keeps an output from overwriting a store or its sources."""

import os

from ngramdb._util.open_stores import identities, is_database
from ngramdb._util.outfiles import Guard, none_of
from ngramdb.inputs.files import InputFile, path_text, split_extension
from ngramdb.inputs.fingerprint import fingerprint
from ngramdb.inputs.formats.registry import format_of
from ngramdb.inputs.options import ReadOptions
from ngramdb.storage.damage import checked_rows
from ngramdb.storage.database import Database
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import entries
from ngramdb.storage.writing.ledger import origin_of


def store_guard(database: Database) -> Guard:
    """Return a guard that refuses the store's file, its side files and the files of its sources."""

    def guard(path: str) -> str | None:
        if reason := none_of(database.own_files, "the store itself")(path):
            return reason
        with database.snapshot() as snapshot:
            is_source = _is_source(snapshot, path)
        return "one of the store's sources, and would be overwritten" if is_source else None

    return guard


def _is_source(snapshot: Snapshot, path: str) -> bool:
    """Return whether a file is one of the store's sources, by its name, origin, inode or bytes."""
    if entries(snapshot, path_text(path), prefix=False):
        return True
    if not os.path.exists(path) or is_database(path):
        return False
    cursor = snapshot.driver.execute("SELECT name, origin, fingerprint FROM _sources")
    rows = checked_rows(cursor, "a source's record", str, str | None, str)
    if origin_of(path) in {origin for _, origin, _ in rows}:
        return True
    if identities([path]) & identities(name for name, _, _ in rows if os.path.isabs(name)):
        return True
    # A source that has a name of its own, and no origin on record, is known only by its bytes.
    known = {mark for name, origin, mark in rows if mark and not (origin or os.path.exists(name))}
    file = InputFile(path, None, format_of(split_extension(path)[1]), os.path.getsize(path))
    return bool(known) and fingerprint(file, ReadOptions()) in known
