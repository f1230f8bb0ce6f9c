"""The `ingest` and `add` operations, which take files and strings through the stages of a write.

The stages are `reading`, `reconciling`, `counting` and `db/apply.py`.
"""

import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress
from typing import Any

from ngramdb._util.arguments import Quota
from ngramdb._util.progress import ProgressMeter
from ngramdb._util.spool import Spool
from ngramdb._util.threads import batches
from ngramdb._util.workers import Workers
from ngramdb.db.database import Database
from ngramdb.db.ledger import Ledger
from ngramdb.db.log import Plan
from ngramdb.db.sources import CELL_DELIMITER, Entry, StoredContents
from ngramdb.db.transaction import Transaction
from ngramdb.documents.contents import NO_FIELDS
from ngramdb.documents.fields import with_fields
from ngramdb.errors import InputError, few, option, require, warn
from ngramdb.files.corpus import Texts
from ngramdb.files.finding import Listing
from ngramdb.files.input_file import InputFile, path_text, slashed
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import has_columns, holds_counts
from ngramdb.files.records import column_key
from ngramdb.files.streams import NO_TEXT_FILES
from ngramdb.ingest import remembering, syncing
from ngramdb.ingest.completing import complete_count_list, forget_count_list
from ngramdb.ingest.counting import update_counts
from ngramdb.ingest.reading import (
    CallersError,
    GivenFields,
    ReadFile,
    Reading,
    ReadJob,
    are_unchanged,
    read_files,
    read_texts,
)
from ngramdb.ingest.reconciling import Reconciler
from ngramdb.ingest.tokenizing import OldText, Packing
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL, Paths
from ngramdb.text.normalizing import clean_label

Known = Mapping[str, list[Entry]]  # the sources that have each name

_TASK_BYTES = 2_000_000  # small files share a task, up to this size
_FILE_BYTES = 2_000  # what a file weighs beside its bytes
_WORTH_THREADS = (
    20_000  # bytes a file; threads that do little but open files get in each other's way
)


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
        drops_fields = any(given.get(name) in ("", ("",)) for name in ("keep", "fields"))
        ingestion = _Ingestion(transaction, mode, workers, drops_fields)
        ledger, model = ingestion.ledger, mode.model and ingestion.model
        memory = remembering.RememberedOptions(ledger if ingestion.update else None, given, model)
        listing, readings = memory.listed(paths, name, database.own_files)
        _require_files(listing, mode.sync)
        require(
            not given.get("fields_key") or any(reading.table for reading in readings),
            f"{option('fields_key')} goes with {option('fields')}",
        )
        _keep_stored_spellings(listing, ledger)
        known = ledger.named(file.name for file in listing.files if file.name)
        remembering.keep_as_held(listing.files, readings, known, ingestion.model, given)
        if not all(map(holds_counts, listing.files)):
            transaction.order_is_open = False  # a stray count file must not set the order
        is_labelled = bool(given.get("label_column") or given.get("label_from"))
        synced = {
            root: [
                source
                for source in ledger.spelled_alike(root.name, root.is_folder)
                if ingestion.owns(source, is_labelled or source.key in memory.labelled)
            ]
            for root in listing.roots * mode.sync
        }
        vanished = syncing.vanished(synced, listing)
        ingestion.read(_grouped(listing.files, readings, "fields" in given), known, vanished)
        if ledger.outcomes["skipped"] == len(listing.files):
            raise InputError(NO_TEXT_FILES)
        ledger.outcomes["skipped"] += len(listing.loose) + len(listing.metadata)
        if any(synced.values()):
            present = {file.name for file in listing.files}
            watched = {e: None for own in synced.values() for e in own if e.name in present}
            syncing.guard_losses(ledger, synced, [*watched, *vanished], limit)
        return ingestion.finish()


