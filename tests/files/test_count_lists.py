"""Ingesting published lists of counts, such as Google Books and Web 1T."""

import gzip
import math

import pytest
from helpers import build, cli, counts, ingested, sentences, write
from hypothesis import given
from pytest import approx
from reference import ngram_counts

import ngramdb


def test_a_word_list_is_read_and_gets_advice_on_smoothing():
    store = ingested("red 30\nfox 20\n", "a.counts")
    assert store.model(smoothing="mle").prob("red") == 0.6
    assert store.model().smoothing == "interpolated"
    assert "-s interpolated" in cli("info", store.path)
    assert build(["a", "a"]).info().models[0].advised_smoothing is None


def test_unigrams_are_filled_in_from_a_list_of_bigrams(caplog):
    store = ingested("red fox 20\nred hen 10\nfox red 1\n", "a.counts")
    lm = store.model(smoothing="mle")
    assert [lm.count(word) for word in ("red", "fox", "hen")] == [30, 20, 10]
    assert lm.prob("fox", "red") == 2 / 3
    assert "filled in 3 " in caplog.text
    assert store.model().smoothing == "kneser-ney"
    assert store.check().ok
    assert store.remove(store.sources()[0].name).removed
    assert store.check().ok


@given(sentences)
def test_the_highest_order_and_the_sentence_starts_give_all_the_rest(texts):
    rows = {n: count for n, count in ngram_counts(texts, 3).items() if len(n) == 3 or n[0] == "<s>"}
    store = ingested(
        "".join(f"{' '.join(n)}\t{count}\n" for n, count in rows.items()), "a.counts", memory="2K"
    )
    assert counts(store) == counts(build(texts)) and store.check().ok


@pytest.mark.parametrize(
    "content",
    [
        "red fox\t1990\t5\t2\nred fox\t1991\t7\t3\nred_ADJ fox\t1990\t5\t2\n_ADJ_ "
        "fox\t1990\t9\t1\n_START_ red\t1990\t1\t1\n",
        "red fox\t1990,5,2\t1991,7,3\nred fox_NOUN\t1990,5,2\n_START_ red\t1990,1,1\n",
    ],
)
def test_google_books_years_are_summed_and_tagged_rows_left_out(content):
    store = ingested(content, "googlebooks-2gram", {"lowercase": True}, format="google-books")
    assert list(store.sql("SELECT w1, w2, count FROM ngrams_2 ORDER BY 1")) == [
        ("<s>", "red", 1),
        ("red", "fox", 12),
    ]


def test_a_web1t_folder_is_ingested_and_synced_as_one_source():
    words = b"</S>\t40\n<S>\t40\nfox\t40\nred\t40\n"
    for name, data in [
        ("1gms/vocab.gz", words),
        ("1gms/vocab_cs.gz", words),
        ("2gms/2gm-0000.gz", b"<S> red\t40\n"),
        ("2gms/2gm-0001.gz", b"fox </S>\t40\nred fox\t40\n"),
    ]:
        write(f"web/{name}", gzip.compress(data))
    write("web/1gms/total", "160\n")
    write("web/2gms/2gm.idx", "2gm-0000.gz\t<S> red\n")
    store = ngramdb.open_or_create("s.db")
    assert (
        store.ingest("web", format="web1t").added
        == store.ingest("web", format="web1t", sync=True).unchanged
        == 1
    )
    assert counts(store) == counts(build(["red fox"] * 40, order=2))
    write("web/2gms/2gm-0002", "red red\t40\n")
    assert store.ingest("web", format="web1t", sync=True).updated == 1
    assert store.check().ok
    write("srilm/1.counts", "a 2\n")
    write("srilm/2.counts", "a a 1\n")
    assert store.ingest("srilm", format="web1t", model="other").words == 2
    assert "no count files" in cli("ingest", "t.db", "web/2gms", "--format", "web1t", code=1)


def test_a_cut_off_list_sums_to_one_under_the_advised_estimator(treebank):
    rows = ngram_counts([line.split() for line in treebank["valid"]], 3)
    content = "".join(f"{' '.join(n)}\t{count}\n" for n, count in rows.items() if count > 1)
    store = ingested(content, "a.counts", {"tokenizer": "whitespace"})
    lm = store.model(smoothing=store.info().models[0].advised_smoothing)
    for context in "<s>", "of the", "the company", "zz the":
        assert math.fsum(lm.prob(word, context) for word in lm.vocabulary()) == approx(1)
