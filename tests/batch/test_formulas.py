"""Text that is written into CSV or TSV never runs as a formula, and reads back as it was."""

import csv
import io
import json
from pathlib import Path

import pytest
from helpers import cli, cli_json, new_path, write
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ngramdb

_starts = st.lists(st.sampled_from([*"=+-@'\" ,;\0＝\xa0", "'=", "1", "SUM(A1)"]), max_size=4)
hostile = _starts.map(lambda parts: "".join(parts) + "x")


def would_run(cell):
    """Return whether a spreadsheet that trims cells would take one for a formula."""
    try:
        float(cell)
    except ValueError:
        return cell.strip().startswith((*"=+-@＝",)) or cell.startswith(("\t", "\r"))
    return False


def assert_inert(path):
    """Assert that no cell would run, whether or not quotes are taken off those of TSV."""
    text = Path(path).read_bytes().decode()
    if path.endswith(".csv"):
        rows = list(csv.reader(io.StringIO(text, newline="")))
    else:
        rows = [line.split("\t") for line in text.split("\n")]
        rows += [[cell[1:] for cell in row if cell.startswith('"')] for row in rows]
    assert len(rows) > 1 and not [cell for row in rows for cell in row if would_run(cell)], path


def column(path, name):
    return [record.text for record in ngramdb.read(path, text_column=name)]


def tokens_in(path, name):
    with ngramdb.create(new_path()) as store:
        store.ingest(path, text_column=name)
        return sorted(store.sql("SELECT * FROM ngrams_3"))


@settings(max_examples=settings.default.max_examples // 2)
@given(st.lists(hostile, min_size=2, max_size=6), hostile)
@example(["=HYPERLINK(1) x", "'=1 x", '"=1" x', " x", " -x", "\0@x", "''+x"], "=name x")
def test_hostile_text_through_every_command(texts, name):
    name, db = name.replace("\0", "").strip(), new_path()
    rows = [{"id": n, name: text, "text": text} for n, text in enumerate(texts)]
    write("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    cli("ingest", db, "in.jsonl", "--keep", name, "-m", "=model")
    ngramdb.open(db).add(["go cat=HYPERLINK(1) x"], model="@other", name="-source")
    texts, tokens = [text.replace("\0", " ") for text in texts], tokens_in("in.jsonl", "text")
    table, model = ("-i", "in.jsonl"), ("-m", "=model")
    for out in "o.csv", "o.tsv":
        for command, *options in (
            ("score", *table, *model, "--add-column", "+copy=text"),
            ("classify", *table),
            ("correct", *table, *model),
            ("overlap", *table),
            ("rescore", *table, *model, "--group", "id"),
            ("documents", *model),
        ):
            cli(command, db, *options, "-o", out)
            assert_inert(out)
            assert column(out, "text") == texts, command
            if command == "score":
                assert column(out, name) == column(out, "+copy") == texts
        assert tokens_in(out, "text") == tokens
        cli("search", db, "cat", "-o", out)
        assert_inert(out)
        assert column(out, "original_right") == ["=HYPERLINK(1) x"]
    for command, *options in (
        ("search", "x"),
        ("search", "* x", "--top"),
        ("search", "x", "--by", "model"),
        ("collocations", "x", "--min-count", 1),
        ("keywords", "-m", "@other", "--against", "=model"),
        ("sql", 'SELECT w1 AS "=w", model FROM ngrams_1'),
        ("score", *table, *model, "--per-token"),
        ("score", *table, *model, "--keep", name),
    ):
        write("o.csv", cli(command, db, *options, "--csv"))
        assert_inert("o.csv")
    assert column("o.csv", name) == column("o.csv", "text") == texts
    assert tokens_in("o.csv", "text") == tokens


@given(st.lists(st.text("=-@'\" ,\t\nx", max_size=5), min_size=10))
def test_csv_reads_back_as_the_same_text_with_tabs_and_line_breaks_too(store, texts):
    store.model().write_scores(texts, "o.csv")
    assert_inert("o.csv")
    assert [text for text in column("o.csv", "text") if text.strip()] == [
        text for text in texts if text.strip()
    ]


@pytest.mark.parametrize(("out", "gap"), [("o.csv", ","), ("o.tsv", "\t")])
def test_copied_cells_stay_as_they_were_and_added_ones_are_text(store, out, gap):
    write("in.csv", "=n,'@m,text\n-5,'=A1,=1+1\n")
    cli("score", "s.db", "-i", "in.csv", "-o", out, "--add-column", "copy=text")
    expected = ["=n,'@m,text,copy", "-5,'=A1,=1+1,'=1+1"]
    assert Path(out).read_text().splitlines() == [line.replace(",", gap) for line in expected]
    cli("score", "s.db", "-i", out, "-o", "o.jsonl", "--add-column", "t=tokens")
    row = json.loads(Path("o.jsonl").read_text())
    assert (row["@m"], row["copy"]) == ("=A1", "=1+1")
    assert cli_json("score", "s.db", "-i", out, "--keep", "@m")[0]["@m"] == "=A1"
    assert "\n-5," in cli("score", "s.db", "-i", out, "--keep", "=n", "--csv")


def test_kaldis_lines_are_text_and_no_cells(store):
    write("text", "u1 =1+1\n")
    cli("score", "s.db", "-i", "text", "--format", "kaldi", "-o", "o.csv")
    assert "\nu1,'=1+1," in Path("o.csv").read_text()
