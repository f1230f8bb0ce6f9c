"""A list of counts that was cut off gets its advised estimator, unless a query names another."""

from collections import Counter
from itertools import pairwise

from helpers import cli_json, ingested, write
from pytest import approx

import ngramdb

CUT = "".join(f"<s> w{n} {n + 2}\nw{n} </s> {n + 2}\n" for n in range(30))


def test_the_penn_treebanks_counts_of_five_or_more_need_no_option(corpora):
    counts = Counter()
    for line in (corpora / "ptb/ptb.train.txt").read_text().splitlines():
        words = ["<s>", *line.split(), "</s>"]
        counts.update(zip(words[1:]))
        counts.update(pairwise(words))
        counts.update(zip(words, words[1:], words[2:], strict=False))
    listed = "".join(f"{' '.join(ngram)}\t{n}\n" for ngram, n in counts.items() if n >= 5)
    store = ingested(listed, "a.counts", {"tokenizer": "whitespace"})
    for named, expected in ([], 260.81), (["-s", "kneser-ney"], 408.67):
        (found,) = cli_json("perplexity", store.path, corpora / "ptb/ptb.test.txt", *named)
        assert found["perplexity"] == approx(expected, abs=0.005)


def test_every_kind_of_query_uses_it():
    store = ingested(CUT, "a.counts")
    lm, advised = store.model(), store.model(smoothing="interpolated")
    expected = advised.prob("w1", "<s>")
    assert expected != approx(store.model(smoothing="kneser-ney").prob("w1", "<s>"))
    lm.export("o.arpa")
    for each in lm, store.model(preload=True), ngramdb.load("o.arpa"):
        assert each.prob("w1", "<s>") == approx(expected)
    assert next(iter(store.sql("SELECT prob('w1', '<s>')")))[0] == expected
    assert lm.smoothing == lm.tune(["w1 w2"]).smoothing == "interpolated"
    assert lm.prob("w1", "<s>") == advised.prob("w1", "<s>") != expected
    lm.reset_tuning()
    assert lm.prob("w1", "<s>") == expected


def test_a_little_more_text_does_not_change_it():
    store = ingested(CUT, "a.counts")
    store.add("new words")
    assert store.model().smoothing == "interpolated"
    assert ingested(CUT + "w1 w2 1\n", "a.counts").model().smoothing == "kneser-ney"


def test_a_mixtures_models_keep_their_own_and_classes_share_one():
    store = ingested(CUT, "a.counts")
    store.add(["w1 w2", "w2 w1"], model="text")
    assert store.model(mix=["default", "text"]).smoothing == "interpolated and kneser-ney"
    assert store.classify("w1") == store.classify("w1", smoothing="interpolated")


def test_a_folder_is_redone_when_another_estimator_is_named():
    store = ingested(CUT, "a.counts")
    write("in/a.txt", "w1")
    score = "score", store.path, "-i", "in", "-o", "out/"
    ways = [], ["-s", "interpolated"], ["-s", "kneser-ney"]
    assert [cli_json(*score, *way)[0]["skipped"] for way in ways] == [0, 1, 0]
