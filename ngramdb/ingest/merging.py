"""The `merge` operation, which copies other stores' sources into one, under its settings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, replace
from functools import cached_property
from itertools import chain, groupby, islice, repeat

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array
from ngramdb._util.spool import Spool
from ngramdb._util.threads import batches
from ngramdb._util.workers import Workers
from ngramdb.db.database import Database
from ngramdb.db.format import saved_examples
from ngramdb.db.imported import ImportedTables
from ngramdb.db.ledger import Ledger
from ngramdb.db.log import Plan
from ngramdb.db.requested import RequestedSettings, described, require_same
from ngramdb.db.selection import Selected, all_sources, select
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, StoredContents
from ngramdb.db.sqlite_errors import translate_errors
from ngramdb.db.stored_vocabulary import StoredVocabulary
from ngramdb.db.transaction import Transaction, fixed_vocabulary
from ngramdb.db.transfer import CarriedTuning
from ngramdb.db.user_sql import Condition
from ngramdb.db.withheld import WithheldTables, new_removal
from ngramdb.documents.contents import Contents, DocumentRows, SpooledBlobs, SpooledContents
from ngramdb.documents.identity import UNPAIRED, DocumentKeys, partners, text_hashes
from ngramdb.documents.texts import SourceText
from ngramdb.errors import SourceError, few, option, require, warn
from ngramdb.files.streams import cut_at_spaces
from ngramdb.ingest.counting import update_counts
from ngramdb.ingest.importing import keep_import
from ngramdb.ingest.reconciling import Arrival, Reconciler
from ngramdb.ingest.tokenizing import Documents, Packer, Packing, Passage, one_document, packed
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.text import tokenizer_of
from ngramdb.text.chunks import Chunk
from ngramdb.text.prose import Splitter

_WORDS_WORTH_A_THREAD = 200_000
_NAMES_AT_ONCE = 200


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
                _Merger(database, ledger, snapshot, workers).copy_removals(salts[-1], readmit)
        for path, salt in zip(paths, salts, strict=True):
            with (
                closing(Database.to_copy_from(path)) as other,
                other.snapshot() as snapshot,
            ):
                merger = _Merger(database, ledger, snapshot, workers)
                selection = select(snapshot, all_sources(snapshot), condition)
                reconciler = Reconciler(ledger, workers.resources, readmit)
                reconciler.screen.expect_store(WithheldTables(snapshot).removals() ^ salt)
                merger.copy(selection, reconciler, update, is_whole=condition is None)
                models = {each.source.model for each in selection}
                tuning.take_from(snapshot, models, merger.differing)
        changes = update_counts(ledger, workers)
        if not plan.dry_run:
            tuning.save()
        if tuning.left:
            warn(f"these don't apply in {database.path}, so tune again: {'; '.join(tuning.left)}")
        return changes


def settings_of(store: Snapshot) -> RequestedSettings:
    """Return a store's settings, as the defaults for a new one."""
    vocab = tuple(fixed_vocabulary(store.connection)) if store.settings.fixed_vocab else None
    order, tokenizer, lowercase, _, *others = astuple(store.settings)
    return RequestedSettings(order, tokenizer, lowercase, vocab, *others)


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


