"""Tests of uploads, downloads, and the guards that keep a write from taking more than was meant."""

import gzip
import io
import os
import shutil
import socket
import zipfile
from pathlib import Path

import httpx
import pytest
from helpers import cli, cli_json, until, write

import ngramdb

TABLE = b"author,text,year\nann,the red fox,2001\nbob,=a blue hen,\n"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
PART = b'--b\r\nContent-Disposition: form-data; name="f"; filename="cut.txt"\r\n\r\nmore'
FORM = {"Content-Type": "multipart/form-data; boundary=b"}


@pytest.fixture
def writer(serve, monkeypatch):
    """Return a server of a new store, whose temporary files go to the folder `tmp`."""
    os.mkdir("tmp")
    monkeypatch.setenv("TMPDIR", os.path.abspath("tmp"))
    return serve("new.db", "--write", "--max-file", "1M", "--max-body", "1K", "--max-rows", 20)


def outcomes(server, files, **options):
    status, reply = server.upload(files, **options)
    assert status == 200 and "ngramdb-server" not in str(reply), reply
    return [(each["name"], each["outcome"]) for each in reply["results"]], reply


def begin_upload(client, server):
    """Send the start of an upload through a socket, and wait until the server is saving it."""
    head = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\nContent-Length: 999"
    head += f"\r\nContent-Type: {FORM['Content-Type']}"
    client.sendall(f"POST /api/ingest HTTP/1.1\r\n{head}\r\n\r\n".encode() + PART)
    until(lambda: list(Path("tmp").glob("*/0.txt")))


def csv_of(server, route, **body):
    with httpx.Client(trust_env=False, timeout=None) as client:
        headers = {"Accept": "text/csv", "Authorization": f"Bearer {server.token or 0}"}
        return client.post(f"{server.url}/api/{route}", json=body, headers=headers)


def test_uploads_count_as_the_commands_files_and_only_once(writer):
    good = [("a/one.txt", b"the cat sat\n" * 200), ("t.CSV.gz", gzip.compress(TABLE))]
    bad = [("x.png", b"\x89PNG\0\0\0"), ("w.txt", b"don\x92t"), ("n.csv", b"a,b\nc,d\n")]
    others = [("a/.hidden", b"secret"), ("copy.txt", good[0][1])]
    found, reply = outcomes(writer, [bad[0], *good, *bad[1:], *others], keep_all=True)
    assert [each for _, each in found] == [
        *["refused", "added", "added", "refused", "refused", "skipped", "duplicate"]
    ]
    png, _, table, windows, nameless, *_ = reply["results"]
    assert "x.png" in png["reason"] and '"encoding"' in windows["reason"]
    assert nameless["columns"] == ["a", "b"] and '"text_column"' in nameless["reason"]
    assert (table["format"], table["sources"][0]["options"]["keep"]) == ("csv", ["author", "year"])
    cli("ingest", "same.db", *(write(name, content) for name, content in good))
    query = "SELECT * FROM ngrams_3 ORDER BY 2, 3, 4"
    assert cli_json("sql", "new.db", query) == cli_json("sql", "same.db", query)
    assert {each for _, each in outcomes(writer, good, keep_all=True)[0]} == {"unchanged"}
    assert cli_json("sql", "new.db", query) == cli_json("sql", "same.db", query)

    changed = [("a/one.txt", b"the dog"), ("a/one.txt", b"the owl"), ("new.txt", b"an ox")]
    assert [each for _, each in outcomes(writer, changed)[0]] == ["refused", "refused", "added"]
    assert [each for _, each in outcomes(writer, changed[:2], update=True)[0]] == [
        "updated",
        "refused",
    ]
    assert writer.results("count", ngram="dog") == [{"count": 1}]
    hidden = [(".git/config", b"secret"), ("a/.git/config", b"secret"), ("a/~$b.txt", b"secret")]
    assert {each for _, each in outcomes(writer, hidden)[0]} == {"skipped"}
    assert outcomes(writer, bad[1:], encoding="cp1252", text_column="b")[0] == [
        ("w.txt", "added"),
        ("n.csv", "added"),
    ]
    writer.results("remove", where="author = 'ann'")
    _, reply = outcomes(writer, [("again.csv", TABLE)], keep_all=True)
    assert '"readmit": true' in str(reply["warnings"])
    assert writer.results("count", ngram="fox") == [{"count": 0}]

    with zipfile.ZipFile("z.zip", "w") as archive:
        archive.writestr("../a.csv", "text,by,extra\none yak,kim,1\n")
        archive.writestr("b.csv", "by,text\nlee,two yaks\n")
    data_set = [("set/README.md", b"a card"), ("set/data/rows.jsonl", b'{"text": "an emu"}')]
    packed = [("z.zip", Path("z.zip").read_bytes()), ("cut.zip", b"PK"), *data_set]
    for outcome in "added", "unchanged":
        found, reply = outcomes(writer, packed, keep_all=True)
        assert [each for _, each in found] == [outcome, "refused", "skipped", outcome]
    assert [each["name"] for each in reply["results"][0]["sources"]] == [
        "z.zip/a.csv",
        "z.zip/b.csv",
    ]
    assert writer.results("documents", where="by = 'lee'")[0]["text"] == "two yaks"
    assert os.listdir("tmp") == [] and ngramdb.open("new.db").check().ok


