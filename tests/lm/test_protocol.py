"""A model that the product has never heard of gets every query, and mixes with a counted one."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from helpers import build
from pytest import approx

import ngramdb
from ngramdb.db.database import Database
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import StoredModel
from ngramdb.text.symbols import START_ID, STOP_ID
from ngramdb.text.tokenizer import Whitespace
from ngramdb.text.vocabulary import WordList


class Alphabet(LanguageModel):
    """After a letter comes the next, with 0.6, and after `c` the end. The rest share 0.4."""

    order, tokenizer, vocabulary = 2, Whitespace(), WordList("abc")

    def probabilities(self, windows):
        chain = [START_ID, *self.vocabulary.encode("abc"), STOP_ID]
        expected = np.zeros(max(chain) + 1, int)
        expected[chain[:-1]] = chain[1:]
        wanted = expected[windows[0]] if len(windows) > 1 else np.zeros(windows.shape[1])
        hit = windows[-1] == wanted
        return np.where(hit, 0.6, np.where(wanted, 0.1, 0.2)), 1 + hit


class InMemory(ModelHandle):
    def __init__(self, model):
        self.model = model

    def open(self):
        return nullcontext(self.model)

    version = info = contents = guard = None  # the tests ask only for probabilities


@pytest.fixture
def toy():
    return ngramdb.Model(InMemory(Alphabet()))


def test_it_scores(toy):
    assert [toy.prob("b", "a"), toy.prob("a", "a"), toy.prob("a")] == [0.6, 0.1, 0.2]
    score = toy.score("a b zz", per_token=True)
    assert score.log10_prob == approx(math.log10(0.6 * 0.6 * 0.1 * 0.2))
    assert [(t.matched, t.oov) for t in score.per_token] == [(2, 0), (2, 0), (1, 1), (1, 0)]
    assert toy.perplexity(["a b c"] * 3).perplexity == approx(1 / 0.6)
    assert list(toy.filter(["c b a", "a b c"], 2)) == ["a b c"]


def test_it_predicts_and_generates(toy):
    assert toy.predict("a", 2) == [ngramdb.Prediction("b", 0.6), ngramdb.Prediction("</s>", 0.1)]
    assert toy.generate(temperature=0)[0].text == "a b c"
    assert toy.vocabulary() == ["</s>", "<unk>", "a", "b", "c"]


def test_it_adapts_to_a_document(toy):
    adapting = toy.adapting()
    assert adapting.prob("a", "a a a a a") > toy.prob("a", "a a a a a")
    assert math.fsum(adapting.prob(word, "a a a") for word in toy.vocabulary()) == approx(1)
    assert adapting.score("a a a a a").log10_prob > toy.score("a a a a a").log10_prob


def test_what_needs_counts_is_refused(toy):
    with pytest.raises(ngramdb.ModelError, match="counts"):
        toy.count("a")


def test_it_mixes_with_a_counted_model():
    others = [f"w{n}" for n in range(100)]
    store = build(["a x", "a b x", *others], tokenizer="whitespace")
    counted = store.model()
    with StoredModel(Database(store.path), ModelSpec()).open() as model:
        union = WordList([*"abc", *counted.vocabulary()])
        mixture = Mixture([Alphabet(), model], [0.25, 0.75], union)
        lm = ngramdb.Model(InMemory(mixture))
        words = lm.vocabulary()
        assert (lm.order, words) == (3, sorted(["</s>", "<unk>", *"abcx", *others]))
        assert lm.prob("b", "<s> a") == approx(0.25 * 0.6 + 0.75 * counted.prob("b", "<s> a"))
        # Each shares what it gives to <unk> with the words that only the other knows.
        assert lm.prob("x", "a") == approx(0.25 * 0.1 / 102 + 0.75 * counted.prob("x", "a"))
        assert lm.prob("c", "b") == approx(0.25 * 0.6 + 0.75 * counted.prob("<unk>", "b") / 2)
        for context in "<s>", "<s> a", "x c", "zz":
            probs = {word: lm.prob(word, context) for word in words}
            assert math.fsum(probs.values()) == approx(1)
            best = sorted(probs.keys() - {"<unk>"}, key=lambda word: (-probs[word], word))
            assert [each.token for each in lm.predict(context, 5)] == best[:5]
        assert lm.generate(prompt="a b", temperature=0)[0].text == "a b x"
