"""The loops, compiled or interpreted, and the general path give the same scores."""

import math
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ARPA, arpa_of, build, new_path, posix_only, use_loops, write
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


SCORE = """
import math, os, sys, ngramdb
if "stranger" in sys.argv:
    os.geteuid = lambda: os.getuid() + 1
if "hide" in sys.argv:
    sys.modules["numba"] = sys.modules["llvmlite"] = None
lines = int(sys.argv[1])
assert math.isclose(ngramdb.load("a.arpa").perplexity(["red fox"] * lines).perplexity,
                    0.288 ** (-1 / 3), rel_tol=1e-6)
print(*(name for name in ("llvmlite", "numba") if sys.modules.get(name)))
"""


def imports_to_score(lines, *arguments, **settings):
    """Score in a new process with its own cache, and return what it imported and what it said."""
    write("a.arpa", ARPA)
    result = subprocess.run(
        [sys.executable, "-c", SCORE, str(lines), *arguments],
        env=os.environ | {"XDG_CACHE_HOME": os.path.abspath("cache")} | settings,
        capture_output=True,
        text=True,
        check=True,
    )
    return result.stdout.split(), result.stderr


def test_numba_is_needed_only_until_the_machine_code_is_kept():
    pytest.importorskip("numba")
    assert imports_to_score(10) == ([], "")
    assert imports_to_score(10_000) == (["llvmlite", "numba"], "")
    assert imports_to_score(10_000) == (["llvmlite"], "")
    kept = min(Path("cache/ngramdb").iterdir())
    kept.write_bytes(kept.read_bytes()[:-100])
    assert imports_to_score(10_000) == (["llvmlite", "numba"], "")


def test_the_answers_are_the_same_without_numba():
    assert imports_to_score(10_000, "hide") == ([], "")


@pytest.mark.parametrize("setting", [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_NUM_THREADS": "0"}])
def test_the_answers_are_the_same_if_numba_fails(setting):
    pytest.importorskip("numba")
    assert "numba failed" in imports_to_score(10_000, **setting)[1]


def test_code_that_cannot_be_kept_is_compiled_only_for_large_jobs():
    pytest.importorskip("numba")
    write("cache", "a file in the folder's place")
    assert imports_to_score(10_000) == ([], "")
    assert imports_to_score(300_000) == (["llvmlite", "numba"], "")


@posix_only
@pytest.mark.parametrize("flaw", ["others can write", "another owner", "another's home"])
def test_a_folder_that_another_user_could_change_is_not_used(flaw):
    os.makedirs("cache/ngramdb")
    if flaw == "others can write":
        os.chmod("cache/ngramdb", 0o777)
    elif not os.geteuid():  # root, whose folders anyone may trust, can give them away
        os.chown("cache/ngramdb" if flaw == "another owner" else "cache", 12345, -1)
    pretence = "stranger" if os.geteuid() and flaw != "others can write" else ""
    assert imports_to_score(10_000, pretence) == ([], "")
    assert not os.listdir("cache/ngramdb")


def test_machine_code_follows_a_change_to_what_a_loop_calls(monkeypatch):
    use_loops(monkeypatch, True)
    source = """
from ngramdb._util.loops import inner, loop
FACTOR = {}
@inner
def scaled(number):
    return FACTOR * number + {}
@loop(microseconds=1)
def first(numbers) -> int:
    return scaled(numbers[0])
"""
    for factor, term in (2, 0), (3, 0), (3, 1):
        exec(source.format(factor, term), module := {"__name__": __name__})
        assert module["first"](np.array([10])) == 10 * factor + term