def test_an_archive_that_has_lost_a_file_is_refused_unless_it_is_synced(writer):
    def packed(*names):
        with zipfile.ZipFile("z.zip", "w") as archive:
            for name in names:
                archive.writestr(f"{name}.csv", f"text,body\nwrong,gnu {name}\n")
        return [("y.zip", Path("z.zip").read_bytes())]

    outcomes(writer, packed("a", "b", "c"), text_column="body")
    for options, outcome, cause, count in [
        ({"text_column": "body"}, "refused", "no longer has y.zip/b.csv, y.zip/c.csv", 3),
        ({"update": True}, "refused", '"sync": true', 3),
        ({"sync": True}, "refused", '"max_removed"', 3),
        ({"sync": True, "max_removed": "100%"}, "updated", "", 1),
    ]:
        found, reply = outcomes(writer, packed("a"), **options)
        assert found == [("y.zip", outcome)] and cause in (reply["results"][0]["reason"] or "")
        assert writer.results("count", ngram="gnu") == [{"count": count}]


def test_an_uploaded_folder_gives_the_fields_and_skips_the_files_that_the_command_does(writer):
    files = [
        ("in/year=2001/a.txt", b"an ox"),
        ("in/year=2002/x/t.csv", b"text,by\nan emu,al\n"),
        ("in/year=2002/w.txt", b"don\x92t"),
    ]
    for outcome in "added", "unchanged":
        found, reply = outcomes(writer, files, keep_all=True)
        assert [each for _, each in found] == [outcome, outcome, "refused"]
    assert reply["results"][2]["reason"].startswith("in/year=2002/w.txt, line 1")
    edited = [(files[0][0], b"a yak"), ("in/year=2004/b.txt", b"a gnu")]
    assert [each for _, each in outcomes(writer, edited, keep="year", sync=True)[0]] == [
        "updated",
        "added",
    ]
    assert [(each["source"], each["fields"]) for each in writer.results("documents")] == [
        (files[0][0], {"year": 2001}),
        (files[1][0], {"year": 2002, "by": "al"}),
        (edited[1][0], {"year": 2004}),
    ]
    card = [("set/README.md", b"a card")]
    assert outcomes(writer, card, beside="set/data/0.parquet")[0] == [(card[0][0], "skipped")]
    assert os.listdir("tmp") == []


def test_a_table_whose_fields_changed_is_refused_and_an_update_remembers_its_text(writer):
    def upload(content, **options):
        found, _ = outcomes(writer, [("t.csv", content)], keep_all=True, **options)
        (document,) = writer.results("documents")
        return found[0][1], document["text"], document["fields"]

    first, second = b"text,body\nann,caf\xe9\n", b"text,body\nbob,caf\xe9\n"
    options = {"text_column": "body", "encoding": "cp1252"}
    assert upload(first, **options) == ("added", "café", {"text": "ann"})
    assert upload(second, **options) == ("refused", "café", {"text": "ann"})
    assert upload(second, update=True) == ("updated", "café", {"text": "bob"})
    assert upload(b"body\ntea\n", update=True) == ("updated", "tea", {})


def test_a_killed_servers_upload_is_deleted_by_the_next_server_and_a_live_ones_is_not(
    writer, serve
):
    with socket.create_connection(("127.0.0.1", writer.port)) as client:
        begin_upload(client, writer)
        serve("new.db")
        assert len(list(Path("tmp").glob("*/0.txt"))) == 1
        writer.process.kill()
        writer.process.communicate()
    serve("new.db")
    assert os.listdir("tmp") == []


