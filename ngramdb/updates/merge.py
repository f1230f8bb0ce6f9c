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
from ngramdb.errors import require
from ngramdb.messages import warn
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.storage.condition import Condition
from ngramdb.storage.database import Database
from ngramdb.storage.layout.format import saved_examples
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, field_kinds
from ngramdb.storage.requested import RequestedSettings, require_same
from ngramdb.storage.selection import Selected, all_sources, select
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.log import Plan
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.updates.importing import keep_import
from ngramdb.updates.rebuilding import Conversion, settings_of, warn_of_other_rules
from ngramdb.updates.recording import Recorder, with_only
from ngramdb.updates.recount import update_counts
from ngramdb.updates.workers import Workers


def merge(
    database: Database,
    paths: Sequence[StrPath],
    condition: Condition | None,
    update: bool,
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Copy other stores' sources or chosen documents into a store, and return what changed.

    A store that has to be created takes the first one's settings, except for any requested.
    """
    require(paths, "give at least one store to merge")
    requested = database.requested or RequestedSettings()
    with closing(Database(paths[0])) as first, first.snapshot() as snapshot:
        defaults = settings_of(snapshot)
    is_other_case = requested.lowercase not in (None, defaults.lowercase)
    if is_other_case or requested.tokenizer not in (None, defaults.tokenizer):
        defaults = replace(defaults, token_rules=None)  # all the text is read under today's
    with database.transaction(plan, defaults) as transaction:
        ledger = Ledger(transaction)
        for path in paths:
            with closing(Database(path)) as other, other.snapshot_for(condition) as snapshot:
                conversion = _conversion(database, transaction, snapshot)
                selection = select(snapshot, all_sources(snapshot), condition)
                conversion.require_possible(selection)
                copier = _Copier(transaction, ledger, snapshot, conversion, update, workers)
                # Left to the other store's reader, a failed write would be blamed on that store.
                with translate_errors(database.path, transaction.connection):
                    copier.copy(selection, is_whole=condition is None)
                is_meant = requested.tokens_only or requested.vocab
                if lost := sorted(copier.lost - {"wording"} if is_meant else copier.lost):
                    warn(
                        f"{database.path} can't hold the {' or '.join(lost)} of "
                        f"{other.path}'s documents, so only the rest was merged"
                        + ("; run upgrade on it first" if transaction.format_version < 3 else "")
                    )
        return update_counts(transaction, ledger, workers)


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
        transaction.require_same_splitting(saved_examples(other.connection, other.format_version))
        warn_of_other_rules(transaction, other)
    return conversion


class _Copier:
    """Records sources of another store's snapshot. `lost` names what this store can't hold."""

    def __init__(
        self,
        transaction: Transaction,
        ledger: Ledger,
        other: Snapshot,
        conversion: Conversion,
        update: bool,
        workers: Workers,
    ) -> None:
        self._transaction, self._ledger, self._other = transaction, ledger, other
        self._conversion, self._update, self._workers = conversion, update, workers
        self._recorder = Recorder(transaction, ledger, workers.resources)
        self.lost: set[str] = set()

    def copy(self, selection: list[Selected], is_whole: bool) -> None:
        """Record the selected documents, and the imported models if the selection `is_whole`."""
        for name, group in groupby(selection, lambda selected: selected.source.name):
            labels = {selected.source.model: selected for selected in group}
            ours = self._ledger.names.exact(name)
            labellings = {selected.source.labelling for selected in labels.values()}
            withheld = self._recorder.withheld_from(
                each for each in ours if each.model in labels or each.labelling
            )
            for labelling in labellings if self._update and is_whole else ():
                self._recorder.drop_labels(self._ledger.lost_labels(name, labelling, labels, True))
            for source, numbers, _ in labels.values():
                if (row := self._other.models[source.model]).imported_order:
                    listing = ImportedTables(self._other, row)
                    target = self._transaction, self._ledger
                    keep_import(*target, source, listing, self._update, self._workers)
                else:
                    self._copy_source(source, numbers, withheld)

    def _copy_source(self, source: Entry, numbers: Array | None, withheld: Array) -> None:
        """Record a source of a counted model, with the documents that have `numbers`, or all."""
        resources = self._workers.resources
        spool = Spool(resources.spill_dir)
        with translate_errors(self._other.path, self._other.connection):
            stored = StoredContents(self._other, source)
            entry, contents = self._copied(stored, numbers, spool)
            their_withheld = stored.withheld()
        known = self._ledger.source(entry.name, entry.model)
        twin = known if known and known.id and known.sha256 == entry.sha256 else None
        if self._transaction.keeps_wording and not (contents.wording or entry.stand_in):
            entry = replace(entry, fingerprint="")  # so that an update reads the wording
            if twin:
                ours = StoredContents(self._transaction, twin)
                contents = _with_wording_of(ours, contents, spool)
        # The same tokens without their documents are no update.
        update = self._update and not (twin and entry.stand_in)
        entry = self._recorder.record(entry, contents, withheld, update, not entry.stand_in)
        self._ledger.withhold(entry, their_withheld)
        if len(their_withheld) and self._transaction.format_version < 3:
            self.lost.add("record of removals")

    def _copied(
        self, stored: StoredContents, numbers: Array | None, spool: Spool
    ) -> tuple[Entry, Contents]:
        """Read a source's chosen documents into a spool, in the form that this store can hold."""
        entry, contents = stored.source, cast(Contents, stored)
        if numbers is not None:
            entry = replace(entry, fingerprint="")  # the file has more than this
            jobs = self._workers.resources.jobs
            entry, contents = with_only(stored.layout.mask(numbers), entry, stored, spool, jobs)
        entry, contents = self._conversion.converted(entry, contents, spool)
        rows, wording = contents.rows(), contents.wording
        if wording and not self._transaction.keeps_wording:
            self.lost.add("wording")
            rows, wording = (some.with_sizes(0) for some in rows), ()
        if field_kinds(entry.field_kinds) and self._transaction.format_version < 3:
            self.lost.add("fields")
        chunks = SpooledBlobs(spool, contents.chunks)
        return entry, SpooledContents(chunks, SpooledBlobs(spool, wording), spool, rows)


def _with_wording_of(ours: StoredContents, theirs: Contents, spool: Spool) -> Contents:
    """Return another store's contents with our wording, if the two divide one text alike."""
    if not np.array_equal(ours.layout.sentences, theirs.layout.sentences):
        return theirs
    result = SpooledContents(theirs.chunks, SpooledBlobs(spool, ours.wording), spool)
    for rows in theirs.rows():
        done = result.documents
        result.add_rows(rows.with_sizes(ours.layout.sizes[done : done + len(rows)]))
    return result
