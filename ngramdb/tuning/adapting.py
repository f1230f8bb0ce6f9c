"""Fitting the parameters with which a model adapts to documents."""

from dataclasses import asdict
from functools import partial

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb.inputs.texts import Texts, as_many, growing_batches, texts_in
from ngramdb.lm.building import adapting_key, adapting_parameters, language_model
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.stored import StoreOrigin
from ngramdb.query.adapting import DocumentScorer, text_weights
from ngramdb.query.batch import Batch, require_text
from ngramdb.query.mismatch import warn_of_mismatch
from ngramdb.query.perplexity import perplexity_of, require_perplexity
from ngramdb.results import ProgressCallback, Tuning
from ngramdb.smoothing.cache import CacheParameters, fitted, with_cache
from ngramdb.storage.writing.log import Plan
from ngramdb.tuning.held_out import require_held_out


def tune_adapting(
    stored: StoreOrigin, texts: Texts, plan: Plan, progress: ProgressCallback | None, force: bool
) -> Tuning:
    """Fit the cache's half-life and weights on held-out documents, and save them."""
    with stored.database.snapshot() as snapshot:
        model = language_model(snapshot, stored.spec)
        before = adapting_parameters(snapshot, stored.spec)
        require_perplexity(model)
        probabilities, ids, numbers = _read_documents(model, texts, progress)
        if not force:
            require_held_out(snapshot, stored.spec, ids)

    weights_with = partial(text_weights, ids, numbers, True)  # for any half-life

    def perplexity_with(cache: CacheParameters) -> float:
        return perplexity_of(with_cache(probabilities, weights_with(cache.half_life), cache.alphas))

    best = fitted(probabilities, weights_with)
    parameters = asdict(best)
    with stored.database.transaction(plan) as transaction:
        assert transaction.before
        row, name, order = adapting_key(transaction.before, stored.spec)
        transaction.save_parameters(row, name, order, parameters)
    return Tuning(name, order, parameters, perplexity_with(best), perplexity_with(before))


def _read_documents(
    model: LanguageModel, texts: Texts, progress: ProgressCallback | None
) -> list[Array]:
    """Return three arrays: each token's unadapted probability, its id, and its document."""
    documents = DocumentScorer(CacheParameters())
    meter = ProgressMeter(progress, "scoring", None, "tokens")
    parts = []
    for items in growing_batches(as_many(texts), model.batch_chars):
        batch = Batch.of(model, texts_in(items))
        warn_of_mismatch(model, batch.text, batch.ids)
        probabilities = 10 ** model.log10_probabilities(batch.ids)
        parts.append((probabilities, batch.ids, documents.document_numbers(items, batch)))
        meter.advance(len(batch.ids))
    require_text(meter.done)
    return list(map(np.concatenate, zip(*parts, strict=True)))
