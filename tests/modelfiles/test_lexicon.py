"""Limiting an export to a lexicon, and respelling its words."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ARPA, WORDS, build, cli, sentences, write
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

import ngramdb


def listed(path):
    """Return an ARPA file's probabilities by n-gram."""
    rows = (line.split("\t") for line in Path(path).read_text("utf-8").splitlines())
    return {row[1]: 10 ** float(row[0]) for row in rows if len(row) > 1}


def test_a_lexicon_worked_by_hand():
    write("lex.txt", "\ufeff;;; a comment\r\nred R EH D\r\nread(2)\tR EH D\r\n\r\n<UNK> SPN\r\n")
    cli("export", write("a.arpa", ARPA), "o.arpa", "--vocab", "lex.txt")
    # Without fox's 0.3, the unigrams sum to 0.7.
    unigrams = {"<UNK>": 0.05, "read": 0.05, "<s>": 0, "</s>": 0.2, "red": 0.4}
    expected = {word: p / 0.7 for word, p in unigrams.items()} | {"<s> red": 0.64}
    assert listed("o.arpa") == approx(expected, abs=1e-6)
    assert ngramdb.load("o.arpa").prob("read", "<s>") == approx(0.36 * 0.05 / 0.3)
    assert "an input" in cli("export", "a.arpa", "lex.txt", "--vocab", "lex.txt", code=1)


@given(
    sentences, sentences, st.sets(st.sampled_from([*WORDS[:9], "new"]), min_size=1), st.booleans()
)
def test_exactly_the_lexicon_is_left_and_every_context_sums_to_one(first, second, lexicon, prune):
    store = build(first)
    store.add(second, model="other")
    lm = store.model(mix=["default", "other"])
    assume(lexicon & set(lm.vocabulary()))
    lm.export("all.arpa")
    lm.export("o.arpa", vocab=lexicon, max_ngrams=len(lexicon) + 8 if prune else None)
    found, limited = listed("o.arpa"), ngramdb.load("o.arpa")
    words = lexicon | {"<unk>", "</s>"}
    assert {word for ngram in found for word in ngram.split()} == words | {"<s>"}
    for context in [], *(ngram.split()[-2:] for ngram in found):
        assert math.fsum(limited.prob(word, context) for word in words) == approx(1, abs=1e-5)
    if not prune:
        kept = (ngram for ngram in listed("all.arpa") if set(ngram.split()) <= words | {"<s>"})
        assert {ngram for ngram in found if " " in ngram} == {each for each in kept if " " in each}


def test_words_are_respelled_before_the_lexicon_applies(caplog):
    store = build(["the cat sat", "the straße"], lowercase=True)
    store.model().export("up.bin", "kenlm-trie", case="upper")
    upper = ngramdb.load("up.bin")
    assert upper.score("THE STRASSE").log10_prob == approx(
        store.model().score("the straße").log10_prob
    )
    assert (
        upper.score("the cat").oovs == 2 and "--case" not in caplog.text and "case=" in caplog.text
    )
    upper.export("o.vocab", case="lower", vocab=["cat", "owl"])
    assert Path("o.vocab").read_text().split() == ["</s>", "<unk>", "cat", "owl"]
    with pytest.raises(ngramdb.ModelError, match=r"would match 2 .* nothing of the model"):
        upper.export("o.arpa", vocab=["cat", "the"])
    with pytest.raises(ngramdb.ModelError, match=r"would match 3 .* little of the model"):
        upper.export("o.arpa", vocab=["cat", "the", "sat", "SAT"])
    upper.export("o.arpa", vocab=["cat", "the", "SAT"])
    assert 'case="lower" would match 2' in caplog.text


def test_added_words_can_be_chosen_though_the_model_has_no_unknown_word():
    closed = ARPA.replace("1=5", "1=4").replace("-1\t<unk>\t0\n", "")
    ngramdb.load(write("a.arpa", closed)).export("o.arpa", vocab=["red", "fox", "hen"])
    assert listed("o.arpa")["hen"] == approx(0.1)  # half of </s>'s 0.2, which makes the sum 1


@pytest.mark.parametrize(("unknown", "order"), [("<UNK>", 3), ("<unk>", 1), ("[unk]", 2)])
def test_kaldi_compiles_an_export_against_its_symbol_table(unknown, order):
    pytest.importorskip("kaldilm")
    words = [unknown, "the", "cat", "sat", "f(2)"]
    symbols = ["<eps>", *words, "#0", "#1", "<s>", "</s>"]
    write("words.txt", "".join(f"{word} {n}\n" for n, word in enumerate(symbols)))
    lm = build(["the cat sat", "the <unk> sat #0"], order=order, tokenizer="whitespace").model()
    lm.export("o.arpa", vocab="words.txt")
    assert {word for ngram in listed("o.arpa") for word in ngram.split()} == {*words, "<s>", "</s>"}
    kaldi = sys.executable, "-m", "kaldilm", "--read-symbol-table=words.txt", "--disambig-symbol=#0"
    compiled = subprocess.run([*kaldi, "o.arpa"], capture_output=True, text=True, check=True)
    arcs = [line.split("\t") for line in compiled.stdout.splitlines()]
    assert {symbols[int(arc[3])] for arc in arcs if len(arc) > 3} - {"<eps>"} == set(words)
    assert "skipped" not in compiled.stderr
    lm.export("o.bin", "kenlm", vocab="words.txt")
    assert ngramdb.load("o.bin").vocabulary() == ["</s>", "<unk>", *sorted(words[1:])]
    arpa, binary = (ngramdb.load(each).score("the dog sat") for each in ("o.arpa", "o.bin"))
    assert arpa.log10_prob == pytest.approx(binary.log10_prob)


def test_two_words_never_become_one():
    lm = build(["US troops told us"]).model()
    with pytest.raises(ngramdb.ModelError, match="US and us"):
        lm.export("o.arpa", case="lower")
    assert not Path("o.arpa").exists()
    lm.export("o.arpa", case="lower", vocab=["troops"])
