"""The estimators, compared with their definitions in `reference.py`."""

import math

import pytest
from helpers import SMOOTHED, UNTUNED, WORDS, build, cli_json, contexts, sentences, write
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from reference import Reference

import ngramdb

orders = st.integers(1, 4)
vocabularies = st.none() | st.just(["a", "b", "c", "never"]) | st.just(["a"])


@pytest.mark.parametrize("preload", [False, True])
@given(sentences, sentences, contexts, orders, st.integers(0, 2), vocabularies)
def test_the_estimators_agree_with_the_reference(
    preload, train, test, context, order, spare, vocab
):
    store = build(train, order=order + spare, tokenizer="whitespace", vocab=vocab)
    reference = Reference(train, order, vocab)
    test = [*test[:4], ["a", "zz", "a"]]
    for smoothing in UNTUNED:
        lm = store.model(smoothing=smoothing, order=order, preload=preload)
        for word in "a", "b", "q", "zz", "</s>":
            assert lm.prob(word, context) == approx(reference.prob(smoothing, word, context))
        for words, score in zip(test, lm.score_many(test, per_token=True), strict=True):
            expected = reference.log10_probs(smoothing, words)
            assert [token.log10_prob for token in score.per_token] == approx(expected)
            assert score.log10_prob == approx(sum(expected))
            assert score.oovs == sum(word not in reference.vocabulary for word in words)


@given(
    sentences, sentences, contexts, orders, vocabularies, st.sampled_from(["whitespace", "chars"])
)
def test_every_context_sums_to_one(first, second, context, order, vocab, tokenizer):
    store = build(map(" ".join, first), order=order, tokenizer=tokenizer, vocab=vocab)
    store.add(map(" ".join, second), model="other")
    for name in "default", "other":
        store.model(name, smoothing="count-interpolated").tune(second)
    for smoothing in [*SMOOTHED, "count-interpolated"]:
        for mix in None, {"default": 0.3, "other": 0.7}:
            lm = store.model(mix=mix, smoothing=smoothing)
            probabilities = [lm.prob(word, context) for word in lm.vocabulary()]
            assert len(probabilities) == lm.vocab_size
            assert min(probabilities) > 0
            assert math.fsum(probabilities) == approx(1, abs=1e-9)


@given(sentences, sentences, contexts, orders)
def test_a_mixture_is_over_the_union_of_vocabularies(first, second, context, order):
    store = build(first, order=order)
    store.add(second, model="other")
    store.add(["zz is in neither"], model="third")
    union = {word for words in first + second for word in words}
    parts = Reference(first, order, union), Reference(second, order, union)
    for smoothing in UNTUNED:
        lm = store.model(mix={"default": 0.25, "other": 0.75}, smoothing=smoothing)
        for word in [*WORDS[:5], "zz"]:
            a, b = (part.prob(smoothing, word, context) for part in parts)
            assert lm.prob(word, context) == approx(0.25 * a + 0.75 * b)


@given(sentences, sentences, contexts)
def test_given_and_tuned_parameters_are_used(train, heldout, context):
    store, reference = build(train), Reference(train, 3)
    cases = [
        ("add-delta", {"delta": 0.05}),
        ("interpolated", {"lambdas": [0.2, 0.5, 0.3]}),
        ("interpolated", {"lambdas": [0, 0.5, 0.3], "uniform_weight": 0.2}),
    ]
    for smoothing, parameters in cases:
        actual = store.model(smoothing=smoothing, **parameters).prob("a", context)
        assert actual == approx(reference.prob(smoothing, "a", context, **parameters))
    for smoothing in "add-delta", "interpolated", "count-interpolated":
        lm = store.model(smoothing=smoothing)
        parameters = lm.tune(heldout).parameters
        assert lm.prob("a", context) == approx(
            reference.prob(smoothing, "a", context, **parameters)
        )


