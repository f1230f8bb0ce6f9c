"""Looking at a store: its models, its counts, and how a probability comes about."""

from collections.abc import Sequence

from ngramdb.errors import ParameterError, require
from ngramdb.results import Explanation, ModelInfo, NgramCount, StoreInfo, Term, TokenScore, log10
from ngramdb.smoothing.discounting import KneserNey
from ngramdb.storage.browse import commonest
from ngramdb.storage.lookup import ModelRow
from ngramdb.storage.schema import FORMAT_VERSION
from ngramdb.storage.snapshot import Snapshot
from ngramdb.symbols import START, START_ID, UNKNOWN, UNKNOWN_ID
from ngramdb.tasks.choice import Choice, model_named, whole_number
from ngramdb.tasks.scorer import Component, Scorer
from ngramdb.text.tokenizers import Text


def info(snapshot: Snapshot, name: str | None) -> StoreInfo:
    settings = snapshot.settings
    chosen = snapshot.models.values() if name is None else [model_named(snapshot, name)]
    models = [_model_info(snapshot, model) for model in chosen]
    return StoreInfo(
        snapshot.path,
        FORMAT_VERSION,
        settings.order,
        settings.tokenizer,
        settings.lowercase,
        settings.fixed_vocab,
        models,
    )


def _model_info(snapshot: Snapshot, model: ModelRow) -> ModelInfo:
    tallies = snapshot.counts_of_counts(model.id)
    return ModelInfo(
        model.name,
        model.documents,
        model.sentences,
        model.tokens,
        model.vocab_size,
        tallies.ngrams,
        KneserNey(snapshot.settings.order, model.vocab_size, tallies, {}).estimates,
        snapshot.saved_parameters(model),
    )


def count(snapshot: Snapshot, choice: Choice, ngram: Text) -> int:
    model, ids = _one_model(snapshot, choice), _ids(snapshot, ngram)
    order = snapshot.settings.order
    require(1 <= len(ids) <= order, f"give 1 to {order} tokens, the store's order, not {len(ids)}")
    if ids == [START_ID]:
        return model.sentences
    return int(snapshot.levels_of(model.id, tuple(ids), raw_from=1)[-1].count)


def top(snapshot: Snapshot, choice: Choice, k: int, after: Text, before: Text) -> list[NgramCount]:
    model = _one_model(snapshot, choice)
    first, last = _ids(snapshot, after), _ids(snapshot, before)
    given = len(first) + len(last)
    order = choice.order or (given + 1 if given else snapshot.settings.order)
    require(
        given < order <= snapshot.settings.order,
        f"--after and --before hold {given} token(s), which leaves no room in n-grams of order "
        f"{min(order, snapshot.settings.order)}",
    )
    pattern = [*first, *[None] * (order - given), *last]
    return commonest(snapshot, model.id, pattern, whole_number(k, "k"))


def _one_model(snapshot: Snapshot, choice: Choice) -> ModelRow:
    models, _ = choice.resolve(snapshot)
    require(len(models) == 1, "a mixture has no counts of its own; choose one model with -m")
    return models[0][0]


def tokenize(snapshot: Snapshot, text: Text) -> list[str]:
    """As the text would be counted, but without the last `</s>`."""
    tokenizer = snapshot.tokenizer
    chunk, _ = tokenizer.encode(tokenizer.line(text) + "\n")
    return _restricted(snapshot, [chunk.tokens[index] for index in chunk.indices[:-1].tolist()])


def _restricted(snapshot: Snapshot, tokens: list[str]) -> list[str]:
    if not snapshot.settings.fixed_vocab:
        return tokens
    return [
        token if id else UNKNOWN for token, id in zip(tokens, snapshot.ids(tokens), strict=True)
    ]


def _ids(snapshot: Snapshot, text: Text) -> list[int]:
    ids: list[int] = snapshot.ids(_restricted(snapshot, snapshot.tokenizer.tokens(text))).tolist()
    return ids


def _ngram(scorer: Scorer, word: str, context: Text) -> list[str]:
    """The tokens of a query that count: its word, after as much context as the order takes."""
    last = scorer.tokenizer.tokens(word if isinstance(word, str) else [word])
    if (
        len(last) > 1
        and scorer.encode_few([whole := scorer.tokenizer.normalize(word)])[0] != UNKNOWN_ID
    ):
        last = [whole]  # a token list or a count file brought it in
    if len(last) != 1:
        raise ParameterError(
            f"{word!r} is {len(last)} tokens, not one; give one, and put the others in the context"
        )
    return (scorer.tokenizer.tokens(context) + last)[-scorer.order :]


def prob(scorer: Scorer, word: str, context: Text) -> float:
    return scorer.probability(scorer.encode_few(_ngram(scorer, word, context)))[0]


def trace(scorer: Scorer, tokens: Text, context: Text) -> list[TokenScore]:
    """Takes any strings in a list, since decoders try empty and odd words: those are OOVs."""
    tokenizer = scorer.tokenizer
    before, words = (
        tokenizer.tokens(text) if isinstance(text, str) else list(map(tokenizer.normalize, text))
        for text in (context, tokens)
    )
    ids, scores = scorer.encode_few(before + words), []
    for end, word in enumerate(words, len(before) + 1):
        probability, matched = scorer.probability(ids[max(end - scorer.order, 0) : end])
        oov = ids[end - 1] == UNKNOWN_ID and word != UNKNOWN
        scores.append(TokenScore(word, probability, log10(probability), matched, oov))
    return scores


def explain(scorer: Scorer, word: str, context: Text) -> Explanation:
    tokens = _ngram(scorer, word, context)
    require(tokens[-1] != START, "<s> is never predicted, so there is nothing to explain")
    ngram = scorer.encode_few(tokens)
    prob, _ = scorer.probability(ngram)
    read_as = [UNKNOWN if id == UNKNOWN_ID else t for t, id in zip(tokens, ngram, strict=True)]
    terms = [
        term for each in scorer.components for term in _terms(scorer, each, ngram, read_as, prob)
    ]
    actual = scorer.lookup.vocab_size(scorer.model_ids)
    words = "of the fixed vocabulary" if scorer.lookup.settings.fixed_vocab else "seen"
    vocabulary = f"{actual - 2:,} tokens {words}, </s> and <unk>"
    if actual != scorer.vocab_size:
        vocabulary = f"given in place of {vocabulary}"
    oov = read_as[-1] != tokens[-1]
    return Explanation(
        prob, log10(prob), oov, scorer.kind.name, scorer.vocab_size, vocabulary, terms
    )


def _terms(
    scorer: Scorer, component: Component, ngram: tuple[int, ...], tokens: Sequence[str], prob: float
) -> list[Term]:
    """From the highest order down."""
    estimator, name, terms = component.estimator, component.model.name, []
    reach = component.weight / prob if prob else 0.0
    for level in reversed(scorer.levels_of(component, ngram)):
        own = float(estimator.probability([level], 0.0))
        backoff = float(estimator.probability([level], 1.0)) - own
        context = " ".join(tokens[-level.order : -1])
        counts = level.count, level.total, level.followers
        adjusted = level.order < estimator.raw_from
        terms.append(Term(name, level.order, context, adjusted, *counts, own, backoff, reach * own))
        reach *= backoff
    uniform = 1 / scorer.vocab_size
    return [*terms, Term(name, 0, "", False, 0, 0, 0, uniform, 0.0, reach * uniform)]
