"""Copying from a backup what the ledger doesn't cover: tuning, mixtures and files' origins."""

from contextlib import suppress
from dataclasses import replace

from ngramdb.errors import DamageError
from ngramdb.results import SavedParameters
from ngramdb.storage.damage import checked_rows
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.models import read_mixtures, read_models, read_parameters
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.writing.transaction import Transaction


def copy_tuning(transaction: Transaction, backup: Snapshot) -> None:
    """Give each model the backup's tuned parameters, which stay stale only if they were there.

    Call it once the counts are restored. A model that the backup lacks is deleted.
    """
    execute = transaction.connection.driver.execute
    for row in backup.models.values():  # one that has parameters and no text may be missing
        insert = "INSERT OR IGNORE INTO _models VALUES (NULL, ?, 0, 0, 0, ?, 0)"
        execute(insert, (row.name, row.vocab_size))
    for name, model in read_models(transaction.connection, transaction.format_version).items():
        wanted = backup.saved_parameters(backup.models[name]) if name in backup.models else []
        if _present_parameters(transaction, model) != wanted:
            execute("DELETE FROM _parameters WHERE model = ?", [model.id])
            for each in wanted:
                tuned_on = replace(model, revision=-1) if each.stale else model
                transaction.save_parameters(tuned_on, each.smoothing, each.order, each.parameters)
        if name not in backup.models:
            execute("DELETE FROM _models WHERE id = ?", [model.id])


def _present_parameters(transaction: Transaction, model: ModelRow) -> list[SavedParameters] | None:
    """Return a model's tuned parameters, or None if they are damaged, which restoring mends."""
    try:
        return read_parameters(transaction.connection, transaction.format_version, model)
    except DamageError:
        return None


def copy_mixtures(transaction: Transaction, backup: Snapshot) -> None:
    """Give the store the backup's saved mixtures, and no others."""
    if transaction.format_version > 2:
        with suppress(DamageError):  # which restoring mends
            if read_mixtures(transaction.connection, transaction.format_version) == backup.mixtures:
                return
        transaction.connection.driver.execute("DELETE FROM _mixtures")
        for name, weights in backup.mixtures.items():
            transaction.save_mixture(name, weights)


def copy_origins(transaction: Transaction, backup: Snapshot) -> None:
    """Give each source the backup's record of when it came in, and from which file."""
    if backup.format_version > 1:
        rows = backup.driver.execute(
            "SELECT s.name, m.name, added_at, origin FROM _sources s, _models m WHERE m.id = model"
        )
        transaction.connection.driver.executemany(
            "UPDATE _sources SET (added_at, origin) = (:added_at, :origin) "
            "WHERE name = :name AND model = (SELECT id FROM _models WHERE name = :model) "
            "AND (added_at, origin) IS NOT (:added_at, :origin)",
            (
                dict(zip(["name", "model", "added_at", "origin"], row, strict=True))
                for row in checked_rows(rows, "a source's record", str, str, str, str | None)
            ),
        )
