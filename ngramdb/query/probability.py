"""The probability of one word at a time."""

import numpy as np

from ngramdb.counting.windows import Ngram
from ngramdb.errors import ParameterError
from ngramdb.lm.protocol import LanguageModel
from ngramdb.query.adapting import NextTokenCache
from ngramdb.results import TokenScore, log10
from ngramdb.smoothing.cache import CacheParameters
from ngramdb.tokens.symbols import START_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text

Word = str | list[str]  # text to tokenise, or one token to take as it is


def prob(
    model: LanguageModel, word: Word, context: Text, adapting: CacheParameters | None = None
) -> float:
    """Return p(word | context). With `adapting`, the context is also a document to adapt to."""
    cache = NextTokenCache(model, context, adapting) if adapting else None
    tokens = query_tokens(model, word, cache.last_sentence if cache else context)
    ngram = model.vocabulary.encode_few(tokens)
    probability, _ = predicted(model, ngram)
    if cache and ngram[-1] != START_ID:
        return float(cache.adapted(np.array(ngram[-1:]), np.array([probability]))[0])
    return probability


def predicted(model: LanguageModel, ngram: Ngram) -> tuple[float, int]:
    """Return an n-gram's probability and matched length. `<s>` is never predicted, so it gets 0."""
    probability, matched = model.probability(ngram[-model.order :])
    return 0.0 if ngram[-1] == START_ID else probability, matched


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
        probability, matched = predicted(model, ids[max(end - model.order, 0) : end])
        oov = ids[end - 1] == UNKNOWN_ID and word != UNKNOWN
        scores.append(TokenScore(word, probability, log10(probability), matched, oov))
    return scores


def query_tokens(model: LanguageModel, word: Word, context: Text) -> list[str]:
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
