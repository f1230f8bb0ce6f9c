"""The `ingest` and `add` operations, which add files and strings to a store."""

import json
import os
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

from ngramdb._util.arguments import Quota
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.threads import batches
from ngramdb._util.workers import Workers
from ngramdb.db.database import Database
from ngramdb.db.ledger import Ledger
from ngramdb.db.log import Plan
from ngramdb.db.sources import CELL_DELIMITER, DEPTH, TABLE_PATH, Entry
from ngramdb.db.transaction import Transaction, fixed_vocabulary
from ngramdb.documents.fields import FieldEncoder, with_fields
from ngramdb.documents.incoming import GivenFields, Incoming, documents_among
from ngramdb.documents.packing import Packing
from ngramdb.errors import InputError, SourceError, few, option, require, warn
from ngramdb.files.corpus import Item, Texts, labelled_items
from ngramdb.files.finding import InputFile, Listing, Paths, Root, path_text, slashed
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import has_columns, holds_counts
from ngramdb.files.records import Record
from ngramdb.files.streams import NO_TEXT_FILES
from ngramdb.ingest.count_files import complete_count_list, forget_count_list
from ngramdb.ingest.counting import update_counts
from ngramdb.ingest.reading import (
    SMALL_FILE_BYTES,
    ReadJob,
    TokenizedFile,
    are_unchanged,
    read_files,
    read_texts,
)
from ngramdb.ingest.reconciling import Arrival, Recorder
from ngramdb.ingest.syncing import Memory, Reading, guard_losses, require_not_utf8
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL
from ngramdb.text import tokenizer_of
from ngramdb.text.normalizing import clean_label

_TASK_BYTES = 2_000_000  # small files share a task, up to this size
_FILE_BYTES = 4_000  # opening a file costs as much as reading this many bytes


@dataclass(frozen=True, slots=True)
class IngestMode:
    """The model that gets the text, and the treatment of changed or vanished sources."""

    model: str | None
    update: bool
    sync: bool = False
    max_removed: int | str | None = None
    readmit: bool = False


