"""The `merge` operation, which copies the sources of other stores into one."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.spool import Spool
from ngramdb.documents.contents import Contents, SpooledBlobs, SpooledContents
from ngramdb.documents.identity import UNPAIRED, DocumentKeys, partners, text_hashes
from ngramdb.errors import SourceError, require
from ngramdb.messages import option, warn
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.storage.condition import Condition
from ngramdb.storage.database import Database
from ngramdb.storage.layout.format import saved_examples
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.requested import RequestedSettings, require_same
from ngramdb.storage.selection import Selected, all_sources, select
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.copies import CarriedTuning
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.log import Plan
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.storage.writing.withheld import WithheldTables, new_removal
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.updates.importing import keep_import
from ngramdb.updates.rebuilding import Conversion, require_same_spelling, settings_of
from ngramdb.updates.recording import Arrival, Recorder, with_only
from ngramdb.updates.recount import update_counts
from ngramdb.updates.workers import Workers


def merge(
    database: Database,
    paths: Sequence[StrPath],
    condition: Condition | None,
    update: bool,
    readmit: bool,
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Copy other stores' sources or chosen documents into a store, and return what changed.

    A store that has to be created takes the first one's settings, except for any requested.
    """
    require(paths, "give at least one store to merge")
    requested = database.requested or RequestedSettings()
    with closing(Database.to_copy_from(paths[0])) as first, first.snapshot() as snapshot:
        defaults = settings_of(snapshot)
    is_other_case = requested.lowercase not in (None, defaults.lowercase)
    if is_other_case or requested.tokenizer not in (None, defaults.tokenizer):
        defaults = replace(defaults, token_rules=None)  # all the text is read under today's
    with database.transaction(plan, defaults) as transaction:
        ledger, tuning, salts = Ledger(transaction), CarriedTuning(transaction), []
        for path in paths:  # what any of them removed stays out, whatever their order
            salts.append(new_removal())
            with closing(Database.to_copy_from(path)) as other, other.snapshot() as snapshot:
                _copy_removals(database, transaction, snapshot, salts[-1], readmit)
        for path, salt in zip(paths, salts, strict=True):
            with (
                closing(Database.to_copy_from(path)) as other,
                other.snapshot_for(condition) as snapshot,
            ):
                conversion = _conversion(database, transaction, snapshot)
                selection = select(snapshot, all_sources(snapshot), condition)
                conversion.require_possible(selection)
                recorder = Recorder(transaction, ledger, workers.resources, readmit)
                recorder.screen.expect_store(WithheldTables(snapshot).removals() ^ salt)
                copier = _Copier(
                    transaction, ledger, recorder, snapshot, conversion, update, workers
                )
                # Left to the other store's reader, a failed write would be blamed on that store.
                with translate_errors(database.path, transaction.connection):
                    copier.copy(selection, is_whole=condition is None)
                models = {each.source.model for each in selection}
                tuning.take_from(snapshot, models, conversion.differing)
        changes = update_counts(transaction, ledger, workers)
        if not plan.dry_run:
            tuning.save()
        if tuning.left:
            warn(f"these don't apply in {database.path}, so tune again: {'; '.join(tuning.left)}")
        return changes


def _copy_removals(
    database: Database, transaction: Transaction, other: Snapshot, salt: int, readmit: bool
) -> None:
    """Make a store keep out what another does, or raise SourceError if it couldn't."""
    if not _conversion(database, transaction, other).hides_removals:
        with translate_errors(database.path, transaction.connection):
            WithheldTables(transaction).copy_from(other, salt)
    elif not readmit:
        raise SourceError(
            f"{other.path} knows its removed documents only under its own {option('vocab')}, so "
            f"they could come back; keep that vocabulary, or pass {option('readmit', True)}"
        )


def _conversion(database: Database, transaction: Transaction, other: Snapshot) -> Conversion:
    """Return how another store's sources must be converted, or refuse if that wasn't asked for.

    It is asked for by naming the setting that differs, or by having created an empty store.
    """
    conversion, before = Conversion(transaction, other), transaction.before
    meant = [
        name for name in conversion.differing if getattr(database.requested, name, None) is not None
    ]
    if not before or before.models:
        advice = "to rebuild its text under this store's settings, name them in the merge"
        whose = f"{other.path} has"
        require_same(transaction.settings, database.path, other.settings, whose, advice, but=meant)
    if conversion.reads_wording:
        transaction.require_same_splitting(tokenizer_of(transaction.settings).examples())
    else:
        transaction.require_same_splitting(saved_examples(other.connection))
        require_same_spelling(transaction, other)
    return conversion


