"""The `merge` operation, which copies other stores' sources into one, under its settings."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import astuple, replace
from itertools import chain, groupby, islice
from typing import cast

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.spool import Spool
from ngramdb._util.threads import read_ahead
from ngramdb._util.workers import Workers
from ngramdb.db.condition import Condition
from ngramdb.db.copying import CarriedTuning
from ngramdb.db.database import Database
from ngramdb.db.documents import StoredContents
from ngramdb.db.format import saved_examples
from ngramdb.db.imported import ImportedTables
from ngramdb.db.ledger import Ledger
from ngramdb.db.log import Plan
from ngramdb.db.requested import RequestedSettings, described, require_same
from ngramdb.db.selection import Selected, all_sources, select
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry
from ngramdb.db.sqlite_errors import translate_errors
from ngramdb.db.stored_vocabulary import StoredVocabulary
from ngramdb.db.transaction import Transaction, fixed_vocabulary
from ngramdb.db.withheld import WithheldTables, new_removal
from ngramdb.documents.contents import Contents, DocumentRows, SpooledBlobs, SpooledContents
from ngramdb.documents.identity import UNPAIRED, DocumentKeys, partners, text_hashes
from ngramdb.documents.incoming import Incoming, Piece, passages, pieces_of_blocks, pieces_of_string
from ngramdb.documents.packing import Packer, Packing
from ngramdb.documents.texts import SourceText
from ngramdb.errors import SourceError, few, option, require, warn
from ngramdb.files.options import ReadOptions
from ngramdb.files.streams import cut_at_spaces
from ngramdb.ingest.counting import update_counts
from ngramdb.ingest.importing import keep_import
from ngramdb.ingest.reconciling import Arrival, Recorder, with_only
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.text import tokenizer_of
from ngramdb.text.chunks import Chunk, TextDigest


def documents_of_wording(contents: Contents, options: ReadOptions, name: str) -> Iterator[Incoming]:
    """Yield a source's documents as they came in from its file."""
    text, start = SourceText(contents), 0
    for rows in contents.rows():
        for line, size, fields in zip(
            rows.lines.tolist(), rows.sizes.tolist(), rows.fields, strict=True
        ):
            parts = text.wording(start, start + size)
            pieces: Iterable[Piece]
            if size < limits.BLOCK_CHARS:
                pieces = pieces_of_string("".join(parts), options, name, line)
            else:
                pieces = pieces_of_blocks(cut_at_spaces(parts, name, line), options)
            yield None, line, fields, pieces
            start += size


def with_old_places(new: Contents, old: Contents) -> Iterator[DocumentRows]:
    """Yield the documents that were read again, with the numbers and times that they had."""
    times = chain.from_iterable(rows.added_at for rows in old.rows())
    done = 0
    for rows in new.rows():
        figures = np.vstack([old.layout.numbers[done : done + len(rows)], rows.figures[1:]])
        yield DocumentRows(figures, rows.fields, list(islice(times, len(rows))))
        done += len(rows)


_WORDS_WORTH_A_THREAD = 200_000


def settings_of(store: Snapshot) -> RequestedSettings:
    """Return a store's settings, as the defaults for a new one."""
    vocab = tuple(fixed_vocabulary(store.connection)) if store.settings.fixed_vocab else None
    order, tokenizer, lowercase, _, *others = astuple(store.settings)
    return RequestedSettings(order, tokenizer, lowercase, vocab, *others)


