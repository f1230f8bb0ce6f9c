"""The function that each per-record command gives to the pipeline.

Each borrows its model or snapshot anew for every batch, and so sees the store's latest commit.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

from ngramdb import limits
from ngramdb._util.arguments import one_of, whole_number
from ngramdb.inputs.texts import Item, texts_in
from ngramdb.lm.counted_classes import classes_of
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.spec import ModelSpec
from ngramdb.messages import warn
from ngramdb.pipeline.band import Band
from ngramdb.pipeline.running import DETAILED_BATCH_CHARS, Task
from ngramdb.query.adapting import ADAPTING_BATCH_CHARS, DocumentScorer
from ngramdb.query.batch import batch_chars
from ngramdb.query.classify import PRIORS, classify_batch
from ngramdb.query.perplexity import require_perplexity
from ngramdb.query.score import score_batch
from ngramdb.results import Classification, Correction, Overlap, Score
from ngramdb.search.overlap import OVERLAP_BATCH_CHARS, OverlapSearch
from ngramdb.search.segments import TextScan
from ngramdb.storage.database import Database


def scoring(
    handle: ModelHandle, adapt: bool, jobs: int, bos: bool, eos: bool, per_token: bool = False
) -> Task[Score]:
    """Return the task that scores each text.

    To adapt, it reads them in order on one thread, with the parameters that are saved at its start.
    """
    with handle.current() as model:
        size = DETAILED_BATCH_CHARS if per_token else batch_chars(model, jobs)
    adapter = DocumentScorer(handle.adapting_parameters()) if adapt else None

    def score(items: list[Item]) -> list[Score]:
        with handle.current() as model:
            return score_batch(model, items, bos, eos, per_token, adapter)

    return Task(score, 1, min(size, ADAPTING_BATCH_CHARS)) if adapt else Task(score, jobs, size)


def perplexity_band(handle: ModelHandle, least: float | None, most: float | None) -> Band:
    """Return the range of perplexities to keep, after checking that the model can filter by it."""
    band = Band(least, most)
    with handle.current() as model:
        require_perplexity(model)
        if band and (count := model.unknown_count()):
            warn(
                f"<unk> has a count of {count} in this model, so text made of unknown words scores "
                "well; filter on the number of OOVs too"
            )
    return band


def correcting(handle: ModelHandle) -> Task[Correction]:
    """Return the task that mends each text's spelling."""
    from ngramdb.spelling.correct import correct_batch  # no other task needs its libraries

    def correct(items: list[Item]) -> list[Correction]:
        with handle.current() as model:
            return correct_batch(model, texts_in(items))

    return Task(correct)


def classifying(database: Database, spec: ModelSpec, prior: str) -> Task[Classification]:
    """Return the task that ranks a store's models, as classes, for each document."""
    one_of(prior, "prior", PRIORS)

    def classify(items: list[Item]) -> list[Classification]:
        with database.snapshot() as snapshot:
            return classify_batch(classes_of(snapshot, spec), texts_in(items), prior)

    return Task(classify)


def overlapping(open_scan: Callable[[], AbstractContextManager[TextScan]], n: int) -> Task[Overlap]:
    """Return the task that finds each document's runs of n tokens in a store's kept text."""
    n = whole_number(n, "n", 1, limits.MAX_PATTERN_TOKENS)

    def overlap(items: list[Item]) -> list[Overlap]:
        with open_scan() as scan:
            return OverlapSearch(scan, texts_in(items), n).results()

    # Every batch costs a scan of all the kept text, so even the first is large.
    return Task(overlap, 1, OVERLAP_BATCH_CHARS, first_batch_chars=OVERLAP_BATCH_CHARS)
