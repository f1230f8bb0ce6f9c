"""The `restore` operation, which makes a live store hold what a backup holds.

Only the sources that differ are copied, and only their difference is counted.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.open_stores import identities
from ngramdb._util.progress import ProgressMeter
from ngramdb.documents.identity import NO_HASHES, among, equal_pairs, text_hashes
from ngramdb.errors import DamageError, StoreError, require
from ngramdb.messages import option, warn
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.storage.audit import import_problems, totals_by_model
from ngramdb.storage.database import Database
from ngramdb.storage.layout.format import saved_examples
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, entries
from ngramdb.storage.requested import require_same
from ngramdb.storage.seal import is_sealed
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.copies import copy_mixtures, copy_origins, copy_tuning
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.log import Plan
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.updates.check import check, check_documents, check_tokens
from ngramdb.updates.importing import keep_import
from ngramdb.updates.rebuilding import settings_of, warn_of_other_rules
from ngramdb.updates.recount import update_counts
from ngramdb.updates.vanished import warn_of_forgetting
from ngramdb.updates.workers import Workers


def restore(database: Database, path: StrPath, plan: Plan, workers: Workers) -> Changes:
    """Make a store hold a backup's sources, documents and tuning, and return what changed."""
    with closing(Database(path)) as backup:
        if not os.path.isfile(backup.path) or not backup.exists:
            raise StoreError(f"there is no backup at {backup.path}, or it is empty; check the path")
        require(
            not identities([backup.path]) & identities([database.path]),
            f"{backup.path} is the store itself; give the store first, and then its backup",
        )
        with _blamed_on(backup.path):
            _verify(backup, workers)
        if database.exists:
            _refuse_swapped(database, backup)
        elif database.requested:
            warn(f"there is no store at {database.path}, so restoring creates one, with a new log")
        with (
            backup.snapshot() as theirs,
            database.transaction(plan, settings_of(theirs)) as transaction,
            translate_errors(database.path, transaction.connection),
        ):
            _require_fit(transaction, database.path, theirs)
            copy_mixtures(transaction, theirs)  # first, since they restrict which models may go
            restoration = _Restoration(transaction, theirs, workers)
            restoration.put_sources_back()
            changes = update_counts(transaction, restoration.ledger, workers)
            if not plan.dry_run:
                copy_origins(transaction, theirs)
                copy_tuning(transaction, theirs)
                transaction.only_adds = False
                _require_same_totals(transaction, database.path, theirs)
            return changes


def _refuse_swapped(database: Database, backup: Database) -> None:
    """Raise ParameterError if the store looks like an earlier backup of the backup."""
    with database.snapshot() as ours, backup.snapshot() as theirs:
        require(
            ours.is_live or not theirs.is_live or ours.revision >= theirs.revision,
            f"{database.path} looks like a backup, and {backup.path} like the store that it came "
            "from; give the store first, and then its backup",
        )


@contextmanager
def _blamed_on(backup: str) -> Iterator[None]:
    """Report any damage that the block finds as the backup's."""
    try:
        with translate_errors(backup):
            yield
    except DamageError as error:
        cause = error.template.partition("; ")[0]  # without its advice to restore a backup
        raise DamageError(
            f"the backup {backup} is damaged, so nothing was restored: {cause}; use another"
        ) from error
    except OSError as error:
        raise StoreError(f"cannot read {backup}: {error.strerror}") from error


def _verify(backup: Database, workers: Workers) -> None:
    """Raise DamageError unless a backup matches its checksum or, lacking one, passes `check`."""
    if not is_sealed(backup.path):
        backup.verify()
        if problems := check(backup, workers).problems:
            raise DamageError(problems[0])


def _require_fit(transaction: Transaction, path: str, backup: Snapshot) -> None:
    """Raise an error unless the store has a backup's settings, and room for all that it holds."""
    ours, advice = transaction.settings, "a backup can be restored only under its own settings"
    require_same(ours, path, backup.settings, f"{backup.path} has", advice)
    if backup.format_version > transaction.format_version:
        raise StoreError(
            f"{path} has format {transaction.format_version}, and its backup has format "
            f"{backup.format_version}; run upgrade on the store first"
        )
    require(
        backup.format_version < 3 or ours.keeps_wording == backup.settings.keeps_wording,
        f"only one of {path} and {backup.path} has {option('tokens_only', True)}; {advice}",
    )
    transaction.require_same_splitting(saved_examples(backup.connection, backup.format_version))
    warn_of_other_rules(transaction, backup)


def _require_same_totals(transaction: Transaction, path: str, backup: Snapshot) -> None:
    """Raise DamageError unless the restored counts add up as the backup's do."""
    if totals_by_model(transaction.connection) != totals_by_model(backup.connection):
        raise DamageError(
            f"the restored counts would differ from the backup's, so nothing was restored; run "
            f"check on both {path} and {backup.path}. If the store is damaged, move it and its "
            "side files away, and restore again"
        )


