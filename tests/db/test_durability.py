"""Tests that failures leave a store as it was, and that `check` finds what is wrong with one."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT, cli, cli_json, counts, plain_sql, run, write

import ngramdb

resource = pytest.importorskip("resource")


def large_text(words=400_000):
    """Write a file with many distinct n-grams, and return its path."""
    return write(
        "large.txt",
        "".join(f"w{n * n % 9973}{' ' if n % 9 else chr(10)}x{n % 4999} " for n in range(words)),
    )


def file_size_limit(limit):
    """Return a function that limits the size of a process's files, to imitate a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))


def files():
    """Return the names of all files under the working folder."""
    return {path.name for path in Path().rglob("*") if path.is_file()}


def test_a_failed_first_ingest_leaves_nothing():
    write("in/a.txt", "fine")
    write("in/b.txt", b"fine\n" * 500_000 + b"caf\xe9")
    assert "b.txt, line 500001" in cli("ingest", "s.db", "in", code=1)
    assert files() == {"a.txt", "b.txt"}


def test_a_file_that_fails_halfway_changes_nothing(store):
    before = counts(store)
    with pytest.raises(ngramdb.InputError):
        store.ingest([write("a.txt", "new"), write("b.txt", b"new\n" * 500_000 + b"\xff")])
    assert counts(store) == before and store.check().ok


@pytest.mark.parametrize("stage", ["reading", "counting", "writing"])
def test_an_interrupt_at_any_stage_changes_nothing(store, stage):
    def interrupt(progress):
        if progress.stage == stage and progress.done:
            signal.raise_signal(signal.SIGINT)

    before = counts(store)
    with pytest.raises(KeyboardInterrupt):
        store.ingest(large_text(), progress=interrupt, spill_dir=".")
    assert counts(store) == before and store.check().ok
    assert files() == {"s.db", "s.db-wal", "s.db-shm", "large.txt"}


def test_ctrl_c_on_the_command(store):
    process = subprocess.Popen(
        [*COMMAND, "ingest", "s.db", "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdin.write(b"new words\n" * 300_000)  # returns once the command is reading
    process.send_signal(signal.SIGINT)
    assert b"Interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert store.model().count("new") == 0


@pytest.mark.parametrize(
    ("words", "limit", "message"),
    [(20_000, 400_000, b"disk may be full"), (400_000, 1_500_000, b"--spill-dir")],
)
def test_a_full_disk_changes_nothing(store, words, limit, message):
    before = counts(store)
    result = run(
        "ingest",
        "s.db",
        large_text(words),
        "--spill-dir",
        ".",
        code=1,
        preexec_fn=file_size_limit(limit),
    )
    assert message in result.stderr
    assert counts(store) == before and store.check().ok
    assert files() == {"s.db", "s.db-wal", "s.db-shm", "large.txt"}


@pytest.mark.parametrize("command", [["restore", "s.db", "backup.db"], ["compact", "s.db"]])
def test_a_full_disk_loses_nothing_in_restoring_or_compacting(store, command):
    store.ingest(large_text(4000))
    store.backup("backup.db")
    store.add(
        [Path("large.txt").read_text().upper()], name=os.path.abspath("large.txt"), update=True
    )
    before = counts(store)
    assert b"disk may be full" in run(*command, code=1, preexec_fn=file_size_limit(400_000)).stderr
    assert counts(store) == before and store.check().ok


@pytest.mark.parametrize("command", ["backup", "export"])
def test_a_full_disk_leaves_no_part_of_an_output(store, command):
    store.ingest(large_text(20_000))
    result = run(command, "s.db", "out", code=1, preexec_fn=file_size_limit(300_000))
    assert b" out: " in result.stderr or b"spill file" in result.stderr
    assert files() == {"s.db", "s.db-wal", "s.db-shm", "large.txt"}


def test_killed_and_competing_writers_lose_nothing():
    options = ["--kills", "8", "--rounds", "1", "--seed", "1"]
    output = subprocess.check_output([sys.executable, ROOT / "scripts/stress.py", *options])
    assert output.endswith(b"passed\n")


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE _grams_2 SET raw = 7 WHERE raw = 2", "raw = 7 for 'the cat'"),
        ("UPDATE _grams_1 SET adjusted = adjusted + 1", "adjusted"),
        ("DELETE FROM _grams_3", "_grams_3 has raw = 0"),
        ("INSERT INTO _grams_2 VALUES (1, 3, 3, 1, 1)", "1 row(s)"),
        ("INSERT INTO _contexts_1 VALUES (1, 1, 1, 1, 1, 1, 1, 1, 1)", "_contexts_1"),
        ("UPDATE _counts_of_counts SET ngrams = 99", "_counts_of_counts"),
        ("UPDATE _models SET vocab_size = 3", "vocab_size is 3"),
        ("UPDATE _chunks SET data = x'00'", "kept text is damaged"),
        ("UPDATE _texts SET sha256 = 'x'", "doesn't match"),
        ("INSERT INTO _tokens VALUES (99, 'stray')", "no model holds"),
        ("DELETE FROM _tokens WHERE text = 'cat'", "'cat'"),
        ("DELETE FROM _sources", "no source holds"),
        ("DROP VIEW ngrams_2", "ngrams_2"),
        ("DROP TABLE _grams_2", "_grams_2"),
    ],
)
def test_check_names_an_edit(store, edit, problem):
    assert cli_json("check", "s.db") == [{"ok": True, "problems": [], "needs_compact": False}]
    plain_sql("s.db", edit)
    assert problem in " ".join(store.check().problems)


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.999])
def test_check_catches_a_truncated_file(store, fraction):
    store.ingest(large_text(20_000))
    store.close()
    os.truncate("s.db", int(os.path.getsize("s.db") * fraction))
    assert b'"ok": false' in run("check", "s.db", "--json", code=1).stdout


