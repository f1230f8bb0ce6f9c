"""Small inputs of the kinds that have broken other n-gram tools."""

import math
import multiprocessing
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import (
    SMOOTHED,
    UNTUNED,
    build,
    cli,
    cli_json,
    counts,
    ingested,
    posix_only,
    run,
    write,
)
from pytest import approx

import ngramdb


def total_probability(lm, context):
    """Return the sum of every word's probability after a context."""
    return math.fsum(lm.prob(word, context) for word in lm.vocabulary())


def score_in_kenlm(lm, words):
    """Export a model as an ARPA file, and return the real kenlm module's score of the words."""
    kenlm = pytest.importorskip("kenlm")
    lm.export("lm.arpa")
    return kenlm.Model("lm.arpa").score(" ".join(words))


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
@pytest.mark.parametrize("lines", [["red fox"] * 2, ["a b", "b a", "a a", "b b"]])
def test_contexts_sum_to_one_when_discounts_cannot_be_estimated(lines, tokenizer):
    store = build(lines, tokenizer=tokenizer)
    for _, *context in counts(store):
        assert total_probability(store.model(), context) == approx(1)


def test_a_negative_discount_falls_back_at_that_order_alone():
    lines = ["a", *["b"] * 2, *[*"cdef"] * 3]
    assert "fallback" in cli("info", build(lines, order=1).path)
    # Bigram counts of 1, 2 and 3 give discounts, but every word has one left neighbour.
    lines = ["a", "g", "h", "b", "b", "c", "c", "c"]
    assert [d.fallback for d in build(lines, order=2).info().models[0].discounts] == [True, False]


def test_the_order_of_lines_does_not_matter():
    lines = ["a b", "b c a", "a q", "q z", "q z"]
    first, second = build(lines).model(), build(lines[::-1]).model()
    assert list(first.score_many(lines)) == list(second.score_many(lines))


def test_markers_in_the_text_are_read_as_markers():
    lm = build(["we <unk> home", "use <s> tag"]).model()
    assert [lm.count(ngram) for ngram in ("<unk>", "we home", "use tag")] == [1, 0, 0]
    assert counts(build("<s> a b </s>")) == counts(build("a b"))


def test_a_last_line_without_a_newline_is_counted():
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
def test_rare_and_unseen_contexts_sum_to_one(smoothing):
    lm = build("a a a b").model(smoothing=smoothing)
    assert [total_probability(lm, "b"), total_probability(lm, "unseen")] == approx([1, 1])


def test_kneser_ney_favours_a_word_seen_in_many_contexts():
    lm = build(["los angeles"] * 5 + ["a cup", "my cup", "the cup"]).model()
    assert lm.prob("cup", "unseen") > lm.prob("angeles", "unseen")


@pytest.mark.parametrize("line", ["p q r s", "k k k k m"])
def test_good_turing_gives_no_word_zero_probability(line):
    lm = build(line).model(smoothing="good-turing")
    assert min(lm.prob(word, h) for word in lm.vocabulary() for h in ["", *line.split()]) > 0


def test_a_string_is_text_and_not_letters():
    lm = build("the one line").model(smoothing="mle")
    assert lm.prob("one", "the") == 1 and lm.count("t") == 0
    assert [score.text for score in lm.score_many("one line")] == ["one line"]


@pytest.mark.parametrize("smoothing", ["add-delta", "interpolated", "kneser-ney"])
def test_tuning_on_an_iterator_equals_tuning_on_a_list(store, smoothing):
    lm = store.model(smoothing=smoothing)
    lines = ["the cat ran home", "a bird sat"]
    assert lm.tune(iter(lines)).parameters == lm.tune(lines).parameters


@pytest.mark.parametrize("content", ["", "\n \n\r\n"])
def test_blank_input_gets_a_warning_and_queries_say_the_model_is_empty(content):
    assert b"no text to learn from" in run("ingest", "s.db", write("a.txt", content)).stderr
    for query in ["prob", "a"], ["score", "a"], ["predict"], ["generate"], ["export", "x.arpa"]:
        assert "'default' is empty" in cli(query[0], "s.db", *query[1:], code=1)


