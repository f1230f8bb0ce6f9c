"""Collocations and keywords, compared with NLTK and with figures worked by hand."""

import math

import numpy as np
import pytest
from helpers import build, cli, cli_json, ingested
from nltk.collocations import BigramAssocMeasures, BigramCollocationFinder
from pytest import approx

import ngramdb
from ngramdb.apps.search.collocations import contingency_table


@pytest.fixture(scope="module")
def news(bbc, tmp_path_factory):
    """Return a lowercased unigram store of the BBC articles, with a model for each topic."""
    store = ngramdb.open_or_create(tmp_path_factory.mktemp("bbc") / "s.db", order=1, lowercase=True)
    store.add(ngramdb.Record(text, "", 0, label) for _, label, text in bbc)
    return store


def test_collocation_scores_equal_nltks(bbc, news):
    lines = (line for _, _, text in bbc for line in text.split("\n"))
    finder = BigramCollocationFinder.from_documents(map(news.tokenize, lines))
    finder.apply_freq_filter(5)
    finder.apply_word_filter(lambda word: not any(map(str.isalnum, word)))
    pmi, dice = (
        dict(finder.score_ngrams(each))
        for each in (BigramAssocMeasures.pmi, BigramAssocMeasures.dice)
    )
    likelihood = {
        pair: score
        for pair, score in finder.score_ngrams(BigramAssocMeasures.likelihood_ratio)
        if pmi[pair] > 0
    }
    logdice = {pair: 14 + math.log2(score) for pair, score in dice.items()}
    for measure, expected in ("pmi", pmi), ("logdice", logdice), ("log-likelihood", likelihood):
        found = news.collocations(k=10**6, measure=measure)
        assert {tuple(each.ngram.split()): each.score for each in found} == approx(
            expected, abs=1e-6
        )
        assert news.collocations(k=7, measure=measure) == found[:7]


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("business", "growth economy"),
        ("entertainment", "film"),
        ("politics", "labour blair"),
        ("sport", "match cup"),
        ("tech", "mobile software"),
    ],
)
def test_a_topics_keywords_include_its_typical_words(news, label, words):
    assert set(words.split()) <= {each.ngram for each in news.keywords(label)}


@pytest.mark.parametrize("block_chars", [4, 1000])
def test_a_words_collocates_match_figures_worked_by_hand(block_chars, monkeypatch):
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", block_chars)
    store = ingested("x y , z\ny x y\ny\n" + "w " * 92)
    for measure, score in (
        ("logdice", 14 + math.log2(6 / 6)),
        ("pmi", math.log2(3 * 100 / (4 * 4))),
    ):
        assert store.collocations("x", window=2, measure=measure, min_count=1) == [
            ngramdb.Collocation("y", 3, approx(score))
        ]
    cells = [(3, 0.16), (1, 3.84), (1, 3.84), (95, 92.16)]  # the windows hold four positions
    (row,) = cli_json(
        "collocations",
        store.path,
        "x",
        "--window",
        2,
        "--measure",
        "log-likelihood",
        "--min-count",
        3,
    )
    assert row["score"] == approx(2 * sum(o * math.log(o / e) for o, e in cells))
    assert store.collocations("absent") == []


def test_a_word_that_always_follows_is_the_best_collocate():
    store = ingested("x y\n" * 20 + "a b c d e f g h\n" * 10)
    (row,) = cli_json("collocations", store.path, "x", "--measure", "log-likelihood")
    score = 2 * (20 * math.log(20 / (20 * 20 / 120)) + 100 * math.log(100 / (100 * 100 / 120)))
    assert row == {"ngram": "y", "count": 20, "score": approx(score)}


def test_no_collocate_is_counted_more_often_than_it_occurs(news):
    found = news.collocations("the", 10**6)
    totals = dict(news.sql("SELECT w1, sum(count) FROM ngrams_1 GROUP BY w1"))
    assert len(found) > 1000
    assert all(each.count <= totals[each.ngram] for each in found)


def test_the_table_for_pairs_of_the_only_word_has_no_negative_cell():
    table = contingency_table(np.array([3]), np.array([4]), np.array([4]), 4)
    assert table.ravel().tolist() == [3, 1, 1, 0]
    assert build("a a a a").collocations(measure="log-likelihood", min_count=1) == []


def test_keywords_match_figures_worked_by_hand():
    store = build("a b", order=1)
    assert "two or more" in cli("keywords", store.path, "-m", "default", code=1)
    store.add("a a a c c", model="x")
    store.add("c", model="y")
    first, second = store.keywords("x", against="default")
    assert first == ngramdb.Keyword(
        "c", 2, 0, approx(4 * math.log(2 / (5 * 2 / 7))), approx(math.log2(1.6))
    )
    assert second.log_likelihood == approx(
        2 * (3 * math.log(3 / (5 * 4 / 7)) + math.log(1 / (2 * 4 / 7)))
    )
    assert [row["ngram"] for row in cli_json("keywords", store.path, "-m", "x", "--order", 2)] == [
        "a a",
        "a c",
        "c c",
    ]
