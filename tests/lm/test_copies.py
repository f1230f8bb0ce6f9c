"""A live model's moving into memory, which must change no answer and miss no commit."""

import os

import pytest
from helpers import build, posix_only
from pytest import approx

from ngramdb.db.snapshot import Snapshot


@pytest.fixture
def disk_lookups(monkeypatch):
    """Let small models move to memory, and return a list that grows with each lookup on disk."""
    calls, levels = [], Snapshot.levels
    monkeypatch.setattr(Snapshot, "levels", lambda *given: calls.append(1) or levels(*given))
    monkeypatch.setattr("ngramdb.lm.counted._LEAST_LOOKUPS", 0)
    return calls


@pytest.mark.parametrize("choice", [{}, {"smoothing": "good-turing"}, {"mix": ["default", "me"]}])
def test_scores_stay_the_same_and_follow_each_commit(treebank, disk_lookups, choice, monkeypatch):
    store, texts = build(treebank["valid"][:200]), [*treebank["test"][:900], "a novel zyzzyva"]
    store.add("a word", model="me")
    lm = store.model(**choice)
    for model in "default", "me", "default":
        store.add(f"a novel zyzzyva {model}", model=model)
        with monkeypatch.context() as patch:
            patch.setattr("ngramdb.lm.counted._BUDGET", 0)
            scores, total = list(lm.score_many(texts)), lm.perplexity(texts)
        assert disk_lookups or model == "me"  # another model's change leaves a copy valid
        disk_lookups.clear()
        assert list(lm.score_many(texts)) == scores
        assert lm.perplexity(texts).log10_prob == approx(total.log10_prob, rel=1e-13)
        assert not disk_lookups


def test_a_stream_moves_the_model_only_after_it_has_paid(treebank, disk_lookups):
    lm = build(treebank["valid"][:200]).model()
    for size, is_on_disk in (200, True), (2000, True), (200, False):
        disk_lookups.clear()
        list(lm.score_many(iter(treebank["test"][:size])))
        assert bool(disk_lookups) == is_on_disk


def test_a_lower_order_does_not_hide_a_models_size(treebank, disk_lookups, monkeypatch):
    store, texts = build(treebank["valid"][:200]), treebank["test"][:900]
    monkeypatch.setattr("ngramdb.lm.counted._BUDGET", 300_000)
    store.model(order=1).score("a")
    store.model().perplexity(texts)
    assert len(disk_lookups) > 1


@posix_only
def test_a_replaced_file_with_the_same_totals_is_not_mistaken(disk_lookups):
    store, other = build(["a b c"]), build(["c b a"])
    texts = ["a b c"] * 500
    assert store.model().perplexity(texts).perplexity < (
        wanted := other.model().perplexity(texts).perplexity
    )
    other.backup("copy.db")
    os.replace("copy.db", store.path)
    assert store.model().perplexity(texts).perplexity == approx(wanted)
