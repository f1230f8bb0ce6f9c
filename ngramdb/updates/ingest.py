"""The `ingest` and `add` operations, which add files and strings to a store."""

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
from ngramdb.errors import InputError, require
from ngramdb.inputs.files import InputFile, Listing, path_text, slashed
from ngramdb.inputs.formats.reader import holds_counts
from ngramdb.inputs.options import ReadOptions
from ngramdb.inputs.streams import NO_TEXT_FILES
from ngramdb.inputs.texts import Texts, labelled_texts
from ngramdb.messages import few, option, warn
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL
from ngramdb.storage.database import Database
from ngramdb.storage.writing.ledger import Entry, Ledger
from ngramdb.storage.writing.token_ids import fixed_vocabulary
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.tokenizer import Text
from ngramdb.updates.countfile import complete_count_list
from ngramdb.updates.reading import ReadJob, TokenizedFile, read_files, read_texts
from ngramdb.updates.recount import update_counts
from ngramdb.updates.workers import Workers

_TASK_BYTES = 2_000_000  # small files share a task, up to this size
_FILE_BYTES = 4_000  # opening a file costs as much as reading this many bytes
_SMALL_FILE_BYTES = 20_000


@dataclass(frozen=True, slots=True)
class IngestMode:
    """The model that gets the text, and the treatment of changed or vanished sources."""

    model: str | None
    update: bool
    sync: bool = False


def ingest(
    database: Database, listing: Listing, options: ReadOptions, mode: IngestMode, workers: Workers
) -> Changes:
    """Read the listed files into a store in one transaction, and return what changed."""
    require(
        not (mode.model and options.labelling),
        f"labels choose the models, so {option('model')} can't be given with "
        f"{option('label_column')} or {option('label_from')}",
    )
    _require_files(listing, mode.sync)
    sizes = [file.size for file in listing.files]
    total = None if None in sizes else sum(filter(None, sizes))
    with database.transaction() as transaction:
        meter = ProgressMeter(workers.progress, "reading", total, "bytes")
        ingestion = _Ingestion(transaction, options, mode, workers, meter)
        ingestion.ledger.outcomes["skipped"] += len(listing.loose)
        if any(not holds_counts(file) for file in listing.files):
            transaction.order_is_open = False  # a stray count file must not set the order
        ingestion.keep_stored_spellings(listing)
        if mode.sync:
            ingestion.drop_vanished(listing)
        try:
            ingestion.read(listing.files)
        finally:
            meter.stop()
        if ingestion.ledger.outcomes["skipped"] == len(listing.loose) + len(listing.files):
            raise InputError(NO_TEXT_FILES)
        return ingestion.finish()


class _CallersError(Exception):
    """A wrapper for a failure of the caller's iterator, so that it is not blamed on the store."""


def add(
    database: Database, texts: Texts, name: str | None, mode: IngestMode, workers: Workers
) -> Changes:
    """Add strings or token lists as one source in one transaction, and return what changed."""
    require(name is None or name.strip(), "the name must not be empty")
    try:
        with database.transaction() as transaction:
            meter = ProgressMeter(workers.progress, "reading", None, "documents")
            ingestion = _Ingestion(transaction, ReadOptions(), mode, workers, meter)
            pairs = _guarded(texts)
            if mode.model is not None:  # it overrides the records' labels
                pairs = ((None, text) for _, text in pairs)
            tokenized = read_texts(ingestion.job, pairs, name and path_text(name))
            if any(tokenized.parts):
                ingestion.labelling = "records"
            ingestion.record(tokenized)
            return ingestion.finish()
    except _CallersError as carrier:
        failure = carrier.args[0]
    raise failure