@pytest.mark.parametrize("smoothing", UNTUNED)
@pytest.mark.parametrize("prompt", ["go", "unseen", "<s> go <unk>"])
def test_generated_text_has_no_markers(prompt, smoothing):
    lm = build(["go <unk> home now", "we go"], order=4).model(smoothing=smoothing)
    for sample in lm.generate(30, prompt=prompt, seed=0):
        assert sample.text.startswith(("go", "unseen"))
        assert "<" not in sample.text


def test_words_added_later_score_as_if_there_from_the_start():
    store = build("old words")
    store.add("new words")
    fresh = build(["old words", "new words"])
    assert store.model().score("new old") == fresh.model().score("new old")


@pytest.mark.parametrize("word", ["o'clock", "50%", "a_b", "[x*"])
def test_sql_quotes_and_wildcards_in_tokens_are_taken_literally(word):
    store = build("other", tokenizer="whitespace")
    store.add([word, "50x", "axb", "x"], model=word)
    assert cli_json("count", store.path, word, "-m", word) == [{"count": 1}]
    rows = cli_json("predict", store.path, "--prefix", word, "-m", word)
    assert [row["token"] for row in rows] == [word]


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
def test_unusual_white_space_does_not_break_an_arpa_export(tokenizer):
    text = "a\xa0b\u3000c\x0bd e"
    store = build(text, tokenizer=tokenizer)
    lm = store.model()
    assert score_in_kenlm(lm, store.tokenize(text)) == approx(lm.score(text).log10_prob, abs=1e-5)


def test_the_locale_does_not_matter():
    c_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run("ingest", "s.db", write("ñ.txt", "niño"), "-m", "año", env=c_locale)
    run("ingest", "s.db", "-", "-m", "año", input="niño".encode(), env=c_locale)
    assert run("count", "s.db", "niño", "-m", "año", env=c_locale).stdout == b"2\n"
    assert "niño".encode() in run("top", "s.db", env=c_locale).stdout
    assert cli_json("ingest", "s.db", "ñ.txt", "-m", "año")[0]["unchanged"] == 1


def test_commands_work_on_a_unigram_store():
    text = write("a.txt", "a b a\nb c\n")
    cli("ingest", "s.db", text, "--order", 1)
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


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix_only), "spawn"])
def test_a_model_gives_the_same_scores_in_worker_processes(store, method):
    lm, lines = store.model(), ["the cat sat", "a bird"]
    expected = list(map(lm.score, lines))
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(lm.score, lines) == expected


def test_a_reader_sees_only_whole_ingests_while_two_writers_run(store):
    with ThreadPoolExecutor(2) as threads:
        writers = [threads.submit(run, "ingest", "s.db", "-", input=b"turn\n" * 9999) for _ in "ab"]
        while not all(writer.done() for writer in writers):
            assert store.model().count("turn") % 9999 == 0
    assert all(writer.result() for writer in writers)
    assert store.model().count("turn") == 2 * 9999


def test_an_export_keeps_the_score_of_an_oov(store):
    lm, words = store.model(), ["the", "zebra", "sat"]
    assert score_in_kenlm(lm, words) == approx(lm.score(words).log10_prob, abs=1e-5)


def test_perplexity_without_oovs_drops_them_from_the_sum_and_the_count():
    lm = build("a b").model()
    result = lm.perplexity("a zz zz zz")
    assert (result.tokens, result.oovs) == (5, 3)
    known = lm.prob("a", "<s>") * lm.prob("</s>", "zz zz")
    assert result.perplexity_without_oovs == approx(known**-0.5)
    assert lm.score("a zz zz zz").perplexity_without_oovs == approx(known**-0.5)


def test_a_model_without_words_refuses_to_generate():
    with pytest.raises(ngramdb.ModelError, match="no words"):
        build("<unk>").model().generate()
