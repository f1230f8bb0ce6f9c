"""How a probability comes about, order by order."""

from collections.abc import Sequence

import numpy as np

from ngramdb.errors import ModelError, require
from ngramdb.lm.backoff import BackoffModel
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.mixture import parts_of
from ngramdb.lm.protocol import LanguageModel, Ngram
from ngramdb.lm.stored import counted_parts
from ngramdb.lm.widened import Widened
from ngramdb.query.probability import query_tokens
from ngramdb.results import Explanation, Term, log10
from ngramdb.tokens.symbols import START, UNKNOWN, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text


def explain(model: LanguageModel, word: str, context: Text) -> Explanation:
    """The probability, with the terms of each of the model's parts."""
    tokens = query_tokens(model, word, context)
    require(tokens[-1] != START, "<s> is never predicted, so there is nothing to explain")
    ngram = model.vocabulary.encode_few(tokens)
    prob, _ = model.probability(ngram)
    read_as = [UNKNOWN if id == UNKNOWN_ID else t for t, id in zip(tokens, ngram, strict=True)]
    terms = []
    for part, weight in parts_of(model):
        reach = weight / prob if prob else 0.0
        if isinstance(part, CountedModel):
            terms += _counted_terms(part, ngram, read_as, reach)
        else:
            terms += _backoff_terms(part, ngram, read_as, reach)
    size, vocabulary = _vocabulary(model)
    oov = read_as[-1] != tokens[-1]
    return Explanation(prob, log10(prob), oov, model.smoothing, size, vocabulary, terms)


def _counted_terms(
    model: CountedModel, ngram: Ngram, tokens: Sequence[str], reach: float
) -> list[Term]:
    """From the highest order down. `reach` turns an order's own mass into its share."""
    estimator, name, terms = model.estimator, model.row.name, []
    for level in reversed(model.ngram_levels(ngram[-model.order :])):
        own = float(estimator.probability([level], 0.0))
        backoff = float(estimator.probability([level], 1.0)) - own
        context = " ".join(tokens[-level.order : -1])
        counts = level.count, level.total, level.followers
        adjusted = estimator.is_adjusted(level.order)
        terms.append(Term(name, level.order, context, adjusted, *counts, own, backoff, reach * own))
        reach *= backoff
    return [*terms, Term(name, 0, "", False, 0, 0, 0, model.uniform, 0.0, reach * model.uniform)]


def _backoff_terms(
    model: LanguageModel, ngram: Ngram, tokens: Sequence[str], reach: float
) -> list[Term]:
    """From the highest order down to the first that lists the n-gram, which gives all its mass."""
    share, ids = reach * model.probability(ngram[-model.order :])[0], np.array(ngram, np.int32)
    if isinstance(model, Widened):
        ids = model.own_ids(ids)
        model = model.model
    if not isinstance(model, BackoffModel):
        raise ModelError("this kind of model has no orders to explain")
    terms = []
    for n in range(min(len(ids), model.order), 0, -1):
        (listed,), (prob,), _ = model.entries(ids[-n:, None])
        start = model.name, n, " ".join(tokens[-n:-1]), False, 0, 0, 0
        if listed or n == 1:
            terms.append(Term(*start, float(10**prob), 0.0, share, listed=True))
            break
        _, _, (backoff,) = model.entries(ids[-n:-1, None])
        terms.append(Term(*start, 0.0, float(10**backoff), 0.0, listed=False))
    return terms


def _vocabulary(model: LanguageModel) -> tuple[int, str]:
    """V, and what it is made of."""
    actual, size = len(model.vocabulary), vocab_size(model)
    fixed = any(part.lookup.settings.fixed_vocab for part in counted_parts(model))
    words = (
        f"{actual - 2:,} tokens {'of the fixed vocabulary' if fixed else 'seen'}, </s> and <unk>"
    )
    return size, words if size == actual else f"given in place of {words}"


def vocab_size(model: LanguageModel) -> int:
    """V as the model's formulas take it, which a query may override."""
    given = (part.estimator.vocab_size for part in counted_parts(model))
    return next(given, len(model.vocabulary))
