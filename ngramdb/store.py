"""The public face of a store."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import tee
from typing import Self, TypedDict, Unpack

from ngramdb.errors import StoreError, require, require_known
from ngramdb.model import Model
from ngramdb.results import (
    Accuracy,
    Changes,
    Classification,
    ProgressCallback,
    Source,
    StoreInfo,
    Upgrade,
    Verdict,
)
from ngramdb.settings import DEFAULT_MEMORY, Resources, Settings, StrPath
from ngramdb.storage import maintenance
from ngramdb.storage.browse import list_sources
from ngramdb.storage.database import Database
from ngramdb.storage.query import Bindings, QueryResult
from ngramdb.storage.request import Request
from ngramdb.tasks import check, classify, describe, edit, ingest
from ngramdb.tasks.choice import Choice, Mix, Smoothing, model_named
from ngramdb.tasks.functions import sql_functions
from ngramdb.tasks.workers import Workers, hire
from ngramdb.text.corpus import Corpus, Texts, each_text, growing_batches, vocabulary_of
from ngramdb.text.files import Listing, Paths, as_paths
from ngramdb.text.options import ReadArguments, ReadOptions
from ngramdb.text.tokenizers import Text, clean_label

Vocab = StrPath | Iterable[str]


class Work(TypedDict, total=False):
    """Keyword arguments for the methods that count text."""

    memory: int | str
    jobs: int | None
    spill_dir: StrPath | None
    executor: Executor | None
    dask: str | None
    progress: ProgressCallback | None


class IngestArguments(Work, ReadArguments, total=False):
    pass


_WORK = Work.__optional_keys__


class Store:
    """One SQLite file of models. Get one from `create`, `open` or `open_or_create`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def __repr__(self) -> str:
        try:
            with self._database.snapshot() as snapshot:
                settings, models = snapshot.settings, len(snapshot.models)
        except StoreError:
            return f"<Store: {self.path}, not open>"
        return (
            f"<Store: {self.path}, order {settings.order}, {settings.tokenizer}, {models} model(s)>"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file. The store and its live models can't be used afterwards."""
        self._database.close()

    @property
    def path(self) -> str:
        return self._database.path

    def ingest(
        self,
        paths: Paths,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        sync: bool = False,
        **options: Unpack[IngestArguments],
    ) -> Changes:
        """Add files, folders or `-`, in one transaction."""
        reading = ReadOptions.of({k: v for k, v in options.items() if k not in _WORK})
        listing = Listing(paths, reading, name, ignore=self._database.own_files)
        with _workers(options, allowed=IngestArguments.__optional_keys__) as workers:
            intent = ingest.Intent(model, update, sync)
            return ingest.ingest(self._database, listing, reading, intent, workers)

    def add(
        self,
        texts: Texts,
        *,
        model: str | None = None,
        name: str | None = None,
        update: bool = False,
        **work: Unpack[Work],
    ) -> Changes:
        """Add strings or token lists, each a document, as one source."""
        with _workers(work) as workers:
            return ingest.add(self._database, texts, name, ingest.Intent(model, update), workers)

    def remove(
        self,
        names: Paths = (),
        *,
        model: str | None = None,
        all: bool = False,
        **work: Unpack[Work],
    ) -> Changes:
        """Take out sources by name, path or folder, or with `all` a whole model."""
        given = as_paths(names)
        require(bool(given) != all, "name the sources to remove, or pass --all, but not both")
        with _workers(work) as workers:
            if all:
                return edit.remove_model(self._database, model, workers)
            return edit.remove(self._database, given, model, workers)

    def merge(
        self,
        others: "Store | StrPath | Iterable[Store | StrPath]",
        *,
        update: bool = False,
        **work: Unpack[Work],
    ) -> Changes:
        """Ingest the sources of other stores, which must have the same settings."""
        given = [others] if isinstance(others, Store | str | os.PathLike) else others
        paths = [other.path if isinstance(other, Store) else other for other in given]
        with _workers(work) as workers:
            return edit.merge(self._database, paths, update, workers)

    def sources(self, model: str | None = None) -> list[Source]:
        """The sources of one model, or of all."""
        with self._database.snapshot() as snapshot:
            return list_sources(snapshot, model and model_named(snapshot, model).name)

    def info(self, model: str | None = None) -> StoreInfo:
        """The settings, and each model's size, discounts and tuned parameters."""
        with self._database.snapshot() as snapshot:
            return describe.info(snapshot, model)

    def tokenize(self, text: Text) -> list[str]:
        """The tokens that the store reads in a text."""
        with self._database.snapshot() as snapshot:
            return describe.tokenize(snapshot, text)

    def model(
        self,
        name: str | None = None,
        *,
        mix: Mix | None = None,
        preload: bool = False,
        **smoothing: Unpack[Smoothing],
    ) -> Model:
        """One model, or a mixture given as weights by name, under an estimator."""
        return Model(self._database, Choice.of(name, mix, smoothing), preload)

    def classify(
        self, text: Text, *, prior: str = "documents", **smoothing: Unpack[Smoothing]
    ) -> Classification:
        """Rank the models for one document."""
        return next(self.classify_many([text], prior=prior, **smoothing))

    def classify_many(
        self, texts: Texts, *, prior: str = "documents", **smoothing: Unpack[Smoothing]
    ) -> Iterator[Classification]:
        """A ranking for each document, in order. Lazy and batched."""
        require(prior in classify.PRIORS, f"--prior must be one of {', '.join(classify.PRIORS)}")
        choice = replace(Choice.of(None, None, smoothing), classes=True)
        for batch in growing_batches(each_text(texts, documents=True), detailed=True):
            with self._database.snapshot() as snapshot:
                results = classify.classify_batch(snapshot, choice, batch, prior)
            yield from results

    def accuracy(
        self,
        labelled: Corpus | Iterable[tuple[Text, str]],
        *,
        prior: str = "documents",
        **smoothing: Unpack[Smoothing],
    ) -> Accuracy:
        """Classify labelled files, or pairs of a text and its label, and report how it went."""
        if isinstance(labelled, Corpus):
            labelled = ((record.text, record.label or "") for record in labelled.documents())
        pairs, copies = tee((text, clean_label(label)) for text, label in labelled)
        results = self.classify_many((text for text, _ in copies), prior=prior, **smoothing)
        return classify.accuracy(zip((label for _, label in pairs), results, strict=True))

    def sql(
        self,
        query: str,
        parameters: Bindings = (),
        *,
        model: str | None = None,
        mix: Mix | None = None,
        **smoothing: Unpack[Smoothing],
    ) -> QueryResult:
        """Run a read-only query, with `prob(word, context)` and `score(text)` under this model."""
        functions = sql_functions(Choice.of(model, mix, smoothing))
        return QueryResult(self._database, query, parameters, functions)

    def check(self, **work: Unpack[Work]) -> Verdict:
        """Verify the file, and recompute every count from the kept text."""
        with _workers(work) as workers:
            return check.check(self._database, workers)

    def backup(self, out: StrPath) -> None:
        """Write a compact single-file copy, which can be queried from any read-only place."""
        maintenance.backup(self._database, out)

    def upgrade(self) -> Upgrade:
        """An open store is up to date; an older file needs the function `ngramdb.upgrade`."""
        return upgrade(self.path)


def create(
    path: StrPath,
    *,
    order: int = 3,
    tokenizer: str = "words",
    lowercase: bool = False,
    vocab: Vocab | None = None,
) -> Store:
    """Create an empty store. `vocab` is a file with one token a line, or the tokens."""
    database = Database(path, _request(order, tokenizer, lowercase, vocab))
    if not database.exists:
        with database.transaction() as transaction:
            created = transaction.before is None
        if created:
            database.close()
            return open(path)
    raise StoreError(f"{database.path} already exists; open it, or choose another path")


def open(path: StrPath) -> Store:
    """Open an existing store."""
    database = Database(path)
    database.verify()
    return Store(database)


def open_or_create(
    path: StrPath,
    *,
    order: int | None = None,
    tokenizer: str | None = None,
    lowercase: bool | None = None,
    vocab: Vocab | None = None,
) -> Store:
    """Open a store that has these settings, or let its first successful write create it."""
    database = Database(path, _request(order, tokenizer, lowercase, vocab))
    if database.exists:
        database.verify()
    return Store(database)


def upgrade(path: StrPath) -> Upgrade:
    """Migrate a store of an older format, in one transaction."""
    return maintenance.upgrade(os.path.realpath(path))


def _request(
    order: int | None, tokenizer: str | None, lowercase: bool | None, vocab: Vocab | None
) -> Request:
    request = Request(order, tokenizer, lowercase, None if vocab is None else vocabulary_of(vocab))
    request.over(Settings())  # refuses bad values early
    return request


def _workers(work: Work, allowed: frozenset[str] = _WORK) -> AbstractContextManager[Workers]:
    require_known(work, allowed)
    memory = work.get("memory", DEFAULT_MEMORY)
    resources = Resources.of(memory, work.get("jobs"), work.get("spill_dir"))
    return hire(resources, work.get("progress"), work.get("executor"), work.get("dask"))
