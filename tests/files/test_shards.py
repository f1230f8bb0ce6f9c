"""Reading and writing Parquet, nested JSON and data frames."""

import datetime
import decimal
import json
import os
import pickle
from pathlib import Path
from unittest.mock import ANY

import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, counts, ingested, new_path, write

import ngramdb


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_every_form_of_the_bbc_articles_gives_the_same_counts(bbc):
    def counts_and_documents(path, **options):
        """Return the counts, and each model's number of documents, of a new store of the input."""
        store = ngramdb.open_or_create(new_path(), order=1)
        if isinstance(path, ngramdb.Corpus):
            store.add(path)
        else:
            store.ingest(path, **options)
        return counts(store), [model.documents for model in store.info().models]

    for number, label, text in bbc:
        write(f"bbc/{label}/{number}.txt", text)
    expected = counts_and_documents("bbc", label_from="folder")
    flat = [{"y": label, "text": text} for _, label, text in bbc] + [{"y": "tech", "text": None}]
    nested = [{"meta": {"y": row["y"]}, "doc": {"n": 1, "body": row["text"]}} for row in flat]
    nested.append({"meta": {"y": "tech"}, "doc": None})
    table = pa.Table.from_pylist(flat)
    frame = pandas.DataFrame(flat)
    frame.to_csv("t.csv")
    write("n.jsonl", jsonl(nested))
    write("n.json", json.dumps(nested, indent=1))
    pq.write_table(table, "t.parquet", row_group_size=500)
    pq.write_table(pa.Table.from_pylist(nested), "n.parquet")
    pq.write_table(
        pa.table({name: table[name].dictionary_encode() for name in ("y", "text")}), "d.parquet"
    )
    # Two articles differ only in white space, which a table doesn't count as a duplicate.
    in_tables = counts_and_documents("t.csv", label_column="y")
    assert in_tables == expected or sum(in_tables[1]) == sum(expected[1]) + 1
    for path in "t.parquet", "d.parquet":
        assert counts_and_documents(path, label_column="y") == in_tables
    for path in "n.jsonl", "n.json", "n.parquet":
        assert (
            counts_and_documents(path, text_column="doc.body", label_column="meta.y") == in_tables
        )
    for each in frame.assign(odd=[object()] * len(frame)), polars.DataFrame(flat), table:
        assert counts_and_documents(ngramdb.read(each, label_column="y")) == in_tables


CHATS = [
    {
        "a.b": "dotted",
        "a": {"b": "nested"},
        "messages": [{"role": "u", "content": "one"}, {"role": "a", "content": "two"}],
    },
    {"a.b": "again", "a": {"b": "x"}, "messages": []},
]


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t.parquet"])
def test_a_dotted_column_name_reaches_into_objects_and_lists(name):
    pq.write_table(pa.Table.from_pylist(CHATS), "t.parquet")
    write("t.jsonl", jsonl(CHATS))
    write("t.json", "\ufeff \n" + json.dumps(CHATS))
    records = list(
        ngramdb.read(name, text_column="Messages.content", keep=["a.b", "messages.role", 2])
    )
    assert [record.text for record in records] == ["one\ntwo", ""]
    assert records[0].kept == {"a.b": "dotted", "messages.role": ["u", "a"], "2": {"b": "nested"}}
    message = cli("ingest", "s.db", name, "--text-column", "messages.body", code=1)
    assert "no column 'messages.body'" in message
    assert "'messages.content'" in message


def test_a_row_without_the_field_is_reported(caplog):
    store = ingested('{"text": "a"}\n{"body": "b"}\n{"text": "c"}', "t.jsonl")
    assert store.sources()[0].words == 2
    assert "1 row(s) with no field 'text', the first on line 2" in caplog.text


def test_a_row_without_the_field_is_not_checked_further():
    store = ingested('{"text": "a", "y": "b"}\n{"y": []}', "t.jsonl", label_column="y")
    assert [source.model for source in store.sources()] == ["b"]


TYPED = pa.table(
    {
        "id": pa.array([1, 2, 3, None], pa.int16()),
        "text": pa.array(["the cat sat", "zz qq", None, 'a "dog", ran\nhome'], pa.large_string()),
        "kind": pa.array(["x", "y", "x", "x"]).dictionary_encode(),
        "when": pa.array(
            [datetime.datetime(2020, 1, n) for n in (1, 2, 3, 4)], pa.timestamp("ms", "UTC")
        ),
        "price": [decimal.Decimal("1.50")] * 4,
        "tags": [[{"k": 1.5}], [], None, [{"k": None}]],
    }
)


