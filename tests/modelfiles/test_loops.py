"""The compiled loops, the numpy ones and the general path give the same scores."""

import math
import random
import subprocess
import sys

import pytest
from helpers import ARPA, arpa_of, build, new_path, use_loops, write
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import ngramdb
from ngramdb.lm.counted import CountedModel
from ngramdb.modelfiles.hashed_tables import HashedTables

_PIECES = [
    *"aab  \n\t\r\x0b\x1c\x1a\xa0\xadéİ",
    " <s> ",
    " </s> ",
    " <UNK> ",
    "A",
    "long" * 5,
    " 12345678 ",
]
texts = st.lists(
    st.lists(st.sampled_from(_PIECES), max_size=20).map("".join) | st.just(["a", "<UNK>"]),
    min_size=1,
    max_size=8,
)


@pytest.mark.parametrize("tokenizer", ["verbatim", "whitespace", "words"])
@given(texts, texts, st.integers(1, 5), st.booleans(), st.booleans())
def test_all_agree(tokenizer, train, test, order, lowercase, bos):
    store = build(["a", *train], tokenizer=tokenizer, order=order, lowercase=lowercase)
    store.model().export(path := new_path("a.bin"), "kenlm")
    expected = list(store.model().score_many(train + test, bos=bos))
    for lm, error in (store.model(preload=True), 1e-12), (ngramdb.load(path), 1e-6):
        results = []
        for compiled in False, True:
            with pytest.MonkeyPatch.context() as patch:
                use_loops(patch, compiled)
                results.append(list(lm.score_many(train + test, bos=bos)))
        assert results[0] == results[1]
        for ours, theirs in zip(results[0], expected, strict=True):
            assert (ours.tokens, ours.oovs) == (theirs.tokens, theirs.oovs)
            assert (ours.log10_prob or 0) == approx(theirs.log10_prob or 0, rel=error, abs=error)


@pytest.mark.parametrize("jobs", [1, 3])
def test_threads_and_blocks_change_nothing(jobs, monkeypatch):
    chance = random.Random(0)
    lines = [" ".join(chance.choices("abcdefg", k=chance.choice([1, 9, 900]))) for _ in range(300)]
    lm = ngramdb.load(arpa_of(lines[:50], order=4))
    expected = [lm.score(line).log10_prob for line in lines]
    monkeypatch.setattr(HashedTables, "batch_chars", 500)
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", 700)
    assert [score.log10_prob for score in lm.score_many(lines, jobs=jobs)] == expected
    for texts in lines, write("a.txt", "\n".join(lines)):
        assert lm.perplexity(texts, jobs=jobs).log10_prob == approx(math.fsum(expected), rel=1e-12)


def test_a_perplexity_is_of_one_commit(store, monkeypatch):
    monkeypatch.setattr(CountedModel, "batch_chars", 100)
    lines, lm = ["the cat sat"] * 100, store.model()
    before = lm.perplexity(lines)
    assert (
        lm.perplexity(lines, progress=lambda _: store.add("the the"))
        == before
        != lm.perplexity(lines)
    )


def test_without_numba():
    script = (
        "import sys, ngramdb; sys.modules['numba'] = None\n"
        "print(ngramdb.load(sys.argv[1]).perplexity(['red fox'] * 500_000).perplexity)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, write("a.arpa", ARPA)])
    assert float(output) == approx(0.288 ** (-1 / 3))
