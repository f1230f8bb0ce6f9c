"""Generating text by sampling from a model."""

from collections import Counter

import pytest
from helpers import UNTUNED, build, cli, cli_json, ingested

import ngramdb

CHI_SQUARED_LIMIT = 24.32  # 7 degrees of freedom, p = 0.001


@pytest.mark.parametrize("smoothing", ["kneser-ney", "laplace", "good-turing", "interpolated"])
@pytest.mark.parametrize("temperature", [1, 2])
def test_sampled_words_follow_the_models_probabilities(store, smoothing, temperature):
    lm = store.model(smoothing=smoothing)
    samples = lm.generate(4000, prompt="the", max_tokens=2, seed=1, temperature=temperature)
    seen = Counter([*sample.tokens, "</s>"][1] for sample in samples)
    weights = {
        w: lm.prob(w, "<s> the") ** (1 / temperature) for w in lm.vocabulary() if w != "<unk>"
    }
    expected = {word: 4000 * weight / sum(weights.values()) for word, weight in weights.items()}
    assert len(expected) == 8
    assert sum((seen[word] - n) ** 2 / n for word, n in expected.items()) < CHI_SQUARED_LIMIT


@pytest.mark.parametrize("smoothing", UNTUNED)
def test_the_same_seed_and_counts_give_the_same_text(smoothing):
    first, second = build(["a b c", "c d", "e e"]), build(["e e"])
    second.add(["c d", "a b c"])
    texts = [
        store.model(smoothing=smoothing, preload=preload).generate(20, seed=seed, top_k=3)
        for store, seed, preload in [(first, 1, False), (second, 1, True), (first, 2, False)]
    ]
    assert texts[0] == texts[1] != texts[2]


def test_sampling_options_narrow_the_choice_of_words_and_lengths(store):
    def first_words(**options):
        return {s.tokens[0] for s in store.model().generate(300, seed=0, max_tokens=1, **options)}

    assert len(first_words()) == 7
    assert first_words(top_k=2) == {"the", "a"}
    assert (
        first_words(top_p=0.3)
        == first_words(temperature=0)
        == first_words(temperature=1e-4)
        == {"the"}
    )
    samples = store.model(smoothing="mle").generate(50, seed=0, min_tokens=5, max_tokens=6)
    assert {len(sample.tokens) for sample in samples} <= {5, 6}


def test_novel_samples_are_not_training_sentences(store):
    samples = store.model(smoothing="mle", order=2).generate(30, seed=0, novel=True)
    assert {s.text for s in samples} <= {
        "the dog ran",
        "the dog ran home",
        "the cat ran home",
        "a dog sat",
        "a dog ran",
    }
    stuck = build(["a b"], tokenizer="chars")
    assert "no novel sentence" in cli("generate", stuck.path, "--novel", "-s", "mle", code=1)
    with pytest.raises(ngramdb.ModelError, match="count file"):
        ingested("a\t1\n", "a.counts").model().generate(novel=True)


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ('"Well," she said (twice): it\'s $3.50, a well-known price!', "words"),
        ("你好，世界。", "words"),
        ("two words", "chars"),
    ],
)
def test_text_is_joined_as_a_person_would(text, tokenizer):
    store = build([text], tokenizer=tokenizer, order=5)
    assert cli_json("generate", store.path, "-s", "mle")[0]["text"] == text


@pytest.mark.parametrize(
    "option", ["-n0", "--top-k=0", "--top-p=2", "--temperature=-1", "--min-tokens=200"]
)
def test_options_out_of_range_are_refused(store, option):
    assert "must be" in cli("generate", "s.db", option, code=1)