def ingest(
    database: Database,
    paths: Paths,
    name: str | None,
    given: Mapping[str, Any],
    mode: IngestMode,
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Read files into a store in one transaction, and return what changed.

    `given` has the reading options that were not left out, `fields` among them.
    """
    require(
        not (mode.model and (given.get("label_column") or given.get("label_from"))),
        f"labels choose the models, so {option('model')} can't be given with "
        f"{option('label_column')} or {option('label_from')}",
    )
    limit = None if mode.max_removed is None else Quota.parse(mode.max_removed, "max_removed")
    require(mode.sync or not limit, f"{option('max_removed')} goes with {option('sync', True)}")
    with database.transaction(plan) as transaction:
        ingestion = _Ingestion(transaction, mode, workers)
        ledger = ingestion.ledger
        memory = Memory(ledger if ingestion.update else None, given, mode.model and ingestion.model)
        listing, readings = memory.listed(paths, name, database.own_files)
        _require_files(listing, mode.sync)
        ledger.outcomes["skipped"] += len(listing.loose)
        if any(not holds_counts(file) for file in listing.files):
            transaction.order_is_open = False  # a stray count file must not set the order
        ingestion.keep_stored_spellings(listing)
        is_labelled = bool(given.get("label_column") or given.get("label_from"))
        synced = {
            root: [
                source
                for source in ledger.names.spelled_alike(root.name, root.is_folder)
                if ingestion.owns(source, is_labelled or source.key in memory.labelled)
            ]
            for root in listing.roots * mode.sync
        }
        vanished = _vanished(synced, listing)
        ingestion.read(_grouped(listing.files, readings, given), vanished)
        if ledger.outcomes["skipped"] == len(listing.loose) + len(listing.files):
            raise InputError(NO_TEXT_FILES)
        if any(synced.values()):
            present = {file.name for file in listing.files}
            watched = {e: None for own in synced.values() for e in own if e.name in present}
            guard_losses(transaction, synced, [*watched, *vanished], ledger, limit)
        return ingestion.finish()


@dataclass(frozen=True, slots=True)
class _Group:
    """Files that are read alike. `drops_fields` says that they were told to have no fields."""

    files: list[InputFile]
    reading: Reading
    table_delimiter: str | None = None
    drops_fields: bool = False

    def noted(self, tokenized: TokenizedFile) -> str:
        """Return how a file was read, as its source records it."""
        noted, table = self.reading.options.unusual(), self.reading.table
        if table:
            noted["fields"] = path_text(os.path.basename(table))
            with suppress(ValueError):  # Windows has no way from one drive to another
                table = os.path.relpath(table, os.path.dirname(tokenized.file.path))
            noted[TABLE_PATH] = slashed(path_text(table))
        if table or "keep" in noted:
            own = tokenized.notes.delimiter if "keep" in noted else None
            noted[CELL_DELIMITER] = own or self.table_delimiter or ""
        if tokenized.file.in_folder:
            noted[DEPTH] = tokenized.file.below.count(os.sep) + 1
        if tokenized.notes.has_parts:  # which `overlap` must know
            noted["has_parts"] = True
        return json.dumps(noted)


def _grouped(
    files: list[InputFile], readings: list[Reading], given: Mapping[str, Any]
) -> list[_Group]:
    """Return some files with the fields of their side tables, in groups that are read alike."""
    files, delimiters = list(files), {}
    for table in dict.fromkeys(filter(None, (reading.table for reading in readings))):
        places = [place for place, reading in enumerate(readings) if reading.table == table]
        found, delimiters[table] = with_fields([files[n] for n in places], table, "fields" in given)
        for place, file in zip(places, found, strict=True):
            files[place] = file
    has_tables = any(map(has_columns, files))
    groups = defaultdict(list)
    for file, reading in zip(files, readings, strict=True):
        may_lack = has_tables and file.in_folder and reading.options.keep
        groups[reading].append(replace(file, may_lack_kept=True) if may_lack else file)
    drops_fields = any(given.get(name) in ("", ("",)) for name in ("keep", "fields"))
    return [
        _Group(own, reading, delimiters.get(reading.table or ""), drops_fields)
        for reading, own in groups.items()
    ]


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
    has_parts = False

    def items() -> Iterator[Item]:
        nonlocal has_parts
        for item in labelled_items(texts):
            has_parts |= isinstance(item, Record) and bool(item.parts)
            yield item

    try:
        with database.transaction(plan) as transaction:
            ingestion = _Ingestion(transaction, mode, workers)
            meter = ProgressMeter(workers.progress, "reading", None, "documents")
            job, encoder = ingestion.job(options, meter), FieldEncoder()
            documents = _guarded(
                documents_among(items(), fields, options, encoder, job.packing.tokenizer)
            )
            if mode.model is not None:  # it overrides the records' labels
                documents = ((None, *document[1:]) for document in documents)
            tokenized = read_texts(job, documents, name and path_text(name))
            tokenized.field_kinds, tokenized.notes.has_parts = encoder.kinds, has_parts
            group = _Group([], Reading(options, None), drops_fields=fields is not None)
            labelling = "records" if any(tokenized.parts) else ""
            ingestion.record(tokenized, group, labelling, is_added=True)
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


class _Ingestion:
    """One ingest in progress, which reads files and records them in the ledger."""

    def __init__(self, transaction: Transaction, mode: IngestMode, workers: Workers) -> None:
        self.ledger = Ledger(transaction)
        self._recorder = Recorder(transaction, self.ledger, workers.resources, mode.readmit)
        self._transaction, self._workers, self._readmit = transaction, workers, mode.readmit
        settings = transaction.settings
        # Under a fixed vocabulary, only its wording shows that a document is a removed one.
        is_worded = settings.keeps_wording or (
            settings.fixed_vocab and self._recorder.screen.exists
        )
        vocabulary = fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None
        self._packing = Packing(tokenizer_of(settings), vocabulary, is_worded, self.ledger.now)
        transaction.require_same_splitting(self._packing.tokenizer.examples())
        self.model = DEFAULT_MODEL if mode.model is None else clean_label(mode.model)
        require(self.model, "a model's name must not be empty")
        self.update = mode.update or mode.sync
        self._empty: list[str] = []
        self._has_labels = False

    def job(self, options: ReadOptions, meter: ProgressMeter) -> ReadJob:
        """Return what a worker needs to read under some options."""
        return ReadJob(options, self._packing, self._workers.resources.spill_dir, meter)

    def owns(self, source: Entry, is_labelled: bool) -> bool:
        """Return whether this ingest may drop a source.

        Labelled text may be in any counted model, and other text only in the one that was named.
        """
        return not self.ledger.is_import(source) and (is_labelled or source.model == self.model)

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

    def read(self, groups: list[_Group], vanished: list[Entry]) -> None:
        """Drop the sources of vanished files, and tokenise and record the files that changed."""
        sizes = [file.size for group in groups for file in group.files]
        total = None if None in sizes else sum(filter(None, sizes))
        meter = ProgressMeter(self._workers.progress, "reading", total, "bytes")
        try:
            groups = [replace(each, files=self._changed(each, meter)) for each in groups]
            replaced = [
                source
                for group in groups * self.update
                for file in group.files
                for source in self.ledger.names.exact(file.name or "")
                if self.owns(source, bool(group.reading.options.labelling))
            ]
            self._recorder.expect_to_leave(vanished, replaced)
            for source in vanished:
                self.ledger.drop(source)
            for group in groups:
                with group.reading.explained():
                    self._read_group(group, meter)
        finally:
            meter.stop()

    def _changed(self, group: _Group, meter: ProgressMeter) -> list[InputFile]:
        """Return the files of a group that have to be read, and tally the others."""
        known = partial(self.ledger.fingerprint, update=self.update, readmit=self._readmit)
        options, files = group.reading.options, group.files if self._transaction.before else []
        marked = [
            (file, options, mark)
            for file in files
            if file.size is not None and (mark := known(file.name, file.label or self.model))
        ]
        tasks = batches(marked, lambda item: _weight(item[0]), _TASK_BYTES)
        with closing(self._map(are_unchanged, tasks, [file for file, *_ in marked])) as results:
            unchanged = [file for file, *_ in compress(marked, chain.from_iterable(results))]
        for file in unchanged:
            self.ledger.note_unchanged(str(file.name), file.label or self.model)
            self._note_origin(file)
        meter.advance(sum(file.size or 0 for file in unchanged))
        passed = set(map(id, unchanged))
        return [file for file in group.files if id(file) not in passed]

    def _map(
        self, function: Callable[[Any], Any], tasks: Iterable[Any], files: list[InputFile]
    ) -> Generator[Any, None, None]:
        """Run a function over tasks that read some files, on the workers if that pays."""
        # Threads that do little but open files only get in each other's way.
        are_small = sum(file.size or 0 for file in files) < len(files) * SMALL_FILE_BYTES
        return self._workers.map(function, tasks, threaded=not are_small)

    def _read_group(self, group: _Group, meter: ProgressMeter) -> None:
        """Tokenise and record files: those on disk on the workers, and then any streams here."""
        options = group.reading.options
        read = partial(read_files, self.job(options, meter))
        if "encoding" in group.reading.remembered:
            for file in group.files:
                require_not_utf8(file, options)
        on_disk, done = [file for file in group.files if file.size is not None], meter.done
        with closing(self._map(read, batches(on_disk, _weight, _TASK_BYTES), on_disk)) as results:
            for of_task in results:
                for tokenized in of_task:
                    self.record(tokenized, group, options.labelling)
                    self._note_origin(tokenized.file)
                    done += tokenized.file.size or 0
                meter.advance(max(done - meter.done, 0))  # other processes don't report
        for tokenized in read([file for file in group.files if file.size is None]):
            self.record(tokenized, group, options.labelling)

    def record(
        self, tokenized: TokenizedFile, group: _Group, labelling: str, is_added: bool = False
    ) -> None:
        """Record a tokenised file in the ledger, as one source for each of its labels."""
        for note in tokenized.notes.warnings:
            warn(note)
        file, resources = tokenized.file, self._workers.resources
        name = file.name or f"unnamed:{uuid.uuid4().hex}"
        self._has_labels |= bool(labelling)
        if tokenized.skipped:
            known = self.ledger.names.exact(name)
            if self.update and any(self.owns(each, bool(labelling)) for each in known):
                raise _no_longer_readable(name, tokenized.skipped)
            warn(f"skipped: {tokenized.skipped}")
            self.ledger.outcomes["skipped"] += 1
            return
        if not any(part.contents.chunks for part in tokenized.parts.values()):
            self._empty.append(str(file))
            is_new = not file.name or self.model not in self.ledger.models
            if file.size is None and is_new and not self.ledger.names.has(name):
                return  # no model comes from nothing, except from a file that may fill later
        for source in self.ledger.lost_labels(name, labelling, tokenized.parts, self.update):
            self.ledger.drop(source)
        options, arrivals = group.noted(tokenized), []
        has_fields = group.drops_fields or tokenized.field_kinds != "{}"
        for label, part in tokenized.parts.items():
            if part.counts_order:
                part = complete_count_list(self._transaction, tokenized, part, resources)
            entry = Entry(
                name,
                label or self.model,
                part.sha256,
                file.name is not None and not is_added,
                part.sentences,
                part.words,
                part.contents.documents,
                tokenized.fingerprint,
                labelling,
                options=options,
                field_kinds=tokenized.field_kinds,
                is_whole=not (is_added or has_columns(file)),
            )
            arrivals.append(
                Arrival(entry, part.contents, self.update, has_fields, tokenized.notes.had_escapes)
            )
        self._recorder.record(arrivals, is_added)
        for arrival, part in zip(arrivals, tokenized.parts.values(), strict=True):
            if part.counts_order and not arrival.entry.documents:
                forget_count_list(self._transaction, part, resources)

    def finish(self) -> Changes:
        """Warn of empty files and similar labels, update the counts, and return what changed."""
        if self._empty:
            warn(f"no text to learn from in {few(self._empty)}")
        if self._has_labels:
            _warn_of_lookalikes(self.ledger.models)
        return update_counts(self._transaction, self.ledger, self._workers)

    def _note_origin(self, file: InputFile) -> None:
        """Record where a source's file is, unless the source's name is already its path."""
        if file.name and file.name != file.path:
            self.ledger.note_origin(file.name, file.path)


def _weight(file: InputFile) -> int:
    return (file.size or 0) + _FILE_BYTES


def _no_longer_readable(name: str, cause: str) -> SourceError:
    """Return the error for a source whose file is still there, but can't be read as text."""
    return SourceError(
        f"the file of {name} is no longer readable text, so nothing was written: "
        f"{cause.partition('; ')[0]}. Mend the file, or take the source out with remove"
    )


def _vanished(synced: dict[Root, list[Entry]], listing: Listing) -> list[Entry]:
    """Return the sources under the synced paths whose files no longer exist."""
    present = {file.name for file in listing.files}
    gone = {
        source: None
        for root, sources in synced.items()
        for source in sources
        if source.name not in present and _has_vanished(source, root, listing)
    }
    return list(gone)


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
        if os.path.lexists(path) and not path.is_dir():
            raise _no_longer_readable(entry.name, "it is a broken link, or not an ordinary file")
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