def test_merging_mends_edited_counts(store):
    before = counts(store)
    plain_sql("s.db", "UPDATE _grams_2 SET raw = 7")
    cli("merge", "mended.db", "s.db")
    assert counts(ngramdb.open("mended.db")) == before


def test_a_backup_is_one_whole_file(store):
    os.chmod("s.db", 0o600)
    store.backup("copy.db")
    assert os.stat("copy.db").st_mode & 0o777 == 0o600
    with ngramdb.open("copy.db") as copy:
        assert counts(copy) == counts(store)
        assert {name for name in files() if "copy" in name} == {"copy.db"}
        copy.add("a backup can take over")
        assert copy.check().ok
    for command in "backup", "export":
        assert "store itself" in cli(command, "s.db", "s.db", code=1)


def test_a_stale_log_does_not_reach_a_new_store():
    write("s.db-wal", os.urandom(5000))
    write("s.db-ngramdb-draft", "left by a killed run")
    write("s.db", "")
    cli("ingest", "s.db", write("a.txt", "fresh"))
    assert cli("check", "s.db") == "ok\n"
    assert "s.db-ngramdb-draft" not in files()


def test_a_store_that_a_killed_writer_left_with_a_journal_opens_as_it_was(monkeypatch):
    with ngramdb.create("s.db") as store:
        store.add([f"word{n} again" for n in range(3000)])
        store.backup("live.db")
    with closing(sqlite3.connect("live.db", isolation_level=None)) as writer:
        writer.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE _grams_2 SET raw = 7")
        for suffix in "", "-journal":
            shutil.copyfile(f"live.db{suffix}", f"killed.db{suffix}")
    with monkeypatch.context() as patch, pytest.raises(ngramdb.StoreError, match="was cut off"):
        patch.setattr("ngramdb.db.readers.may_write", lambda _: False)
        ngramdb.open("killed.db")
    with ngramdb.open("killed.db") as store:
        assert store.model().count("word1 again") == 1
        assert store.check().ok
