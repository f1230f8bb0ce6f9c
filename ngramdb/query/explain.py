"""How a probability comes about, order by order."""

from ngramdb.errors import require
from ngramdb.lm.protocol import LanguageModel
from ngramdb.query.probability import Word, query_tokens
from ngramdb.results import Explanation, log10
from ngramdb.tokens.symbols import START, UNKNOWN, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Text


def explain(model: LanguageModel, word: Word, context: Text) -> Explanation:
    """Return a word's probability after a context, with what each order adds to it."""
    tokens = query_tokens(model, word, context)
    require(tokens[-1] != START, "<s> is never predicted, so there is nothing to explain")
    ngram = model.vocabulary.encode_few(tokens)
    prob, _ = model.probability(ngram)
    read_as = [UNKNOWN if id == UNKNOWN_ID else t for t, id in zip(tokens, ngram, strict=True)]
    terms = model.terms(ngram, read_as, 1 / prob if prob else 0.0)
    oov = read_as[-1] != tokens[-1]
    return Explanation(
        prob, log10(prob), oov, model.smoothing, model.vocab_size, _vocabulary_note(model), terms
    )


def _vocabulary_note(model: LanguageModel) -> str:
    """Return a phrase that says which tokens the model's vocabulary size counts."""
    actual = len(model.vocabulary)
    kind = "of the fixed vocabulary" if model.fixed_vocab else "seen"
    note = f"{actual - 2:,} tokens {kind}, </s> and <unk>"
    return note if model.vocab_size == actual else f"given in place of {note}"
