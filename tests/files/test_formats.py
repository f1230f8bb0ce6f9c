"""The same text gives the same counts in every format, and a bad file gives an error."""

import io
import json
import re
import subprocess
import sys
import textwrap
import zipfile
import zlib
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from helpers import cli, cli_json, counts, ingested, write

import ngramdb

LINES = [
    "The café opens at nine & closes at five.",
    "Dr. Hale sat down beside the window and read the whole of the morning paper.",
    "Nobody came.",
]
CLEAN = "\n".join(LINES)
A, B, C = (line.replace("&", "&amp;") for line in LINES)
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(2000)  # how an encrypted Office file starts


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def docx(body, start=""):
    return zipped({"word/document.xml": f'{start}<document xmlns="urn:w">{body}</document>'})


def pdf(*pages, trailer=""):
    """Return a PDF that has the given lines on each page, or a picture for None."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 900 900] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for lines in pages:
        text, lines = "0 0 9 9 re f " * (lines is None), lines or []
        text += f"BT /F 10 Tf 14 TL 50 850 Td {' '.join(f'({line}) Tj T*' for line in lines)} ET"
        fonts = "/Resources << /Font << /F 3 0 R >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R {fonts} /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(text)} >>\nstream\n{text}\nendstream")
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R {trailer} >>\n%%EOF\n".encode("cp1252")


def xlsx(*sheets, hidden=()):
    book = openpyxl.Workbook(write_only=True)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet()
        sheet.sheet_state = "hidden" if number in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def arrow(write_table, **columns):
    write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def write_stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as stream:
        stream.write_table(table)


def conllu(*rows):
    return "".join(f"{id}\t{form}" + "\t_" * 7 + f"\t{misc}\n" for id, form, misc in rows)


WRAPPED = textwrap.wrap(" ".join(LINES), 40)
TIMES = "00:00:01.000 --> 00:00:02.000"
SAVED = {
    "a.html": f"<!DOCTYPE html><title>No</title><style>p {{}}</style><h1>{A}</h1><!-- no -->"
    f"<p>{B.replace('window', '<b>win</b>dow<br>')}<script>no()</script><ul><li>{C}</ul>",
    "a.xml": f"<all><one>{A}</one><two><x>{B.replace('sat', '<em>sat</em>')}</x><y>{C}</y></two>"
    "</all>",
    "latin.xml": f'<?xml version="1.0" encoding="ISO-8859-1"?><a>{A}\n\n{B} {C}</a>'.encode(
        "latin-1"
    ),
    "tei.xml": '<!DOCTYPE TEI [<!ENTITY h "Hale">]><TEI xmlns="http://www.tei-c.org/ns/1.0">'
    f"<teiHeader><title>No</title></teiHeader><text><p>{A}</p><p><hi>Dr.</hi> &h; sat<lb/>\n"
    f'down be\n<lb break="no"/>side<note>{C}</note> the <choice><sic>widow</sic><corr>window'
    "</corr></choice> and read the whole of the morning paper.</p></text></TEI>",
    "a.docx": docx(
        f"<p><r><t>{A[:6]}</t></r><ins><r><t>{A[6:]}</t></r></ins><del><delText>No</delText></del>"
        f"</p><tbl><tc><p><t>{B}</t></p></tc><tc><p><t>{C}</t></p></tc></tbl>"
    ),
    "a.pdf": pdf([*WRAPPED[:2], "1"], [*WRAPPED[2:], "2"]),
    "a.srt": "".join(
        f"{n}\r\n{TIMES.replace('.', ',')}\r\n<i>{text}</i>\r\n\r\n"
        for n, text in enumerate([LINES[0].replace(" at ", "\r\nat "), B[:17], B[18:], C], 1)
    ),
    "a.vtt": f"WEBVTT\n\nNOTE no\n\nfirst\n{TIMES} align:start\n<v Ann>{A}\n\nNOTE no\n\nsecond\n"
    f"{TIMES}\n{B.replace(' the', '<00:00:01.500> the')}\n\n{TIMES}\n{B}\n{C}\n",
    "a.conllu": "".join(f"# text = {line}\n{conllu((1, 'no', '_'))}\n" for line in LINES[:2])
    + conllu(("1-2", "Nobody", "_"), (1, "No", "_"), (2, "body", "_"))
    + conllu((3, "came", "SpaceAfter=No"), ("3.1", "no", "_"), (4, ".", "_")),
    "a.xlsx": xlsx(
        [["A title"], [], ["id", "Text"], [1, LINES[0]], [], [2, LINES[1]]],
        [["total", "=1+1"], ["no"]],
        [],
        [["text"], [LINES[2]]],
        hidden=[3],
    ),
    "a.arrow": arrow(write_stream, text=LINES),
    "a.feather": arrow(pa.feather.write_feather, text=LINES),
    "a.json": json.dumps({"v": 1.5, "a": {"data": [{"text": t} for t in LINES]}}, indent=1),
    "line.json": json.dumps({"tags": ["no"], "data": [{"text": LINES}]}),
    "a.zip": zipped({"a.parquet": arrow(pa.parquet.write_table, text=LINES)}),
    "BZh.zip": zipped({"a.html": f"<p>{A}", "b.docx": docx(f"<p><t>{B}</t></p>"), "c": C}),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_format_gives_the_counts_and_scores_of_the_clean_text(name):
    store, clean = ingested(SAVED[name], name), ingested(CLEAN)
    assert counts(store) == counts(clean) and store.check().ok
    lm, path = clean.model(), write(name, SAVED[name])
    assert lm.perplexity(path).log10_prob == pytest.approx(lm.perplexity(LINES).log10_prob)
    cli("score", clean.path, "-i", path, "-o", "out/")
    scored = ngramdb.read("out")
    assert "\n".join(record.text for record in scored) == CLEAN
    rebuilt = ngramdb.open_or_create("new.db", lowercase=True)
    rebuilt.merge(store.path)
    assert counts(rebuilt) == counts(ingested(CLEAN, settings={"lowercase": True}))
    assert [store.ingest(path, sync=True).unchanged > 0 for _ in "ab"] == [False, True]


HEADED = [
    ["Report", f"{w} one", f"{w} two", f"{w} end", f"Page {n} of 2"] for n, w in enumerate("ab")
]
DETAILS = {
    "year.vtt": (f"WEBVTT\n\n{TIMES}\nBorn in\n1984\n\n2\n{TIMES}\nYes\n", "Born in 1984|Yes"),
    "poem.html": ("<p>Red rose<br>Blue sky<pre>a b\nc d</pre>", "Red rose|Blue sky|a b|c d"),
    "menu.html": ("<nav><a>Home</a><a>About</a></nav><a>un</a>do", "Home About|undo"),
    "old.html": (b"<meta charset=iso-8859-1><p>don\x92t", "don’t"),
    "resaved.html": ("<meta charset=windows-1252><p>don’t", "don’t"),
    "poem.docx": (
        docx("<p><r><t>A</t><br/></r><r><rPr><vanish/></rPr><t>no</t></r><r><t>B</t></r></p>"),
        "A|B",
    ),
    "tei.xml": (
        "<p>By <forename>Jo</forename><surname>Li</surname>\n<choice>\n<sic>x</sic>\n<corr>a</corr>"
        "\n</choice>\n<gap><desc>no</desc></gap>well-<lb/>known tale, known well</p>",
        "By Jo Li a well-known tale, known well",
    ),
    "hyphens.xml": (
        "<p>A won-<lb/>derful, won<pc>-</pc>\n<lb/><fw>12</fw>\n<pb/>derful, won¬<lb/><pb/>derful "
        'Anglo-<lb/>Saxon of 1914-<lb/>18, be-<lb break="no"/>side a co-<lb break="no"/>op, '
        'went in-<lb/>to it, to be in¬<lb break="no"/>side a side, into a co-op</p>',
        "A wonderful, wonderful, wonderful Anglo-Saxon of 1914-18, beside a co-op, went into it, "
        "to be inside a side, into a co-op",
    ),
    "compounds.xml": (
        "<p>A pre-<lb/>and post-war, twenty-<lb/>five, home-<br/>made thous-<lb/>and thousand</p>",
        "A pre- and post-war, twenty-five, home-made thousand thousand",
    ),
    "divided.xml": (
        '<p>A col-<lb/>or of self-<lb/>ish hon-<lb break="no"/>or well-won, Ein-<lb/>und Ausgang '
        'भा-<lb break="no"/>षा हि-<lb/>न्दी கல்-<lb/>வி</p>',
        "A color of selfish honor well-won, Ein- und Ausgang भाषा हिन्दी கல்வி",
    ),
    "photos.pdf": (pdf(["a cover"], None, None), "a cover"),
    "bnc.xml": ("<a><sentence><token>a</token><token>b</token></sentence></a>", "a b"),
    "heads.pdf": (pdf(*HEADED), "a one a two a end b one b two b end"),
    "hyphens.pdf": (
        pdf(["a well-known and well-", "known and a very won-", "derful tale"]),
        "a well-known and well-known and a very wonderful tale",
    ),
}


@pytest.mark.parametrize("name", DETAILS)
def test_a_formats_details_give_the_text_that_a_reader_sees(name):
    content, expected = DETAILS[name]
    assert "|".join(record.text for record in ngramdb.read(write(name, content))) == expected


def test_a_pdfs_pictures_are_reported_and_its_blank_pages_are_not(caplog):
    ingested(pdf(LINES, [], None), "a.pdf")
    assert "only pictures on page(s) 3" in caplog.text


@pytest.mark.parametrize(
    ("cell", "is_stale", "text"),
    [
        ('<c r="B3"><f>A2</f><v></v></c>', False, None),
        ('<c s="0" r="B3"><f t="shared" si="0"/></c>', False, None),
        ('<c r="B3"><f>A2</f><v>0</v></c>', True, None),
        ('<c r="B3"><f>A2</f><v>0</v></c>', False, "0"),
        ('<c r="B3" t="str"><f>A2</f><v></v></c>', True, ""),
    ],
)
def test_a_formula_without_a_value_is_refused_only_where_it_is_used(store, cell, is_stale, text):
    with zipfile.ZipFile(io.BytesIO(xlsx([["text", "n"], ["a", "b"], ["c", 7]]))) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    sheet, index = "xl/worksheets/sheet1.xml", "xl/workbook.xml"
    parts[sheet] = re.sub('<c r="B3".*?</c>', cell, parts[sheet])
    parts[index] = parts[index].replace('fullCalcOnLoad="1"', f'fullCalcOnLoad="{is_stale:d}"')
    path = write("a.xlsx", zipped(parts))
    assert [record.text for record in ngramdb.read(path)] == ["a", "c"]
    if text is not None:
        assert [record.text for record in ngramdb.read(path, text_column="n")] == ["b", text]
        return
    for command in (
        ["ingest", "s.db", path, "--text-column", "n"],
        ["ingest", "s.db", path, "--keep", "n"],
        ["score", "s.db", "-i", path, "-o", "out.csv"],
    ):
        assert "line 3: a formula in the sheet 'Sheet' has no saved" in cli(*command, code=1)


def test_a_formula_without_a_value_in_the_header_can_be_listed_but_not_copied(store):
    path = write("a.xlsx", xlsx([["id", "text", "=TODAY()"], [1, "a", 2]]))
    assert ngramdb.read(path).column_names() == ["id", "text", "3"]
    for out in "out.csv", "out.jsonl", "out.parquet":
        assert "line 1: a formula" in cli("score", store.path, "-i", path, "-o", out, code=1)


def test_a_formula_without_a_value_in_the_header_may_be_the_name_of_a_kept_column():
    book = xlsx([["text", "n"], ["a", 1]], [["text", "=Sheet!B1"], ["b", 2]])
    with pytest.raises(ngramdb.InputError, match="line 1: a formula in the sheet 'Sheet1'"):
        ingested(book, "a.xlsx", keep="n")


def test_a_sheet_may_start_anywhere():
    book = xlsx(
        [[], [], [None, None, "id", "text"], [None, None, 1, "a"], [], [None, None, 2, "b"]]
    )
    found = ngramdb.read(write("a.xlsx", book))
    assert [(record.line, record.text) for record in found] == [(4, "a"), (6, "b")]


def test_the_real_files_give_their_text(corpora):
    def text(name):
        return " ".join(record.text for record in ngramdb.read(corpora / "files" / name))

    for name in "html5.html", "malformed_html5.html", "test.docx", "test.xlsx", "test.ods":
        assert text(name).rstrip(".") == "The quick brown fox jumps over the lazy dog"
    assert text("tei.xml") == "Nope The quick brown fox Nope"
    assert text("test.xml") == "Lorem ipsum. green 42 red Dolor sit 99"
    assert "has the right to" in text("UDHR_english.pdf")
    assert "人格尊严" in text("UDHR_chinese.pdf")
    assert text("test.zip") == text("test.tar.gz") != ""
    assert cli_json("ingest", "s.db", corpora / "files/en_pud.conllu")[0]["sentences"] == 100


LAUGHS = "<!DOCTYPE a [<!ENTITY e0 'ha '>{}]>".format(
    "".join(f"<!ENTITY e{n + 1} '{f'&e{n};' * 10}'>" for n in range(10))
)
LOCK = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O ({'o' * 32}) /U ({'u' * 32}) >>"
BAD = {
    **{f"empty{name[name.index('.') :]}": (b"", "") for name in SAVED if ".json" not in name},
    **{
        f"cut-{name}": (content[: len(content) * 2 // 3], "")
        for name, content in SAVED.items()
        if not name.endswith((".html", ".srt", ".vtt"))  # whose ends nothing marks
    },
    "cut.srt": (SAVED["a.srt"] + "5\n00:00:0", "truncated"),
    "locked.docx": (OLE, "encrypted"),
    "locked.xlsx": (OLE, "encrypted"),
    "locked.pdf": (pdf(LINES, trailer=LOCK), "encrypted"),
    "stray.xlsx": (xlsx([["text"], *[[]] * 20_000, [*[None] * 999, "x"]]), "limit"),
    "scan.pdf": (pdf([]), "no text"),
    "laughs.xml": (f"{LAUGHS}<a>&e10;</a>", "amplification"),
    "laughs.docx": (docx("<p><t>&e10;</t></p>", LAUGHS), "amplification"),
    "outside.xml": ('<!DOCTYPE a [<!ENTITY e SYSTEM "own.txt">]><a>a &e;</a>', "not defined"),
    "dtd.xml": ('<!DOCTYPE a SYSTEM "own.dtd"><a>a &e;</a>', "not defined"),
    "deep.xml": ("<a>" * 3000, "limit"),
    "deep.html": ("<div>" * 3000, "limit"),
    "page.txt": (SAVED["a.html"], "is markup"),
    "both.json": ('{"text": "Title", "data": [{"text": "a"}]}', "--records data"),
    "a.vrt": ("<s>\nthe\tDET\n</s>", "is markup"),
    "two.json": ('{"train": [{"text": "a"}],\n"test": [{"text": "b"}]}', "--records"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_and_nothing_is_added(store, name):
    write("own.txt", "secret")
    write("own.dtd", "<!ENTITY e 'secret'>")
    content, cause = BAD[name]
    message = cli("ingest", "s.db", write("good.txt", "a"), write(name, content), code=1)
    assert name in message and cause in message and len(store.sources()) == 1


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.zip"])
def test_a_zip_bomb_is_refused(name):
    bomb = write(name, zipped({"word/document.xml": bytes(130_000_000)}))
    assert "unpacks to more than" in cli("ingest", "s.db", bomb, code=1)


def test_a_pdf_whose_page_is_a_bomb_is_refused():
    page = b"stream\n" + zlib.compress(b"BT (a) Tj ET\n" * 1_000_000)
    bomb = pdf(LINES).replace(b">>\nstream\n", b"/Filter /FlateDecode >>\n" + page)
    assert "unpacks to more than" in cli("ingest", "s.db", write("a.pdf", bomb), code=1)


def test_a_workbook_keeps_its_cells_types_and_may_lack_a_column_in_one_sheet():
    book = xlsx([["text", "n", "day"], ["a", 7, date(2020, 1, 2)]], [["n", "text"], [1.5, 12]])
    found = ingested(book, "a.xlsx", keep=["n", "day"]).documents()
    assert [(each.text, each.fields) for each in found] == [
        ("a", {"n": 7, "day": "2020-01-02"}),
        ("12", {"n": 1.5, "day": None}),
    ]
    with pytest.raises(ngramdb.InputError, match="no column 'm'; found 'text', 'n', 'day'"):
        ingested(book, "a.xlsx", keep="m")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("options", "texts"),
    [
        ({"text_column": "q"}, ["a", "b"]),
        ({"text_column": "data.q"}, ["a", "b"]),
        ({"text_column": "data.q", "keep": "title"}, ["a\nb"]),
        ({"text_column": "title"}, ["t"]),
        ({"records": "data.more"}, ["c", "d", "e"]),
        ({"records": ".", "text_column": "data.q"}, ["a\nb"]),
        ({"records": "words"}, ["x"]),
    ],
)
def test_the_records_within_an_object(monkeypatch, indent, options, texts):
    monkeypatch.setattr("ngramdb.files.json_lines._READ_CHARS", 3)
    data = [{"q": "a", "more": [{"text": "c"}, {"text": "d"}]}, {"q": "b", "more": ["e"]}]
    whole = {"size": 1.5e30, "data": data, "none": {}, "title": "t", "words": ["x"]}
    path = write("a.json", json.dumps(whole, indent=indent))
    assert [record.text for record in ngramdb.read(path, **options)] == texts


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.counts", "the\t500\t40\nred\t3\t2\n", {"count_column": 2}),
        ("a.txt", "the 500 40\nred 3 2\n", {"count_column": 2}),
        ("a.tsv", "1\tthe\t500\n2\tred\t3\n", {"count_column": 3}),
        ("a.tsv", "rank\tw\tn\n1\tthe\t500\n2\tred\t3\n", {"count_column": 3, "text_column": 2}),
        ("a.csv", "word,pos,count\nthe,DET,500\nred,ADJ,3\n", {"count_column": "count"}),
        ("a.txt", "w,count\nthe,500\nred,3\n", {"count_column": "Count"}),
        ("a.txt", "      9 \n    500 the\n      3 red\n", {"count_column": 1}),
        ("a.jsonl", '{"w": "the", "n": 500}\n{"n": 3, "w": "red"}', {"count_column": "n"}),
        ("a.xlsx", xlsx([["w", "n"], ["the", 500], ["red", 3]]), {"count_column": "n"}),
        ("a.arrow", arrow(write_stream, w=["the", "red"], n=[500, 3]), {"count_column": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_frequency_table_is_a_count_list(name, content, options):
    store = ingested(content, name, **options)
    assert counts(store) == {("default", "the"): 500, ("default", "red"): 3}
    assert store.ingest(store.sources()[0].name, sync=True).unchanged == 1


@pytest.mark.parametrize("content", ["the\t500\t40\n", "1 the 500\n2 a 9\n", "word count\na 1\n"])
def test_a_count_file_with_other_columns_is_refused(content):
    assert "--count-column" in cli("ingest", "s.db", write("a.counts", content), code=1)


def test_a_data_sets_folder_gives_its_rows_alone():
    write("hub/README.md", "# Card")
    write("hub/data/train.parquet", arrow(pa.parquet.write_table, text=LINES))
    for name in "dataset_dict.json", "train/dataset_info.json", "train/state.json":
        write(f"saved/{name}", "{}")
    for name in "data-00000-of-00001", "cache-0a1b":
        write(f"saved/train/{name}.arrow", SAVED["a.arrow"])
    for folder in "hub", "saved":
        assert [record.text for record in ngramdb.read(folder)] == LINES
    assert cli_json("ingest", "s.db", "hub")[0]["skipped"] == 1
    write("hub/notes.txt", "mine")
    assert "# Card" in [record.text for record in ngramdb.read("hub")]


@pytest.mark.parametrize(
    ("table", "content"),
    [
        ("t.csv", "id;who\n7;Zoë\n".encode("cp1252")),
        ("t.csv", "id,who\nsub/7,Zoë\n"),
        ("t.xlsx", xlsx([["id", "who"], [7, "Zoë"]])),
        ("t.arrow", arrow(write_stream, id=[7], who=["Zoë"])),
    ],
    ids=["cp1252", "utf-8", "xlsx", "arrow"],
)
def test_any_table_gives_fields_by_any_key_and_is_remembered(table, content):
    write("in/sub/7.txt", b"don\x92t")
    assert "--encoding cp1252" in cli("ingest", "s.db", "in", code=1)
    options = "--fields", write(table, content), "--fields-key", "id", "--encoding", "cp1252"
    cli("ingest", "s.db", "in", *options)
    write("in/sub/7.txt", b"won\x92t")
    cli("ingest", "s.db", "in", "--sync")
    (found,) = ngramdb.open("s.db").documents()
    assert (found.text, found.fields) == ("won’t", {"who": "Zoë"})


@pytest.mark.parametrize("text", ["BZh is how it starts", "BZh91 too", "GIF89a is", "%PDF-1.4 is"])
def test_text_that_starts_like_a_binary_file_is_read(text):
    assert [record.text for record in ngramdb.read(write("a.txt", text))] == [text]


def test_only_the_new_formats_need_their_libraries():
    libraries = "lxml", "pypdfium2", "python_calamine", "pysubs2", "conllu"
    script = f"import sys; sys.modules |= dict.fromkeys({libraries}); import ngramdb.__main__"
    for name in "a.json", "a.zip":
        write(f"in/{name}", SAVED[name])
    command = [sys.executable, "-c", script, "ingest", "s.db", "in"]
    subprocess.run(command, check=True)
    write("in/a.pdf", SAVED["a.pdf"])
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert "a.pdf" in error and "[formats]" in error


def test_a_small_open_document_sheet_of_many_repeated_cells_is_refused():
    cell = '<table:table-cell table:number-columns-repeated="9000" office:value-type="string">'
    row = f'<table:table-row table:number-rows-repeated="10000">{cell}</table:table-cell>'
    with zipfile.ZipFile("bomb.ods", "w") as file:
        file.writestr("content.xml", f'<table:table table:name="a">{row}</table:table-row>')
    assert "10,000 rows and 9,000 columns" in cli("ingest", "s.db", "bomb.ods", code=1)
