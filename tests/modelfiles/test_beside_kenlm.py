"""Reading and writing model files, compared with the real KenLM."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import ARPA, build, cli, use_loops, write
from judging import build_with_kenlm, flat_scores, scores_word_by_word
from pytest import approx

import ngramdb
from ngramdb.compat import kenlm as stand_in
from ngramdb.modelfiles.kenlm_probing import ProbingFormat


@pytest.mark.parametrize("pruning", [[], ["--prune", 0, 1]], ids=["whole", "pruned"])
@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_kenlms_files_give_kenlms_scores(kenlm, treebank, order, pruning):
    build_with_kenlm(treebank["valid"], "-o", order, *pruning)
    real = kenlm.Model("k.bin")
    lines = [*treebank["test"][:200], "<unk> <UNK> é a\xa0b"]
    expected = flat_scores(real, lines)
    store = ngramdb.open_or_create("s.db")
    store.import_arpa("k.arpa")
    for path in "k.arpa", "k.bin":
        ours = stand_in.Model(path)
        assert flat_scores(ours, lines) == approx(expected, abs=1e-4)
        assert flat_scores(ours, lines, bos=False) == approx(
            flat_scores(real, lines, bos=False), abs=1e-4
        )
        assert scores_word_by_word(stand_in, ours, lines) == approx(expected[:, 0], abs=1e-4)
    for lm in ngramdb.load("k.arpa"), ngramdb.load("k.bin"), store.model():
        scores = [t for score in lm.score_many(lines, per_token=True) for t in score.per_token]
        figures = [(t.log10_prob, t.matched, t.oov or t.token == "<unk>") for t in scores]
        assert np.array(figures) == approx(expected, abs=1e-4)
        for bos, eos in (True, True), (False, False):
            totals = [score.log10_prob for score in lm.score_many(lines, bos=bos, eos=eos)]
            assert totals == approx([real.score(line, bos, eos) for line in lines], abs=1e-3)


@pytest.mark.parametrize(
    ("order", "options"),
    [
        (1, {}),
        (2, {}),
        (3, {"memory": "1M"}),
        (5, {}),
        (4, {"max_ngrams": 20_000}),
        (3, {"max_ngrams": 6_100}),
    ],
)
def test_kenlm_reads_our_binary_as_it_reads_our_arpa_file(kenlm, treebank, order, options):
    lm = build(treebank["valid"], tokenizer="verbatim", order=order).model()
    lines = treebank["test"][:300]
    lm.export("o.arpa", **options)
    lm.export("o.bin", "kenlm", **options)
    text, binary = kenlm.Model("o.arpa"), kenlm.Model("o.bin")
    expected = flat_scores(text, lines)
    assert flat_scores(binary, lines) == approx(expected, abs=1e-5)
    assert scores_word_by_word(kenlm, binary, lines) == approx(expected[:, 0], abs=1e-5)
    assert flat_scores(stand_in.Model("o.bin"), lines) == approx(expected, abs=1e-5)
    query = subprocess.run(
        ["query", "-v", "summary", "o.bin"],
        input="\n".join(lines) + "\n",
        text=True,
        capture_output=True,
    )
    assert float(re.search(r"including OOVs:\s+(\S+)", query.stdout)[1]) == approx(
        10 ** -expected[:, 0].mean(), rel=1e-4
    )


def test_our_binary_has_the_size_and_flags_of_kenlms(kenlm, treebank):
    lm = build(treebank["valid"], tokenizer="verbatim").model()
    lm.export("o.arpa", max_ngrams=30_000)
    lm.export("o.bin", "kenlm", max_ngrams=30_000)
    subprocess.run(["build_binary", "o.arpa", "k.bin"], check=True, capture_output=True)
    assert os.path.getsize("o.bin") == os.path.getsize("k.bin")
    ours, theirs = (
        np.sort(ProbingFormat().open_tables(path).orders[1], order="key")
        for path in ("o.bin", "k.bin")
    )
    for column in "prob", "backoff":
        assert (np.signbit(ours[column]) == np.signbit(theirs[column])).all()


def test_a_binary_without_words_cannot_predict(kenlm):
    write("a.arpa", ARPA)
    subprocess.run(["build_binary", "-v", "a.arpa", "v.bin"], check=True, capture_output=True)
    assert ngramdb.load("v.bin").prob("fox", "red") == approx(0.8)
    assert "without its words" in cli("predict", "v.bin", code=1)


def build_binary(arpa, *options):
    """Build `k.bin` from an ARPA file's text or bytes."""
    command = ["build_binary", *map(str, options), write("k.arpa", arpa), "k.bin"]
    subprocess.run(command, check=True, capture_output=True)


