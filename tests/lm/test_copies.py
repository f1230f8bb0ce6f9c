"""A large job's copy of a live model, which must change no answer and miss no commit."""

import os
import random
import tempfile
from errno import ENOSPC
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import build, posix_only
from pytest import approx

from ngramdb import ModelError
from ngramdb._util.spool import Spool
from ngramdb.db.counts import StoredCounts
from ngramdb.lm.smoothing import ESTIMATORS


@pytest.fixture
def table_lookups(monkeypatch):
    """Let small models be copied, and return a list that grows with each lookup in the tables."""
    calls, levels = [], StoredCounts.levels
    monkeypatch.setattr(StoredCounts, "levels", lambda *given: calls.append(1) or levels(*given))
    monkeypatch.setattr("ngramdb.lm.copying._LEAST_LOOKUPS", 0)
    monkeypatch.setattr("ngramdb.lm.copying._LOOKUPS_PER_MODEL", 0)
    return calls


def on_tables(function, *arguments, **options):
    """Return what a function gives if no copy is made, as a list if it is lazy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.lm.copying._LEAST_LOOKUPS", 1 << 60)
        result = function(*arguments, **options)
        return list(result) if hasattr(result, "__next__") else result


@pytest.mark.parametrize("choice", [{}, {"smoothing": "good-turing"}, {"mix": ["default", "me"]}])
def test_scores_stay_the_same_and_follow_each_commit(treebank, table_lookups, choice):
    store, texts = build(treebank["valid"][:200]), [*treebank["test"][:900], "a novel zyzzyva"]
    store.add("a word", model="me")
    lm = store.model(**choice)
    for model in "default", "me", "default":
        store.add(f"a novel zyzzyva {model}", model=model)
        table_lookups.clear()
        scores, total = on_tables(lm.score_many, texts), on_tables(lm.perplexity, texts)
        # A change to another model leaves a copy valid.
        assert bool(table_lookups) == (model == "default" or "mix" in choice)
        table_lookups.clear()
        assert list(lm.score_many(texts)) == scores
        assert lm.perplexity(texts).log10_prob == approx(total.log10_prob, rel=1e-13)
        assert not table_lookups


@pytest.mark.parametrize("smoothing", sorted(ESTIMATORS.keys() - {"count-interpolated"}))
def test_a_preloaded_model_scores_exactly_as_the_tables_do(treebank, smoothing):
    store, texts = build(treebank["valid"][:150], order=4), ["", "a", *treebank["valid"][100:200]]
    live, copy = (store.model(smoothing=smoothing, preload=preload) for preload in (False, True))
    for options in {}, {"bos": False}, {"per_token": True}:
        assert list(copy.score_many(texts, **options)) == list(live.score_many(texts, **options))


def test_tuning_and_a_saved_mixtures_weights_are_followed(treebank, table_lookups):
    store, texts = build(treebank["valid"][:200]), treebank["test"][:900]
    store.add(treebank["valid"][200:300], model="me")
    store.model(mix=["default", "me"]).tune(treebank["test"][900:950], save="both")
    for name, tuned in ("default", store.model()), ("both", store.model(mix=["default", "me"])):
        lm = store.model(name)
        before = [lm.perplexity(texts).perplexity for _ in range(2)][-1]
        tuned.tune(treebank["test"][1000:1100], save=None if name == "default" else name)
        wanted = store.model(name, preload=True).perplexity(texts).perplexity
        assert lm.perplexity(texts).perplexity == approx(wanted, rel=1e-12)
        assert wanted != approx(before, rel=1e-6)


def test_a_stream_is_given_a_copy_only_after_it_has_paid(treebank, table_lookups):
    lm = build(treebank["valid"][:200]).model()
    for size, is_on_tables in (100, True), (2000, True), (200, False):
        table_lookups.clear()
        list(lm.score_many(iter(treebank["test"][:size])))
        assert bool(table_lookups) == is_on_tables


def test_classes_are_copied_too(treebank, table_lookups):
    store, texts = build(treebank["valid"][:100]), treebank["test"][:1500]
    store.add(treebank["valid"][100:200], model="other")
    wanted = on_tables(store.classify_many, texts)
    table_lookups.clear()
    assert list(store.classify_many(texts)) == wanted
    assert not table_lookups


@pytest.fixture
def large(table_lookups, monkeypatch):
    """Return a model whose copy takes more than 300K, some texts, and their scores."""
    chance, words = random.Random(0), [f"w{n}" for n in range(300)]
    texts = [" ".join(chance.choices(words, k=20)) for _ in range(6000)]
    lm = build(texts[:3000]).model()
    monkeypatch.setattr("ngramdb.lm.copying._PROCESS_BYTES", 0)
    return lm, texts, on_tables(lm.score_many, texts)


def test_a_copy_beyond_the_memory_is_mapped_from_nameless_files(large, table_lookups, monkeypatch):
    (lm, texts, wanted), folder = large, tempfile.mkdtemp(dir=".")
    spills, append = set(), Spool.append
    monkeypatch.setattr(Spool, "append", lambda *given: spills.add(given[0]) or append(*given))
    table_lookups.clear()
    scores = lm.score_many(texts, memory="300K", spill_dir=folder)
    assert next(scores) == wanted[0]
    assert spills
    assert not os.listdir(folder)  # so a kill leaves nothing behind
    assert list(scores) == wanted[1:]
    assert not table_lookups


def test_a_job_stays_on_the_tables_if_its_copy_finds_no_disk_space(large, table_lookups):
    lm, texts, wanted = large
    table_lookups.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile.SpooledTemporaryFile, "rollover", Mock(side_effect=OSError(ENOSPC)))
        assert list(lm.score_many(texts, memory="300K")) == wanted
        assert tempfile.SpooledTemporaryFile.rollover.call_count == 1
    assert table_lookups


def test_a_folder_that_is_finished_needs_no_copy(large, monkeypatch):
    lm, texts, _ = large
    Path("in").mkdir()
    Path("in/a.txt").write_text("\n".join(texts))
    on_tables(lm.write_scores, Path("in"), "out/")
    monkeypatch.setattr(StoredCounts, "ngrams", Mock(side_effect=AssertionError))
    lm.write_scores(Path("in"), "out/")


@posix_only
def test_a_replaced_file_with_the_same_totals_is_not_mistaken(table_lookups):
    store, other = build(["a b c"]), build(["c b a"])
    texts = ["a b c"] * 500
    wanted = other.model().perplexity(texts).perplexity
    assert all(store.model().perplexity(texts).perplexity < wanted for _ in range(2))
    other.backup("copy.db")
    os.replace("copy.db", store.path)
    assert store.model().perplexity(texts).perplexity == approx(wanted)


@pytest.mark.parametrize("choice", [{"mix": ["default", "file"]}, {"name": "file"}])
def test_the_counted_parts_beside_an_import_are_copied(treebank, table_lookups, choice):
    store, texts = build(treebank["valid"][:200]), treebank["test"][:900]
    build(treebank["valid"][200:300]).model().export("other.arpa", max_ngrams=1500)
    store.import_arpa("other.arpa", model="file")
    lm = store.model(choice.get("name"), mix=choice.get("mix"))
    options = {"per_token": True, "against": "default"}
    wanted = on_tables(lm.score_many, texts, **options)
    table_lookups.clear()
    assert list(lm.score_many(texts, **options)) == wanted
    assert not table_lookups


def test_comparing_and_tuning_use_a_copy(treebank, table_lookups):
    lm, texts = build(treebank["valid"][:200]).model(), treebank["test"][:900]
    ranking, tuning = on_tables(lm.compare, texts), on_tables(lm.tune, texts)
    lm.reset_tuning()
    table_lookups.clear()
    assert lm.compare(texts) == ranking
    assert lm.tune(texts) == tuning
    assert not table_lookups


def test_the_perplexity_of_a_long_stream_uses_a_copy_from_the_start(large, table_lookups):
    lm, texts, scores = large
    table_lookups.clear()
    total = lm.perplexity(iter(texts)).log10_prob
    assert total == approx(sum(score.log10_prob for score in scores), rel=1e-12)
    assert not table_lookups


def test_a_preloaded_model_sees_no_later_commit_beside_a_rival(store):
    store.add("a bird sat", model="rival")
    early, late = (store.model("default", preload=True) for _ in "ab")
    before = list(early.score_many(["the cat"], against="rival"))
    store.add("the cat the cat")
    assert list(early.score_many(["the cat"], against="rival")) == before
    with pytest.raises(ModelError, match="preload it again"):
        late.score_many(["the cat"], against="rival")
