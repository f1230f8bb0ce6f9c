"""Small inputs of the kinds that have broken other n-gram tools."""

import math
import multiprocessing
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import SMOOTHED, UNTUNED, build, cli, cli_json, counts, ingested, run, write
from pytest import approx

import ngramdb


def total(lm, context):
    return math.fsum(lm.prob(word, context) for word in lm.vocabulary())


def through_arpa(lm, words):
    kenlm = pytest.importorskip("kenlm")
    lm.export("lm.arpa")
    return kenlm.Model("lm.arpa").score(" ".join(words))


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
@pytest.mark.parametrize("lines", [["red fox"] * 2, ["a b", "b a", "a a", "b b"]])
def test_discounts_that_cannot_be_estimated(lines, tokenizer):
    store = build(lines, tokenizer=tokenizer)
    for _, *context in counts(store):
        assert total(store.model(), context) == approx(1)


def test_a_negative_discount_falls_back_at_that_order_alone():
    lines = ["a", *["b"] * 2, *[*"cdef"] * 3]
    assert "fallback" in cli("info", build(lines, order=1).path)
    # Bigram counts of 1, 2 and 3 give discounts, but every word has one left neighbour.
    lines = ["a", "g", "h", "b", "b", "c", "c", "c"]
    assert [d.fallback for d in build(lines, order=2).info().models[0].discounts] == [True, False]


def test_the_last_line_does_not_matter():
    lines = ["a b", "b c a", "a q", "q z", "q z"]
    first, second = build(lines).model(), build(lines[::-1]).model()
    assert list(first.score_many(lines)) == list(second.score_many(lines))


def test_markers_in_the_text():
    lm = build(["we <unk> home", "use <s> tag"]).model()
    assert [lm.count(ngram) for ngram in ("<unk>", "we home", "use tag")] == [1, 0, 0]
    assert counts(build("<s> a b </s>")) == counts(build("a b"))


def test_no_final_newline():
    assert counts(ingested("one two")) == counts(ingested("one two\n"))


@pytest.mark.parametrize("prior", ["documents", "uniform"])
def test_the_smallest_class_does_not_win(prior):
    chance = random.Random(0)
    common = [f"word{n}" for n in range(200)]
    store = build(
        [chance.sample([*chance.choices(common, k=7), f"item{n}"], 8) for n in range(1000)]
    )
    store.add("hi", model="tiny")
    assert store.classify("item3 item500 item77", prior=prior).label == "default"


@pytest.mark.parametrize("smoothing", SMOOTHED)
def test_an_unseen_word_has_a_finite_perplexity(smoothing):
    assert build("we sail").model(smoothing=smoothing).perplexity("we row").perplexity < math.inf


@pytest.mark.parametrize("smoothing", SMOOTHED[2:])
def test_an_unseen_context_takes_the_lower_order(smoothing):
    lm = build("x y z").model(smoothing=smoothing)
    assert lm.prob("y", "z x") == lm.prob("y", "x") > 0


@pytest.mark.parametrize("smoothing", SMOOTHED)
def test_probabilities_do_not_pass_one(smoothing):
    lm = build("a a a b").model(smoothing=smoothing)
    assert [total(lm, "b"), total(lm, "unseen")] == approx([1, 1])


def test_kneser_neys_unigram_counts_variety():
    lm = build(["los angeles"] * 5 + ["a cup", "my cup", "the cup"]).model()
    assert lm.prob("cup", "unseen") > lm.prob("angeles", "unseen")


@pytest.mark.parametrize("line", ["p q r s", "k k k k m"])
def test_good_turing_keeps_seen_words(line):
    lm = build(line).model(smoothing="good-turing")
    assert min(lm.prob(word, h) for word in lm.vocabulary() for h in ["", *line.split()]) > 0


def test_a_string_is_text_and_not_letters():
    lm = build("the one line").model(smoothing="mle")
    assert lm.prob("one", "the") == 1 and lm.count("t") == 0
    assert [score.text for score in lm.score_many("one line")] == ["one line"]


@pytest.mark.parametrize("smoothing", ["add-delta", "interpolated", "kneser-ney"])
def test_tuning_on_a_generator(store, smoothing):
    lm = store.model(smoothing=smoothing)
    lines = ["the cat ran home", "a bird sat"]
    assert lm.tune(iter(lines)).parameters == lm.tune(lines).parameters


