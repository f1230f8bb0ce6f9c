"""Reading and writing model files, compared with the real KenLM."""

import os
import re
import subprocess

import numpy as np
import pytest
from helpers import ARPA, build, cli, write
from pytest import approx

import ngramdb
from ngramdb.compat import kenlm as stand_in
from ngramdb.finished.formats.probing import ProbingFormat


def build_with_kenlm(lines, *options):
    """Build `k.arpa` and `k.bin` from the lines with KenLM's programs. Options go to lmplz."""
    text = "\n".join(lines) + "\n"
    command = ["lmplz", "-S", "100M", "-T", ".", "--arpa", "k.arpa", *map(str, options)]
    subprocess.run(command, input=text.encode(), check=True, capture_output=True)
    subprocess.run(["build_binary", "k.arpa", "k.bin"], check=True, capture_output=True)


def flat_scores(model, lines, **markers):
    """Return an array with a row for each token: log10 probability, n-gram length, OOV flag."""
    return np.array([each for line in lines for each in model.full_scores(line, **markers)])


def scores_word_by_word(module, model, lines):
    """Return each token's log10 probability, found by passing states through `BaseScore`."""
    scores = []
    for line in lines:
        state = module.State()
        model.BeginSentenceWrite(state)
        for word in [*re.findall(r"\S+", line, re.ASCII), "</s>"]:
            after = module.State()
            scores.append(model.BaseScore(state, word, after))
            state = after
    return np.array(scores)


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


def test_a_trie_is_refused_and_a_binary_without_words_cannot_predict(kenlm):
    write("a.arpa", ARPA)
    subprocess.run(["build_binary", "trie", "a.arpa", "t.bin"], check=True, capture_output=True)
    assert "KenLM trie" in cli("score", "t.bin", "a", code=1)
    subprocess.run(["build_binary", "-v", "a.arpa", "v.bin"], check=True, capture_output=True)
    assert ngramdb.load("v.bin").prob("fox", "red") == approx(0.8)
    assert "without its words" in cli("predict", "v.bin", code=1)
