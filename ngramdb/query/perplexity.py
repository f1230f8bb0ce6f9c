"""Totals over a corpus."""

import math

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb.errors import ModelError
from ngramdb.inputs.texts import Texts
from ngramdb.lm.protocol import LanguageModel
from ngramdb.messages import option
from ngramdb.query.batch import corpus_windows
from ngramdb.results import Perplexity, ProgressCallback


class PerplexityTotals:
    """Running totals for a perplexity."""

    def __init__(self) -> None:
        self._total = self._known = 0.0
        self._tokens = self._oovs = self._zeros = 0

    def add(self, probabilities: Array, oov: Array) -> None:
        logs = log10s(probabilities)
        self._total += float(logs.sum())
        self._known += float(logs[~oov].sum())
        self._tokens += len(oov)
        self._oovs += int(np.count_nonzero(oov))
        self._zeros += int(np.count_nonzero(probabilities == 0))

    def result(self) -> Perplexity:
        return Perplexity(
            math.pow(10, -self._total / self._tokens),
            math.pow(10, -self._known / (self._tokens - self._oovs)),
            self._total,
            self._tokens,
            self._oovs,
            self._zeros,
        )


def perplexity(model: LanguageModel, texts: Texts, progress: ProgressCallback | None) -> Perplexity:
    """The totals of any amount of text."""
    require_perplexity(model)
    totals = PerplexityTotals()
    for windows, oov in corpus_windows(model, texts, progress):
        totals.add(model.probabilities(windows)[0], oov)
    return totals.result()


def require_perplexity(model: LanguageModel) -> None:
    """Refuse a model whose scores don't sum to 1."""
    if not model.normalised:
        raise ModelError(
            f"{model.smoothing} gives scores, not probabilities, so it has no perplexity; "
            f"rank with score, or choose another {option('smoothing')}"
        )