def assert_scores_as_kenlm(kenlm, lines):
    """Assert that `k.bin` gives KenLM's scores, by the word, by the n-gram and in bulk."""
    real, lm = kenlm.Model("k.bin"), ngramdb.load("k.bin")
    expected = flat_scores(real, lines)
    assert flat_scores(stand_in.Model("k.bin"), lines) == approx(expected, abs=1e-4)
    for per_token in False, True:
        totals = [score.log10_prob for score in lm.score_many(lines, per_token=per_token)]
        assert totals == approx([real.score(line) for line in lines], abs=1e-3)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_nearly_full_table(kenlm, treebank, compiled, monkeypatch):
    use_loops(monkeypatch, compiled)
    build_with_kenlm(treebank["valid"], "-o", 3)
    build_binary(Path("k.arpa").read_bytes(), "-p", 1.0001)
    assert_scores_as_kenlm(kenlm, treebank["test"][:20])


def without(word):
    """Return the sample model without the n-grams that hold a word."""
    sections = [
        [line for line in part.splitlines()[1:] if line and word not in line.split()]
        for part in ARPA.split("\n\n")[1:4]
    ]
    numbered = list(enumerate(sections, 1))
    header = "".join(f"ngram {n}={len(lines)}\n" for n, lines in numbered)
    body = "".join("\n".join([f"\n\\{n}-grams:", *lines, ""]) for n, lines in numbered)
    return f"\\data\\\n{header}{body}\n\\end\\\n"


@pytest.mark.parametrize(
    ("arpa", "options"),
    [
        (without("<s>").replace("<unk>\t0", "<unk>\t-0.2"), ["-s"]),
        (without("</s>"), ["-s"]),
        (without("<unk>"), []),
        (ARPA.replace("1=5", "1=6").replace("-99\t", "-2\t<UNK>\t-0.1\n-99\t"), []),
        (ARPA.replace("-0.09691001", "-999"), []),
        (ARPA, ["-p", 2000]),
    ],
    ids=["no <s>", "no </s>", "no <unk>", "two <unk>s", "a tiny probability", "much space"],
)
def test_unusual_binaries(kenlm, arpa, options):
    build_binary(arpa, *options)
    assert_scores_as_kenlm(kenlm, ["red fox", "fox zebra red", "<UNK> fox <unk>"])
    assert ngramdb.load("k.bin").vocabulary() == ["</s>", "<unk>", "fox", "red"]


def test_a_binary_may_hold_words_that_are_not_utf8(kenlm):
    build_binary(ARPA.replace("red", "réd").encode("latin-1"))
    ours, real, lines = stand_in.Model("k.bin"), kenlm.Model("k.bin"), [b"r\xe9d fox r\xe8d"]
    assert flat_scores(ours, lines) == approx(flat_scores(real, lines), abs=1e-5)
    assert b"r\xe9d" in ours and b"r\xe8d" not in ours


def equal_states(module, model, lines):
    """Return, for the state after each word, the number of the first state that equals it."""
    firsts, numbers = {}, []
    for line in lines:
        state = module.State()
        model.BeginSentenceWrite(state)
        for word in [*line.split(), "</s>"]:
            before, state = state, module.State()
            model.BaseScore(before, word, state)
            numbers.append(firsts.setdefault(state, len(numbers)))
    return numbers


@pytest.mark.parametrize("limits", [{}, {"max_ngrams": 4000}])
def test_the_same_states_are_equal(kenlm, treebank, limits):
    store = build(treebank["valid"][:400], tokenizer="verbatim", order=4)
    store.model().export("o.arpa", **limits)
    store.model().export("o.bin", "kenlm", **limits)
    lines = [*treebank["test"][:60], *treebank["valid"][:30]]
    expected = equal_states(kenlm, kenlm.Model("o.arpa"), lines)
    for path in "o.arpa", "o.bin", *([] if limits else [store.path]):
        assert equal_states(stand_in, stand_in.Model(path), lines) == expected


@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell", "interpolated"])
def test_a_store_scores_markers_and_bytes_as_its_export_does(kenlm, smoothing):
    store = build(["a b c", "b a \ufffd", "a b a"], tokenizer="verbatim")
    options = {"smoothing": smoothing}
    if smoothing == "interpolated":
        options |= {"lambdas": [0.2, 0.3, 0.4], "uniform_weight": 0.1}
    store.model(**options).export("o.arpa")
    lines = ["a b <s> a b", "<s> a </s> <s> b a </s>", "a zz b a", b"b a \xff b"]
    expected = flat_scores(kenlm.Model("o.arpa"), lines)
    for ours in stand_in.Model(store.path, **options), stand_in.Model("o.arpa"):
        assert flat_scores(ours, lines) == approx(expected, abs=1e-4)


@pytest.mark.parametrize("preload", [False, True])
def test_an_imported_model_keeps_its_weights_for_markers(kenlm, preload):
    write("a.arpa", ARPA.replace("</s>\t0", "</s>\t-0.4").replace("-99\t", "-1.5\t"))
    ngramdb.open_or_create("s.db").import_arpa("a.arpa")
    lines = ["red <s> red fox </s> red", "</s> <s>"]
    expected = flat_scores(kenlm.Model("a.arpa"), lines)
    assert flat_scores(stand_in.Model("s.db", preload=preload), lines) == approx(expected, abs=1e-4)