class Conversion:
    """What the sources of another store must go through to fit this one, which may be nothing.

    Attributes:
        differing: The names of the settings that differ.
        reads_wording: Whether the text has to be tokenised again.
    """

    def __init__(self, transaction: Transaction, other: Snapshot) -> None:
        settings, self._other = transaction.settings, other
        self._ours, theirs = described(settings), described(other.settings)
        self.differing = [name for name in self._ours if self._ours[name] != theirs[name]]
        self.reads_wording = bool({"tokenizer", "lowercase"}.intersection(self.differing))
        vocabulary = fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None
        self._packing = Packing(tokenizer_of(settings), vocabulary, settings.keeps_wording, "")
        self._needs_dropped_words = other.settings.fixed_vocab and not (
            vocabulary and vocabulary <= fixed_vocabulary(other.connection)
        )

    def require_possible(self, selection: list[Selected]) -> None:
        """Raise SourceError that names the sources which lack what the conversion needs."""
        lacks = [(self._lack(each), each.source.name) for each in selection if self.differing]
        if reason := next((reason for reason, _ in lacks if reason), None):
            names = list(dict.fromkeys(name for each, name in lacks if each == reason))
            raise SourceError(
                f"{few(names, 20)} can't be rebuilt, so nothing was merged: {reason}. Leave "
                f"out such sources with {option('where')}, or ingest their files into the new store"
            )

    @property
    def hides_removals(self) -> bool:
        """Whether the other store knows its removed documents only under another vocabulary."""
        is_narrowed = self._other.settings.fixed_vocab and "vocab" in self.differing
        return is_narrowed and WithheldTables(self._other).exist()

    def _lack(self, selected: Selected) -> str | None:
        """Return why a source's chosen documents can't be converted, or None if they can."""
        source, contents = selected.source, StoredContents(self._other, selected.source)
        if self.reads_wording:
            layout = contents.layout
            unworded = (layout.sizes == 0) & (layout.words > 0) & layout.mask(selected.numbers)
            if unworded.any() or self._other.models[source.model].imported_order:
                return "another tokenizer or letter case needs the wording, which isn't kept"
        if self._needs_dropped_words and source.documents:
            return f"the words outside the old {option('vocab')} weren't kept"
        if "order" in self.differing and SourceText(contents).is_count_list:
            return f"a count list has no text to count under {self._ours['order']}"
        return None

    def converted(self, entry: Entry, contents: Contents, spool: Spool) -> tuple[Entry, Contents]:
        """Return a source and its contents as this store would have read them from the file."""
        if self.reads_wording:
            return self._retokenized(entry, contents, spool)
        if "vocab" in self.differing:
            return self._restricted(entry, contents, spool)
        return entry, contents

    def _retokenized(self, entry: Entry, old: Contents, spool: Spool) -> tuple[Entry, Contents]:
        """Return a source with the tokens that this store's tokenizer finds in its wording."""
        options = ReadOptions(split=entry.split, language=entry.read_with.get("language", "en"))
        packer = Packer(self._packing, spool)
        tokenized = passages(
            documents_of_wording(old, options, entry.name), self._packing.tokenizer
        )
        is_large = entry.words > _WORDS_WORTH_A_THREAD
        with read_ahead(tokenized) if is_large else nullcontext(tokenized) as stream:
            for _, passage in stream:
                packer.add(passage)
        new = packer.finish()
        contents = SpooledContents(
            new.contents.chunks, new.contents.wording, spool, with_old_places(new.contents, old)
        )
        entry = replace(entry, sha256=new.sha256, sentences=new.sentences, words=new.words)
        return replace(entry, documents=contents.documents), contents

    def _restricted(self, entry: Entry, old: Contents, spool: Spool) -> tuple[Entry, Contents]:
        """Return a source with `<unk>` for each token that is outside this store's vocabulary."""
        chunks, digest = SpooledBlobs(spool), TextDigest()
        for blob in old.chunks:
            chunk = Chunk.unpack(blob).restricted(self._packing.vocabulary)
            chunks.append(chunk.pack())
            digest.add(chunk)
        rows = (some.with_sizes(0) for some in old.rows())
        return entry.with_text(digest, entry.documents), SpooledContents(chunks, (), spool, rows)


def require_same_spelling(transaction: Transaction, other: Snapshot) -> None:
    """Raise SourceError if another store has tokens that this one's newer rules spell otherwise.

    Text that is not tokenised again keeps the spelling of the store that read it, so no query here
    could reach them.
    """
    if other.settings.token_rules < transaction.settings.token_rules:
        words = other.texts(StoredVocabulary(other, list(other.models.values())).ids)
        counted = tokenizer_of(transaction.settings).counted(words)
        odd = [word for word, new in zip(words, counted, strict=True) if word != new]
        if other.settings.token_rules < 2:
            lowered = other.settings.lowercase
            odd += [word for word in words if word == "<UNK>" or (lowered and "i\u0307" in word)]
        if odd:
            raise SourceError(
                f"{other.path} was created under older rules for tokens, and spells some otherwise "
                f"than this store reads them, so nothing was written: {few(odd)}. Ingest its files "
                "again, or merge both into a new store, with the older one first"
            )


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
