"""Exporting ARPA files, which the real kenlm module checks, and count files."""

import gzip
import math
from pathlib import Path

import pytest
from helpers import (
    EXPORTABLE,
    UNTUNED,
    build,
    cli,
    contexts,
    counts,
    ingested,
    new_path,
    sentences,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import ngramdb


def load_in_kenlm(lm, **options):
    """Export a model as an ARPA file, and return the real kenlm module's model of the file."""
    kenlm = pytest.importorskip("kenlm")
    lm.export(path := new_path("lm.arpa"), **options)
    config = kenlm.Config()
    config.show_progress = False
    return kenlm.Model(str(path), config)


@given(sentences, sentences, st.integers(1, 4), st.none() | st.just(["a", "b", "never"]))
def test_kenlm_gives_the_same_scores(train, test, order, vocab):
    store = build(train, order=4, tokenizer="whitespace", vocab=vocab)
    store.model(order=order, smoothing="count-interpolated").tune(test)
    lines = [*map(" ".join, test), "a zz never"]
    for smoothing in EXPORTABLE:
        lm = store.model(order=order, smoothing=smoothing)
        peer = load_in_kenlm(lm)
        for bos in True, False:
            ours = [score.log10_prob for score in lm.score_many(lines, bos=bos)]
            assert ours == approx([peer.score(line, bos=bos) for line in lines], abs=1e-4)


@given(sentences, contexts, st.sampled_from([[1, 1, 2], [1, 2, 3], [2], [1, 99]]))
def test_pruned_exports_sum_to_one(train, context, min_count):
    store = build(train, tokenizer="whitespace")
    store.model(smoothing="count-interpolated").tune(train)
    bos = context[:1] == ["<s>"]
    words = [word for word in context if word != "<s>"]
    for smoothing in EXPORTABLE:
        lm = store.model(smoothing=smoothing)
        peer = load_in_kenlm(lm, min_count=min_count)
        scores = [
            list(peer.full_scores(" ".join([*words, w]), bos, False))[-1] for w in lm.vocabulary()
        ]
        assert math.fsum(10**score for score, _, _ in scores) == approx(1, abs=1e-5)


def test_pruning_keeps_the_survivors_probabilities(store):
    cli("export", "s.db", "lm.arpa.gz", "--format", "arpa", "--min-count", "1,2,2")
    text = gzip.decompress(Path("lm.arpa.gz").read_bytes()).decode()
    assert "ngram 1=10\nngram 2=3\nngram 3=1\n" in text
    (line,) = [line for line in text.split("\n") if "\t<s> the cat" in line]
    assert 10 ** float(line.split("\t")[0]) == approx(store.model().prob("cat", "<s> the"))


def test_a_refused_export_leaves_the_old_file(store):
    write("lm.arpa", "old")
    assert "choose from" in cli("export", "s.db", "lm.arpa", "-s", "laplace", code=1)
    assert "until it is tuned" in cli(
        "export", "s.db", "lm.arpa", "-s", "count-interpolated", code=1
    )
    assert "must not fall" in cli("export", "s.db", "lm.arpa", "--min-count", "1,3,2", code=1)
    assert [path.read_text() for path in Path().glob("*.arpa")] == ["old"]
    cli("export", "s.db", "lm.arpa")
    assert "probabilities, not counts" in cli("ingest", "new.db", "lm.arpa", code=1)


@given(sentences, st.integers(1, 3), st.sampled_from(["", ".gz", ".bz2", ".xz", ".zst"]))
def test_counts_make_the_round_trip(texts, order, compression):
    store = build(texts, order=order)
    copy = ngramdb.open_or_create(new_path())
    store.model().export(path := new_path(f"lm.counts{compression}"), "counts")
    copy.ingest(path, memory="2K")
    assert counts(copy) == counts(store) and copy.check().ok
    for smoothing in UNTUNED:
        ours, theirs = (s.model(smoothing=smoothing).score("a b a t") for s in (store, copy))
        assert ours == theirs
    copy.remove(path)
    assert not counts(copy) and copy.check().ok


def test_exports_do_not_depend_on_history():
    first, second = build(["b a", "c c c"]), build(["z z", "c c c"])
    second.add(["b a"], name="kept")
    second.add(["c c c"], name="too")
    second.remove(next(s.name for s in second.sources() if s.name.startswith("unnamed")))
    for format in "arpa", "counts", "vocab":
        first.model().export("first", format)
        second.model().export("second", format)
        assert Path("first").read_text() == Path("second").read_text()
    assert Path("first").read_text() == "</s>\n<unk>\na\nb\nc\n"


def test_counts_above_32_bits_make_the_round_trip():
    big = 2**40
    store = ingested(f"<s>\t9\na\t{big}\na\t{big}\nb\t3\na a\t{big}\na b\t3\n", "big.counts")
    store.model().export("out.counts")
    copy = ingested(Path("out.counts").read_bytes(), "copy.counts")
    assert copy.model().count("a") == 2 * big and copy.check().ok
    for preload in False, True:
        assert copy.model(smoothing="mle", preload=preload).prob("b", "a") == 3 / (big + 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\t1\nb\n", "line 2"),
        ("a\t1\nb\t-2\n", "line 2"),
        ("a\t1.5\n", "whole number"),
        ("a <s>\t1\n", "<s> may only begin"),
        (f"a\t{2**63}\n", "limit"),
        ("red\t1990\t5\t2\n", "--format google-books"),
    ],
)
def test_a_bad_count_file_is_refused(content, message):
    assert message in cli("ingest", "s.db", write("bad.counts", content), code=1)
    assert not Path("s.db").exists()


def test_sentences_shorter_than_the_order_make_the_round_trip():
    store = build(["a", "b c"], order=5)
    store.model().export("out.counts")
    copy = ingested(Path("out.counts").read_bytes(), "in.counts", {"order": 5})
    assert counts(copy) == counts(store) and copy.check().ok


def test_text_may_quote_an_arpa_header():
    assert ingested("It starts so:\n\\data\\\nngram 1=5\n").model().count("starts") == 1


def test_a_count_file_must_have_the_stores_order(store):
    assert "store's order is 3" in cli("ingest", "s.db", write("a.counts", "a\t1\n"), code=1)
