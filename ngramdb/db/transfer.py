"""Copying from another store what the ledger doesn't cover: tuning, mixtures and files' origins."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from ngramdb.db.damage import checked_rows
from ngramdb.db.lookup import ModelRow
from ngramdb.db.models import Mixtures, read_mixtures, read_models, read_parameters
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import entries
from ngramdb.db.transaction import Transaction
from ngramdb.errors import DamageError, option
from ngramdb.results import SavedParameters


def copy_tuning(transaction: Transaction, backup: Snapshot) -> None:
    """Give each model the backup's tuned parameters, which stay stale only if they were there.

    Call it once the counts are restored. A model that the backup lacks is deleted.
    """
    execute = transaction.connection.driver.execute
    for each in backup.models.values():  # one that has parameters and no text may be missing
        insert = "INSERT OR IGNORE INTO _models VALUES (NULL, ?, 0, 0, 0, ?, 0)"
        execute(insert, (each.name, each.vocab_size))
    for name, model in read_models(transaction.connection).items():
        row = backup.models.get(name)
        wanted = backup.saved_parameters(row) if row else []
        is_shorter = row and wanted and row.tokens != model.tokens  # by its removed documents
        present = None
        with suppress(DamageError):  # which restoring mends
            present = read_parameters(transaction.connection, model)
        if is_shorter or present != wanted:
            execute("DELETE FROM _parameters WHERE model = ?", [model.id])
            _save_parameters(transaction, model, wanted, row.tokens if row else 0)
        if not row:
            execute("DELETE FROM _models WHERE id = ?", [model.id])


def _save_parameters(
    transaction: Transaction, model: ModelRow, parameters: list[SavedParameters], tokens: int
) -> None:
    """Save parameters from a model that had so many tokens. They are stale if this one hasn't."""
    for each in parameters:
        tuned_on = replace(model, revision=-1) if each.stale or tokens != model.tokens else model
        transaction.save_parameters(tuned_on, each.smoothing, each.order, each.parameters)


def copy_mixtures(transaction: Transaction, backup: Snapshot) -> None:
    """Give the store the backup's saved mixtures, and no others."""
    with suppress(DamageError):  # which restoring mends
        if read_mixtures(transaction.connection) == backup.mixtures:
            return
    transaction.connection.driver.execute("DELETE FROM _mixtures")
    for name, weights in backup.mixtures.items():
        transaction.save_mixture(name, weights)


def copy_origins(transaction: Transaction, backup: Snapshot) -> None:
    """Give each source the backup's record of when it came in, and from which file."""
    rows = backup.driver.execute("SELECT id, origin FROM _sources")
    origins = dict(checked_rows(rows, "a source's record", int, str | None))
    ours = {source.key: source for source in entries(transaction)}
    restored = [(ours[e.key]._replace(added_at=e.added_at), origins[e.id]) for e in entries(backup)]
    transaction.connection.driver.executemany(
        "UPDATE _sources SET (added_at, record_checksum, origin) = (:at, :checksum, :origin) "
        "WHERE id = :id AND (added_at, origin) IS NOT (:at, :origin)",
        (
            {"id": own.id, "at": own.added_at, "checksum": own.record_checksum, "origin": origin}
            for own, origin in restored
        ),
    )


class CarriedTuning:
    """The tuned parameters and saved mixtures that a merge gives to the models that it creates."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._existing = set(transaction.before.models if transaction.before else ())
        self._parameters: dict[str, tuple[int, list[SavedParameters]]] = {}  # with the tokens
        self._mixtures: Mixtures = {}
        self.left: list[str] = []  # a phrase for each thing that doesn't apply here

    def take_from(self, other: Snapshot, models: Iterable[str], differing: Collection[str]) -> None:
        """Note another store's tuning of some models, given the settings that differ."""
        order, new = self._transaction.settings.order, set(models) - self._existing
        for name in sorted(new - self._parameters.keys()):
            row, carried = other.models[name], []
            for each in other.saved_parameters(row):
                what = f"{name}'s parameters of {each.smoothing} for order {each.order}"
                if "tokenizer" in differing or each.order > max(order, row.imported_order):
                    self.left.append(what)
                    continue
                if each.order == other.settings.order != order and not row.imported_order:
                    self.left.append(f"{what}, except with {option('order', each.order)}")
                carried.append(replace(each, stale=each.stale or bool(set(differing) - {"order"})))
            self._parameters[name] = row.tokens, carried
        for name, weights in other.mixtures.items():
            if weights.keys() <= new and self._mixtures.setdefault(name, weights) == weights:
                continue
            if weights.keys() & new:
                self.left.append(f"the mixture {name}")

    def save(self) -> None:
        """Save what was noted. Call it once the counts are written."""
        transaction = self._transaction
        models = read_models(transaction.connection)
        mixtures = read_mixtures(transaction.connection)
        for name, (tokens, parameters) in self._parameters.items():
            if name in models:
                _save_parameters(transaction, models[name], parameters, tokens)
        for name, weights in self._mixtures.items():
            if name in models or name in mixtures:
                self.left.append(f"the mixture {name}, whose name is taken")
            else:
                transaction.save_mixture(name, weights)