class _Merger:
    """Copies from another store's snapshot, and converts what it copies to this store's settings.

    Attributes:
        differing: The names of the settings that differ.
    """

    def __init__(self, database: Database, ledger: Ledger, other: Snapshot, workers: Workers):
        """Refuse a conversion that wasn't asked for, by naming its setting or by an empty store."""
        self._ledger, self._other, self._workers = ledger, other, workers
        self._path, self._transaction = database.path, ledger.transaction
        transaction, settings = ledger.transaction, ledger.transaction.settings
        self._ours, theirs = described(settings), described(other.settings)
        self.differing = [name for name in self._ours if self._ours[name] != theirs[name]]
        self._reads_wording = not {"tokenizer", "lowercase"}.isdisjoint(self.differing)
        self._packing = Packing.of(transaction, settings.keeps_wording, "")
        if not transaction.before or transaction.before.models:
            meant = [n for n in self.differing if getattr(database.requested, n, None) is not None]
            advice = "to rebuild its text under this store's settings, name them in the merge"
            require_same(
                settings, self._path, other.settings, f"{other.path} has", advice, but=meant
            )
        if self._reads_wording:
            transaction.require_same_splitting(self._packing.tokenizer.examples())
        else:
            transaction.require_same_splitting(saved_examples(other.connection))
            require_same_spelling(transaction, other)

    def copy_removals(self, salt: int, readmit: bool) -> None:
        """Make this store keep out what the other does, or raise SourceError if it couldn't."""
        other = self._other
        if not (
            other.settings.fixed_vocab
            and "vocab" in self.differing
            and WithheldTables(other).exist()
        ):
            with translate_errors(self._path, self._transaction.connection):
                WithheldTables(self._transaction).copy_from(other, salt)
        elif not readmit:
            raise SourceError(
                f"{other.path} knows its removed documents only under its own {option('vocab')}, "
                f"so they could come back; keep that vocabulary, or pass {option('readmit', True)}"
            )

    def copy(
        self, selection: list[Selected], reconciler: Reconciler, update: bool, is_whole: bool
    ) -> None:
        """Record the selected documents, and the imported models if the selection `is_whole`."""
        self._require_convertible(selection)
        by_name = (list(own) for _, own in groupby(selection, lambda each: each.source.name))
        # Left to the other store's reader, a failed write would be blamed on that store.
        with translate_errors(self._path, self._transaction.connection):
            for batch in batches(by_name, len, _NAMES_AT_ONCE):
                spool = Spool(self._workers.resources.spill_dir)
                named = self._ledger.named(own[0].source.name for own in batch)
                files: dict[str, list[Arrival]] = defaultdict(list)
                for own in batch if update and is_whole else ():
                    labels = {each.source.model for each in own}
                    for labelling in {each.source.labelling for each in own}:
                        self._ledger.drop_lost_labels(
                            named[own[0].source.name], labelling, labels, True
                        )
                for selected in chain.from_iterable(batch):
                    source = selected.source
                    if (row := self._other.models[source.model]).imported_order:
                        listing = ImportedTables(self._other, row)
                        keep_import(self._ledger, source, listing, update, self._workers)
                        continue
                    known = next((e for e in named[source.name] if e.key == source.key), None)
                    with translate_errors(self._other.path, self._other.connection):
                        arrival, chosen = self._arrival(selected, known, update, is_whole, spool)
                        if reconciler.screen.exists and self.differing:
                            stored = StoredContents(self._other, source)
                            arrival.other_hashes = text_hashes(stored, chosen, self._other.settings)
                    files[source.name].append(arrival)
                reconciler.record(list(files.values()))

    def _require_convertible(self, selection: list[Selected]) -> None:
        """Raise SourceError that names the sources which lack what the conversion needs."""
        lacks = [(self._lack(each), each.source.name) for each in selection if self.differing]
        if reason := next((reason for reason, _ in lacks if reason), None):
            names = list(dict.fromkeys(name for each, name in lacks if each == reason))
            raise SourceError(
                f"{few(names, 20)} can't be rebuilt, so nothing was merged: {reason}. Leave "
                f"out such sources with {option('where')}, or ingest their files into the new store"
            )

    def _lack(self, selected: Selected) -> str | None:
        """Return why a source's chosen documents can't be converted, or None if they can."""
        source, contents = selected.source, StoredContents(self._other, selected.source)
        if self._reads_wording:
            layout = contents.layout
            unworded = (layout.sizes == 0) & (layout.words > 0) & layout.mask(selected.numbers)
            if unworded.any() or self._other.models[source.model].imported_order:
                return "another tokenizer or letter case needs the wording, which isn't kept"
        if source.documents and self._needs_dropped_words:
            return f"the words outside the old {option('vocab')} weren't kept"
        if "order" in self.differing and SourceText(contents).is_count_list:
            return f"a count list has no text to count under {self._ours['order']}"
        return None

    @cached_property
    def _needs_dropped_words(self) -> bool:
        ours, other = self._packing.vocabulary, self._other
        return other.settings.fixed_vocab and not (
            ours and ours <= fixed_vocabulary(other.connection)
        )

    def _arrival(
        self, selected: Selected, known: Entry | None, update: bool, is_whole: bool, spool: Spool
    ) -> tuple[Arrival, Array]:
        """Return a source as it comes here, and a mask of its documents that come."""
        stored = StoredContents(self._other, selected.source)
        chosen = stored.layout.mask(selected.numbers)
        if known and not (is_whole or known.stand_in):  # a selection adds to an earlier one
            entry, contents = self._converted(stored.source, stored, spool)
            ours = DocumentKeys.of(StoredContents(self._transaction, known), known.sha256)
            is_here = (
                partners(ours, DocumentKeys.of(contents, entry.sha256), by_fields=True) != UNPAIRED
            )
            chosen |= is_here
            update |= bool(np.count_nonzero(is_here) == known.rows)
        arrival = Arrival(stored.source, stored, has_fields=not stored.source.stand_in)
        if not chosen.all():
            arrival.entry = arrival.entry._replace(fingerprint="")  # the file has more than this
            arrival.keep_only(chosen, spool, self._workers.resources.jobs)
        entry, contents = self._converted(arrival.entry, arrival.contents, spool)
        wording, rows = contents.wording, contents.rows()
        twin = known if known and known.sha256 == entry.sha256 else None
        if self._transaction.settings.keeps_wording and not (wording or entry.stand_in):
            entry = entry._replace(fingerprint="")  # so that an update reads the wording
            held = twin and StoredContents(self._transaction, twin)
            if held and np.array_equal(held.layout.sentences, contents.layout.sentences):
                wording, rows = held.wording, _with_sizes(rows, held.layout.sizes)
                if held.source.split != entry.split:  # which says how to read that wording
                    entry = entry._replace(options=held.source.options)
        arrival.entry = entry
        arrival.update = update and not (twin and entry.stand_in)  # which lacks their documents
        chunks = SpooledBlobs(spool, contents.chunks)
        arrival.contents = SpooledContents(chunks, SpooledBlobs(spool, wording), spool, rows)
        return arrival, chosen

    def _converted(self, entry: Entry, old: Contents, spool: Spool) -> tuple[Entry, Contents]:
        """Return a source and its contents as this store would have read them from the file."""
        if self._reads_wording:
            parts = zip(repeat(entry.key), _documents_in_wording(old, entry))
            is_large = entry.words > _WORDS_WORTH_A_THREAD
            packer = packed(parts, self._packing, spool, is_large)[entry.key]
            rows = _with_old_places(packer.contents, old)
        elif "vocab" in self.differing:  # packing makes <unk> of what is outside it
            packer, rows = Packer(self._packing, spool), (r.with_sizes(0) for r in old.rows())
            for blob in old.chunks:
                packer.add(Passage(Chunk.unpack(blob), "", None))
        else:
            return entry, old
        new = SpooledContents(packer.contents.chunks, packer.contents.wording, spool, rows)
        documents = new.documents if self._reads_wording else entry.documents
        return entry.with_text(packer.digest, documents=documents), new


