"""Tests that outputs never overwrite a store or its sources, and leave no drafts behind."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cli, format_1_store, posix_only, run, write

import ngramdb
from ngramdb.db.connection import file_uri
from ngramdb.db.database import Database
from ngramdb.db.log import Plan

OUTPUT_COMMANDS = [["export"], ["backup"], ["compare", "held.txt", "--plot"]]


def refused(command, target, store="s.db"):
    """Run a command that must refuse to write to `target`, and return its message."""
    before = Path(target).read_bytes() if Path(target).exists() and "s.db" not in target else None
    message = cli(command[0], store, *command[1:], target, code=1)
    assert before is None or Path(target).read_bytes() == before
    return message


@pytest.mark.parametrize("command", OUTPUT_COMMANDS, ids=lambda command: command[0])
@posix_only
def test_a_source_is_guarded_under_any_name(store, command):
    write("held.txt", "the cat")
    store.ingest(write("named.png", "precious"), name="other", encoding="latin-1")
    write("named.png", "edited since")
    write("real/linked.png", "dear")
    os.symlink("real", "link")
    os.symlink("s.db", "alias.png")
    store.ingest("link/linked.png")
    for target in "named.png", "real/linked.png":
        assert "one of the store's sources" in refused(command, target)
    os.link("real/linked.png", "hard.png")
    assert "one of the store's sources" in refused(command, "hard.png")
    assert "store itself" in cli(command[0], "s.db", *command[1:], "alias.png", code=1)


def test_a_named_source_of_a_format_1_store_is_known_by_its_bytes():
    old = format_1_store()
    old.ingest(write("a.txt", "precious"), name="other")
    assert "one of the store's sources" in refused(["export"], "a.txt", old.path)


def test_a_chart_does_not_replace_the_held_out_text(store):
    write("held.svg", "the cat")
    assert "an input" in refused(["compare", "held.svg", "--plot"], "held.svg")


def test_other_stores_are_guarded(store):
    run("ingest", "other.db", write("a.txt", "a"))
    store.backup("copy.db")
    for target in "other.db-wal", "other.db-shm", "copy.db-wal":
        assert "side file" in refused(["backup"], target)
    assert "a database" in refused(["export"], "copy.db")
    cli("backup", "s.db", "copy.db")


@pytest.mark.parametrize("command", ["export", "backup"])
@posix_only
def test_permissions_do_not_widen(store, command):
    write("out", "old").chmod(0o600)
    cli(command, "s.db", "out")
    assert Path("out").stat().st_mode & 0o777 == 0o600


@posix_only
def test_a_new_store_keeps_the_permissions_of_the_empty_file():
    write("s.db", "").chmod(0o600)
    ngramdb.create("s.db")
    assert Path("s.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    "call",
    [
        "ngramdb.open('s.db').model().export('out', progress=hold)",
        "ngramdb.open_or_create('new.db').add('a', progress=hold)",
        "os.fsync = hold; ngramdb.open('s.db').backup('out')",
    ],
)
@posix_only
def test_a_signal_leaves_no_draft(store, call, number):
    before = set(os.listdir())
    script = (
        f"import ngramdb, os, time\nhold = lambda _: (print(flush=True), time.sleep(600))\n{call}"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() and set(os.listdir()) > before
        process.send_signal(number)
    assert process.returncode == -number
    assert set(os.listdir()) - {"new.db-ngramdb-lock"} == before


def test_extensions_in_any_case(store):
    cli("export", "s.db", "o.ARPA.GZ")
    cli("export", "s.db", "x.count")
    assert gzip.decompress(Path("o.ARPA.GZ").read_bytes()).startswith(b"\\data\\")
    assert Path("x.count").read_text().startswith("<s>\t4\n")


def test_removed_words_are_not_in_a_backup_and_hardly_in_the_file():
    store = ngramdb.open_or_create("s.db")
    store.add([f"secret{n}x kept" for n in range(3000)], name="gone")
    store.add("kept")
    store.remove("gone")
    store.backup("copy.db")
    store.close()
    assert b"secret" not in Path("copy.db").read_bytes()
    # SQLite can leave a stale cell in a page that it has rebalanced.
    assert Path("s.db").read_bytes().count(b"secret") < 30


def test_a_closed_store_writes_nothing():
    store = ngramdb.open_or_create("new.db")
    store.close()
    with pytest.raises(ngramdb.StoreError, match="closed"):
        store.add(["x"])
    assert os.listdir() == []


def test_a_write_sets_its_own_durability(store):
    with Database("s.db").transaction(Plan("add")) as transaction:
        execute = transaction.connection.driver.execute
        pragmas = "synchronous", "fullfsync", "secure_delete"
        assert [execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas] == [2, 1, 1]


def test_an_in_memory_store_is_refused():
    with pytest.raises(ngramdb.ParameterError, match="share a file"):
        ngramdb.create(":memory:")
    assert os.listdir() == []


def test_windows_paths_as_uris():
    assert file_uri(r"\\server\share\a b.db", "\\") == "file:////server/share/a%20b.db"
    assert file_uri(r"C:\a#.db", "\\") == "file:///C%3A/a%23.db"
