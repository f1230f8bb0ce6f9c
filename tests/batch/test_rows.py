"""The columns that `-o` adds, and the rows that it chooses."""

import json
import math
import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import build, cli, cli_json, run, write
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx
from xopen import xopen

import ngramdb
from ngramdb.batch.jobs import AddedColumns
from ngramdb.batch.passes import Done, RowRanking, Tally

TEXTS = ["teh cat sat", "a dog ran home", "rates rose", ""]


def rows_of(path):
    return list(map(json.loads, Path(path).read_text("utf-8").splitlines()))


@pytest.fixture
def table(store):
    store.add(["rates rose again"] * 3, model="news")
    rows = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
    write("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return rows


@pytest.mark.parametrize(
    ("command", "column", "key"),
    [
        ("score", "perplexity", "perplexity"),
        ("classify", "predicted", "label"),
        ("correct", "corrected", "corrected"),
        ("overlap", "overlap", "share"),
    ],
)
def test_each_command_adds_what_it_prints(table, command, column, key):
    printed = cli_json(command, "s.db", "-i", "in.jsonl")
    cli(command, "s.db", "-i", "in.jsonl", "-o", "out.jsonl")
    pairs = list(zip(table, printed, strict=True))
    assert rows_of("out.jsonl") == [row | {column: result[key]} for row, result in pairs]
    everything = [f"--add-column=a=b_{key}={key}" for key in printed[0]]
    cli(command, "s.db", "-i", "in.jsonl", "-o", "all.jsonl", *everything)
    assert rows_of("all.jsonl") == [
        row | {f"a=b_{key}": value for key, value in result.items()} for row, result in pairs
    ]
    for out in "all.parquet", "all.csv":
        cli(command, "s.db", "-i", "in.jsonl", "-o", out, *everything)
    assert pq.read_table("all.parquet")[f"a=b_{key}"].to_pylist() == [r[key] for r in printed]


def test_a_name_without_a_key_renames_the_usual_column(table):
    score = "score", "s.db", "-i", "in.jsonl", "-o", "out.jsonl", "--add-column"
    cli(*score, "x")
    assert list(rows_of("out.jsonl")[0]) == ["id", "text", "x"]
    assert "oovs" in cli(*score, "unknown=oov", code=1)
    assert "NAME=KEY" in cli(*score, "x", "--add-column", "y", code=1)
    twice = "--add-column", "id=oovs"
    assert "'id' already" in cli("score", "s.db", "-i", "in.jsonl", "-o", "o.csv", *twice, code=1)


def test_a_second_value_for_an_option_is_refused_and_not_dropped(store):
    where = "--where", "number = 1"
    assert "one value" in cli("remove", "s.db", *where, "--where", "number > 0", code=2)
    assert len(list(store.documents())) == 4
    assert len(cli_json("documents", "s.db", *where, *where)) == 1


def test_rescore_writes_each_groups_best_row(store):
    write("n.csv", "id,text,x\n1,the sat cat,a\n2,a dog ran,b\n1,the cat sat,c\n")
    cli("rescore", "s.db", "-i", "n.csv", "--group", "id", "-o", "best.jsonl")
    found = rows_of("best.jsonl")
    totals = [store.model().score(row["text"]).log10_prob * math.log(10) for row in found]
    assert [row["x"] for row in found] == ["b", "c"]
    assert [row["total"] for row in found] == approx(totals)
    assert "give a file" in cli(
        "rescore", "s.db", "-i", "n.csv", "--group", "id", "-o", "f/", code=1
    )


numbers = st.floats(-1e9, 1e9) | st.sampled_from([0.0, -0.0, 1.5, math.inf, math.nan])


@given(st.lists(st.lists(numbers, max_size=9), max_size=4), st.integers(0, 20))
def test_the_best_rows_are_those_of_a_stable_sort(blocks, number):
    ranking, values = RowRanking(), [value for block in blocks for value in block]
    for block in blocks:
        ranking.add(np.array(block, float))
    ranked = sorted((-value, n) for n, value in enumerate(values) if not math.isnan(value))
    assert np.flatnonzero(ranking.best(number)).tolist() == sorted(n for _, n in ranked[:number])


@given(st.lists(st.floats(1e-6, 1e12) | st.just(0.0), min_size=1, max_size=200))
@example([1.0, 1000.0])
def test_percentiles_are_within_a_hundredth(values):
    tally, added = Tally(), AddedColumns({"x": "x"}, {"x": float})
    for some in values[::2], [*values[1::2], None]:
        tally.count(Done([], [SimpleNamespace(x=x) for x in some], None), added, "x")
    expected = np.percentile(values, range(10, 100, 10))
    assert tally.summary("out").percentiles == approx(expected, rel=0.01)


def test_percentiles_cover_the_rows_that_a_filter_drops(store, table):
    written = store.model().write_scores(Path("in.jsonl"), "out.csv", best=1)
    values = [each.perplexity for each in store.model().score_many(TEXTS[:3])]
    assert (written.records, written.kept) == (4, 1)
    assert written.percentiles == approx(np.percentile(values, range(10, 100, 10)), rel=0.01)


def test_best_prints_rows_in_their_order_and_refuses_a_pipe(table):
    lines = Path("in.jsonl").read_text().splitlines(keepends=True)
    assert cli("score", "s.db", "-i", "in.jsonl", "--best", "74%") == "".join(lines[:2])
    assert b"twice" in run("score", "s.db", "--best", 1, input=b"a\n", code=1).stderr


def test_the_difference_is_over_the_union_of_the_vocabularies():
    store = build(["a a b"], order=1)
    store.add(["c"], model="other")
    # Laplace's V is 5 for both: a, b, c, </s> and <unk>.
    ours = math.log10(3 / 9) + math.log10(1 / 9) + math.log10(2 / 9)
    theirs = math.log10(1 / 7) + math.log10(2 / 7) + math.log10(2 / 7)
    (score,) = store.model(smoothing="laplace").score_many(["a c"], against="other")
    assert score.difference == approx((ours - theirs) / 3)
    assert "difference" not in cli_json("score", store.path, "a c")[0]


def test_the_difference_picks_news_from_among_books(corpora, bbc):
    def book_lines(name, count):
        records = ngramdb.read(corpora / f"books/{name}.txt.xz")
        return [record.text for record, _ in zip(records, range(count), strict=False)]

    store = ngramdb.open_or_create("s.db", lowercase=True)
    store.add([text for _, _, text in bbc[::8]], model="news", split="sentences")
    store.add(book_lines("part-0", 6000), model="books")
    write("news.txt", "\n\n".join(text for _, _, text in bbc[1::40]))
    news = [record.text for record in ngramdb.read("news.txt", split="sentences")][:500]
    pool = news + book_lines("heldout", 4500)
    random.Random(0).shuffle(pool)
    picked = list(store.model("news").filter(pool, best="10%", against="books"))
    assert len(picked) == 500 and len(set(news).intersection(picked)) > 400


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_output_without_rows_can_be_read(table, extension):
    cli("score", "s.db", "-i", "in.jsonl", "--max-perplexity", 1, "-o", f"out.jsonl.{extension}")
    with xopen(f"out.jsonl.{extension}") as file:
        assert file.read() == ""


@pytest.mark.parametrize("options", [[], ["--adapt"], ["--per-token"]])
def test_a_printed_score_within_a_limit_is_that_of_the_row_without_one(table, options):
    everything = cli_json("score", "s.db", "-i", "in.jsonl", *options)
    limit = sorted(row["perplexity"] for row in everything[:3])[1]
    limits = "--max-perplexity", limit, "--max-unknown", 1
    within = cli_json("score", "s.db", "-i", "in.jsonl", *limits, *options)
    assert within == [row for row in everything[:3] if row["perplexity"] <= limit]