class _Restoration:
    """Records in a ledger how a store's sources must change to become a backup's."""

    def __init__(self, transaction: Transaction, backup: Snapshot, workers: Workers) -> None:
        self._transaction, self._backup, self._workers = transaction, backup, workers
        self.ledger = Ledger(transaction)
        self._ours = {(each.name, each.model): each for each in entries(transaction)}
        self._theirs = {(each.name, each.model): each for each in entries(backup)}

    def put_sources_back(self) -> None:
        """Drop the sources that the backup lacks, and copy those that are missing or differ."""
        for row in self._backup.models.values():
            id = self.ledger.models.get(row.name)
            if id and (id in self.ledger.imported) != bool(row.imported_order):
                self._replace_model(row.name)
        meter = ProgressMeter(self._workers.progress, "comparing", len(self._theirs), "sources")
        differing = []
        for key, source in self._theirs.items():
            if key not in self._ours or not self._is_same(self._ours[key], source):
                differing.append(key)
            meter.advance(1)
        self.ledger.outcomes["unchanged"] = len(self._theirs) - len(differing)
        dropped = [source for key, source in self._ours.items() if key not in self._theirs]
        replaced = [self._ours[key] for key in differing if key in self._ours]
        self._report_returns(dropped, replaced, [self._theirs[key] for key in differing])
        for source in dropped:
            self.ledger.drop(source)
        for key in differing:
            self._copy(self._ours.get(key), self._theirs[key])

    def _replace_model(self, name: str) -> None:
        """Drop a model that is counted in one of the two stores, and imported in the other."""
        for key in [key for key in self._ours if key[1] == name]:
            self.ledger.drop(self._ours.pop(key))
        self.ledger.drop_parameters(name)
        self.ledger.free_name(name)

    def _is_same(self, ours: Entry, theirs: Entry) -> bool:
        """Return whether a source is in the store just as it is in the backup."""
        if self.ledger.is_import(ours):
            return ours.sha256 == theirs.sha256
        checksum = ours.checksum if theirs.stand_in else theirs.checksum
        if replace(theirs, id=ours.id, text=ours.text, checksum=checksum) != ours:
            return False
        old, new = StoredContents(self._transaction, ours), StoredContents(self._backup, theirs)
        with _blamed_on(self._backup.path):
            wording, withheld = list(map(hash, new.wording)), new.withheld()
        return list(map(hash, old.wording)) == wording and np.array_equal(old.withheld(), withheld)

    def _copy(self, known: Entry | None, source: Entry) -> None:
        """Copy a source, and verify it first, since it may have been backed up damaged."""
        row, contents = self._backup.models[source.model], StoredContents(self._backup, source)
        with _blamed_on(self._backup.path):
            if not row.imported_order:
                check_tokens(contents)
                check_documents(contents)
            elif problem := next(import_problems(self._backup, row), None):
                raise DamageError(problem)
        if row.imported_order:
            listing = ImportedTables(self._backup, row)
            keep_import(self._transaction, self.ledger, source, listing, True, self._workers)
        else:
            self.ledger.withhold_only(self.ledger.put(known, source, contents), contents.withheld())

    def _report_returns(
        self, dropped: list[Entry], replaced: list[Entry], coming: list[Entry]
    ) -> None:
        """Tally and warn of the documents that were removed, and that the backup brings back."""
        going = [StoredContents(self._transaction, each) for each in dropped + replaced]
        hashes = np.unique(np.concatenate([NO_HASHES, *(each.withheld() for each in going)]))
        if not len(hashes):
            return
        returning = [StoredContents(self._backup, each) for each in coming]
        old, new = (self._texts_among(hashes, side) for side in (going, returning))
        number = len(new) - len(equal_pairs(old, new)[1])
        undivided = {(each.name, each.model) for each in coming if each.documents > each.rows}
        number += sum(each.withheld for each in replaced if (each.name, each.model) in undivided)
        if number:
            self.ledger.outcomes["withheld"] = number
            warn(
                f"{number:,} removed document(s) come back with the backup; remove them again if "
                "they must stay out"
            )
        elif forgotten := [each.name for each in dropped if each.withheld]:
            warn_of_forgetting(forgotten)

    def _texts_among(self, hashes: Array, sources: list[StoredContents]) -> Array:
        """Return the text hash of each document of some sources that has one of these hashes."""
        tokenizer = tokenizer_of(self._transaction.settings)
        parts = (text_hashes(each, each.layout.mask(None), tokenizer) for each in sources)
        return np.concatenate([NO_HASHES, *(part[among(part, hashes)] for part in parts)])
