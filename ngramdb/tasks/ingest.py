"""Adding files and strings, by the rules for known names and known texts."""

import logging
import os
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from ngramdb.errors import InputError, require
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL
from ngramdb.storage.database import Database
from ngramdb.storage.ledger import Entry, Ledger
from ngramdb.storage.transaction import Transaction
from ngramdb.storage.vocabulary import fixed_vocabulary
from ngramdb.tasks.countfile import check_count_file
from ngramdb.tasks.progress import Meter
from ngramdb.tasks.reading import Reading, Recipe, read_files, read_texts
from ngramdb.tasks.recount import settle
from ngramdb.tasks.workers import Workers
from ngramdb.text.corpus import Texts, batches, each_text
from ngramdb.text.files import InputFile, Listing, few, path_text
from ngramdb.text.options import ReadOptions
from ngramdb.text.tokenizers import Text, Tokenizer, clean_label

log = logging.getLogger("ngramdb")

_TASK_BYTES = 2_000_000  # small files share a task, up to this size
_FILE_BYTES = 4_000  # what opening a file costs


@dataclass(frozen=True, slots=True)
class Intent:
    """What the caller wants done with the text."""

    model: str | None
    update: bool
    sync: bool = False


def ingest(
    database: Database, listing: Listing, options: ReadOptions, intent: Intent, workers: Workers
) -> Changes:
    require(
        not (intent.model and options.labelling),
        "labels choose the models, so -m can't be given with --label-column or --label-from",
    )
    _require_files(listing, intent.sync)
    sizes = [file.size for file in listing.files]
    total = None if None in sizes else sum(filter(None, sizes))
    with database.transaction() as transaction:
        meter = Meter(workers.progress, "reading", total, "bytes")
        intake = _Intake(transaction, options, intent, workers, meter)
        intake.ledger.outcomes["skipped"] += len(listing.loose)
        if intent.sync:
            intake.drop_vanished(listing)
        try:
            intake.read(listing.files)
        finally:
            meter.stop()
        return intake.finish()


class _CallersError(Exception):
    """Carries a failure of the caller's iterator past the handlers that would blame the store."""


def add(
    database: Database, texts: Texts, name: str | None, intent: Intent, workers: Workers
) -> Changes:
    require(name is None or name.strip(), "the name must not be empty")
    try:
        with database.transaction() as transaction:
            meter = Meter(workers.progress, "reading", None, "documents")
            intake = _Intake(transaction, ReadOptions(), intent, workers, meter)
            intake.take(read_texts(intake.recipe, _guarded(texts), name and path_text(name)))
            return intake.finish()
    except _CallersError as carrier:
        failure = carrier.args[0]
    raise failure


def _guarded(texts: Texts) -> Iterator[Text]:
    try:
        yield from each_text(texts)
    except Exception as error:
        raise _CallersError(error) from error


class _Intake:
    """Passes what was read to the ledger."""

    def __init__(
        self,
        transaction: Transaction,
        options: ReadOptions,
        intent: Intent,
        workers: Workers,
        meter: Meter,
    ) -> None:
        settings = transaction.settings
        self.ledger = Ledger(transaction.connection)
        self.recipe = Recipe(
            options,
            Tokenizer.of(settings),
            fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None,
            workers.resources.spill_dir,
            meter,
        )
        self._transaction, self._workers = transaction, workers
        self._model = DEFAULT_MODEL if intent.model is None else clean_label(intent.model)
        require(self._model, "a model's name must not be empty")
        self._update = intent.update or intent.sync
        self._labelling = options.labelling
        self._empty: list[str] = []

    def drop_vanished(self, listing: Listing) -> None:
        present = {file.name for file in listing.files}
        unreachable = tuple(os.path.join(link, "") for link in listing.broken_links)
        for root in listing.roots:
            for entry in self._ours(root.name, prefix=root.is_folder):
                if (path := root.path_of(entry.name)).startswith(unreachable):
                    raise InputError(
                        f"{entry.name} lies behind a link that leads nowhere, so --sync would "
                        "remove it; if that is meant, delete the link"
                    )
                if entry.name not in present and not os.path.isfile(path):
                    self.ledger.drop(entry)

    def read(self, files: list[InputFile]) -> None:
        read = partial(read_files, self.recipe)
        on_disk = ((file, self._known(file)) for file in files if file.size is not None)
        groups = batches(on_disk, lambda item: (item[0].size or 0) + _FILE_BYTES, _TASK_BYTES)
        meter, done = self.recipe.meter, 0
        with closing(self._workers.map(read, groups)) as results:
            for readings in results:
                for reading in readings:
                    self.take(reading)
                    done += reading.file.size or 0
                meter.advance(max(done - meter.done, 0))  # other processes don't report
        for reading in read([(file, "") for file in files if file.size is None]):
            self.take(reading)

    def take(self, reading: Reading) -> None:
        for note in reading.notes:
            log.warning("%s", note)
        name = reading.file.name or f"unnamed:{uuid.uuid4().hex}"
        if reading.unchanged or reading.skipped:
            self.ledger.outcomes["skipped" if reading.skipped else "unchanged"] += 1
            for entry in self._ours(name) if reading.skipped and self._update else ():
                self.ledger.drop(entry)  # it is no longer text
            return
        if not any(part.extents for part in reading.parts.values()):
            self._empty.append(str(reading.file))
        self.ledger.drop_lost_labels(name, self._labelling, reading.parts, self._update)
        for label, part in reading.parts.items():
            if part.counts_order:
                check_count_file(self._transaction, reading, part, self._workers.resources)
            entry = Entry(
                name,
                label or self._model,
                part.sha256,
                reading.file.name is not None,
                part.sentences,
                part.words,
                part.documents,
                reading.fingerprint,
                self._labelling,
            )
            self.ledger.offer(entry, reading.blobs(part), self._update)

    def finish(self) -> Changes:
        if self._empty:
            log.warning("no text to learn from in %s", few(self._empty))
        if self._labelling:
            _warn_of_lookalikes(self.ledger.models)
        return settle(self._transaction, self.ledger, self._workers)

    def _ours(self, name: str, prefix: bool = False) -> list[Entry]:
        """Labelled text may be in any model, and other text only in the one named."""
        entries = self.ledger.named(name, prefix)
        return [entry for entry in entries if self._labelling or entry.model == self._model]

    def _known(self, file: InputFile) -> str:
        model = file.label or self._model
        entries = self.ledger.named(file.name or "")
        return next((entry.fingerprint for entry in entries if entry.model == model), "")


def _warn_of_lookalikes(labels: list[str]) -> None:
    groups = defaultdict(list)
    for label in labels:
        groups[
            unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
        ].append(label)
    for group in groups.values():
        if len(group) > 1:
            log.warning("these labels look alike, but are separate models: %s", few(group))


def _require_files(listing: Listing, sync: bool) -> None:
    """An unmounted folder looks empty, and syncing with it would remove everything."""
    for root in listing.roots if sync else ():
        if root.is_folder and not any(file.path.startswith(root.path) for file in listing.files):
            raise InputError(
                f"{path_text(root.path)} has no files to read, so --sync would remove all its "
                "sources; if that is meant, use remove"
            )
    if not listing.files:
        raise InputError(
            "found no files to read; check the folder, and --include, --exclude and --label-from"
        )