def test_an_upload_says_what_the_store_now_has_of_it(writer):
    table = [("t.csv", b"source,text,by\nBBC,an okapi,jo\nCNN,a yak,al\nITV,an emu,al\n")]
    found, _ = outcomes(writer, [*table, ("none.txt", b"")])
    assert found == [("t.csv", "added"), ("none.txt", "empty")]
    found, reply = outcomes(writer, table, keep_all=True)
    assert found == [("t.csv", "refused")] and '"update"' in reply["results"][0]["reason"]
    found, reply = outcomes(writer, table, keep_all=True, update=True)
    assert found == [("t.csv", "updated")]
    assert reply["results"][0]["fields"] == {"source": "kept_source", "by": "by"}
    writer.results("remove", where="kept_source = 'BBC'")
    edited = [("t.csv", table[0][1].replace(b"yak", b"gnu"))]
    assert outcomes(writer, edited, keep_all=True, readmit=True)[0] == [("t.csv", "refused")]
    assert outcomes(writer, table, keep_all=True, readmit=True)[0] == [("t.csv", "updated")]
    assert writer.results("count", ngram="okapi") == [{"count": 1}]


def test_an_uploads_names_are_no_paths_and_its_size_is_limited(writer):
    names = ["../../up.txt", os.path.abspath("abs.txt"), "..\\win.txt", "é" * 300, "..", 'a"b.t/xt']
    before = set(Path().rglob("*"))
    found, _ = outcomes(writer, [(name, f"word{n}".encode()) for n, name in enumerate(names)])
    expected = ["up.txt", names[1][1:], "win.txt", names[3], "unnamed file", names[5]]
    assert found == [(name, "added") for name in expected]
    assert all(each.name.startswith("new.db") for each in set(Path().rglob("*")) - before)

    text = [("a.txt", b"more")]
    for status, cause, files, options in [
        (413, "at most 20 files", text * 21, {}),
        (413, "options", text, {"note": "a" * 200_000}),
        (400, '"fields"', text, {"fields": "abs.txt"}),
        (400, '"spill_dir"', text, {"spill_dir": "."}),
        (400, '"split"', text, {"split": "words"}),
    ]:
        refusal, reply = writer.upload(files, **options)
        assert refusal == status and cause in reply["error"]
    for body, headers in ({"paths": "abs.txt"}, {}), (PART, FORM), (b"nonsense", FORM):
        assert writer.request("/api/ingest", body, **headers)[0] == 400
    assert writer.request("/api/ingest", iter([PART, b"a " * 525_000]), **FORM)[0] == 413
    assert writer.request("/api/ingest", b"", **FORM, **{"Content-Length": "2000000"})[0] == 413
    with socket.create_connection(("127.0.0.1", writer.port)) as quitter:
        begin_upload(quitter, writer)
    until(lambda: not os.listdir("tmp"))
    assert len(writer.results("sources")) == len(names)


def test_a_write_with_a_key_is_done_once_and_can_be_asked_about_or_withdrawn(writer):
    def add(key, text="a cat"):
        return writer.request("/api/add", {"texts": [text]}, **{"Idempotency-Key": key})

    first = add("one")
    assert add("one") == first and add("one", "a dog")[0] == 409
    assert writer.results("outcome", key="one") == [
        {"state": "done", "status": 200, "reply": first[1]}
    ]
    for key, withdraw, status in ("two", False, 200), ("three", True, 409):
        assert writer.results("outcome", key=key, withdraw=withdraw)[0]["state"] == "unknown"
        assert add(key)[0] == status
    assert writer.results("count", ngram="a") == [{"count": 2}]


def test_a_removal_takes_only_what_its_dry_run_did(store):
    store.add(["a b", "c d"], name="one", fields={"by": "ann"})
    store.add("e f", name="two", fields={"by": "ann"})
    revision, ann = store.log()[0].revision, {"where": "by = 'ann'"}
    assert "3 document(s) would go" in cli(
        "remove", "s.db", "--where", ann["where"], "--expect", 2, code=1
    )
    with pytest.raises(ngramdb.SourceError, match="2 document"):
        store.remove("one", expect=0)
    store.add("g h", name="two", fields={"by": "ann"}, update=True)
    with pytest.raises(ngramdb.SourceError, match="two changed"):
        store.remove(**ann, expect=3, unchanged_since=revision)
    assert store.count_documents(**ann) == 3 and store.log()[0].revision == revision + 1
    store.add("i j", fields={"by": "bob"})
    store.remove(**ann, expect=3, unchanged_since=revision + 1)
    counted = [(each.documents_added, each.documents_removed) for each in store.log(k=2)]
    assert counted == [(0, 3), (1, 0)] and store.count_documents(**ann) == 0