def perplexities(*arguments):
    """Return the perplexity that `score -i` gives each record of a file, under `s.db`."""
    return [row["perplexity"] for row in cli_json("score", "s.db", "-i", *arguments)]


def test_parquet_keeps_its_values_and_types(store):
    pq.write_table(TYPED, "t.parquet", row_group_size=3)
    assert cli_json("score", "s.db", "-i", "t.parquet", "-o", "o.parquet") == [
        {
            "written": "o.parquet",
            "records": 4,
            "kept": 4,
            "files": 1,
            "skipped": 0,
            "percentiles": ANY,
        }
    ]
    out, original = pq.read_table("o.parquet"), pq.read_table("t.parquet")
    assert out.drop_columns("perplexity").to_pylist() == original.to_pylist()
    assert out.schema.remove(6) == original.schema
    assert out["perplexity"].to_pylist() == perplexities("t.parquet")
    for band, ids in (
        (["--max-perplexity", 12], [1, None]),
        (["--min-perplexity", 12], [2]),
        (["--min-perplexity", 1e9, "--max-unknown", 1], []),
    ):
        cli("score", "s.db", "-i", "t.parquet", "-o", "o.parquet", "--add-column", "p", *band)
        out = pq.read_table("o.parquet")
        assert out["id"].to_pylist() == ids and out.schema.names[-1] == "p"
    cli("score", "s.db", "-i", "o.parquet", "-o", "empty.parquet")
    assert pq.read_schema("empty.parquet").names == [*TYPED.schema.names, "p", "perplexity"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "t.jsonl",
            '{"n": 1.50,  "text":"the cat", "big": 1e400}\n',
            '{"n": 1.50,  "text":"the cat", "big": 1e400, "perplexity": %r}\n',
        ),
        (
            "t.csv",
            'id;Text;x\r\n"007";the cat\r\n',
            'id;Text;x;perplexity\r\n"007";the cat;;%r\r\n',
        ),
        ("t.tsv", 'text\tx\nthe cat\t=1+"', 'text\tx\tperplexity\nthe cat\t=1+"\t%r\n'),
        (
            "t.json",
            '[{"text": "the cat", "n": 12345678901234567890123}]',
            '[\n{"text": "the cat", "n": 12345678901234567890123, "perplexity": %r}\n]\n',
        ),
    ],
)
def test_scored_rows_keep_their_original_bytes(store, name, content, expected):
    cli("score", "s.db", "-i", write(name, content), "-o", f"o{name}")
    assert Path(f"o{name}").read_bytes().decode() == expected % perplexities(name)[0]


def test_scores_can_be_written_in_a_different_format_from_the_input(store):
    pq.write_table(TYPED, "t.parquet")
    for out in "o.jsonl.gz", "o.csv", "o.json":
        cli("score", "s.db", "-i", "t.parquet", "-o", out)
        assert perplexities(out) == perplexities("t.parquet")
    assert json.loads(Path("o.json").read_text())[0] | {"perplexity": 0} == {
        "id": 1, "text": "the cat sat", "kind": "x", "when": "2020-01-01T00:00:00+00:00",
        "price": "1.50", "tags": [{"k": 1.5}], "perplexity": 0,
    }  # fmt: skip
    rows = [{"text": "a " * 100, "n": None}] * 5000 + [
        {"text": "b", "n": 1},
        {"text": "c", "n": 0.5, "late": [1]},
    ]
    cli("score", "s.db", "-i", write("t.jsonl", jsonl(rows)), "-o", "o.parquet")
    assert pq.read_table("o.parquet").drop_columns("perplexity").to_pylist() == [
        {"late": None} | row for row in rows
    ]
    store.model().write_scores(["the cat"], "o.csv")
    assert pandas.read_csv("o.csv").columns.tolist() == ["text", "perplexity"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cut.parquet"], "truncated or damaged"),
        (["rotten.parquet"], "truncated or damaged"),
        (["t.parquet", "--text-column", "id"], "holds int16, not text"),
        (["t.parquet", "--text-column", "body"], "no column 'body'"),
        (["cut.json"], "item 2: not valid JSON"),
    ],
)
def test_a_bad_shard_leaves_the_store_and_the_output_unchanged(store, arguments, message):
    pq.write_table(TYPED, "t.parquet")
    write("cut.json", '[{"text": "a"}, {"text":')
    data = Path("t.parquet").read_bytes()
    before = counts(store)
    write("cut.parquet", data[:-20])
    write("rotten.parquet", data[:4] + b"\xff" * 300 + data[304:])
    write("o.parquet", "old")
    for command in ["ingest", "s.db"], ["score", "s.db", "-o", "o.parquet", "-i"]:
        error = cli(*command, *arguments, code=1)
        assert message in error and error.count("\n") == 1
    assert counts(store) == before and Path("o.parquet").read_text() == "old"


