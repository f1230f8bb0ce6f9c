"""The tasks and jobs that need a whole store: classifying, and finding overlap."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from ngramdb._util.arguments import one_of
from ngramdb.apps.search.overlap import OVERLAP_BATCH_CHARS, Matching, OverlapSearch
from ngramdb.apps.search.scan import OpenScan
from ngramdb.batch.jobs import AddColumn, AddedColumns, Band, Job, Started, Task
from ngramdb.db.database import Database
from ngramdb.db.describe import models_version, selection_version
from ngramdb.db.snapshot import Snapshot
from ngramdb.files.corpus import Item, texts_in
from ngramdb.files.records import Record
from ngramdb.lm.classify import PRIORS, classes_of, classify_batch
from ngramdb.lm.copying import Copier
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import Classification, Overlap
from ngramdb.settings import Resources

OpenSnapshot = Callable[[], AbstractContextManager[Snapshot]]


def classifying(open_snapshot: OpenSnapshot, spec: ModelSpec, prior: str) -> Task[Classification]:
    """Return the task that ranks a store's models, as classes, for each document."""
    one_of(prior, "prior", PRIORS)
    copier = Copier(0, Resources.of())

    def classify(items: Sequence[Item]) -> list[Classification]:
        with open_snapshot() as snapshot, classes_of(snapshot, spec, copier) as classes:
            return classify_batch(classes, texts_in(items), prior)

    return Task(classify)


def classifying_job(database: Database, spec: ModelSpec, prior: str, add_column: AddColumn) -> Job:
    """Return the job that adds each document's class."""
    usual = {"predicted": "label"}
    added = AddedColumns.parse(add_column, usual, Classification, source=str, line=int)
    start = partial(_start_classifying, database, spec, prior)
    return Job("classifying", start, added, as_documents=True)


@contextmanager
def _start_classifying(
    database: Database, spec: ModelSpec, prior: str, _threads: int
) -> Iterator[Started]:
    with database.snapshot() as snapshot:
        spec = spec.for_classes(snapshot)
        yield Started(
            classifying(lambda: nullcontext(snapshot), spec, prior),
            lambda: f"{models_version(snapshot, snapshot.models.values())} {spec} {prior}",
        )


def overlapping(open_scan: OpenScan, matching: Matching) -> Task[Overlap]:
    """Return the task that finds each document's runs of tokens in a store's kept text."""

    def overlap(items: Sequence[Item]) -> list[Overlap]:
        pairs = zip(items, texts_in(items), strict=True)
        documents = [(isinstance(item, Record) and item.parts) or [text] for item, text in pairs]
        with open_scan() as scan:
            return OverlapSearch(scan, documents, matching).results()

    # Every batch costs a scan of all the kept text, so even the first is large.
    return Task(overlap, 1, OVERLAP_BATCH_CHARS, first_batch_chars=OVERLAP_BATCH_CHARS)


def overlapping_job(
    open_scan: OpenScan, matching: Matching, add_column: AddColumn, max_share: float | None
) -> Job:
    """Return the job that adds the share of each document that a store holds."""
    added = AddedColumns.parse(add_column, {"overlap": "share"}, Overlap)
    start, band = partial(_start_overlapping, open_scan, matching), Band("share", None, max_share)
    return Job("matching", start, added, as_documents=True, band=band)


@contextmanager
def _start_overlapping(open_scan: OpenScan, matching: Matching, _threads: int) -> Iterator[Started]:
    with open_scan() as scan:
        yield Started(
            overlapping(lambda: nullcontext(scan), matching),
            lambda: f"{selection_version(scan.snapshot, scan.matching)} {matching}",
        )
