"""Predicting the next token, compared with scoring the whole vocabulary."""

import random

import pytest
from helpers import UNTUNED, build, contexts, sentences
from hypothesis import given
from hypothesis import strategies as st


def brute_force(lm, context, k, prefix=""):
    """Return the `k` likeliest (token, probability) pairs, found by scoring every token."""
    tokens = [token for token in lm.vocabulary() if token != "<unk>" and token.startswith(prefix)]
    ranked = sorted((-lm.prob(token, context or "<s>"), token) for token in tokens)
    return [(token, -prob) for prob, token in ranked if prob][:k]


def predicted(lm, context, k, prefix=""):
    return [(each.token, each.prob) for each in lm.predict(context, k, prefix=prefix)]


@given(sentences, contexts, st.integers(1, 30), st.integers(1, 3), st.booleans())
def test_predictions_equal_brute_force(train, context, k, order, preload):
    store = build(train)
    store.model(order=order, smoothing="count-interpolated").tune(train[:2])
    for smoothing in [*UNTUNED, "count-interpolated"]:
        lm = store.model(order=order, smoothing=smoothing, preload=preload)
        assert predicted(lm, context, k) == brute_force(lm, context, k)


@pytest.mark.parametrize("smoothing", [*UNTUNED, "count-interpolated"])
def test_predictions_equal_brute_force_when_the_search_stops_early(smoothing):
    """Use far more words than the search's first round takes, with a long tail of ties."""
    chance = random.Random(smoothing)
    words = [f"w{n}" for n in range(700)]
    weights = [1 / (n + 1) for n in range(700)]

    def sample(size):
        return [chance.choices(words, weights, k=6) for _ in range(size)]

    store = build(sample(1200))
    chance.shuffle(words)
    store.add(sample(300), model="other")
    for name in "default", "other":
        store.model(name, smoothing="count-interpolated").tune(sample(30))
    for options in {}, {"mix": {"default": 0.6, "other": 0.4}}, {"preload": True}:
        lm = store.model(smoothing=smoothing, **options)
        for context, k, prefix in [
            ("", 5, ""),
            ("w0 w1", 40, ""),
            ("zz", 3, "w"),
            ("w0", 15, "w1"),
            ("w9 w80", 10, ""),
        ]:
            assert predicted(lm, context, k, prefix) == brute_force(lm, context, k, prefix)


def test_a_prefix_is_normalised_like_the_training_text():
    lm = build(["Don’t go"], lowercase=True).model()
    assert [each.token for each in lm.predict(prefix="DON’")] == ["don't"]
    assert lm.predict(prefix="x") == []
    assert build("a b", tokenizer="chars").model().predict("a", prefix=" ")[0].token == "<sp>"
