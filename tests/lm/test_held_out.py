"""Tuning refuses the text that a model was built from, and takes any other."""

import random

import pytest
from helpers import build, cli, plain_sql, write
from pytest import approx

import ngramdb

WORDS = [first + second for first in "bcdfghklmnprst" for second in "aeiou"]


def sentences(seed, count=40):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=chance.randint(8, 16))) for _ in range(count)]


TRAINING, UNSEEN = sentences(1), sentences(2)


def is_refused(lm, texts):
    try:
        lm.tune(texts)
    except ngramdb.ParameterError as error:
        assert "longer sentences" in str(error)
        return True
    return False


@pytest.mark.parametrize(
    "way",
    [
        [],
        ["-s", "add-delta", "--order", 1],
        ["-s", "count-interpolated"],
        ["--adapt"],
        ["--mix", "other,default"],
        ["--mix", "other,default", "--save", "both"],
        ["--mix", "other,default", "--adapt"],
    ],
    ids=str,
)
def test_every_way_of_tuning_refuses_training_text_and_changes_nothing(way):
    store = build(TRAINING)
    store.add(sentences(3), model="other")
    before = plain_sql(store.path, "SELECT * FROM _models"), store.info(), store.log()
    tune = "tune", store.path, write("t.txt", "\n".join(TRAINING[5:])), *way
    message = cli(*tune, code=1)
    assert "35 of the text's 35 longer sentences" in message and "--force" in message
    assert (plain_sql(store.path, "SELECT * FROM _models"), store.info(), store.log()) == before
    cli(*tune, "--force")
    write("t.txt", "\n".join(UNSEEN))
    cli(*tune)


@pytest.mark.parametrize(
    "settings", [{}, {"order": 1}, {"tokenizer": "chars"}, {"vocab": WORDS[:50]}], ids=list
)
def test_only_distinct_longer_sentences_count_wherever_they_were_cut(settings):
    common = ["ba be", "ko ka ki", "sa so su si"]
    store = build(TRAINING + common, **settings)
    store.add(UNSEEN, model="other")
    lm = store.model("default", smoothing="add-delta")
    assert is_refused(lm, TRAINING[:26] + UNSEEN[:14])
    assert not is_refused(lm, TRAINING[:14] + UNSEEN[:26])
    assert not is_refused(lm, (common + TRAINING[:1]) * 100 + UNSEEN[:10])
    assert is_refused(lm, [" ".join(TRAINING[n : n + 4]) for n in range(0, 40, 4)])


def test_a_model_without_text_is_judged_by_its_ngrams():
    for name in "a.counts", "a.arpa":
        build(TRAINING).model().export(name)
    store = build(sentences(3))
    store.ingest("a.counts", model="listed")
    store.import_arpa("a.arpa", model="imported")
    for lm in store.model("listed"), store.model(mix=["default", "imported"]):
        assert is_refused(lm, TRAINING) and not is_refused(lm, UNSEEN)


def test_the_penn_treebank_is_tuned_only_on_held_out_text(corpora):
    with ngramdb.create("ptb.db", tokenizer="whitespace") as store:
        store.ingest(train := corpora / "ptb/ptb.train.txt")
        lm = store.model(smoothing="interpolated")
        assert not is_refused(lm, corpora / "ptb/ptb.valid.txt")
        assert is_refused(lm, train.read_text().splitlines()[:2000])
        assert lm.perplexity(corpora / "ptb/ptb.test.txt").perplexity == approx(174.16, abs=0.01)
