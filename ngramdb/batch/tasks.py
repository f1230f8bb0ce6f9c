"""The function that each of a model's per-record commands runs, and the limits of a filter.

Each borrows its model anew for every batch, and so sees the latest commit unless that is pinned.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ngramdb._util.arguments import finite_number
from ngramdb.batch.running import DETAILED_BATCH_CHARS, Task
from ngramdb.errors import option, require
from ngramdb.files.corpus import Item, texts_in
from ngramdb.lm.adapting import ADAPTING_BATCH_CHARS, DocumentScorer
from ngramdb.lm.encoding import batch_chars
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.perplexity import require_perplexity
from ngramdb.lm.score import score_batch
from ngramdb.results import Correction, Score


@dataclass(frozen=True)
class Band:
    """The range that a result's `key` must lie in to pass a filter. It is false without limits.

    A result without a value, such as a blank text's perplexity, passes only if there are no limits.
    With `max_unknown`, the results say which texts are `unreadable`. Those count as infinite, so
    they pass only a lower limit that stands alone.
    """

    key: str
    least: float | None
    most: float | None
    max_unknown: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        lower, upper = f"min_{self.key}", f"max_{self.key}"
        least = finite_number(self.least or 0, lower)
        require(
            self.most is None or least <= finite_number(self.most, upper),
            f"{option(lower)} is above {option(upper)}, so nothing can pass",
        )
        require(
            self.max_unknown is None or finite_number(self.max_unknown, "max_unknown") <= 1,
            f"{option('max_unknown')} is a share, so it must be from 0 to 1",
        )

    def __bool__(self) -> bool:
        return (self.least, self.most, self.max_unknown) != (None, None, None)

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, float):
            return not self
        return (self.least or 0) <= value and (self.most is None or value <= self.most)

    def passes(self, value: object, is_unreadable: bool) -> bool:
        """Return whether a text with this value is within the limits."""
        if is_unreadable:
            return self.least is not None and math.inf in self
        return value in self


MAX_UNKNOWN = 0.5  # the default share of a text's letters that a filter lets be unknown


def scoring(
    handle: ModelHandle,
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
    with handle.open() as model:
        require(
            not (adapt and model.contrast),
            f"give either {option('against')} or {option('adapt', True)}, not both",
        )
        size = DETAILED_BATCH_CHARS if per_token else batch_chars(model, jobs)
    adapter = DocumentScorer(handle.adapting_parameters()) if adapt else None

    def score(items: Sequence[Item]) -> Sequence[Score]:
        with handle.open() as model:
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
    with handle.open() as model:
        require_perplexity(model)
    return band


def correcting(handle: ModelHandle) -> Task[Correction]:
    """Return the task that mends each text's spelling."""
    from ngramdb.apps.spelling.correct import correct_batch  # no other task needs its libraries

    def correct(items: Sequence[Item]) -> list[Correction]:
        with handle.open() as model:
            return correct_batch(model, texts_in(items))

    return Task(correct)