@pytest.mark.parametrize("uniform", [0, 0.3, 1])
def test_tuning_holds_a_given_uniform_weight_and_fits_the_lambdas(uniform):
    train = [[*"abcab"], [*"abd"], [*"cabdd"], [*"bcab"]]
    heldout = [[*"abcad"], [*"cab"], [*"ddab"]]
    store, reference = build(train), Reference(train, 3)
    arguments = "-s", "interpolated", "--uniform-weight", uniform
    text = write("a.txt", "\n".join(map(" ".join, heldout)))
    (tuning,) = cli_json("tune", store.path, text, *arguments)
    tuned = tuning["parameters"]
    assert tuned["uniform_weight"] == uniform and sum(tuned["lambdas"]) == approx(1 - uniform)

    def likelihood(lambdas):
        padded = [["<s>", *words, "</s>"] for words in heldout]
        events = [(words[i], words[:i]) for words in padded for i in range(1, len(words))]
        weights = {"lambdas": lambdas, "uniform_weight": uniform}
        return sum(math.log(reference.prob("interpolated", *each, **weights)) for each in events)

    grid = [(a, b, 20 - a - b) for a in range(1, 21) for b in range(21 - a)]
    best = max(likelihood([(1 - uniform) * part / 20 for part in parts]) for parts in grid)
    assert likelihood(tuned["lambdas"]) >= best - 1e-3
    for options in {}, {"uniform_weight": uniform}:
        actual = store.model(smoothing="interpolated", **options).prob("b", "c a")
        assert actual == approx(reference.prob("interpolated", "b", ["c", "a"], **tuned))


def test_a_discount_of_exactly_zero_falls_back():
    words = [
        f"w{j}_{i}" for j, n in [(1, 24), (2, 15), (3, 22)] for i in range(n) for _ in range(j)
    ]
    (discounts,) = build([words], order=1).info().models[0].discounts  # </s> is the 25th singleton
    assert (discounts.values, discounts.fallback) == ((0.5, 1, 1.5), True)


def test_a_score_can_leave_out_the_sentence_markers(store):
    lm = store.model()
    bare = lm.score("the cat", bos=False, eos=False)
    assert bare.tokens == 2
    assert 10**bare.log10_prob == approx(lm.prob("the") * lm.prob("cat", "the"))


def test_each_token_reports_its_matched_length_and_whether_it_is_an_oov(store):
    tokens = store.model().score("the cat home zebra <unk>", per_token=True).per_token
    assert [token.matched for token in tokens] == [2, 3, 1, 1, 1, 1]
    assert [token.token for token in tokens if token.oov] == ["zebra"]


def test_blank_texts_keep_their_place(store):
    scores = list(store.model().score_many(["", "the cat\nthe dog", " \u200b", [], "a"]))
    assert [score.tokens for score in scores] == [None, 6, None, None, 2]
    assert store.model().score("").log10_prob is None


def test_scoring_is_lazy(store):
    assert next(store.model().score_many(iter(lambda: "the cat", None))).tokens == 3


@pytest.mark.parametrize("smoothing", UNTUNED)
def test_the_shares_of_an_explanation_sum_to_one(store, smoothing):
    lm = store.model(smoothing=smoothing)
    explanation = lm.explain("sat", "the cat")
    assert explanation.prob == lm.prob("sat", "the cat")
    assert sum(term.share for term in explanation.terms) == approx(1)
    assert (explanation.terms[0].count, explanation.terms[0].context_count) == (1, 2)


def test_stupid_backoff_has_no_perplexity(store):
    lm = store.model(smoothing="stupid-backoff")
    assert lm.score("the cat").perplexity is None
    with pytest.raises(ngramdb.ModelError, match="no perplexity"):
        lm.perplexity(["the cat"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": "kn"}, "choose from"),
        ({"order": 4}, "up to order 3"),
        ({"order": 0}, "1 or more"),
        ({"delta": 0.1}, 'smoothing="add-delta"'),
        ({"smoothing": "add-delta", "delta": 0}, "above 0"),
        ({"smoothing": "add-delta", "delta": math.nan}, "must be a number"),
        ({"smoothing": "interpolated", "lambdas": [0.5, 0.5]}, "needs 3 values"),
        ({"smoothing": "interpolated", "lambdas": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({"smoothing": "interpolated", "lambdas": [0, 0.5, 0.5]}, "above 0"),
        ({"smoothing": "interpolated", "uniform_weight": 1.5}, "from 0 to 1"),
        ({"mix": {"default": 0.5}}, "sum to 1"),
        ({"name": "nope"}, "choose with model= from default"),
        ({"smothing": "mle"}, "unknown argument"),
    ],
)
def test_bad_parameters_are_refused(store, options, message):
    with pytest.raises(ngramdb.NgramDBError, match=message):
        store.model(**options)
