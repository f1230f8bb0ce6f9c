"""The log, dry runs, and the guards against a bad night."""

import getpass
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from helpers import ARPA, ROOT, cli, cli_json, counts, plain_sql, run, write

import ngramdb
from ngramdb import SourceChange


def summary(entry):
    return entry.action, entry.note, entry.added, entry.updated, entry.removed


def test_each_write_is_logged_with_its_note():
    write("in/a.txt", "one two\nthree")
    write("in/b.txt", "one two\nthree")
    cli("ingest", "s.db", "in", "--name", "in", "--note", "first")
    write("in/a.txt", "one two\nfour five")
    cli("ingest", "s.db", "in", "--name", "in", "--sync")
    cli("ingest", "s.db", "in", "--name", "in", "--sync", "--note", "nothing changed")
    cli("tune", "s.db", "in", "-s", "add-delta", "--note", "é\n\x1b[2J")
    cli("import", "s.db", write("lm.arpa", ARPA), "-m", "lm", "--note", "a model")
    cli("remove", "s.db", "in/b.txt", "--note", "a copy")
    store = ngramdb.open("s.db")
    entries = store.log()
    assert list(map(summary, entries)) == [
        ("remove", "a copy", 0, 0, 1),
        ("import", "a model", 1, 0, 0),
        ("tune", "é\n\x1b[2J", 0, 0, 0),
        ("ingest", None, 0, 1, 0),
        ("ingest", "first", 2, 0, 0),
    ]
    words = [(each.words_added, each.words_removed) for each in entries]
    assert words == [(0, 3), (0, 0), (0, 0), (4, 0), (3, 0)]  # b.txt kept the old text counted
    assert [each.revision for each in entries] == [5, 4, 3, 2, 1]
    assert {each.user for each in entries} == {getpass.getuser()}
    assert store.log(2) == [SourceChange("in/a.txt", "default", "updated")]
    assert cli_json("log", "s.db", "-k", 2) == list(map(asdict, entries[:2]))
    assert [row._asdict() for row in store.sql("SELECT * FROM log")] == list(map(asdict, entries))
    assert "\x1b" not in cli("log", "s.db")
    assert "no revision 9" in cli("log", "s.db", 9, code=1)


def test_the_log_holds_no_condition(store):
    store.add(["a secret"], fields={"author": "Zebedee"})
    store.remove(where="author = 'Zebedee'")
    assert "Zebedee" not in str([store.log(), store.log(store.log()[0].revision)])


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_store_gets_a_log_that_starts_with_its_totals(version):
    shutil.copyfile(ROOT / f"tests/fixtures/format-{version}.db", "s.db")
    assert cli_json("log", "s.db") == []
    cli("upgrade", "s.db", "--note", "at last")
    store = ngramdb.open("s.db")
    (entry,) = store.log()
    assert summary(entry) == ("upgrade", "at last", len(store.sources()), 0, 0)
    assert entry.words_added == sum(each.tokens - each.sentences for each in store.info().models)


def test_check_notices_an_edited_log(store):
    plain_sql("s.db", "DELETE FROM _log")
    assert "log's sums" in " ".join(store.check().problems)


@pytest.mark.parametrize("kind", ["missing", "live", "backup"])
def test_a_dry_run_leaves_every_file_alone(kind):
    write("in/a.txt", "one two")
    if kind != "missing":
        run("ingest", "s.db" if kind == "live" else "live.db", "in", "--name", "in")
    if kind == "backup":
        run("backup", "live.db", "s.db")
    write("in/b.txt", "three " * 1000)

    def files():
        return {
            path: path.read_bytes() for path in Path().glob("s.db*") if path.suffix != ".db-shm"
        }

    before, command = files(), ["ingest", "s.db", "in", "--name", "in", "--sync"]
    (predicted,) = cli_json(*command, "--dry-run")
    assert "in/b.txt\tdefault\tadded\nDry run" in cli(*command, "--dry-run")
    assert files() == before
    assert predicted["planned"][-1] == {"name": "in/b.txt", "model": "default", "change": "added"}
    assert cli_json(*command) == [predicted | {"planned": None}]


def rows(*texts):
    return "text\n" + "".join(f"row {text}\n" for text in texts)


@pytest.fixture
def synced():
    """Return a store in step with a folder of ten documents: four files, and a table's six rows."""
    for name in "abcd":
        write(f"in/{name}.txt", f"file {name}")
    write("in/t.csv", rows(*"123456"))
    store = ngramdb.open_or_create("s.db")
    store.ingest("in")
    store.add(["not under the folder"] * 50)
    return store


@pytest.mark.parametrize(
    ("gone", "written", "lost"),
    [
        ("a.txt b.txt", {}, 2),
        ("a.txt b.txt", {"x.txt": "new", "y.txt": "newer"}, 2),
        ("a.txt", {"sub/a.txt": "file a"}, 0),
        ("", {"a.txt": "edited"}, 0),
        ("", {"a.txt": ""}, 1),
        ("", {"t.csv": rows(*"12")}, 4),
        ("", {"t.csv": rows(*"12789abc")}, 4),
        ("", {"t.csv": rows(*"6543217")}, 0),
        ("t.csv", {"u.csv": rows(*"1234567")}, 0),
        ("t.csv", {"u.csv": rows(*"123"), "v.csv": rows(*"45")}, 1),
    ],
)
def test_a_sync_may_lose_only_so_many_documents(synced, gone, written, lost):
    for name in gone.split():
        os.remove(f"in/{name}")
    for name, text in written.items():
        write(f"in/{name}", text)
    before = counts(synced)
    for limit in [lost - 1, f"{10 * lost - 1}%"] if lost else []:
        with pytest.raises(ngramdb.SourceError, match=f"remove {lost} of the 10 documents"):
            synced.ingest("in", sync=True, max_removed=limit)
    assert counts(synced) == before
    synced.ingest("in", sync=True, max_removed=f"{10 * lost}%", dry_run=True)
    synced.ingest("in", sync=True, max_removed=lost)
    assert synced.check().ok


@pytest.mark.parametrize(
    "options", ["--sync --max-removed -1", "--sync --max-removed 101%", "--max-removed 3"]
)
def test_a_bad_limit_is_refused(synced, options):
    assert "--max-removed" in cli("ingest", "s.db", "in", *options.split(), code=1)


def test_excluded_files_dont_dilute_a_percentage(synced):
    os.remove("in/a.txt")
    with pytest.raises(ngramdb.SourceError, match="1 of the 4 documents"):
        synced.ingest("in", sync=True, exclude="*.csv", max_removed="20%")
