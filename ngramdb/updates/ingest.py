"""The `ingest` and `add` operations, which add files and strings to a store."""

import json
import os
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ngramdb._util.batches import batches
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.quota import Quota
from ngramdb.documents.fields import FieldEncoder
from ngramdb.documents.incoming import GivenFields, documents_among
from ngramdb.documents.packing import Packing
from ngramdb.documents.passages import Incoming
from ngramdb.documents.side_table import with_fields
from ngramdb.errors import InputError, require
from ngramdb.inputs.files import InputFile, Listing, Root, path_text, slashed
from ngramdb.inputs.formats.reader import has_columns, holds_counts
from ngramdb.inputs.options import ReadOptions, changed_options
from ngramdb.inputs.streams import NO_TEXT_FILES
from ngramdb.inputs.texts import Texts
from ngramdb.messages import few, option, warn
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL, StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.layout.format import needs_upgrade
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.log import Plan
from ngramdb.storage.writing.token_ids import fixed_vocabulary
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.updates.countfile import complete_count_list, forget_count_list
from ngramdb.updates.losses import guard_losses
from ngramdb.updates.reading import ReadJob, TokenizedFile, read_files, read_texts
from ngramdb.updates.recording import Recorder
from ngramdb.updates.recount import update_counts
from ngramdb.updates.small_files import SMALL_FILE_BYTES
from ngramdb.updates.vanished import warn_of_forgetting
from ngramdb.updates.workers import Workers

_TASK_BYTES = 2_000_000  # small files share a task, up to this size
_FILE_BYTES = 4_000  # opening a file costs as much as reading this many bytes


@dataclass(frozen=True, slots=True)
class IngestMode:
    """The model that gets the text, and the treatment of changed or vanished sources."""

    model: str | None
    update: bool
    sync: bool = False
    max_removed: int | str | None = None


