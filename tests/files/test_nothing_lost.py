"""Input that could be lost or misread in silence is read whole, reported or refused."""

import bz2
import gzip
import lzma
from pathlib import Path

import pandas
import pytest
from helpers import build, cli, counts, ingested, write

import ngramdb


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("t.tsv", "id\tsentence\tvotes\tsegment\n1\tred fox\tran home\t2\t\n", "sentence"),
        ("t.csv", "id,text,note\n1,red fox, ran home,\n", "text"),
        ("t.tsv", "id\tsentence\tlocale\treason\n1\tred fox\nran home\ten\ttypo\n", "sentence"),
    ],
)
def test_a_shifted_row_is_refused(name, content, column):
    with pytest.raises(ngramdb.InputError, match=f"{name}, line 2: .*wrong column"):
        ingested(content, name, text_column=column)
    assert ingested(content, name, text_column=column, format=name[2:]).documents()


def test_quoted_cells_in_tsv_need_a_format():
    content = 'text\n"say ""hi"""\n'
    with pytest.raises(ngramdb.InputError, match="looks quoted"):
        ingested(content, "t.tsv")
    assert ingested(content, "t.tsv", format="csv").documents()[0].text == 'say "hi"'
    plain = ingested(content, "t.tsv", format="tsv")
    plain.write_documents("out.tsv")
    assert ingested(Path("out.tsv").read_bytes(), "t.tsv").documents()[0].text == '"say ""hi"""'


def test_empty_cells_at_the_end_of_every_row_are_ignored(caplog):
    assert counts(ingested("id,text,,\n1,a b,,\n2,c,,\n", "t.csv")) == counts(build(["a b", "c"]))
    assert not caplog.text
    assert counts(ingested("id,text\n1,a b,,\n2,c,,\n", "t.csv")) == counts(build(["a b", "c"]))


@pytest.mark.parametrize(
    ("content", "found"),
    [
        ("kind,message\nimage,look at this\ntext,hello there\nvideo,hi\n", "'kind', 'message'"),
        ("kind\nimage\ntext\nvideo\n", "'kind'"),
    ],
)
def test_a_data_row_is_not_taken_for_the_header(content, found):
    message = cli("ingest", "s.db", write("t.csv", content), code=1)
    assert f"no column 'text'; found {found}" in message


@pytest.mark.parametrize("title", ["Export,\n", "Export of March, 2024\n\n", "a, b, c\n"])
def test_a_title_above_the_header_is_skipped(title):
    assert counts(ingested(title + "id,text\n1,red\n", "t.csv")) == counts(build("red"))


@pytest.mark.parametrize("first", ["sep=;\n", '\ufeff"sep=;"\r\n'])
def test_excels_sep_line_sets_the_delimiter(first):
    store = ingested(first + "red, fox;1\nred, hen;2\n", "t.csv", no_header=True, text_column=1)
    assert counts(store) == counts(build(["red, fox", "red, hen"]))


@pytest.mark.parametrize("module", [bz2, lzma, gzip])
def test_every_stream_of_a_compressed_file_is_read_and_checked(module):
    first, second = module.compress(b"one\n"), module.compress(b"two\n")
    assert counts(ingested(first + bytes(4) + second + bytes(8))) == counts(build("one\ntwo"))
    for damaged in second[:10] + b"junk" + second[14:], second[:-3], b"junk":
        with pytest.raises(ngramdb.InputError, match="truncated or damaged"):
            ingested(first + damaged)


def test_a_folder_of_only_binary_files_is_refused(store):
    write("in/a.png", b"\x89PNG\r\n")
    write("in/b.bin", b"a\0b")
    assert "none of the files is text" in cli("ingest", "new.db", "in", code=1)
    assert "none of the files is text" in cli("score", "s.db", "-i", "in", code=1)
    assert not Path("new.db").exists()


@pytest.mark.parametrize("extension", ["conll", "TEX"])
def test_markup_is_counted_only_as_plain_text(extension):
    ingested("<p>a</p>", f"a.{extension}", format="text")
    with pytest.raises(ngramdb.InputError, match="is markup"):
        ingested("<p>a</p>", f"a.{extension}")


def test_added_records_keep_their_labels(caplog):
    corpus = ngramdb.read(write("t.csv", "text,y\na,one\nb,two\nc,one\nd,\n"), label_column="y")
    store = ngramdb.open_or_create("s.db")
    assert store.add(corpus, name="t").documents == {"one": 2, "two": 1}
    assert "1 row(s) with no label" in caplog.text
    store.add([ngramdb.Record("e", "", 1, "two")], name="t", update=True)
    assert counts(store) == {("two", *key[1:]): n for key, n in counts(build("e")).items()}
    assert store.add(corpus, model="all").documents == {"all": 3}


