"""Tests that an imported model behaves as a source like any other."""

import math
from pathlib import Path

import pytest
from helpers import (
    ARPA,
    arpa_of,
    as_older_format,
    build,
    cli,
    cli_json,
    contexts,
    plain_sql,
    sentences,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from reference import Arpa, Reference

import ngramdb


@pytest.fixture
def mixed(store):
    """Return the small store, with an imported model `general` beside its counted one."""
    store.import_arpa(write("a.arpa", ARPA), model="general")
    return store


def test_a_new_store_takes_the_files_order_and_verbatim():
    cli("import", "s.db", write("a.arpa", ARPA))
    cli("import", "t.db", "a.arpa", "--order", 2, "--tokenizer", "words")
    (new,), (told,) = cli_json("info", "s.db"), cli_json("info", "t.db")
    assert (new["order"], new["tokenizer"], told["order"], told["tokenizer"]) == (
        3,
        "verbatim",
        2,
        "words",
    )
    lm = ngramdb.open("t.db").model()
    assert (lm.order, lm.smoothing, lm.prob("fox", "<s> red")) == (3, "back-off", approx(0.9))
    assert ngramdb.open("t.db").model(order=2).prob("fox", "<s> red") == approx(0.8)


def test_an_import_shows_in_sql(mixed):
    rows = plain_sql("s.db", "SELECT * FROM arpa_2 WHERE w1 = '<s>' ORDER BY w2")
    assert rows == [
        ("general", "<s>", "fox", -0.69897, 0),
        ("general", "<s>", "red", -0.19382003, -0.30103),
    ]
    assert next(mixed.sql("SELECT prob('fox', 'red')", model="general")) == (approx(0.8),)


def test_an_import_is_updated_merged_and_removed_like_any_source(mixed):
    assert [(s.model, Path(s.name).name) for s in mixed.sources("general")] == [
        ("general", "a.arpa")
    ]
    assert mixed.import_arpa("a.arpa", model="general").unchanged == 1
    write("a.arpa", ARPA.replace("fox", "hen"))
    write("b.arpa", ARPA)
    for path, word in ("a.arpa", "hen"), ("b.arpa", "fox"):
        with pytest.raises(ngramdb.SourceError, match="update=True"):
            mixed.import_arpa(path, model="general")
        mixed.import_arpa(path, model="general", update=True)
        assert mixed.model("general").vocabulary() == ["</s>", "<unk>", word, "red"]
        assert mixed.check().ok
    mixed.ingest(
        write("t.csv", "text,y\nred,default\n").parent, include="*.csv", label_column="y", sync=True
    )
    mixed.backup("copy.db")
    cli("merge", "merged.db", "copy.db")
    cli("merge", "merged.db", "copy.db")
    with ngramdb.open("merged.db") as merged:
        assert merged.model("general").prob("fox", "red") == approx(0.8) and merged.check().ok
        merged.remove(model="default", all=True)
        assert merged.model().prob("fox", "red") == approx(0.8) and merged.check().ok
    assert mixed.remove("b.arpa").removed == 1
    assert [model.name for model in mixed.info().models] == ["default"] and mixed.check().ok


def test_what_needs_counts_is_refused(mixed):
    write("t.txt", "red fox")
    for command in (
        ["count", "red"],
        ["top"],
        ["tune", "t.txt"],
        ["compare", "t.txt"],
        ["prob", "a", "-s", "mle"],
        ["generate", "--novel"],
        ["export", "o.counts"],
        ["export", "o", "--min-count", 2],
    ):
        assert "needs counts" in cli(command[0], "s.db", *command[1:], "-m", "general", code=1)
    assert "was imported" in cli("ingest", "s.db", "t.txt", "-m", "general", code=1)
    assert "holds counts" in cli("import", "s.db", "a.arpa", code=1)


def test_check_covers_imported_rows(mixed):
    plain_sql("s.db", "UPDATE _arpa_2 SET prob = prob + 1 WHERE backoff > 0")
    assert "checksum" in mixed.check().problems[0]


def test_words_that_the_tokenizer_cannot_produce(store, caplog):
    store.import_arpa(write("a.arpa", ARPA.replace("red", "co-op")), model="x")
    assert "has 1 token(s)" in caplog.text


def test_a_fixed_vocabulary():
    write("a.arpa", ARPA)
    with pytest.raises(ngramdb.ModelError, match="lacks 1 of"):
        build("red", vocab=["red"]).import_arpa("a.arpa", model="x")
    store = build("hen", vocab=["red", "fox", "hen", "owl"])
    store.import_arpa("a.arpa", model="x")
    assert store.model("x").prob("owl") == approx(0.1) and store.check().ok
    assert math.fsum(
        store.model(mix=["x", "default"]).prob(w) for w in store.model().vocabulary()
    ) == approx(1)


def test_an_import_that_fails_does_not_upgrade_a_store():
    old = as_older_format(build("hen"))
    with pytest.raises(ngramdb.InputError):
        old.import_arpa(write("a.arpa", ARPA[:-8]), model="x")
    assert old.info().format_version == 1
    old.import_arpa(write("a.arpa", ARPA), model="x")
    assert old.info().format_version == 4 and old.check().ok and old.model().count("hen") == 1


@given(sentences, sentences, contexts, st.integers(1, 4), st.booleans())
def test_a_mixture_beside_the_reference(general, own, context, order, preload):
    path = arpa_of(general, order=order)
    store = build(own, tokenizer="verbatim", order=2)
    store.import_arpa(path, model="general")
    lm = store.model(mix={"general": 0.3, "default": 0.7}, preload=preload)
    arpa = Arpa(path.read_text())
    words = lm.vocabulary()
    counted = Reference(own, 2, words)
    sharers = 1 + len(words) - len(arpa.words)  # of the import's probability of <unk>
    before = context[len(context) - order + 1 :] if len(context) >= order else context
    expected = {
        word: 0.7 * counted.prob("kneser-ney", word, context)
        + 0.3 * arpa.prob(word, before) / (1 if word in arpa.words and word != "<unk>" else sharers)
        for word in words
    }
    assert {word: lm.prob(word, context) for word in words} == approx(expected, rel=1e-6)
    assert math.fsum(expected.values()) == approx(1)
    if context:
        best = sorted((p for word, p in expected.items() if word != "<unk>"), reverse=True)
        assert [each.prob for each in lm.predict(context, 3)] == approx(best[:3], rel=1e-6)


def test_tuning_a_mixture_shows_each_model_over_the_union(mixed):
    tuning = mixed.model(mix=["general", "default"]).tune(["red fox", "the cat sat"])
    for name, other in ("general", "default"), ("default", "general"):
        alone = mixed.model(mix={name: 1, other: 0}).perplexity(["red fox", "the cat sat"])
        assert tuning.perplexity < tuning.alone[name] == approx(alone.perplexity)
