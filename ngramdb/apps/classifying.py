"""Classifying many documents by a store's models, and writing them with their classes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from ngramdb._util.arguments import one_of
from ngramdb.batch.jobs import AddColumn, AddedColumns, Job, Started, Task, run
from ngramdb.db.database import Database, store_guard
from ngramdb.db.describe import models_version
from ngramdb.db.snapshot import Snapshot
from ngramdb.files.corpus import Item, Texts, documents_of, texts_in
from ngramdb.lm.classify import PRIORS, classes_of, classify_batch
from ngramdb.lm.copying import Copier
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import Classification, Written
from ngramdb.settings import Resources, StrPath


def classifications(
    database: Database, spec: ModelSpec, prior: str, texts: Texts
) -> Iterator[Classification]:
    """Return a lazy iterator that ranks a store's models, as classes, for each document."""
    return run(_task(database.snapshot, spec, prior), documents_of(texts))


def write_classes(
    database: Database,
    spec: ModelSpec,
    prior: str,
    texts: Texts,
    out: StrPath,
    add_column: AddColumn = (),
    **output: Any,
) -> Written:
    """Write documents with their classes added."""
    from ngramdb.batch.running import write  # a short command starts without it

    usual = {"predicted": "label"}
    added = AddedColumns.parse(add_column, usual, Classification, source=str, line=int)
    job = Job("classifying", partial(_start, database, spec, prior), added, as_documents=True)
    return write(job, texts, out, store_guard(database), **output)


@contextmanager
def _start(database: Database, spec: ModelSpec, prior: str, _threads: int) -> Iterator[Started]:
    with database.snapshot() as snapshot:
        spec = spec.for_classes(snapshot)
        yield Started(
            _task(lambda: nullcontext(snapshot), spec, prior),
            lambda: f"{models_version(snapshot, snapshot.models.values())} {spec} {prior}",
        )


def _task(
    open_snapshot: Callable[[], AbstractContextManager[Snapshot]], spec: ModelSpec, prior: str
) -> Task[Classification]:
    one_of(prior, "prior", PRIORS)
    copier = Copier(0, Resources.of())

    def classify(items: Sequence[Item]) -> list[Classification]:
        with open_snapshot() as snapshot, classes_of(snapshot, spec, copier) as classes:
            return classify_batch(classes, texts_in(items), prior)

    return Task(classify)