def test_a_match_has_no_line_in_a_text_file_whose_wording_is_not_kept():
    paths = write("t.txt", "a cat\n\nthe cat\n"), write("u.csv", "text\nno\none cat\n")
    cli("ingest", "s.db", *paths, "--tokens-only")
    assert [each["line"] for each in cli_json("search", "s.db", "cat")] == [None, None, 3]


def test_documents_are_skipped_across_sources(store):
    for name in "ab":
        store.add(
            [f"{name}{n}" for n in range(5)], name=name, fields=[{"text": n} for n in range(5)]
        )
    assert store.field_names() == ["kept_text"]
    for where in None, "kept_text % 2":
        every = store.documents(99, where=where)
        assert store.count_documents(where=where) == len(every) > 3
        for skip in range(len(every) + 2):
            assert store.documents(3, where=where, skip=skip) == every[skip : skip + 3]


def test_downloads_equal_the_commands_files_and_have_limits_of_their_own(writer):
    writer.upload([("t.csv", TABLE + b"18446744073709551001,the  old fox,1\n" * 30)], keep_all=True)
    for route, body, arguments in [
        ("search", {"pattern": "* fox", "sort": "left"}, ["* fox", "--sort", "left"]),
        ("search", {"pattern": "the *", "top": True}, ["the *", "--top"]),
        ("search", {"pattern": "hen", "by": "author"}, ["hen", "--by", "author"]),
        ("documents", {"where": "year"}, ["--where", "year"]),
    ]:
        cli(route, "new.db", *arguments, "-o", "out.csv")
        assert csv_of(writer, route, **body).content == Path("out.csv").read_bytes()
    query = "SELECT *, '=1', x'00', 1e999, 9007199254740993 FROM documents"
    for route, body, arguments in [
        ("sql", {"query": query}, [query]),
        ("collocations", {"word": "fox"}, ["fox"]),
        ("keywords", {"where": "year = 1"}, ["--where", "year = 1"]),
    ]:
        lines = csv_of(writer, route, **body).text.splitlines()
        assert lines == cli(route, "new.db", *arguments, "--csv").splitlines() and len(lines) > 1
    assert csv_of(writer, "top", order=1, k=1).text == "ngram,count,documents\r\n</s>,32,\r\n"
    for query, cause in (
        (f"SELECT hex(zeroblob(9999)) FROM ({ENDLESS})", "--max-file"),
        ("no", "failed"),
    ):
        assert cause in csv_of(writer, "sql", query=query).json()["error"]
    assert os.listdir("tmp") == []


def test_an_endless_download_is_stopped(serve, topics):
    reply = csv_of(
        serve(topics, "--timeout", 0.005), "sql", query=f"SELECT count(*) FROM ({ENDLESS})"
    )
    assert reply.status_code == 503 and "0.3 seconds" in reply.json()["error"]


def test_an_update_of_a_labelled_table_is_reported(writer):
    outcomes(writer, [("t.csv", TABLE)], label_column="author")
    edited = [("t.csv", TABLE.replace(b"red", b"old"))]
    assert outcomes(writer, edited, update="true")[0] == [("t.csv", "updated")]


def test_an_upload_spoils_no_source_with_labels_or_a_side_table(writer):
    write("in/a.txt", "an ox")
    cli("ingest", "new.db", "in", "--name", "in", "--fields", write("m.csv", "file,by\na.txt,jo"))
    write("tmp/m.csv", "file,by\na.txt,al")
    outcomes(writer, [("t.csv", TABLE)], label_column="author")
    before = writer.results("sources")
    for files, model in ([("in/a.txt", b"a yak")], "default"), ([("t.csv", TABLE)], "ann"):
        found, reply = outcomes(writer, files, model=model, update=True)
        assert found[0][1] == "refused" and "the store's" in reply["results"][0]["reason"]
    assert reply["results"][0]["replaces"] == {"name": "t.csv", "model": None}
    assert writer.results("sources") == before


def test_a_text_file_from_a_folder_of_tables_is_replaced_and_has_no_fields(writer):
    write("in/t.csv", TABLE)
    cli("ingest", "new.db", write("in/a.txt", "an ox").parent, "--name", "in", "--keep", "author")
    found, reply = outcomes(writer, [("in/a.txt", b"a yak")], update=True)
    assert (found, reply["results"][0]["fields"]) == ([("in/a.txt", "updated")], {})


