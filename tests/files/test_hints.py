"""Input that is no text, and options that would do nothing, are named."""

from pathlib import Path

import polars
import pytest
from helpers import ARPA, cli, cli_json, write

import ngramdb


@pytest.mark.parametrize("place", [2, 700])
@pytest.mark.parametrize("item", [None, float("nan"), b"a", Path("a")])
def test_a_wrong_item_is_named_by_its_number(store, place, item):
    texts, lm = [*["a"] * (place - 1), item], store.model()
    for call in store.add, lm.perplexity, lm.score_many, lm.correct_many, store.overlap:
        with pytest.raises(ngramdb.InputError, match=f"^item {place}: .*{type(item).__name__}"):
            list(call(texts))


def test_a_lazy_frame_is_to_be_collected(store):
    lazy = polars.LazyFrame({"text": ["a"]})
    for call in ngramdb.read, store.add, store.ingest, store.model().perplexity:
        with pytest.raises(ngramdb.InputError, match=r"collect\(\)"):
            call(lazy)


def test_kaldis_lines_are_an_id_and_any_words(store):
    write("nbest", "u1 the the\nu1\tthe cat sat\r\n\nu2\n")
    best = cli_json("rescore", "s.db", "-i", "nbest", "--group", "id", "--format", "kaldi")
    assert [(row["group"], row["text"]) for row in best] == [("u1", "the cat sat"), ("u2", "")]


def test_kaldis_lines_are_written_as_two_columns(store):
    cli("score", "s.db", "-i", write("text", "u1 a, b\n"), "--format", "kaldi", "-o", "out.csv")
    assert Path("out.csv").read_text().startswith('id,text,perplexity\nu1,"a, b",')


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ("ingest n.db t.csv --language de --split lines", "has no effect with split"),
        ("info lm.arpa -m news", "-m is ignored"),
        ("ingest n.db t.csv --text-column a --text-column b", None),
    ],
)
def test_an_option_that_would_be_ignored_gets_a_warning(store, caplog, arguments, warning):
    write("t.csv", "text,a,b\nhello,x,y\n")
    write("lm.arpa", ARPA)
    cli(*arguments.split())
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("arguments", ["remove s.db --where 0 --where 1", "top s.db -k 1 -k 2"])
def test_two_values_for_an_option_that_takes_one_are_refused(store, arguments):
    assert "takes one value" in cli(*arguments.split(), code=2) and len(store.documents()) == 4


def test_zero_and_empty_values_are_not_taken_for_none(store):
    with pytest.raises(ngramdb.ParameterError, match="order"):
        store.model().top(order=0)
    with pytest.raises(ngramdb.ModelError, match="no model"):
        store.sources(model="")