def _guarded(texts: Texts) -> Iterator[tuple[str | None, Text]]:
    """Yield the caller's texts with their labels, wrapping any failure in `_CallersError`."""
    try:
        yield from labelled_texts(texts)
    except Exception as error:
        raise _CallersError(error) from error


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
        self.job = ReadJob(
            options,
            tokenizer_of(settings),
            fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None,
            workers.resources.spill_dir,
            meter,
        )
        transaction.require_same_splitting(self.job.tokenizer.examples())
        self._transaction, self._workers = transaction, workers
        self._model = DEFAULT_MODEL if mode.model is None else clean_label(mode.model)
        require(self._model, "a model's name must not be empty")
        self._update = mode.update or mode.sync
        self.labelling = options.labelling
        self._empty: list[str] = []

    def keep_stored_spellings(self, listing: Listing) -> None:
        """Rename each listed file that the store already has under a name with backslashes."""
        listed = {file.name for file in listing.files}
        stored = {
            slashed(entry.name): entry.name
            for root in listing.roots
            if root.is_folder
            for entry in self.ledger.backslashed(root.name, prefix=True)
            if entry.name not in listed
        }
        listing.files = [
            replace(file, name=stored[file.name]) if file.name in stored else file
            for file in listing.files
        ]

    def drop_vanished(self, listing: Listing) -> None:
        """Drop the sources under the listed paths whose files no longer exist."""
        present = {file.name for file in listing.files}
        for root in listing.roots:
            for entry in self._own(self.ledger.spelled_alike(root.name, prefix=root.is_folder)):
                if entry.name not in present:
                    paths = root.path_of(entry.name), root.path_of(slashed(entry.name))
                    self._drop_if_vanished(entry, paths, listing)

    def _drop_if_vanished(self, entry: Entry, paths: tuple[str, str], listing: Listing) -> None:
        """Drop a source that wasn't listed, unless its file is still at one of the two paths."""
        path = Path(paths[1])
        if not listing.broken_links.isdisjoint(path.parents):
            raise InputError(
                f"{entry.name} lies behind a link that leads nowhere, so "
                f"{option('sync', True)} would remove it; if that is meant, delete the link"
            )
        if not any(map(os.path.isfile, paths)):
            self.ledger.drop(entry)
        elif not listing.leftovers.isdisjoint([path, *path.parents]):
            warn(
                f"{entry.name} is still counted, but is skipped as a Parquet job's leftover; "
                "remove it, or give its own path to keep it up to date"
            )

    def read(self, files: list[InputFile]) -> None:
        """Tokenise and record files: those on disk on the workers, and then any streams here."""
        read, known = partial(read_files, self.job), self.ledger.fingerprint
        on_disk = [file for file in files if file.size is not None]
        tasks = ((file, known(file.name, file.label or self._model)) for file in on_disk)
        groups = batches(tasks, lambda item: (item[0].size or 0) + _FILE_BYTES, _TASK_BYTES)
        # Threads that do little but open files only get in each other's way.
        are_small = sum(file.size or 0 for file in on_disk) < len(on_disk) * _SMALL_FILE_BYTES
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
        if tokenized.unchanged or tokenized.skipped:
            self.ledger.outcomes["skipped" if tokenized.skipped else "unchanged"] += 1
            if tokenized.skipped and self._update:  # it is no longer text
                for entry in self._own(self.ledger.named(name)):
                    self.ledger.drop(entry)
            return
        if not any(part.extents for part in tokenized.parts.values()):
            self._empty.append(str(tokenized.file))
            is_new = not tokenized.file.name or self._model not in self.ledger.models
            if tokenized.file.size is None and is_new and not self.ledger.named(name):
                return  # no model comes from nothing, except from a file that may fill later
        self.ledger.drop_lost_labels(name, self.labelling, tokenized.parts, self._update)
        for label, part in tokenized.parts.items():
            if part.counts_order:
                complete_count_list(self._transaction, tokenized, part, self._workers.resources)
            entry = Entry(
                name,
                label or self._model,
                part.sha256,
                tokenized.file.name is not None,
                part.sentences,
                part.words,
                part.documents,
                tokenized.fingerprint,
                self.labelling,
            )
            self.ledger.record(entry, tokenized.blobs(part), self._update)

    def finish(self) -> Changes:
        """Warn of empty files and similar labels, update the counts, and return what changed."""
        if self._empty:
            warn(f"no text to learn from in {few(self._empty)}")
        if self.labelling:
            _warn_of_lookalikes(self.ledger.models)
        return update_counts(self._transaction, self.ledger, self._workers)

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
