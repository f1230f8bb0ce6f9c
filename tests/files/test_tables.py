"""Reading CSV, TSV and JSON Lines in the many ways that people save them."""

import json

import pytest
from helpers import cli, cli_json, counts, ingested, run, write

import ngramdb

CSV = 'id,text,label\n1,"one, two",a\n2,"say ""hi""\nagain",b\n3,café,a\n'
TSV = 'id\ttext\tlabel\n1\tone, two\ta\n2\tsay "hi"\tb\n2\tagain\tb\n3\tcafé\ta\n'
ROWS = [("one, two", "a"), ('say "hi"\nagain', "b"), ("café", "a")]
JSONL = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in ROWS)
SAMPLES = {"csv": CSV, "tsv": TSV, "jsonl": JSONL}

VARIANTS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text.rstrip(),
    "blank lines": lambda text: "\n" + text.replace("a\n", "a\n\n") + "\n \n",
    "header case": lambda text: text.replace("text", " Text ").replace("label", "LABEL "),
    "label spaces": lambda text: text.replace("a\n", " a\xa0\n").replace('"a"', '" a "'),
    "decomposed": lambda text: text.replace("é", "e\u0301").replace("\\u00e9", "e\\u0301"),
}


def expected_counts():
    """Return the counts of a store to which ROWS were added directly, with no table to read."""
    store = ngramdb.open_or_create("expected.db")
    for text, label in ROWS:
        store.add(text, model=label)
    return counts(store)


@pytest.mark.parametrize("format", SAMPLES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_of_a_table_gives_the_clean_tables_counts(format, variant):
    store = ingested(VARIANTS[variant](SAMPLES[format]), f"t.{format}", label_column="label")
    assert counts(store) == expected_counts()


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", 'id;text;label\n1;one, two;a\n2;"say ""hi""\nagain";b\n3;café;a\n', {}),
        ("t.CSV", "Export of March,,\n\n" + CSV + ",,\n4,,b\n", {}),
        ("t.tsv", "A title\n" + TSV + "\t\t\n", {}),
        ("t.csv", CSV.replace("3,", "id,text,label\n3,"), {}),
        ("t.csv", CSV.split("\n", 1)[1], {"no_header": True, "text_column": 2, "label_column": 3}),
        ("t.txt", TSV.replace("\t", "|"), {"format": "tsv", "delimiter": "|"}),
        (
            "t.csv",
            'x,y,label\n"one, two",,a\n"say ""hi""",again,b\n,café,a\n',
            {"text_column": ["x", "y"]},
        ),
        ("t.jsonl", JSONL + '{"text": null, "label": "a"}\n', {}),
    ],
)
def test_other_delimiters_headers_and_columns_give_the_same_counts(name, content, options):
    assert (
        counts(ingested(content, name, **{"label_column": "label", **options})) == expected_counts()
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "id,body\n1,x\n", "line 1: no column 'text'; found 'id', 'body'"),
        ("t.csv", 'text\nfine\n"open\nswallowed\n', "line 3: a quote is not closed"),
        ("t.csv", "id,text\n1,one, two\n", "line 2: the row has 3 cell"),
        ("t.tsv", "id\ttext\n1\tone\ntwo\n", "line 3: the row has 1 cell"),
        ("t.csv", "text,Text\na,b\n", "several columns"),
        ("t.jsonl", '{"text": "a"}\n{"text": "b\n', "line 2: not valid JSON"),
        ("t.jsonl", '{"body": "a"}\n{"body": "b"}\n', "line 1: no column 'text'; found 'body'"),
        ("t.jsonl", '{"text": [1, 2]}\n', "holds a list"),
        ("t.jsonl", '{"text": "\\ud83d"}\n', "--errors replace"),
        ("t.jsonl", "[" * 100_000, "not valid JSON (nested too deeply)"),
    ],
)
def test_an_ambiguous_table_is_refused(name, content, message):
    assert message in cli("ingest", "s.db", write(name, content), code=1)


def test_a_cell_that_looks_like_a_header_is_read_as_text():
    store = ingested("id;text\n1;First\n2;Images, text, video\n3;Red, green, blue\n", "t.csv")
    assert store.sources()[0].documents == 3


def test_a_very_long_field_is_read_whole():
    assert ingested(f'text\n"{"word " * 500_000}"\n', "t.csv").model().count("word") == 500_000


def test_rows_without_a_label_are_reported(caplog):
    assert len(ingested("text,y\none,a\ntwo,\n", "t.csv", label_column="y").sources()) == 1
    assert "1 row(s) with no label, the first on line 3" in caplog.text


def test_scores_keep_columns_and_blank_rows(store):
    write("t.csv", "id,tokens,text\n7,x,the cat\n8,y,\n")
    rows = cli_json("score", "s.db", "-i", "t.csv", "--keep", "id", "--keep", "tokens")
    assert [(r["id"], r["kept_tokens"], r["tokens"]) for r in rows] == [
        ("7", "x", 3),
        ("8", "y", None),
    ]


@pytest.mark.parametrize(
    ("name", "kept", "junk"),
    [
        ("t.txt", b"the  cat sat\r\n", b"zz qq\r\n\r\n"),
        ("t.csv", b'id;Text\r\n1;"the cat sat\nthe dog sat"\r\n', b"2;zz qq\r\n"),
        ("t.jsonl", b'{"text":"the cat sat",  "n": 1.50}\n', b'{"text": "zz qq"}\n'),
    ],
)
def test_the_filter_prints_records_unchanged(store, name, kept, junk):
    result = run("score", "s.db", "-i", write(name, kept + junk), "--max-perplexity", 5)
    assert (result.stdout, result.stderr) == (kept, b"")
