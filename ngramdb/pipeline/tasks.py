"""The function that each of a model's per-record commands gives to the pipeline.

Each borrows its model anew for every batch, and so sees the latest commit unless that is pinned.
"""

from collections.abc import Sequence

from ngramdb.errors import require
from ngramdb.inputs.texts import Item, texts_in
from ngramdb.lm.handles import ModelHandle, Pinned
from ngramdb.messages import option
from ngramdb.pipeline.band import Band
from ngramdb.pipeline.running import DETAILED_BATCH_CHARS, Task
from ngramdb.query.adapting import ADAPTING_BATCH_CHARS, DocumentScorer
from ngramdb.query.batch import batch_chars
from ngramdb.query.perplexity import require_perplexity
from ngramdb.query.score import score_batch
from ngramdb.results import Correction, Score

MAX_UNKNOWN = 0.5  # the default share of a text's letters that a filter lets be unknown


def scoring(
    handle: ModelHandle | Pinned,
    adapt: bool,
    jobs: int,
    bos: bool,
    eos: bool,
    per_token: bool = False,
    max_unknown: float | None = None,
) -> Task[Score]:
    """Return the task that scores each text.

    To adapt, it reads them in order on one thread, with the parameters that are saved at its start.
    """
    with handle.current() as model:
        require(
            not (adapt and model.contrast),
            f"give either {option('against')} or {option('adapt', True)}, not both",
        )
        size = DETAILED_BATCH_CHARS if per_token else batch_chars(model, jobs)
    adapter = DocumentScorer(handle.adapting_parameters()) if adapt else None

    def score(items: Sequence[Item]) -> Sequence[Score]:
        with handle.current() as model:
            return score_batch(model, items, bos, eos, per_token, adapter, max_unknown)

    return Task(score, 1, min(size, ADAPTING_BATCH_CHARS)) if adapt else Task(score, jobs, size)


def perplexity_band(
    handle: ModelHandle,
    least: float | None,
    most: float | None,
    max_unknown: float | None,
    best: int | str | None,
) -> Band:
    """Return the limits of the texts to keep, after checking that the model can filter by them."""
    if max_unknown is None and (least, most, best) != (None, None, None):
        max_unknown = MAX_UNKNOWN
    band = Band("perplexity", least, most, max_unknown)
    with handle.current() as model:
        require_perplexity(model)
    return band


def correcting(handle: ModelHandle | Pinned) -> Task[Correction]:
    """Return the task that mends each text's spelling."""
    from ngramdb.spelling.correct import correct_batch  # no other task needs its libraries

    def correct(items: Sequence[Item]) -> list[Correction]:
        with handle.current() as model:
            return correct_batch(model, texts_in(items))

    return Task(correct)
