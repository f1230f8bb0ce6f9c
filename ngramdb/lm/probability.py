"""The probability of one word at a time, and how it comes about."""

import numpy as np

from ngramdb.errors import ParameterError, require
from ngramdb.lm.adapting import NextTokenCache
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing.cache import CacheParameters
from ngramdb.results import Explanation, TokenScore, log10
from ngramdb.text.symbols import START, START_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.text.tokenizer import Text
from ngramdb.text.windows import Ngram

Word = str | list[str]  # text to tokenise, or one token to take as it is


def prob(
    model: LanguageModel, word: Word, context: Text, adapting: CacheParameters | None = None
) -> float:
    """Return p(word | context). With `adapting`, the context is also a document to adapt to."""
    cache = NextTokenCache(model, context, adapting) if adapting else None
    tokens = _query_tokens(model, word, cache.last_sentence if cache else context)
    ngram = model.vocabulary.encode_few(tokens)
    probability, _ = _predicted(model, ngram)
    if cache and ngram[-1] != START_ID:
        return float(cache.adapted(np.array(ngram[-1:]), np.array([probability]))[0])
    return probability


def explain(model: LanguageModel, word: Word, context: Text) -> Explanation:
    """Return a word's probability after a context, with what each order adds to it."""
    tokens = _query_tokens(model, word, context)
    require(tokens[-1] != START, "<s> is never predicted, so there is nothing to explain")
    ngram = model.vocabulary.encode_few(tokens)
    prob, _ = model.probability(ngram)
    read_as = [UNKNOWN if id == UNKNOWN_ID else t for t, id in zip(tokens, ngram, strict=True)]
    terms = model.terms(ngram, read_as, 1 / prob if prob else 0.0)
    oov = read_as[-1] != tokens[-1]
    size, kind = len(model.vocabulary), "of the fixed vocabulary" if model.fixed_vocab else "seen"
    note = f"{size - 2:,} tokens {kind}, </s> and <unk>"
    if model.vocab_size != size:
        note = f"given in place of {note}"
    return Explanation(prob, log10(prob), oov, model.smoothing, model.vocab_size, note, terms)


def trace(model: LanguageModel, tokens: Text, context: Text) -> list[TokenScore]:
    """Return the score of each token in turn, after a context, with no markers added.

    A list may hold any strings, since decoders try empty and odd words. Those are OOVs.
    """
    tokenizer = model.tokenizer

    def spelled(text: Text) -> list[str]:
        if isinstance(text, str):
            return tokenizer.tokens(text)
        return [
            tokenizer.spell(each) if isinstance(each, str) else tokenizer.given_token(each)
            for each in text
        ]

    before, words = spelled(context), spelled(tokens)
    ids, scores = model.vocabulary.encode_few(before + words), []
    for end, word in enumerate(words, len(before) + 1):
        probability, matched = _predicted(model, ids[max(end - model.order, 0) : end])
        oov = ids[end - 1] == UNKNOWN_ID and word != UNKNOWN
        scores.append(TokenScore(word, probability, log10(probability), matched, oov))
    return scores


def _predicted(model: LanguageModel, ngram: Ngram) -> tuple[float, int]:
    """Return an n-gram's probability and matched length. `<s>` is never predicted, so it gets 0."""
    probability, matched = model.probability(ngram[-model.order :])
    return 0.0 if ngram[-1] == START_ID else probability, matched


def _query_tokens(model: LanguageModel, word: Word, context: Text) -> list[str]:
    """Return a query's n-gram: its word, after as many tokens of context as the order takes."""
    tokenizer = model.tokenizer
    pieces = tokenizer.tokens(word if isinstance(word, str | list) else [word])
    if len(pieces) > 1 and isinstance(word, str):
        whole = [tokenizer.spell(word)]
        if model.vocabulary.encode_few(whole) != (UNKNOWN_ID,):
            pieces = whole  # a token list or a count file brought it in
    if len(pieces) != 1:
        raise ParameterError(
            f"{word!r} is {len(pieces)} tokens, not one; give one, and put the others in the "
            "context"
        )
    return (tokenizer.tokens(context) + pieces)[-model.order :]