def test_a_label_whose_rows_have_no_tokens_is_still_a_source():
    store = ingested("text,y\n<s>,aa\nyo,bb\n", "t.csv", label_column="y")
    assert [(s.model, s.documents) for s in store.sources()] == [("aa", 0), ("bb", 1)]


def test_a_data_frame_is_not_read_as_its_column_names(store):
    frame = pandas.DataFrame({"text": ["the cat"], "id": [1]})
    lm = store.model()
    for call in store.add, lm.score_many, lm.perplexity, lm.predict, store.accuracy:
        with pytest.raises(ngramdb.NgramDBError, match=r"frame|expected text"):
            call(frame)
    assert store.add(frame["text"]).words == 2


def test_a_stray_count_file_does_not_set_a_new_stores_order():
    write("in/a.count", "word\t3\n")
    write("in/b.txt", "some text")
    assert "a.count has counts up to order 1" in cli("ingest", "s.db", "in", code=1)
    assert not Path("s.db").exists()


@pytest.mark.parametrize("language", ["de", "DE", "de-DE", "de_AT", "deu"])
def test_a_language_code_is_accepted_in_its_common_spellings(language):
    text = "Er kam am 3. Oktober bzw. Montag. Sie blieb."
    assert ingested(text, split="sentences", language=language).sources()[0].sentences == 2
    assert ingested(text, split="sentences").sources()[0].sentences > 2


def test_a_language_by_name_is_refused():
    assert "ISO 639" in cli("ingest", "s.db", write("a.txt", "a"), "--language", "german", code=1)


@pytest.mark.parametrize("text", ["天\n気。\n", "コーヒ\r\nーを飲む。", "สวัส\nดี"])
def test_unwrapping_adds_no_space_where_the_script_has_none(text):
    settings = {"tokenizer": "chars"}
    assert counts(ingested(text, settings=settings, split="sentences")) == counts(
        build("".join(text.split()), **settings)
    )


def test_a_json_line_without_a_label_is_left_out(caplog):
    lines = '{"text": "a"}\n{"text": "b", "y": "one"}\n'
    assert [s.model for s in ingested(lines, "t.jsonl", label_column="y").sources()] == ["one"]
    assert "1 row(s) with no label, the first on line 1" in caplog.text
    with pytest.raises(ngramdb.InputError, match="no column 'z'"):
        ingested(lines, "t.jsonl", label_column="z")


def test_a_highly_compressed_file_within_the_limit_is_read_whole():
    content = gzip.compress(b"red fox ran home\n" * 600_000 + b"last\n")
    lm = ingested(content, "a.txt.gz").model()
    assert (lm.count("fox"), lm.count("last")) == (600_000, 1)


def test_a_table_below_any_number_of_blank_lines_is_read():
    assert counts(ingested("\n" * 200_000 + "id,text\n1,red\n", "t.csv")) == counts(build("red"))


def test_a_shifted_row_in_a_table_of_fields_gets_no_advice_that_cannot_apply():
    write("in/a.txt", "red")
    write("f.csv", "file,title,note\na.txt,red, fox,\n")
    message = cli("ingest", "s.db", "in", "--fields", "f.csv", code=1)
    assert "line 2" in message and "wrong column" in message and "--format" not in message


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "head", "row"),
    [("t.txt", "", "é{}"), ("t.jsonl", "", '{{"text": "é{}"}}'), ("t.csv", "n,text", '1,"é{}"')],
)
def test_rows_are_whole_and_numbered_wherever_a_read_ends(monkeypatch, name, head, row, end):
    lines = [head] * bool(head) + [row.format(n) for n in range(40)]
    write(name, end.join(lines))
    expected = [(f"é{n}", n + 1 + bool(head)) for n in range(40)]
    for size in range(1, 24):
        monkeypatch.setattr("ngramdb.files.streams._BLOCK_BYTES", size)
        assert [(record.text, record.line) for record in ngramdb.read(name)] == expected


@pytest.mark.parametrize("rest", ['{"text": "b"}, {"text": "c"}\n', '{"text": ["b"\n"c"]}\n'])
def test_json_lines_that_are_valid_only_together_are_refused(rest):
    with pytest.raises(ngramdb.InputError, match="line 2: not valid JSON"):
        ingested('{"text": "a"}\n' + rest, "t.jsonl")
