"""Limiting an export to a lexicon, and respelling its words."""

import math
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
    unigrams = {"<unk>": 0.05, "read": 0.05, "<s>": 0, "</s>": 0.2, "red": 0.4}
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
    upper.export("o.arpa", vocab=["cat", "the", "SAT"])
    assert 'case="lower" would match 2' in caplog.text


def test_two_words_never_become_one():
    lm = build(["US troops told us"]).model()
    with pytest.raises(ngramdb.ModelError, match="US and us"):
        lm.export("o.arpa", case="lower")
    assert not Path("o.arpa").exists()
    lm.export("o.arpa", case="lower", vocab=["troops"])
