"""One word at a time."""

from ngramdb.errors import ParameterError
from ngramdb.lm.protocol import LanguageModel, Ngram
from ngramdb.results import TokenScore, log10
from ngramdb.tokens.symbols import START_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text


def prob(model: LanguageModel, word: str, context: Text) -> float:
    """p(word | context)."""
    if model.memory:
        model, context = model.read(context)
    return predicted(model, model.vocabulary.encode_few(query_tokens(model, word, context)))[0]


def predicted(model: LanguageModel, ngram: Ngram) -> tuple[float, int]:
    """An n-gram's probability and matched length, given that `<s>` is never predicted."""
    probability, matched = model.probability(ngram[-model.order :])
    return 0.0 if ngram[-1] == START_ID else probability, matched


def trace(model: LanguageModel, tokens: Text, context: Text) -> list[TokenScore]:
    """Takes any strings in a list, since decoders try empty and odd words: those are OOVs."""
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


def query_tokens(model: LanguageModel, word: str, context: Text) -> list[str]:
    """The tokens of a query that count: its word, after as much context as the order takes."""
    tokenizer = model.tokenizer
    pieces = tokenizer.tokens(word if isinstance(word, str) else [word])
    if len(pieces) > 1:
        whole = [tokenizer.spell(word)]
        if model.vocabulary.encode_few(whole) != (UNKNOWN_ID,):
            pieces = whole  # a token list or a count file brought it in
    if len(pieces) != 1:
        raise ParameterError(
            f"{word!r} is {len(pieces)} tokens, not one; give one, and put the others in the "
            "context"
        )
    return (tokenizer.tokens(context) + pieces)[-model.order :]