def test_namesakes_are_found_in_other_folders_and_models(writer):
    held = ["in/sub/a.txt", "b.txt", "x/c.txt", "y/c.txt", "in/d.txt"]
    outcomes(writer, [(name, name.encode()) for name in held], model="old")
    cli("ingest", "new.db", write("disk/e.txt", "an emu").parent)
    names = ["sub/a.txt", "in/b.txt", "in/d.txt", "c.txt", "disk/e.txt", "z/c.txt", "ub/a.txt"]
    found, reply = outcomes(writer, [(name, b"") for name in names], refuse_namesakes=True)
    assert [outcome for _, outcome in found] == ["refused"] * 5 + ["empty"] * 2
    replaced = [{"name": name, "model": "old"} for name in ("in/sub/a.txt", "b.txt", "in/d.txt")]
    assert [each["replaces"] for each in reply["results"]] == replaced + [None] * 4


@pytest.mark.parametrize("name", ["a.txt", "z.txt"])
def test_a_copy_is_a_duplicate_however_its_name_sorts(writer, name):
    outcomes(writer, [("m.txt", b"an ox")])
    assert outcomes(writer, [(name, b"an ox")])[0] == [(name, "duplicate")]


def test_a_sync_of_a_table_keeps_within_its_limit(writer):
    outcomes(writer, [("t.csv", TABLE)])
    shorter = [("t.csv", b"text\nthe red fox\n")]
    assert outcomes(writer, shorter, sync=True, max_removed=0)[0] == [("t.csv", "refused")]
    assert outcomes(writer, shorter, sync=True, max_removed=1)[0] == [("t.csv", "updated")]


def test_keep_all_leaves_numbered_columns_and_drops_folders_that_have_gone(writer):
    def archive(member):
        with zipfile.ZipFile(data := io.BytesIO(), "w") as packed:
            packed.writestr(member, "an ox")
        return [("p.zip", data.getvalue())]

    headless = {"no_header": True, "text_column": "2"}
    outcomes(writer, [("t.csv", b"7,a yak\n")], keep="1", **headless)
    outcomes(writer, [("t.csv", b"7,a gnu\n")], keep_all=True, update=True, **headless)
    outcomes(writer, archive("lang=en/a.txt"), keep_all=True)
    outcomes(writer, archive("a.txt"), keep_all=True, sync=True, max_removed="100%")
    held = [(each["source"], each["text"]) for each in writer.results("documents")]
    assert held == [("p.zip/a.txt", "an ox"), ("t.csv", "a gnu")]
    assert writer.results("documents")[1]["fields"] == {"1": 7}


def test_an_uploads_key_is_refused_for_other_bytes(writer):
    key = {"Idempotency-Key": "one"}
    statuses = [writer.upload([("a.txt", text)], key)[0] for text in (b"cat", b"cat", b"dog")]
    assert statuses == [200, 200, 409]


def test_a_loose_file_in_an_archive_costs_the_others_no_fields(writer):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("year=1990/a.txt", "an ox")
        packed.writestr("notes.txt", "an emu")
    outcomes(writer, [("mixed.zip", archive.getvalue())], keep_all=True)
    assert [each["fields"] for each in writer.results("documents")] == [{}, {"year": 1990}]


def test_a_truth_value_can_be_a_parameter(writer):
    writer.results("add", texts=["a", "b"], fields=[{"x": True}, {"x": False}])
    (found,) = writer.results("documents", where="in_group(x, ?)", parameters=[False])
    assert found["text"] == "b"


def test_the_logs_documents_add_up_to_those_that_the_store_lists():
    store = ngramdb.create("s.db")
    for files, expected in [
        ({"a": "x y z"}, (3, 0)),
        ({"b": "x y z"}, (3, 3)),
        ({"b": "x y w"}, (1, 1)),
        ({"b": "x y w", "c": "x y w"}, (3, 0)),
        ({"b": "p q"}, (2, 6)),
    ]:
        shutil.rmtree("in", ignore_errors=True)
        for name, words in files.items():
            write(f"in/{name}.csv", "\n".join(["text", *words.split()]))
        store.ingest("in", sync=True, max_removed="100%")
        assert (store.log()[0].documents_added, store.log()[0].documents_removed) == expected