@pytest.mark.parametrize("content", ["", "\n \n\r\n"])
def test_nothing_to_learn_from(content):
    assert b"no text to learn from" in run("ingest", "s.db", write("a.txt", content)).stderr
    for query in ["prob", "a"], ["score", "a"], ["predict"], ["generate"], ["export", "x.arpa"]:
        assert "'default' is empty" in cli(query[0], "s.db", *query[1:], code=1)


@pytest.mark.parametrize("smoothing", UNTUNED)
@pytest.mark.parametrize("prompt", ["go", "unseen", "<s> go <unk>"])
def test_markers_do_not_leak(prompt, smoothing):
    lm = build(["go <unk> home now", "we go"], order=4).model(smoothing=smoothing)
    for sample in lm.generate(30, prompt=prompt, seed=0):
        assert sample.text.startswith(("go", "unseen"))
        assert "<" not in sample.text


def test_new_words_after_the_first_ingest():
    store = build("old words")
    store.add("new words")
    assert store.model().score("new old") == build(["old words", "new words"]).model().score(
        "new old"
    )


@pytest.mark.parametrize("word", ["o'clock", "50%", "a_b", "[x*"])
def test_tokens_are_not_sql(word):
    store = build("other", tokenizer="whitespace")
    store.add([word, "50x", "axb", "x"], model=word)
    assert cli_json("count", store.path, word, "-m", word) == [{"count": 1}]
    assert [
        row["token"] for row in cli_json("predict", store.path, "--prefix", word, "-m", word)
    ] == [word]


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
def test_odd_white_space_in_an_arpa_file(tokenizer):
    text = "a\xa0b\u3000c\x0bd e"
    store = build(text, tokenizer=tokenizer)
    lm = store.model()
    assert through_arpa(lm, store.tokenize(text)) == approx(lm.score(text).log10_prob, abs=1e-5)


def test_the_locale_does_not_matter():
    c_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run("ingest", "s.db", write("ñ.txt", "niño"), "-m", "año", env=c_locale)
    run("ingest", "s.db", "-", "-m", "año", input="niño".encode(), env=c_locale)
    assert run("count", "s.db", "niño", "-m", "año", env=c_locale).stdout == b"2\n"
    assert "niño".encode() in run("top", "s.db", env=c_locale).stdout
    assert cli_json("ingest", "s.db", "ñ.txt", "-m", "año")[0]["unchanged"] == 1


def test_order_one():
    cli("ingest", "s.db", text := write("a.txt", "a b a\nb c\n"), "--order", 1)
    cli("ingest", "s.db", write("b.txt", "x y"), "-m", "other")
    assert cli_json("predict", "s.db", "b", "-k", 1, "-s", "mle") == [
        {"token": "</s>", "prob": 2 / 7}
    ]
    assert cli_json("classify", "s.db", "x")[0]["label"] == "other"
    for command, *arguments in [
        ["top"], ["prob", "a", "--context", "b", "--explain"],
        ["score", "a", "--per-token"], ["generate", "--novel"],
        ["compare", text], ["tune", text], ["export", "lm.arpa"], ["remove", text], ["check"],
    ]:  # fmt: skip
        assert cli(command, "s.db", *arguments)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_model_goes_to_workers(store, method):
    lm, lines = store.model(), ["the cat sat", "a bird"]
    expected = list(map(lm.score, lines))
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(lm.score, lines) == expected


def test_two_writers_and_a_reader(store):
    with ThreadPoolExecutor(2) as threads:
        writers = [threads.submit(run, "ingest", "s.db", "-", input=b"turn\n" * 9999) for _ in "ab"]
        while not all(writer.done() for writer in writers):
            assert store.model().count("turn") % 9999 == 0
    assert all(writer.result() for writer in writers)
    assert store.model().count("turn") == 2 * 9999


def test_an_export_keeps_the_score_of_an_oov(store):
    lm, words = store.model(), ["the", "zebra", "sat"]
    assert through_arpa(lm, words) == approx(lm.score(words).log10_prob, abs=1e-5)


def test_oovs_leave_both_the_sum_and_n():
    lm = build("a b").model()
    result = lm.perplexity("a zz zz zz")
    assert (result.tokens, result.oovs) == (5, 3)
    known = lm.prob("a", "<s>") * lm.prob("</s>", "zz zz")
    assert result.perplexity_without_oovs == approx(known**-0.5)
    assert lm.score("a zz zz zz").perplexity_without_oovs == approx(known**-0.5)


def test_a_model_with_only_an_end_says_so():
    with pytest.raises(ngramdb.ModelError, match="no words"):
        build("<unk>").model().generate()