def ingest(
    database: Database,
    listing: Listing,
    options: ReadOptions,
    side_table: StrPath | None,
    mode: IngestMode,
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Read the listed files into a store in one transaction, and return what changed."""
    require(
        not (mode.model and options.labelling),
        f"labels choose the models, so {option('model')} can't be given with "
        f"{option('label_column')} or {option('label_from')}",
    )
    limit = None if mode.max_removed is None else Quota.parse(mode.max_removed, "max_removed")
    require(mode.sync or not limit, f"{option('max_removed')} goes with {option('sync', True)}")
    _require_files(listing, mode.sync)
    noted = options.unusual()
    if side_table is not None:
        listing.files = with_fields(listing.files, side_table)
        noted["fields"] = path_text(os.path.basename(side_table))
    if options.keep and any(map(has_columns, listing.files)):
        listing.files = [replace(file, may_lack_kept=file.in_folder) for file in listing.files]
    sizes = [file.size for file in listing.files]
    total = None if None in sizes else sum(filter(None, sizes))
    with database.transaction(plan) as transaction:
        meter = ProgressMeter(workers.progress, "reading", total, "bytes")
        ingestion = _Ingestion(transaction, options, mode, workers, meter)
        ingestion.options = json.dumps(noted)
        ingestion.has_fields = bool(noted.keys() & {"keep", "fields"})
        _require_room_for_fields(database, transaction, ingestion.has_fields)
        ingestion.ledger.outcomes["skipped"] += len(listing.loose)
        if any(not holds_counts(file) for file in listing.files):
            transaction.order_is_open = False  # a stray count file must not set the order
        ingestion.keep_stored_spellings(listing)
        watched = ingestion.drop_vanished(listing) if mode.sync else []
        try:
            ingestion.read(listing.files)
        finally:
            meter.stop()
        if ingestion.ledger.outcomes["skipped"] == len(listing.loose) + len(listing.files):
            raise InputError(NO_TEXT_FILES)
        if watched:
            guard_losses(transaction, watched, ingestion.ledger.outcomes["unpaired"], limit)
        return ingestion.finish()


class _CallersError(Exception):
    """A wrapper for a failure of the caller's iterator, so that it is not blamed on the store."""


def add(
    database: Database,
    texts: Texts,
    fields: GivenFields | None,
    options: ReadOptions,
    name: str | None,
    mode: IngestMode,
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Add strings or token lists as one source in one transaction, and return what changed."""
    require(name is None or name.strip(), "the name must not be empty")
    try:
        with database.transaction(plan) as transaction:
            _require_room_for_fields(database, transaction, fields is not None)
            meter = ProgressMeter(workers.progress, "reading", None, "documents")
            ingestion = _Ingestion(transaction, options, mode, workers, meter)
            encoder, tokenizer = FieldEncoder(), ingestion.job.packing.tokenizer
            documents = _guarded(documents_among(texts, fields, options, encoder, tokenizer))
            if mode.model is not None:  # it overrides the records' labels
                documents = ((None, *document[1:]) for document in documents)
            tokenized = read_texts(ingestion.job, documents, name and path_text(name))
            tokenized.field_kinds = encoder.kinds
            ingestion.has_fields = fields is not None or encoder.has_met_any
            if any(tokenized.parts):
                ingestion.labelling = "records"
            ingestion.record(tokenized)
            return ingestion.finish()
    except _CallersError as carrier:
        failure = carrier.args[0]
    raise failure


def _guarded(documents: Iterator[Incoming]) -> Iterator[Incoming]:
    """Yield the caller's documents, wrapping any failure in `_CallersError`."""
    try:
        yield from documents
    except Exception as error:
        raise _CallersError(error) from error


def _require_room_for_fields(database: Database, transaction: Transaction, wanted: bool) -> None:
    """Raise StoreError if fields are `wanted`, but the store's format can't hold them."""
    if wanted and transaction.format_version < 3:
        raise needs_upgrade(database.path, transaction.format_version, "keeping fields")


class _Ingestion:
    """One ingest in progress, which reads files and records them in the ledger."""

    def __init__(
        self,
        transaction: Transaction,
        options: ReadOptions,
        mode: IngestMode,
        workers: Workers,
        meter: ProgressMeter,
    ) -> None:
        settings = transaction.settings
        self.ledger = Ledger(transaction)
        self._recorder = Recorder(transaction, self.ledger, workers.resources)
        packing = Packing(
            tokenizer_of(settings),
            fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None,
            transaction.keeps_wording,
            self.ledger.now,
        )
        self.job = ReadJob(options, packing, workers.resources.spill_dir, meter)
        transaction.require_same_splitting(packing.tokenizer.examples())
        self.options = json.dumps(options.unusual())  # as each source records them
        self.has_fields = False
        self._transaction, self._workers = transaction, workers
        self._model = DEFAULT_MODEL if mode.model is None else clean_label(mode.model)
        require(self._model, "a model's name must not be empty")
        self._update = mode.update or mode.sync
        self.labelling = options.labelling
        self._empty: list[str] = []
        self._options_met: set[str] = set()

    def keep_stored_spellings(self, listing: Listing) -> None:
        """Rename each listed file that the store already has under a name with backslashes."""
        listed = {file.name for file in listing.files}
        stored = {
            slashed(entry.name): entry.name
            for root in listing.roots
            if root.is_folder
            for entry in self.ledger.names.backslashed(root.name, prefix=True)
            if entry.name not in listed
        }
        listing.files = [
            replace(file, name=stored[file.name]) if file.name in stored else file
            for file in listing.files
        ]

    def drop_vanished(self, listing: Listing) -> list[Entry]:
        """Drop the sources under the listed paths whose files no longer exist.

        Return those and the listed ones, which leaves out any that the listing excludes.
        """
        present = {file.name for file in listing.files}
        under = [
            (entry, root)
            for root in listing.roots
            for entry in self._own(self.ledger.names.spelled_alike(root.name, root.is_folder))
        ]
        vanished = {
            entry: None
            for entry, root in under
            if entry.name not in present and _has_vanished(entry, root, listing)
        }
        self._recorder.drop_vanished(list(vanished))
        return [entry for entry in dict(under) if entry.name in present or entry in vanished]

    def read(self, files: list[InputFile]) -> None:
        """Tokenise and record files: those on disk on the workers, and then any streams here."""
        if self.has_fields:
            self._recorder.watch_for_copies()
        read = partial(read_files, self.job)
        known = partial(self.ledger.fingerprint, update=self._update)
        on_disk = [file for file in files if file.size is not None]
        tasks = ((file, known(file.name, file.label or self._model)) for file in on_disk)
        groups = batches(tasks, lambda item: (item[0].size or 0) + _FILE_BYTES, _TASK_BYTES)
        # Threads that do little but open files only get in each other's way.
        are_small = sum(file.size or 0 for file in on_disk) < len(on_disk) * SMALL_FILE_BYTES
        meter, done = self.job.meter, 0
        with closing(self._workers.map(read, groups, threaded=not are_small)) as results:
            for of_task in results:
                for tokenized in of_task:
                    self.record(tokenized)
                    self._note_origin(tokenized.file)
                    done += tokenized.file.size or 0
                meter.advance(max(done - meter.done, 0))  # other processes don't report
        for tokenized in read([(file, "") for file in files if file.size is None]):
            self.record(tokenized)

    def record(self, tokenized: TokenizedFile) -> None:
        """Record a tokenised file in the ledger, as one source for each of its labels."""
        for note in tokenized.notes:
            warn(note)
        name = tokenized.file.name or f"unnamed:{uuid.uuid4().hex}"
        if tokenized.unchanged:
            self.ledger.note_unchanged(name, tokenized.file.label or self._model)
            return
        if tokenized.skipped:
            self.ledger.outcomes["skipped"] += 1
            if self._update:  # it is no longer text
                for entry in self._own(self.ledger.names.exact(name)):
                    self.ledger.drop(entry)
                    if entry.withheld:
                        warn_of_forgetting([name])
            return
        if not any(part.contents.chunks for part in tokenized.parts.values()):
            self._empty.append(str(tokenized.file))
            is_new = not tokenized.file.name or self._model not in self.ledger.models
            if tokenized.file.size is None and is_new and not self.ledger.names.exact(name):
                return  # no model comes from nothing, except from a file that may fill later
        known = self.ledger.names.exact(name)
        self._warn_of_other_options(self._own(known) or [each for each in known if each.labelling])
        withheld = self._recorder.withheld_from(self._own(known))
        lost = self.ledger.lost_labels(name, self.labelling, tokenized.parts, self._update)
        self._recorder.drop_labels(lost)
        for label, part in tokenized.parts.items():
            if part.counts_order:
                resources = self._workers.resources
                part = complete_count_list(self._transaction, tokenized, part, resources)
            entry = Entry(
                name,
                label or self._model,
                part.sha256,
                tokenized.file.name is not None,
                part.sentences,
                part.words,
                part.contents.documents,
                tokenized.fingerprint,
                self.labelling,
                options=self.options,
                field_kinds=tokenized.field_kinds,
            )
            update, has_fields = self._update, self.has_fields
            entry = self._recorder.record(entry, part.contents, withheld, update, has_fields)
            if part.counts_order and not entry.documents:
                forget_count_list(self._transaction, part, self._workers.resources)

    def finish(self) -> Changes:
        """Warn of empty files and similar labels, update the counts, and return what changed."""
        self._recorder.finish()
        if self._empty:
            warn(f"no text to learn from in {few(self._empty)}")
        if self.labelling:
            _warn_of_lookalikes(self.ledger.models)
        return update_counts(self._transaction, self.ledger, self._workers)

    def _warn_of_other_options(self, known: list[Entry]) -> None:
        """Warn if sources were last read with other options. One warning stands for all alike."""
        for source in known:
            if not source.stand_in and source.options not in self._options_met:
                self._options_met.add(source.options)
                if changed := changed_options(source.read_with, json.loads(self.options)):
                    warn(f"the reading options of {source.name} have changed: {changed}")

    def _note_origin(self, file: InputFile) -> None:
        """Record where a source's file is, unless the source's name is already its path."""
        if file.name and file.name != file.path and self._transaction.format_version > 1:
            self.ledger.note_origin(file.name, file.path)

    def _own(self, entries: list[Entry]) -> list[Entry]:
        """Return those of some sources that this ingest may drop.

        Labelled text may be in any counted model, and other text only in the one that was named.
        """
        counted = (entry for entry in entries if not self.ledger.is_import(entry))
        return [entry for entry in counted if self.labelling or entry.model == self._model]


def _has_vanished(entry: Entry, root: Root, listing: Listing) -> bool:
    """Return whether the file of a source that wasn't listed is gone from under its root."""
    paths = root.path_of(entry.name), root.path_of(slashed(entry.name))
    path = Path(paths[1])
    if not listing.broken_links.isdisjoint(path.parents):
        raise InputError(
            f"{entry.name} lies behind a link that leads nowhere, so "
            f"{option('sync', True)} would remove it; if that is meant, delete the link"
        )
    if not any(map(os.path.isfile, paths)):
        return True
    if not listing.leftovers.isdisjoint([path, *path.parents]):
        warn(
            f"{entry.name} is still counted, but is skipped as a Parquet job's leftover; "
            "remove it, or give its own path to keep it up to date"
        )
    return False


def _warn_of_lookalikes(labels: Iterable[str]) -> None:
    """Warn of labels that differ only in case, Unicode form, or a final "." or ".0"."""
    groups = defaultdict(list)
    for label in labels:
        folded = unicodedata.normalize("NFKC", label).casefold()
        groups[folded.removesuffix(".0").rstrip(".")].append(label)
    for group in groups.values():
        if len(group) > 1:
            warn(f"these labels look alike, but are separate models: {few(group)}")


def _require_files(listing: Listing, sync: bool) -> None:
    """Raise InputError if there are no files to read, or none in a folder that is to be synced.

    An unmounted folder looks empty, and syncing with it would remove everything.
    """
    for root in listing.roots:
        if sync and root.is_folder and not any(f.path.startswith(root.path) for f in listing.files):
            raise InputError(
                f"{path_text(root.path)} has no files to read, so {option('sync', True)} would "
                "remove all its sources; if that is meant, use remove"
            )
    if not listing.files:
        raise InputError(
            f"found no files to read; check the folder, and {option('include')}, "
            f"{option('exclude')} and {option('label_from')}"
        )
