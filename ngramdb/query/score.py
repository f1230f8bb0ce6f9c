"""Scoring a batch of texts, with a result for each."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb.counting.windows import all_windows
from ngramdb.inputs.texts import Item, texts_in
from ngramdb.lm.protocol import LanguageModel
from ngramdb.query.adapting import DocumentScorer
from ngramdb.query.batch import Batch
from ngramdb.results import Score, TokenScore
from ngramdb.tokens.symbols import STOP_ID
from ngramdb.tokens.vocabulary import OOV


def score_batch(
    model: LanguageModel,
    items: Sequence[Item],
    bos: bool = True,
    eos: bool = True,
    per_token: bool = False,
    adapter: DocumentScorer | None = None,
) -> list[Score]:
    """Return the score of each text. If `adapter` is given, the scores adapt to each document."""
    if not per_token:
        model = model.for_running_text()
    texts = texts_in(items)
    batch = Batch.of(model, texts, with_tokens=per_token)
    shown = [text if isinstance(text, str) else " ".join(map(str, text)) for text in texts]
    if per_token and len(batch.ids):
        parts = [
            model.probabilities(part) for part, _ in all_windows([batch.ids], model.order, bos)
        ]
        probabilities, matched = map(np.concatenate, zip(*parts, strict=True))
        logs = log10s(probabilities)
    else:
        logs = model.log10_probabilities(batch.ids, bos)
    if adapter:  # even for blank texts, since one of them may begin a document
        logs = adapter.adapted(items, batch, logs, bos)
        probabilities = 10**logs
    if not len(batch.ids):
        return list(map(Score, shown))
    oov, tokens = batch.ids == OOV, np.diff(batch.bounds)
    scored: Array | slice = slice(None)
    if not eos:
        scored = batch.ids != STOP_ID
        logs, tokens = np.where(scored, logs, 0), batch.sums(scored).astype(int)
    totals, known = batch.sums(logs), batch.sums(np.where(oov, 0, logs))
    oovs = np.diff(np.flatnonzero(oov).searchsorted(batch.bounds))
    with np.errstate(all="ignore"):
        means, known_means = totals / tokens, known / (tokens - oovs)
    columns = [
        totals.tolist(),
        means.tolist(),
        _perplexities(model, means),
        _perplexities(model, known_means),
        tokens.tolist(),
        oovs.tolist(),
    ]
    if batch.chunk:  # which it has for `per_token`
        words = np.array(batch.chunk.tokens, object).take(batch.chunk.indices)
        figures = [each[scored].tolist() for each in (words, probabilities, logs, matched, oov)]
        details = list(map(TokenScore, *figures))
        ends = np.cumsum(tokens).tolist()
        columns.append([details[start:stop] for start, stop in pairwise([0, *ends])])
    scores = list(map(Score, shown, *columns))
    for blank in np.flatnonzero(tokens == 0).tolist():
        scores[blank] = Score(shown[blank])
    return scores


def _perplexities(model: LanguageModel, means: Array) -> list[float | None]:
    """Return the perplexity for each mean log10 probability.

    It is None where there were no tokens to average, or the model gives no true probabilities.
    """
    with np.errstate(over="ignore"):
        perplexities = (10**-means).astype(object)
    perplexities[np.isnan(means) | (not model.normalised)] = None
    return cast(list[float | None], perplexities.tolist())