def _documents_in_wording(contents: Contents, source: Entry) -> Iterator[Documents]:
    """Yield a source's documents as they came in from its file."""
    language = source.read_with.get("language", "en")
    splitter = Splitter(source.split, language)
    text, start = SourceText(contents), 0
    for rows in contents.rows():
        for line, size, fields in zip(
            rows.lines.tolist(), rows.sizes.tolist(), rows.fields, strict=True
        ):
            blocks: Iterable[str] = text.wording(start, start + size)
            is_short = size < limits.BLOCK_CHARS
            blocks = ["".join(blocks)] if is_short else cut_at_spaces(blocks, source.name, line)
            yield from one_document(blocks, line, fields, splitter)
            start += size


def _with_sizes(documents: Iterable[DocumentRows], sizes: Array) -> Iterator[DocumentRows]:
    """Yield some documents with other sizes of wording."""
    for rows in documents:
        yield rows.with_sizes(sizes[: len(rows)])
        sizes = sizes[len(rows) :]


def _with_old_places(new: Contents, old: Contents) -> Iterator[DocumentRows]:
    """Yield the documents that were read again, with the numbers and times that they had."""
    times = chain.from_iterable(rows.added_at for rows in old.rows())
    done = 0
    for rows in new.rows():
        figures = np.vstack([old.layout.numbers[done : done + len(rows)], rows.figures[1:]])
        yield DocumentRows(figures, rows.fields, list(islice(times, len(rows))))
        done += len(rows)
