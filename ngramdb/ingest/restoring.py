"""The `restore` operation, which makes a live store hold what a backup holds.

Only the sources that differ are copied, and only their difference is counted.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import attrgetter

from ngramdb._util.outfiles import identities
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Spool
from ngramdb._util.workers import Workers
from ngramdb.db.audit import import_problems, totals_by_model
from ngramdb.db.database import Database
from ngramdb.db.format import saved_examples
from ngramdb.db.imported import ImportedTables
from ngramdb.db.ledger import Change, Ledger
from ngramdb.db.log import Plan
from ngramdb.db.maintenance import is_sealed
from ngramdb.db.requested import require_same
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, StoredContents, entries
from ngramdb.db.sqlite_errors import translate_errors
from ngramdb.db.transaction import Transaction
from ngramdb.db.transfer import copy_mixtures, copy_origins, copy_tuning
from ngramdb.db.withheld import WithheldTables
from ngramdb.documents.contents import Contents, checksum_of
from ngramdb.errors import DamageError, SourceError, StoreError, option, require, warn
from ngramdb.ingest.checking import check, check_documents, check_tokens
from ngramdb.ingest.counting import update_counts
from ngramdb.ingest.importing import keep_import
from ngramdb.ingest.merging import require_same_spelling, settings_of
from ngramdb.ingest.reconciling import Arrival, Reconciler
from ngramdb.results import Changes
from ngramdb.settings import StrPath


def restore(
    database: Database, path: StrPath, force: bool, readmit: bool, plan: Plan, workers: Workers
) -> Changes:
    """Make a store hold a backup's sources, documents and tuning, and return what changed.

    Documents that were removed since the backup stay out, unless they are to be readmitted.
    """
    database.snapshot.may_advise = False
    with closing(Database.to_copy_from(path)) as backup:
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
            restoration = _Restoration(transaction, theirs, workers, readmit)
            if not force:
                restoration.require_related(database.path)
            restoration.put_sources_back()
            changes = update_counts(restoration.ledger, workers)
            if not plan.dry_run:
                copy_origins(transaction, theirs)
                copy_tuning(transaction, theirs)
                _require_same_totals(transaction, database.path, theirs, restoration.shortened)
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
    # A backup whose format kept no wording has none to lose, and none to leak.
    require(
        ours.keeps_wording == backup.settings.keeps_wording
        or all(source.stand_in for source in entries(backup)),
        f"only one of {path} and {backup.path} has {option('tokens_only', True)}; {advice}",
    )
    transaction.require_same_splitting(saved_examples(backup.connection))
    require_same_spelling(transaction, backup)


def _require_same_totals(
    transaction: Transaction, path: str, backup: Snapshot, but: set[str]
) -> None:
    """Raise DamageError unless the restored counts add up as the backup's, `but` in some models."""
    ours, theirs = (
        [row for row in totals_by_model(store.connection) if row[0] not in but]
        for store in (transaction, backup)
    )
    if ours != theirs:
        raise DamageError(
            f"the restored counts would differ from the backup's, so nothing was restored; run "
            f"check on both {path} and {backup.path}. If the store is damaged, move it and its "
            "side files away, and restore again"
        )


class _Restoration:
    """Records in a ledger how a store's sources must change to become a backup's.

    Attributes:
        shortened: The models that get less than the backup has, for lack of removed documents.
    """

    def __init__(
        self, transaction: Transaction, backup: Snapshot, workers: Workers, readmit: bool
    ) -> None:
        self._transaction, self._backup, self._workers = transaction, backup, workers
        self.ledger, self.shortened = Ledger(transaction), set[str]()
        self._ours = {each.key: each for each in entries(transaction)}
        self._theirs = {each.key: each for each in entries(backup)}
        WithheldTables(transaction).copy_from(backup)
        self._reconciler = Reconciler(self.ledger, workers.resources, readmit)
        self._reconciler.screen.expect_store(WithheldTables(backup).removals())

    def require_related(self, path: str) -> None:
        """Raise SourceError if the store has sources, and the backup shares no name or text."""

        def traits(sources: Iterable[Entry]) -> set[str]:
            return {trait for e in sources for trait in [e.name, e.sha256 if e.words else e.name]}

        if self._ours and traits(self._ours.values()).isdisjoint(traits(self._theirs.values())):
            raise SourceError(
                f"{self._backup.path} shares no source with {path}, so it may be another store's "
                f"backup, and nothing was restored; pass {option('force', True)} to replace all "
                f"{len(self._ours):,} source(s) even so"
            )

    def put_sources_back(self) -> None:
        """Drop the sources that the backup lacks, and copy those that are missing or differ."""
        for row in self._backup.models.values():
            id = self.ledger.models.get(row.name)
            if id and (id in self.ledger.imported) != bool(row.imported_order):
                self._replace_model(row.name)
        meter = ProgressMeter(self._workers.progress, "comparing", len(self._theirs), "sources")
        differing = []
        for key, source in self._theirs.items():
            contents = StoredContents(self._backup, source)
            if key not in self._ours or not self._is_same(self._ours[key], source, contents):
                differing.append(source)
            meter.advance(1)
        self.ledger.outcomes["unchanged"] = len(self._theirs) - len(differing)
        dropped = [source for key, source in self._ours.items() if key not in self._theirs]
        self._reconciler.expect_to_leave(dropped, differing)
        for source in dropped:
            self.ledger.drop(source)
        for _, sources in groupby(differing, attrgetter("name")):
            self._copy(list(sources))

    def _replace_model(self, name: str) -> None:
        """Drop a model that is counted in one of the two stores, and imported in the other."""
        for key in [key for key in self._ours if key[1] == name]:
            self.ledger.drop(self._ours.pop(key))
        self.ledger.drop_parameters(name)
        self.ledger.free_name(name)

    def _is_same(self, ours: Entry, theirs: Entry, contents: Contents) -> bool:
        """Return whether a source is in the store just as it would come from the backup."""
        if self.ledger.is_import(ours):
            return ours.sha256 == theirs.sha256
        checksum = ours.checksum if theirs.stand_in else theirs.checksum
        if theirs._replace(id=ours.id, text=ours.text, checksum=checksum) != ours:
            return False
        with _blamed_on(self._backup.path):
            wording = list(map(hash, contents.wording))
        return list(map(hash, StoredContents(self._transaction, ours).wording)) == wording

    def _copy(self, sources: list[Entry]) -> None:
        """Copy the sources of one name, verified first, since they may have been damaged."""
        arrivals = []
        for source in sources:
            row, contents = self._backup.models[source.model], StoredContents(self._backup, source)
            with _blamed_on(self._backup.path):
                if not row.imported_order:
                    check_tokens(contents)
                    check_documents(contents)
                elif problem := next(import_problems(self._backup, row), None):
                    raise DamageError(problem)
            if row.imported_order:
                listing = ImportedTables(self._backup, row)
                keep_import(self.ledger, source, listing, True, self._workers)
            else:
                arrivals.append(Arrival(source, contents))
        spool = Spool(self._workers.resources.spill_dir)
        for arrival, known, _ in self._reconciler.admitted([arrivals], spool):
            entry, rest = arrival.entry, arrival.contents
            if entry.documents < self._theirs[entry.key].documents:
                self.shortened.add(entry.model)
                kinds = known.field_kinds if known else ""  # which name only the fields left
                cut = entry._replace(checksum=checksum_of(rest.rows()), field_kinds=kinds)
                if known and self._is_same(known, cut, rest):
                    self.ledger.outcomes["unchanged"] += 1
                    continue
            self.ledger.put([Change(known, entry, rest)])
