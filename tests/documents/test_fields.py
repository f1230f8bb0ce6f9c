"""Tests of where a document's fields come from, and of the types that they get."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas
import pytest
from helpers import build, cli, cli_json, counts, ingested, plain_sql, write

import ngramdb


def fields(store):
    return [each.fields for each in store.documents(100)]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(str(n), n) for n in (7, -7, 0, 1.5, 1e-07, 2**63 - 1)],
        *[(text, text) for text in ("007", "1.50", "+1", "-0", "1e5", "nan", "true", "٧", "1_0")],
        (str(2**63), str(2**63)),
        ("", None),
        ("7 ", 7),
    ],
)
def test_a_csv_cell_is_a_number_only_if_it_prints_back_the_same(cell, value):
    (found,) = fields(ingested(f"text,x,secret\na,{cell},s\n", "t.csv", keep="x"))
    assert found == {"x": value} and type(found["x"]) is type(value)


def test_json_values_keep_their_types_and_a_missing_one_is_null():
    rows = [{"text": "a", "m": {"n": "1"}, "x": [1, {"y": True}]}, {"text": "b", "x": 2.0}]
    store = ingested("\n".join(map(json.dumps, rows)), "t.jsonl", keep=["m.n", "x"])
    assert fields(store) == [{"m.n": "1", "x": [1, {"y": True}]}, {"m.n": None, "x": 2.0}]


def test_python_values_become_json():
    given = {
        "day": datetime.date(2020, 1, 2),
        "price": Decimal("1.50"),
        "n": np.int64(3),
        "nan": float("nan"),
        "na": pandas.NA,
    }
    store = build([])
    store.add("a", fields=given)
    assert fields(store) == [{"day": "2020-01-02", "price": 1.5, "n": 3, "nan": None, "na": None}]


def test_add_takes_one_mapping_or_one_for_each_text_and_a_records_kept_columns():
    store = build([])
    store.add(["a", "b"], name="1", fields={"x": 1})
    store.add(iter(["c", " ", ["d"]]), name="2", fields=iter([{"x": 2}, {"x": 3}, None]))
    frame = pandas.DataFrame({"text": ["e"], "y": [4]})
    store.add(ngramdb.read(frame, keep="y"), name="3", fields={"x": 5})
    assert fields(store) == [{"x": 1}, {"x": 1}, {"x": 2}, {}, {"x": 5, "y": 4}]
    assert [(each.number, each.line) for each in store.documents()][2:4] == [(1, 1), (2, 3)]


def circular():
    value = []
    value.append(value)
    return {"x": value}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([{"x": 1}], "mappings end after 1"),
        ([{}, {}, {}], "texts end after 2"),
        ("x", "not a str"),
        ([{}, 5], "item 2"),
        ({1: 2}, "field's name"),
        ({"x": "\ud800"}, "surrogate"),
        ({"ok": 1, "body": "x" * 100_000}, "limit of 100,000 characters; shorten 'body'"),
        (circular(), "nested"),
    ],
)
def test_bad_fields_change_nothing(store, given, message):
    before = counts(store)
    with pytest.raises(ngramdb.InputError, match=message):
        store.add(["new", "text"], fields=given)
    assert counts(store) == before


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_folders_name_is_a_column_unless_the_table_has_it(format):
    def save(path, **row):
        frame, path = pandas.DataFrame([row]), write(f"in/{path}.{format}", "")
        if format == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{format}")(path, index=False)

    save("lang=de%2FAT/year=2020/a", text="eins")
    save("lang=en/year=__HIVE_DEFAULT_PARTITION__/a", text="two")
    save("lang=fr/year=1/a", text="trois", year=1999)
    store = ngramdb.create("s.db")
    store.ingest("in", keep="Year", label_column="lang")
    assert [(each.model, each.fields["Year"]) for each in store.documents()] == [
        ("de/AT", 2020),
        ("en", None),
        ("fr", 1999),
    ]


def test_a_side_table_gives_text_files_their_fields(caplog):
    for name in "x/a.txt", "y/a.txt", "y/café.txt", "lonely.txt":
        write(f"in/{name}", name)
    table = "\ufeff;File;Year;;\r\n" + (
        "0;x\\a.txt;1850\r\n1;./y/a.txt;\r\n2; cafe\u0301.txt ;007\r\n3;gone.txt;1\r\n;;\r\n"
    )
    cli("ingest", "s.db", "in", "--fields", write("in/meta.csv", table))
    store = ngramdb.open("s.db")
    assert fields(store) == [{}, {"Year": 1850}, {"Year": None}, {"Year": "007"}]
    assert "no row for 1 file(s)" in caplog.text and "1 row(s) that match no file" in caplog.text
    assert store.sources()[0].options == {"fields": "meta.csv"}

    write("in/meta.csv", table.replace("1850", "1851"))
    assert store.ingest("in", fields="in/meta.csv").unchanged == 4
    changes = store.ingest("in", fields="in/meta.csv", sync=True)
    assert (changes.updated, changes.unchanged, changes.words) == (1, 3, 0)
    assert fields(store)[1] == {"Year": 1851}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,x\nb.txt,1\n", "meta.csv matches a file"),
        ("file,x\n", "meta.csv matches a file"),
        ("name,x\nx/a.txt,1\n", "no column 'file'"),
        ("file,x\na.txt,1\n", "could be any of"),
        ("file,x\nx/a.txt,1\nx/a.txt,2\n", "another row"),
        ("file,x\nx/a.txt,é\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_side_table_that_does_not_fit_changes_nothing(store, table, message):
    write("in/x/a.txt", "one")
    write("in/y/a.txt", "two")
    assert message in cli("ingest", "s.db", "in", "--fields", write("meta.csv", table), code=1)
    assert len(store.sources()) == 1


def test_only_the_kept_columns_are_stored():
    store = ingested("text,year,email\na,1,xyzzy@example.org\n", "t.csv", keep="year")
    assert plain_sql(store.path, "SELECT fields FROM documents") == [('{"year":1}',)]
    assert store.sources()[0].options == {"keep": ["year"]}


def test_text_files_beside_tables_need_no_kept_column():
    write("in/a.txt", "plain")
    assert "has no columns" in cli("ingest", "s.db", "in", "--keep", "year", code=1)
    write("in/b.csv", "text,year\nrow,1999\n")
    cli("ingest", "s.db", "in", "--keep", "year")
    assert [each["fields"] for each in cli_json("documents", "s.db")] == [{}, {"year": 1999}]