class _Copier:
    """Records sources of another store's snapshot."""

    def __init__(
        self,
        transaction: Transaction,
        ledger: Ledger,
        recorder: Recorder,
        other: Snapshot,
        conversion: Conversion,
        update: bool,
        workers: Workers,
    ) -> None:
        self._transaction, self._ledger, self._other = transaction, ledger, other
        self._conversion, self._update, self._workers = conversion, update, workers
        self._recorder = recorder

    def copy(self, selection: list[Selected], is_whole: bool) -> None:
        """Record the selected documents, and the imported models if the selection `is_whole`."""
        for name, group in groupby(selection, lambda selected: selected.source.name):
            labels = {selected.source.model: selected for selected in group}
            labellings = {selected.source.labelling for selected in labels.values()}
            for labelling in labellings if self._update and is_whole else ():
                for source in self._ledger.lost_labels(name, labelling, labels, True):
                    self._ledger.drop(source)
            spool, arrivals = Spool(self._workers.resources.spill_dir), []
            for source, numbers, _ in labels.values():
                if (row := self._other.models[source.model]).imported_order:
                    listing = ImportedTables(self._other, row)
                    target = self._transaction, self._ledger
                    keep_import(*target, source, listing, self._update, self._workers)
                else:
                    with translate_errors(self._other.path, self._other.connection):
                        stored = StoredContents(self._other, source)
                        arrivals.append(self._arrival(stored, numbers, is_whole, spool))
            self._recorder.record(arrivals)

    def _arrival(
        self, stored: StoredContents, numbers: Array | None, is_whole: bool, spool: Spool
    ) -> Arrival:
        """Return a source as it comes here, with the documents that have `numbers`, or all."""
        known, update = self._ledger.source(*stored.source.key), self._update
        chosen = stored.layout.mask(numbers)
        if known and not (is_whole or known.stand_in):  # a selection adds to an earlier one
            found = partners(
                DocumentKeys.of(StoredContents(self._transaction, known)),
                DocumentKeys.of(self._conversion.converted(stored.source, stored, spool)[1]),
                by_fields=True,
            )
            chosen |= found != UNPAIRED
            update |= bool(np.count_nonzero(found != UNPAIRED) == known.rows)
        entry, contents = self._copied(stored, chosen, spool)
        twin = known if known and known.sha256 == entry.sha256 else None
        if self._transaction.settings.keeps_wording and not (contents.wording or entry.stand_in):
            entry = replace(entry, fingerprint="")  # so that an update reads the wording
            if twin:
                ours = StoredContents(self._transaction, twin)
                contents = _with_wording_of(ours, contents, spool)
        # The same tokens without their documents are no update.
        arrival = Arrival(entry, contents, update and not (twin and entry.stand_in))
        arrival.has_fields = not entry.stand_in
        if self._recorder.screen.exists and self._conversion.differing:
            arrival.texts = text_hashes(stored, chosen, self._other.settings)
        return arrival

    def _copied(
        self, stored: StoredContents, chosen: Array, spool: Spool
    ) -> tuple[Entry, Contents]:
        """Read a source's chosen documents into a spool, under this store's settings."""
        entry, contents = stored.source, cast(Contents, stored)
        if not chosen.all():
            entry = replace(entry, fingerprint="")  # the file has more than this
            entry, contents = with_only(chosen, entry, stored, spool, self._workers.resources.jobs)
        entry, contents = self._conversion.converted(entry, contents, spool)
        chunks, wording = (
            SpooledBlobs(spool, contents.chunks),
            SpooledBlobs(spool, contents.wording),
        )
        return entry, SpooledContents(chunks, wording, spool, contents.rows())


def _with_wording_of(ours: StoredContents, theirs: Contents, spool: Spool) -> Contents:
    """Return another store's contents with our wording, if the two divide one text alike."""
    if not np.array_equal(ours.layout.sentences, theirs.layout.sentences):
        return theirs
    result = SpooledContents(theirs.chunks, SpooledBlobs(spool, ours.wording), spool)
    for rows in theirs.rows():
        done = result.documents
        result.add_rows(rows.with_sizes(ours.layout.sizes[done : done + len(rows)]))
    return result
