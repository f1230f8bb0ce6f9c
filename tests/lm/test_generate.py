"""Generating text by sampling from a model."""

import random
from collections import Counter
from pathlib import Path

import pytest
from helpers import UNTUNED, arpa_of, build, cli, cli_json, ingested, run
from reference import Arpa, Reference
from scipy.stats import chi2

import ngramdb

DRAWS = 1500
SHAPES = [
    {},
    {"temperature": 0.6},
    {"temperature": 2.5},
    {"top_k": 4},
    {"top_p": 0.83},
    {"temperature": 1.7, "top_k": 16, "top_p": 0.92},
]


def random_lines(seed, letters, lines):
    """Return lines of words with Zipf's frequencies, many of which tie."""
    chance, weights = random.Random(seed), [n**-1.3 for n in range(1, len(letters) + 1)]
    return [
        " ".join(chance.choices(letters, weights, k=chance.randint(2, 5))) for _ in range(lines)
    ]


LINES, OTHERS = random_lines(0, "abzyxwvutsrqponmlk", 40), random_lines(1, "bcadefgh", 20)


def reference(lines, vocabulary=None):
    return Reference([line.split() for line in lines], 3, vocabulary)


def shaped(probs, temperature=1, top_k=None, top_p=None):
    """Return the distribution that some options make of a model's, with ties in text order."""
    words = sorted(probs.keys() - {"<unk>"}, key=lambda word: (-round(probs[word], 12), word))
    weights = {word: probs[word] ** (1 / temperature) for word in words[:top_k] if probs[word]}
    kept, needed = {}, top_p * sum(weights.values()) if top_p else float("inf")
    for word, weight in weights.items():
        if sum(kept.values()) < needed:
            kept[word] = weight
    return {word: weight / sum(kept.values()) for word, weight in kept.items()}


def drawn(lm, prompt, **shape):
    """Return how often each token is drawn after a prompt."""
    size = len(prompt.split())
    samples = lm.generate(DRAWS, prompt=prompt, max_tokens=size + 1, seed=1, **shape)
    return Counter([*sample.tokens, "</s>"][size] for sample in samples)


def p_value(seen, probs):
    """Return the p-value of Pearson's test, in which the rarest tokens are pooled."""
    if not seen.keys() <= probs.keys():
        return 0.0
    cells = [[0, 0]]
    for word in sorted(probs, key=probs.get):
        if cells[-1][1] >= 5:
            cells.append([0, 0])
        cells[-1][0] += seen[word]
        cells[-1][1] += DRAWS * probs[word]
    return chi2.sf(sum((n - mean) ** 2 / mean for n, mean in cells), max(len(cells) - 1, 1))


def assert_exact(lm, prob, prompt="b a"):
    """Check a model's draws under each shape against `prob(word, context)`."""
    probs = {word: prob(word, prompt.split()) for word in lm.vocabulary()}
    for shape in SHAPES:
        assert p_value(drawn(lm, prompt, **shape), shaped(probs, **shape)) > 1e-4, shape


@pytest.mark.parametrize("smoothing", [*UNTUNED, "count-interpolated"])
def test_draws_follow_each_estimators_distribution(smoothing):
    lm, exact = build(LINES).model(smoothing=smoothing), reference(LINES)
    fitted = {} if smoothing in UNTUNED else lm.tune(OTHERS).parameters
    assert_exact(lm, lambda word, context: exact.prob(smoothing, word, context, **fitted))


@pytest.mark.parametrize("smoothing", ["kneser-ney", "good-turing", "stupid-backoff"])
def test_draws_follow_a_mixtures_distribution(smoothing):
    store = build(LINES)
    store.add(OTHERS, model="other")
    lm = store.model(mix={"default": 0.3, "other": 0.7}, smoothing=smoothing)
    parts = [(w, reference(lines, lm.vocabulary())) for w, lines in [(0.3, LINES), (0.7, OTHERS)]]
    assert_exact(lm, lambda *query: sum(w * part.prob(smoothing, *query) for w, part in parts))


@pytest.mark.parametrize("prompt", ["x a", "zebra y"])
def test_draws_follow_a_model_files_distribution(prompt):
    path = Path(arpa_of(LINES))
    assert_exact(ngramdb.load(path), Arpa(path.read_text()).prob, prompt)


def test_an_imported_model_in_a_mixture_shares_out_its_unknown_word():
    store, path = build(OTHERS), Path(arpa_of(LINES[:4]))
    run("import", store.path, path, "-m", "given")
    lm, given = store.model(mix={"default": 0.1, "given": 0.9}), Arpa(path.read_text())
    counted, lacked = reference(OTHERS, lm.vocabulary()), {*lm.vocabulary()} - {*given.words}

    def prob(word, context):
        share = 1 / (len(lacked) + 1) if word in {*lacked, "<unk>"} else 1
        own = counted.prob("kneser-ney", word, context)
        return 0.1 * own + 0.9 * share * given.prob(word, context)

    assert_exact(lm, prob)


def test_the_test_tells_like_distributions_apart():
    lm, exact = build(LINES).model(), reference(LINES)
    seen = drawn(lm, "b a")
    for smoothing, shape in ("absolute", {}), ("kneser-ney", {"temperature": 1.3}):
        probs = {word: exact.prob(smoothing, word, ["b", "a"]) for word in lm.vocabulary()}
        assert p_value(seen, shaped(probs, **shape)) < 1e-4


@pytest.mark.parametrize("shape", [{}, {"top_k": 3}, {"temperature": 2, "top_p": 0.9}], ids=str)
@pytest.mark.parametrize("smoothing", UNTUNED)
def test_the_same_seed_and_counts_give_the_same_text(smoothing, shape):
    first, second = build(LINES), build(LINES[:-9:-1])
    second.add(LINES[-9::-1])
    texts = [
        store.model(smoothing=smoothing, preload=preload).generate(20, seed=seed, **shape)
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
