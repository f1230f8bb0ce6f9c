"""Mixed and pruned exports."""

import math
import os
import random
from collections import Counter
from pathlib import Path

import pytest
from helpers import ARPA, RECURSIVE, arpa_of, build, cli, new_path, sentences, write
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from reference import Arpa, ngram_counts

import ngramdb


def exported(lm, **options):
    """Export a model as an ARPA file, and return the reference's reading of the file."""
    lm.export(path := new_path("out.arpa"), **options)
    return Arpa(path.read_text())


def assert_sound(arpa):
    """Assert that every context sums to 1, and that every n-gram's prefix and suffix are listed."""
    assert arpa.totals() == approx([1] * len(arpa.totals()), abs=2e-6)
    assert all(
        ngram[1:] in arpa.probs and ngram[:-1] in arpa.probs for ngram in arpa.probs if ngram[1:]
    )


@given(
    sentences,
    sentences,
    sentences,
    st.integers(1, 4),
    st.sampled_from(RECURSIVE),
    st.sampled_from(["512M", "4K"]),
)
def test_a_mixture_lists_the_union_with_exact_probabilities(
    first, second, general, order, smoothing, memory
):
    store = build(first, tokenizer="verbatim")
    path = arpa_of(general, order=order)
    store.add(second, model="second")
    store.import_arpa(path, model="general")
    lm = store.model(mix={"default": 0.5, "second": 0.2, "general": 0.3}, smoothing=smoothing)
    arpa = exported(lm, memory=memory)
    assert set(arpa.probs) == {*ngram_counts(first + second, 3), *Arpa(path.read_text()).probs}
    for (*context, word), prob in arpa.probs.items():
        assert prob == approx(lm.prob(word, context), rel=1e-6, abs=1e-90)
    assert_sound(arpa)


@given(sentences, st.floats(0, 1), st.sampled_from(["counted", "imported", "file"]))
def test_max_ngrams_keeps_exactly_that_many(train, share, kind):
    store = build(train, tokenizer="verbatim", order=4)
    path = arpa_of(train, order=4)
    store.import_arpa(path, model="imported")
    lm = (
        ngramdb.load(path)
        if kind == "file"
        else store.model("imported" if kind == "imported" else None)
    )
    whole = Arpa(path.read_text())
    budget = round(len(whole.words) + 1 + share * (len(whole.probs) - len(whole.words) - 1))
    arpa = exported(lm, max_ngrams=budget)
    assert len(arpa.probs) == budget
    assert_sound(arpa)


@pytest.mark.parametrize("threshold", [1e-4, 1e-3, 1e-2])
def test_a_threshold_prunes_by_the_definition_of_relative_entropy(threshold):
    chance = random.Random(1)
    train = [chance.choices("abcdefgh", range(1, 9), k=6) for _ in range(40)]
    lm = build(train).model()
    counts = ngram_counts(train, 3) + Counter({("<s>",): 40})
    whole = exported(lm)
    kept = set()
    for *h, w in (ngram for ngram in whole.probs if ngram[1:]):
        followers = [ngram[-1] for ngram in whole.probs if ngram[:-1] == tuple(h)]
        # a and b are the mass left for unlisted words, after h and after its shorter context.
        a, b = (1 - sum(whole.prob(v, context) for v in followers) for context in (h, h[1:]))
        p, q = whole.prob(w, h), whole.prob(w, h[1:])
        after = (a + p) / (b + q)  # the back-off weight of h once the n-gram is dropped
        loss = -counts[tuple(h)] / 280 * (p * math.log(q * after / p) + a * math.log(after * b / a))
        if math.expm1(loss) >= threshold:
            kept |= {(*h, w), tuple(h), (*h[1:], w)}
    pruned = exported(lm, prune=threshold)
    assert {n for n in pruned.probs if n[1:]} == {n for n in kept if n[1:]} != set()
    assert all(prob == whole.probs[ngram] for ngram, prob in pruned.probs.items())


@pytest.mark.parametrize("format", ["arpa", "kenlm"])
@pytest.mark.parametrize("size", [250_000, 1_000_000])
def test_max_size_lands_just_under_the_budget(treebank, format, size):
    lm = build(treebank["valid"], tokenizer="verbatim", order=4).model()
    lm.export("out", format, max_size=size)
    assert 0.99 * size <= os.path.getsize("out") <= size


def test_a_pruned_treebank_trigram_is_at_least_as_good_as_kenlms(corpora):
    store = ngramdb.open_or_create("s.db", tokenizer="whitespace")
    store.ingest(corpora / "ptb/ptb.train.txt")
    # The first two bounds are the perplexities that lmplz --prune gives at those sizes.
    # The other two are well below what it gives.
    for ngrams, most in (356_297, 153.24), (179_789, 164.79), (97_694, 178), (52_764, 200):
        store.model().export("out.arpa", max_ngrams=ngrams)
        lm = ngramdb.load("out.arpa")
        assert sum(lm.info().models[0].ngrams) == ngrams
        assert lm.perplexity(corpora / "ptb/ptb.test.txt").perplexity <= most


def test_impossible_exports_are_refused_and_high_orders_get_a_warning(store, caplog):
    assert "at least 10, since" in cli("export", "s.db", "o", "--max-ngrams", 9, code=1)
    assert "every unigram stays" in cli("export", "s.db", "o", "--max-size", "50", code=1)
    assert "don't sum to 1" in cli("export", "s.db", "o", "--vocab-size", 1, code=1)
    assert "can be pruned" in cli("export", "s.db", "o.counts", "--prune", 1e-7, code=1)
    assert not Path("o").exists()
    build("a", order=7).model().export("o")
    assert "refuses orders above 6" in caplog.text


@pytest.mark.filterwarnings("error")
def test_a_context_whose_only_follower_is_impossible_leaves_everything_to_the_order_below():
    lm = ngramdb.load(write("lm.arpa", ARPA.replace("-0.04575749", "-99")))
    assert_sound(exported(lm, prune=1e-12))