def add(
    database: Database,
    texts: Texts,
    fields: GivenFields | None,
    given: Mapping[str, Any],
    name: str | None,
    mode: IngestMode,
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Add strings or token lists as one source in one transaction, and return what changed."""
    require(name is None or name.strip(), "the name must not be empty")
    try:
        with database.transaction(plan) as transaction:
            ingestion = _Ingestion(transaction, mode, workers, drops_fields=fields is not None)
            meter = ProgressMeter(workers.progress, "reading", None, "documents")
            name = name and path_text(name)
            known = ingestion.ledger.named([name])[name] if name else []
            held = (each for each in known if ingestion.owns(each, bool(each.labelling)))
            split = next((each.split_option for each in held), None)
            job = ingestion.job(Reading(ReadOptions.of({"split": split, **given})), meter)
            read = read_texts(job, texts, fields, name, mode.model is None)
            ingestion.record([read], read.arrivals[0].entry.labelling, is_added=True)
            return ingestion.finish()
    except CallersError as carrier:
        failure = carrier.args[0]
    raise failure


class _Ingestion:
    """One ingest in progress, which has files read and then records them."""

    def __init__(
        self, transaction: Transaction, mode: IngestMode, workers: Workers, drops_fields: bool
    ) -> None:
        """`drops_fields` says that documents without fields are meant to lose those they had."""
        self.ledger, self.update = Ledger(transaction), mode.update or mode.sync
        self.model = DEFAULT_MODEL if mode.model is None else clean_label(mode.model)
        require(self.model, "a model's name must not be empty")
        self._reconciler = Reconciler(self.ledger, workers.resources, mode.readmit)
        self._workers, self._readmit, self._drops_fields = workers, mode.readmit, drops_fields
        settings, screen = transaction.settings, self._reconciler.screen
        # Under a fixed vocabulary, only its wording shows that a document is a removed one.
        is_worded = settings.keeps_wording or (settings.fixed_vocab and screen.exists)
        self._packing = Packing.of(transaction, is_worded, self.ledger.now)
        transaction.require_same_splitting(self._packing.tokenizer.examples())
        self._empty: list[str] = []
        self._has_labels = False

    def job(self, reading: Reading, meter: ProgressMeter) -> ReadJob:
        """Return what a worker needs to read some files."""
        return ReadJob(reading, self.model, self._packing, self._workers.resources.spill_dir, meter)

    def owns(self, source: Entry, is_labelled: bool) -> bool:
        """Return whether this ingest may drop a source.

        Labelled text may be in any counted model, and other text only in the one that was named.
        """
        return not self.ledger.is_import(source) and (is_labelled or source.model == self.model)

    def read(
        self, groups: dict[Reading, list[InputFile]], known: Known, vanished: list[Entry]
    ) -> None:
        """Drop the sources of vanished files, and read and record the files that changed."""
        files = list(chain.from_iterable(groups.values()))
        sizes = [file.size for file in files]
        total = None if None in sizes else sum(filter(None, sizes))
        meter = ProgressMeter(self._workers.progress, "reading", total, "bytes")
        try:
            groups = {
                how: self._changed(own, how.options, known, meter) for how, own in groups.items()
            }
            replaced = [
                source
                for reading, own in groups.items()
                for source in chain.from_iterable(known.get(file.name or "", ()) for file in own)
                if self.update and self.owns(source, bool(reading.options.labelling))
            ]
            self._reconciler.expect_to_leave(vanished, replaced)
            for source in vanished:
                self.ledger.drop(source)
            for reading, own in groups.items():
                try:
                    self._read_alike(own, self.job(reading, meter), known)
                except InputError as error:
                    if not (names := ", ".join(map(option, reading.remembered))):
                        raise
                    raise InputError(
                        f"{error.template} (remembered from last time: {names})"
                    ) from error
        finally:
            meter.stop()

    def _changed(
        self, files: list[InputFile], options: ReadOptions, known: Known, meter: ProgressMeter
    ) -> list[InputFile]:
        """Return the files that have to be read, and tally the others."""
        marked = [
            (file, source)
            for file in files
            for source in known.get(file.name or "", ())
            if file.size is not None
            and source.model == (file.label or self.model)
            and (options.split == "sentences" or source.split_option == options.split)
            and self._may_skip(source)
        ]
        tasks = batches(marked, lambda each: _weight(each[0]), _TASK_BYTES)
        compare = partial(are_unchanged, options)
        with closing(self._workers.map(compare, tasks, _are_large(files))) as results:
            same = list(compress(marked, chain.from_iterable(results)))
        self.ledger.outcomes.update(unchanged=len(same), withheld=sum(e.withheld for _, e in same))
        self.ledger.note_origins((file.name, file.disk_path) for file, _ in same)
        meter.advance(sum(file.size or 0 for file, _ in same))
        passed = {id(file) for file, _ in same}
        return [file for file in files if id(file) not in passed]

    def _may_skip(self, source: Entry) -> bool:
        """Return whether a source's file needn't be read again if it has the same fingerprint."""
        lacks_delimiter = '"keep"' in source.options and CELL_DELIMITER not in source.read_with
        learns_more = self.update and (source.stand_in or lacks_delimiter)  # than its format knew
        return bool(source.fingerprint) and not (learns_more or (self._readmit and source.withheld))

    def _read_alike(self, files: list[InputFile], job: ReadJob, known: Known) -> None:
        """Read and record some files: those on disk on the workers, and then any streams here."""
        options, meter = job.reading.options, job.meter
        for file in files if "encoding" in job.reading.remembered else ():
            remembering.require_not_utf8(file, options)
        on_disk, done = [file for file in files if file.size is not None], meter.done
        tasks = (
            [(file, self._old_texts(known.get(file.name or "", []), options)) for file in task]
            for task in batches(on_disk, _weight, _TASK_BYTES)
        )
        read = partial(read_files, job)
        with closing(self._workers.map(read, tasks, _are_large(on_disk))) as results:
            for some in results:
                self.record(some, options.labelling)
                self.ledger.note_origins((each.file.name, each.file.disk_path) for each in some)
                done += sum(each.file.size or 0 for each in some)
                meter.advance(max(done - meter.done, 0))  # other processes don't report
        if streams := [(file, dict[str, OldText]()) for file in files if file.size is None]:
            self.record(read(streams), options.labelling)

    def _old_texts(self, sources: list[Entry], options: ReadOptions) -> dict[str, OldText]:
        """Copy the text of a file's sources for a worker, if parts of it may be of use again."""
        copies = {}
        for source in sources:
            old = StoredContents(self.ledger.transaction, source)
            is_alike = source.split == "lines" and options.split != "sentences"
            if source.split == "sentences" and source.is_whole and options.split != "lines":
                is_alike = source.read_with.get("language", "en") == options.language
            if is_alike and self.owns(source, bool(options.labelling)) and len(old.wording) > 1:
                spool = Spool(self._workers.resources.spill_dir)
                copies[source.model] = OldText(old, spool, self._packing.tokenizer)
        return copies

    def record(self, files: list[ReadFile], labelling: str, is_added: bool = False) -> None:
        """Record some files that were read, each as one source for each of its labels."""
        ledger, resources, arriving, count_lists = self.ledger, self._workers.resources, [], []
        self._has_labels |= bool(labelling)
        for file, arrivals, warnings, skipped, is_wrapped in files:
            ledger.outcomes["wrapped"] += is_wrapped
            for warning in warnings:
                warn(warning)
            is_empty = not any(each.entry.documents for each in arrivals)
            name = file.name or ""
            known = ledger.named([name])[name] if is_empty or labelling else []
            if skipped:
                if self.update and any(self.owns(each, bool(labelling)) for each in known):
                    raise syncing.no_longer_readable(name, skipped)
                warn(f"skipped: {skipped}")
                ledger.outcomes["skipped"] += 1
                continue
            if is_empty:
                self._empty.append(str(file))
                if file.size is None and not (known or (name and self.model in ledger.models)):
                    continue  # no model comes from nothing, except from a file that may fill later
            ledger.drop_lost_labels(
                known, labelling, {e.entry.model for e in arrivals}, self.update
            )
            for arrival in arrivals:
                arrival.update = self.update
                arrival.has_fields = self._drops_fields or arrival.entry.field_kinds != NO_FIELDS
                if not is_empty and holds_counts(file):
                    complete_count_list(ledger.transaction, arrival, str(file), resources)
                    count_lists.append((arrival, arrival.contents.chunks))
            arriving.append(arrivals)
        self._reconciler.record(arriving, is_added)
        for arrival, chunks in count_lists:
            if not arrival.entry.documents:
                forget_count_list(ledger.transaction, chunks, resources)

    def finish(self) -> Changes:
        """Warn of empty files and similar labels, update the counts, and return what changed."""
        if self._empty:
            warn(f"no text to learn from in {few(self._empty)}")
        if self._has_labels:
            _warn_of_lookalikes(self.ledger.models)
        return update_counts(self.ledger, self._workers)


def _weight(file: InputFile) -> int:
    return (file.size or 0) + _FILE_BYTES


def _are_large(files: list[InputFile]) -> bool:
    return sum(file.size or 0 for file in files) >= len(files) * _WORTH_THREADS


def _keep_stored_spellings(listing: Listing, ledger: Ledger) -> None:
    """Rename each listed file that the store already has under a name with backslashes."""
    listed = {file.name for file in listing.files}
    folders = (
        ledger.backslashed(root.name, prefix=True) for root in listing.roots if root.is_folder
    )
    stored = {slashed(each.name): each.name for each in chain(*folders) if each.name not in listed}
    listing.files = [
        replace(f, name=stored[f.name]) if f.name in stored else f for f in listing.files
    ]


def _grouped(
    files: list[InputFile], readings: list[Reading], must_match: bool
) -> dict[Reading, list[InputFile]]:
    """Return some files with the fields of their side tables, by how they are read."""
    files, delimiters = list(files), {}
    for table in dict.fromkeys(filter(None, (reading.table for reading in readings))):
        places = [place for place, reading in enumerate(readings) if reading.table == table]
        own, options = [files[place] for place in places], readings[places[0]].options
        found, delimiters[table] = with_fields(own, table, options, must_match)
        for place, file in zip(places, found, strict=True):
            files[place] = file
    has_tables, groups = any(map(has_columns, files)), defaultdict(list)
    placed = files if any(reading.options.keep for reading in readings) else []
    of_folders = {column_key(name) for file in placed for name in file.partition()}
    for file, reading in zip(files, readings, strict=True):
        kept = file.in_folder and reading.options.keep
        may_lack = kept and (has_tables or of_folders.issuperset(map(column_key, kept)))
        groups[reading].append(replace(file, may_lack_kept=True) if may_lack else file)
    return {
        replace(how, table_delimiter=delimiters.get(how.table or "")): own
        for how, own in groups.items()
    }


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
    paths = sorted(file.path for file in listing.files) if sync else []
    for root in listing.roots:
        first = paths[bisect_left(paths, root.path, hi=len(paths) - 1)] if paths else ""
        if sync and root.is_folder and not first.startswith(root.path):
            raise InputError(
                f"{path_text(root.path)} has no files to read, so {option('sync', True)} would "
                "remove all its sources; if that is meant, use remove"
            )
    if not listing.files:
        raise InputError(
            f"found no files to read; check the folder, and {option('include')}, "
            f"{option('exclude')} and {option('label_from')}"
        )
