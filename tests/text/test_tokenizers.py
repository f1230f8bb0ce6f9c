"""What each tokenizer makes of awkward text, and how it writes tokens back."""

from pathlib import Path

import pytest
from helpers import build, cli, counts, format_1_store, ingested
from pytest import approx

import ngramdb


def test_verbatim_normalises_nothing():
    text = "d \xa0 e\nd \xad e\nd \u0340 \u0300\n"
    store = ingested(text, settings={"tokenizer": "verbatim"})
    assert store.sources()[0].words == 9
    assert store.model().vocabulary() == ["</s>", "<unk>", *"de\xa0\xad\u0300\u0340"]
    store.add([["a\u2028b", "\x85"], "\xa0"])
    assert store.tokenize("a\u2028b\t\x85\x0bE") == ["a\u2028b", "\x85", "E"]
    assert store.model().score("a\u2028b \x85").oovs == 0 and store.check().ok
    store.model().export("out.counts")
    copy = ingested(Path("out.counts").read_bytes(), "in.counts", {"tokenizer": "verbatim"})
    assert counts(copy) == counts(store)


def test_given_tokens_that_the_tokenizer_would_split_get_a_warning(caplog):
    content = "a\t1\nco-op\t1\n</s>\t1\n<s> a\t1\na co-op\t1\nco-op </s>\t1\n"
    lm = ingested(content, "a.counts", {"tokenizer": "whitespace"}).model(smoothing="mle")
    assert (lm.score("a co-op").log10_prob, lm.score("a co-op").tokens, caplog.text) == (0, 3, "")
    ingested(content, "a.counts")
    build("a", vocab=["a", "co-op"])
    assert caplog.text.count("co-op; for text") == caplog.text.count('tokenizer="whitespace"') == 2


@pytest.mark.parametrize("tokenizer", ["whitespace", "verbatim"])
def test_unk_in_capitals_is_the_unknown_word_as_in_kenlm(tokenizer):
    kenlm = pytest.importorskip("kenlm")
    lm = build(["a <UNK> b", ["<UNK>", "c"]], tokenizer=tokenizer).model()
    lm.export("lm.arpa")
    assert lm.count("<unk>") == 2
    assert kenlm.Model("lm.arpa").score("a zebra b") == approx(lm.score("a zebra b").log10_prob)


def test_capital_markers_in_a_count_file_are_markers_unless_they_were_words():
    store = ingested("<S>\t1\nred\t1\n</S>\t1\n<S> red\t1\nred </S>\t1\n", "a.counts")
    assert counts(store) == counts(build("red", order=2))
    words = build("a <S> b", tokenizer="whitespace")
    words.model().export("out.counts")
    assert counts(ingested(Path("out.counts").read_bytes(), "b.counts")) == counts(words)


def test_lowercasing_handles_turkish_i_and_greek_final_sigma():
    lm = build(["İyi gün", "çok iyi", "I\u0307yi", "κοσμος", "ΚΟΣ"], lowercase=True).model()
    assert lm.count("iyi") == lm.count("İYI") == 3
    assert [each.token for each in lm.predict(prefix="ΚΟΣ")] == ["κος", "κοσμος"]


def test_a_store_keeps_the_rules_that_it_was_created_with():
    old = format_1_store(order=2, tokenizer="whitespace", lowercase=True)
    old.add([["i\u0307yi"]])  # "İyi" as the first release lowercased it
    for _ in "before", "after an upgrade":
        assert old.model().count("İyi") == 1
        assert old.model().score("İyi").oovs == 0
        old.upgrade()
    cli("merge", "copy.db", old.path)
    assert ngramdb.open("copy.db").model().count("İyi") == 1
    newer = build("a", order=2, tokenizer="whitespace", lowercase=True)
    assert "older rules" in cli("merge", newer.path, old.path, code=1)
    cli("merge", "both.db", old.path, newer.path)


@pytest.mark.parametrize(
    "line",
    [
        "The dogs' bowl.",
        "‘Go home,’ she said.",
        "He says 'go home' to the cats' owner (twice).",
        '"Yes," said Ann.',
        "At 10:30 today",
        "Er sagte: „Geh heim“ und ging.",
        "Sie rief »Halt« laut.",
        "مرحبا، كيف حالك؟",
        "人々はコーヒーを飲む。",
        "彼は「はい」と言った。",
        "ສະບາຍດີ",
        "한국어 문장 하나.",
    ],
)
def test_generated_text_has_the_lines_own_spacing(line):
    assert build(line, order=6).model(smoothing="mle").generate()[0].text == line


def test_trace_reads_a_space_as_score_does():
    lm = build("a b", tokenizer="chars").model()
    scored = lm.score("a b", eos=False, per_token=True).per_token
    assert [each.prob for each in lm.trace(list("a b"), ["<s>"])] == [each.prob for each in scored]


def test_a_leading_apostrophe_is_a_token(store):
    assert store.tokenize("'apple") == ["'", "apple"]


def test_a_run_of_too_many_combining_marks_is_refused(store):
    with pytest.raises(ngramdb.InputError, match="1,000 combining marks"):
        store.add("a" + "\u0301\u0316" * 400_000)
    assert store.add("a" + "\u0301\u0316" * 500 + " " + "★" * 2000).words == 2001
