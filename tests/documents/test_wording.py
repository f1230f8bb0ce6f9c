"""Tests that a store gives back each document's text, in a list and in a file."""

import csv
import json
import tarfile
from pathlib import Path

import pandas
import pytest
from helpers import build, cli, cli_json, counts, ingested, new_path, plain_sql, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

_pieces = [
    "a",
    "B.",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\r",
    "é",
    "e\u0301",
    "\t",
    "</s>",
    "天",
    "\xa0",
    "😀",
]
texts = st.lists(st.sampled_from(_pieces), max_size=30).map(lambda parts: "".join(["x", *parts]))


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


@given(
    st.lists(texts, min_size=1, max_size=8),
    st.sampled_from(["words", "chars", "verbatim"]),
    st.sampled_from(["lines", "sentences"]),
    st.sampled_from([8, 40, 10**6]),
    st.integers(2, 4),
)
def test_texts_come_back_exactly_before_and_after_a_removal(texts, tokenizer, split, block, step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", block)  # so that pieces end anywhere
        store = ngramdb.open_or_create(new_path(), tokenizer=tokenizer, lowercase=True)
        store.add(texts, name="added", split=split)
        store.ingest(write(new_path("t"), texts[0]), name="file", model="other", split=split)
        assert [each.text for each in store.documents()] == [*texts, texts[0]]
        store.remove(where=f"number % {step} = 1")
        rest = [text for place, text in enumerate(texts) if place % step]
        assert [each.text for each in store.documents()] == rest
        fresh = ngramdb.create(new_path(), tokenizer=tokenizer, lowercase=True)
        fresh.add(rest, split=split)
        assert counts(store) == counts(fresh) and store.check().ok


def test_real_files_come_back_as_they_were_decoded(corpora):
    with tarfile.open(corpora / "udhr.tar.xz") as archive:
        for member in archive:
            if member.isfile():
                write(f"in/{member.name}", archive.extractfile(member).read())
    for path in (corpora / "raw").iterdir():
        write(f"in/{path.name}", path.read_bytes())
    cli("ingest", "s.db", "in", "--order", 1, "--format", "text")
    cli("documents", "s.db", "-o", "out.jsonl")
    rows = read_rows("out.jsonl")
    assert len(rows) > 300
    for row in rows:
        assert row["text"] == Path(row["source"]).read_bytes().decode("utf-8-sig")


@pytest.mark.parametrize("name", ["o.txt", "o.txt.gz", "o.csv", "o.jsonl", "o.json", "o.parquet"])
@pytest.mark.parametrize("split", ["lines", "sentences"])
def test_ingesting_an_export_gives_the_same_counts(name, split):
    for file in "a.txt", "twin.txt":
        write(f"in/{file}", 'No stop here\r\nand "this", too')
    write("in/t.csv", 'text\n=One. Two\n"three\nfour"\n')
    cli("ingest", "s.db", "in", "--split", split)
    ngramdb.open("s.db").add("a\0b", split=split)
    (written,) = cli_json("documents", "s.db", "-o", name)
    assert (written["written"], written["records"], written["kept"]) == (name, 5, 4)
    cli("ingest", "again.db", name, "--split", split)
    assert counts(ngramdb.open("again.db")) == counts(ngramdb.open("s.db"))


def test_an_export_has_a_column_for_each_field():
    store = ngramdb.create("s.db")
    store.add(["a", "b"], name="n", fields=[{"number": 7, "text": "t"}, {"=f": "@x", "n": -1}])
    store.write_documents("o.parquet")
    frame = pandas.read_parquet("o.parquet")
    assert (frame["number"].tolist(), frame["kept_number"][0]) == ([1, 2], 7)
    assert (frame["kept_text"][0], frame["=f"][1], frame["text"].tolist()) == (
        "t",
        "@x",
        ["a", "b"],
    )
    store.write_documents("o.csv", where="documents.number = 2")
    (row,) = csv.DictReader(Path("o.csv").read_text().splitlines())
    assert (row["'=f"], row["n"]) == ("'@x", "-1")
    store.write_documents("none.parquet", where="0")
    assert pandas.read_parquet("none.parquet").columns[-1] == "text"


def test_an_export_that_cannot_be_written_leaves_nothing(store, monkeypatch):
    store.ingest(write("a.txt", "two\nlines"))
    assert "line break" in cli("documents", "s.db", "-o", "o.tsv", code=1)
    assert "sources" in cli("documents", "s.db", "-o", "a.txt", code=1)
    assert "one of .txt, " in cli("documents", "s.db", "-o", "o.xlsx", code=1)
    monkeypatch.setattr("ngramdb.limits.MAX_RECORD_CHARS", 12)
    assert "to a .txt file" in cli("documents", "s.db", "-o", "o.jsonl", code=1)
    assert not list(Path().glob("*o.*"))


@pytest.mark.parametrize("settings", [{"tokens_only": True}, {"vocab": ["hello", ",", "you"]}])
def test_a_store_can_do_without_wording(settings):
    store = ingested("HELLO ,  you\r\n\r\nYou", settings={"lowercase": True, **settings})
    assert [each.text for each in store.documents()] == ["hello, you\nyou"]
    assert store.info().tokens_only and not plain_sql(store.path, "SELECT * FROM _wording")


def test_tokens_only_is_fixed_but_a_merge_can_drop_the_wording(store, caplog):
    store.add("Two  Spaces", name="z", fields={"x": 1})
    assert "merge it" in cli("ingest", "s.db", write("a.txt", "a"), "--tokens-only", code=1)
    assert "merge it" in cli("upgrade", "s.db", "--tokens-only", code=1)
    cli("merge", "bare.db", "s.db", "--tokens-only")
    assert not caplog.text
    cli("merge", "bare.db", "s.db")
    with ngramdb.open("bare.db") as bare:
        assert (bare.documents()[-1].text, bare.documents()[-1].fields) == ("Two Spaces", {"x": 1})
        assert bare.check().ok
    assert store.merge("bare.db", update=True).unchanged == 2
    assert store.documents()[-1].text == "Two  Spaces"


def test_tokenised_text_takes_no_room_as_wording():
    store = ingested("".join(f"w{n} x{n * n} .\n" for n in range(200_000)), settings={"order": 1})
    assert plain_sql(store.path, "SELECT sum(length(data)) FROM _wording")[0][0] < 100


def test_a_count_list_is_one_document_without_text(caplog):
    store = ingested("a b\t5\n", "c.counts", {"order": 2})
    assert [(each.words, each.text) for each in store.documents()] == [
        (10, "")
    ]  # with the unigrams
    assert store.write_documents("o.jsonl").kept == 0 and "no text" in caplog.text
    assert store.remove(where="words = 10").removed_documents == 1
    assert not counts(store) and store.check().ok


def test_the_table_shows_excerpts_and_no_control_characters():
    store = build([])
    store.add("\x1b[2J" + "word " * 50, fields={"\x1b]0;": "\x07"})
    table = cli("documents", store.path)
    assert "\x1b" not in table and "\x07" not in table and table.endswith("…\n")
    assert len(cli_json("documents", store.path)[0]["text"]) == 254
    assert store.documents(max_chars=3)[0].text == "\x1b[2"


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE _documents SET fields = '{\"x\":2}'", "checksum"),
        ("UPDATE _documents SET words = 1", "don't fit"),
        ("DELETE FROM _documents WHERE number = 1", "don't fit"),
        ("DELETE FROM _wording", "wording doesn't fit"),
        ("UPDATE _wording SET data = unhex", "damaged"),
        ("INSERT INTO _wording VALUES (99, 0, x'')", "no source"),
    ],
)
def test_check_names_an_edit_of_the_documents(store, edit, problem):
    ((piece,),) = plain_sql("s.db", "SELECT hex(data) FROM _wording")
    plain_sql("s.db", edit.replace("unhex", f"x'{piece[:-2]}{int(piece[-2:], 16) ^ 1:02x}'"))
    assert problem in " ".join(store.check().problems)
