"""`ngramdb.compat.kenlm`, compared with the real kenlm module, alone and inside pyctcdecode."""

import copy
import json
import pickle
import subprocess
import sys

import pytest
from helpers import build, new_path, sentences
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from ngramdb.compat import kenlm as stand_in


def score_word_by_word(module, model, words, bos):
    """Return each word's log10 probability, n-gram length and OOV flag, in one flat list."""
    state, results = module.State(), []
    (model.BeginSentenceWrite if bos else model.NullContextWrite)(state)
    for word in words:
        after = module.State()
        full = model.BaseFullScore(state, word, after)
        assert model.BaseScore(state, word, module.State()) == full.log_prob
        results += [full.log_prob, full.ngram_length, float(full.oov)]
        state = after
    return results


@given(sentences, sentences, st.integers(2, 4), st.booleans(), st.booleans())
def test_scores_equal_those_of_the_real_module(train, test, order, bos, eos):
    kenlm = pytest.importorskip("kenlm")
    store = build(train, order=order, tokenizer="whitespace")
    store.model().export(arpa := new_path("lm.arpa"))
    ours = stand_in.Model(store.path, stand_in.Config())
    real = kenlm.Model(str(arpa))
    assert ours.order == real.order and isinstance(ours.path, type(real.path))
    for line in [*map(" ".join, test[:5]), "", " a\tzz  b ", b"a b", "a </s> a"]:
        assert ours.score(line, bos, eos) == approx(real.score(line, bos, eos), abs=1e-4)
        assert ours.perplexity(line) == approx(real.perplexity(line), rel=1e-4)
        for mine, theirs in zip(
            ours.full_scores(line, bos, eos), real.full_scores(line, bos, eos), strict=True
        ):
            assert mine == (approx(theirs[0], abs=1e-4), *theirs[1:])
    words = [*test[0], "zz", "", "a", "</s>"]
    assert score_word_by_word(stand_in, ours, words, bos) == approx(
        score_word_by_word(kenlm, real, words, bos), abs=1e-4
    )
    for word in "a", b"a", "zz", "", "<unk>", "<s>", "</s>":
        assert (word in ours) == (word in real)


def test_states_can_be_copied_compared_and_hashed(store):
    model = pickle.loads(pickle.dumps(stand_in.Model("s.db")))
    first, second = stand_in.State(), stand_in.State()
    model.BeginSentenceWrite(first)
    saved = copy.copy(first)
    assert saved == first != second
    assert len({first, second, copy.deepcopy(first)}) == 2
    for state in first, second:
        for word in "zebra", "cat":
            model.BaseScore(state, word, state)
    assert first == second != saved


def test_a_missing_file_is_an_os_error():
    with pytest.raises(OSError, match="no store"):
        stand_in.Model("missing.db")


# Run in a new process, since `install()` replaces the kenlm module for the whole process.
DECODE = """
import json, sys, numpy as np
path, unigrams, said = json.loads(sys.argv[1])
if path and path.endswith(".db"):
    import ngramdb.compat.kenlm
    ngramdb.compat.kenlm.install()
from pyctcdecode import build_ctcdecoder
labels = ["", " ", *"abcdefghijklmnopqrstuvwxyz"]
frames = np.full((2 * len(said), len(labels)), 1e-6)
frames[1::2, 0] = 1
for frame, choices in zip(frames[::2], said):
    for rank, letter in enumerate(choices):
        frame[labels.index(letter)] = 0.55 - 0.1 * rank
logits = np.log(frames / frames.sum(axis=1, keepdims=True))
print(build_ctcdecoder(labels, path, unigrams).decode(logits))
"""


def test_pyctcdecode_decodes_with_a_store_and_sees_added_text(store):
    pytest.importorskip("kenlm")
    pytest.importorskip("pyctcdecode")

    def decode(path, said):
        """Return pyctcdecode's reading of `said`, which lists each step's candidate letters."""
        arguments = json.dumps([path, store.model().vocabulary(), said])
        return subprocess.check_output([sys.executable, "-c", DECODE, arguments], text=True).strip()

    store.model().export("lm.arpa")
    said = [*"the ", "kc", *"at sa", "dt"]  # the likelier letter comes first
    assert decode(None, said) == "the kat sad"
    assert decode("s.db", said) == decode("lm.arpa", said) == "the cat sat"
    store.model().export("lm.bin", "kenlm")
    assert decode("lm.bin", said) == "the cat sat"
    said = [*"the ", "pf", *"ox sat"]
    assert decode("s.db", said) == "the pox sat"
    store.add("the fox sat")
    assert decode("s.db", said) == "the fox sat"


def test_only_ascii_white_space_separates_words(store):
    assert [oov for *_, oov in stand_in.Model("s.db").full_scores("the\xa0cat\x0bsat")] == [1, 0, 0]