def test_a_refused_output_leaves_no_file(store):
    write("t.jsonl", '{"text": "a"}\n{"text": "b", "perplexity": 1, "n": [1, "x"]}')
    for options, message in (
        (["o.csv"], "line 2: there is a column"),
        (["t.jsonl"], "an input"),
        (["o.txt"], "must end in"),
        (["o.parquet", "--add-column", "p"], "no one type"),
    ):
        assert message in cli("score", "s.db", "-i", "t.jsonl", "-o", *options, code=1)
    assert sorted(os.listdir()) == ["s.db", "s.db-shm", "s.db-wal", "t.jsonl"]


def test_sql_rows_have_names(store):
    query = "SELECT w1, count, count * 2 FROM ngrams_1 WHERE w1 = 'cat'"
    assert pandas.DataFrame(store.sql(query)).to_dict("records") == [
        {"w1": "cat", "count": 2, "count * 2": 4}
    ]
    row = next(store.sql(query))
    assert (row.w1, row.count) == ("cat", 2)
    assert pickle.loads(pickle.dumps(row)) == ("cat", 2, 4)


def test_shards_from_different_writers_go_into_one_table(store):
    Path("in/lang=en").mkdir(parents=True)
    tables = [
        {"text": ["a cat"], "note": ["x"]},
        {"note": pa.nulls(1), "text": pa.array(["a dog"], pa.large_string())},
    ]
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), f"in/lang=en/{number}.parquet")
    cli("score", "s.db", "-i", "in", "-o", "out.parquet")
    written = pq.read_table("out.parquet", columns=["text", "note"]).to_pydict()
    assert written == {"text": ["a cat", "a dog"], "note": ["x", None]}
    assert pq.read_table("out.parquet")["lang"].to_pylist() == ["en", "en"]
    pq.write_table(pa.table({"text": ["a"], "note": [1]}), "in/lang=en/2.parquet")
    assert "'note' holds int64" in cli("score", "s.db", "-i", "in", "-o", "out.parquet", code=1)


def test_brackets_in_a_long_string_are_not_nesting():
    texts = ['[{\\"' * 100_000, "a"]
    assert [record.text for record in ngramdb.read(write("a.json", json.dumps(texts)))] == texts


@pytest.mark.parametrize("partition", ["", "lang=en/", "_year=1/lang=en/"])
def test_a_parquet_jobs_leftovers_are_skipped(partition):
    write("in/_committed_1", '{"added": []}')
    for path in f"in/{partition}part-0.parquet", "in/_temporary/0/part-1.parquet":
        write(f"in/{partition}_started_1", "started")
        pq.write_table(pa.table({"text": [Path(path).stem]}), write(path, ""))
    assert [record.text for record in ngramdb.read("in")] == ["part-0"]
    assert [record.text for record in ngramdb.read("in/_temporary")] == ["part-1"]


def test_a_name_with_an_underscore_is_read_among_texts_and_kept_by_sync(store, caplog):
    write("in/_notes.txt", "notes")
    for path in "in/tables/a.parquet", "in/_b.parquet":
        pq.write_table(pa.table({"text": [path]}), write(path, ""))
    assert len(list(ngramdb.read("in"))) == 3
    store.ingest("in", name="in")
    pq.write_table(pa.table({"text": ["c"]}), "in/c.parquet")
    os.remove("in/_b.parquet")
    store.ingest("in", name="in", sync=True)
    names = {source.name for source in store.sources()}
    assert names == {"pets", "in/_notes.txt", "in/c.parquet", "in/tables/a.parquet"}
    assert "in/_notes.txt is still counted" in caplog.text
