"""The upgrade with which the first write to a store of an older format begins."""

import re

from ngramdb.db.log import Plan, write_entry
from ngramdb.db.models import update_constants
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import entries
from ngramdb.db.transaction import Transaction
from ngramdb.db.withheld import WithheldTables
from ngramdb.errors import DamageError

MISBUILT = (
    "an earlier release wrote such pages under some builds of SQLite, such as Apple's; run "
    "compact, which mends them"
)


def upgrade(transaction: Transaction, tokens_only: bool) -> None:
    """Migrate a store as part of a write, and log that as a revision of its own.

    `tokens_only` counts only if the write's action is `upgrade`. Any other keeps no more of the
    text than the store did.
    """
    from ngramdb.db.migrating import migrate

    before, connection = transaction.before, transaction.connection
    assert before
    if is_misbuilt(before):
        raise DamageError(f"{before.path} has malformed pages, so nothing was written: {MISBUILT}")
    is_asked = transaction.plan.action == "upgrade"
    tokens_only = tokens_only or not is_asked
    transaction.settings = migrate(connection, before.path, before.file_format, tokens_only)
    update_constants(connection, transaction.settings.order)
    WithheldTables(transaction).copy_samples(before)
    entry = transaction.plan if is_asked else Plan("upgrade")
    if not connection.driver.execute("SELECT 1 FROM _log LIMIT 1").fetchall():
        sources = entries(transaction)  # a new log starts with all that the store holds
        entry.changes = {(each.name, each.model): "added" for each in sources}
        entry.words_added = sum({each.text: each.words for each in sources}.values())
    write_entry(connection.driver, entry)


def is_misbuilt(snapshot: Snapshot) -> bool:
    """Return whether an earlier release wrote counts over bytes or pages that SQLite reserves.

    Reserved bytes show in every table of counts, so the smallest will do.
    """
    if not snapshot.is_outdated:
        return False
    (auto_vacuum,) = snapshot.driver.execute("PRAGMA auto_vacuum").fetchone()
    # Only the first row has the faults of pages, and SQLite 3.37 would raise after it.
    query = "SELECT * FROM pragma_quick_check(?, 'main') LIMIT 1"
    faults = snapshot.driver.execute(query, [None if auto_vacuum else "_grams_1"]).fetchall()
    return bool(re.search(r"out of range|off end of page|ptr ?map", str(faults)))
