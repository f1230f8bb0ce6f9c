"""Tests under a preloaded library, which imitates other builds of SQLite or pauses a checkpoint."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ROOT, as_older_format, cli, counts, plain_sql, run, until, write

import ngramdb

BUILDS = {
    "apple": {"RESERVED_BYTES": "12"},
    "auto-vacuum": {"FIRST_PRAGMAS": "PRAGMA auto_vacuum = FULL"},
    "small pages": {"FIRST_PRAGMAS": "PRAGMA page_size = 512"},
    "large pages": {"FIRST_PRAGMAS": "PRAGMA page_size = 65536"},
}
TEXT = "".join(f"w{n % 997} x{n % 1009} y{n}\n" for n in range(10_000))


@pytest.fixture(scope="session")
def preloading(tmp_path_factory):
    """Return an environment that preloads the library."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("preload") / "other_sqlite.so"
    source = ROOT / "tests/db/other_sqlite.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return os.environ | {"LD_PRELOAD": str(library)}


@pytest.mark.parametrize("build", BUILDS)
def test_a_new_store_is_sound(preloading, build):
    environment = preloading | BUILDS[build]
    run("ingest", "s.db", write("a.txt", TEXT), env=environment)
    assert Path("s.db").read_bytes()[20] == 12 * (build == "apple")
    run("ingest", "s.db", write("b.txt", "w1 x1 more"), env=environment)
    with ngramdb.open("s.db") as store:
        assert store.check().ok and store.model().count("w1 x1") == 2


@pytest.mark.parametrize("build", ["apple", "auto-vacuum"])
def test_compact_mends_a_store_that_was_written_over_reserved_space(preloading, build):
    script = (
        "import ngramdb, ngramdb.db.database as database, ngramdb.db.apply as a\n"
        "a.has_plain_pages, database._NEW_FILE = bool, 'SELECT 1'\n"
        "ngramdb.open_or_create('s.db').ingest('a.txt')"
    )
    write("a.txt", TEXT)
    subprocess.run([sys.executable, "-c", script], env=preloading | BUILDS[build], check=True)
    # Format 3's tables, with nothing else moved: a copy would mend the pages.
    for statement in [
        "DROP VIEW vocabulary; DROP VIEW smoothed_1; DROP VIEW smoothed_2; DROP VIEW smoothed_3",
        "DROP VIEW log; CREATE VIEW log AS SELECT revision FROM _log",
        "ALTER TABLE _log DROP COLUMN documents_added",
        "ALTER TABLE _log DROP COLUMN documents_removed",
        "ALTER TABLE _constants RENAME TO unused",
        "ALTER TABLE _sources DROP COLUMN is_whole",
        "ALTER TABLE _sources DROP COLUMN record_checksum",
        "PRAGMA writable_schema = ON; UPDATE sqlite_master SET (name, tbl_name, sql) = ('spare', "
        "'spare', replace(sql, '_samples', 'spare')) WHERE name = '_samples'; UPDATE sqlite_master "
        "SET (name, tbl_name) = ('sqlite_autoindex_spare_1', 'spare') WHERE tbl_name = '_samples'; "
        "UPDATE sqlite_master SET sql = replace(sql, 'removal', 'hash') WHERE name = '_withheld'",
        "PRAGMA user_version = 3",
    ]:
        with closing(sqlite3.connect("s.db")) as connection:
            connection.executescript(statement)
    plain_sql("s.db", "SELECT 1 FROM _sources")
    data = Path("s.db").read_bytes()
    assert "run compact" in cli("ingest", "s.db", write("b.txt", "new"), code=1)
    assert ngramdb.open("s.db").check().needs_compact
    assert "run compact" in cli("check", "s.db", code=1) and Path("s.db").read_bytes() == data
    if build == "apple" and sqlite3.sqlite_version_info < (3, 38):
        assert "merge the store" in cli("compact", "s.db", code=1)
        cli("merge", "new.db", "s.db")
        os.replace("new.db", "s.db")
    cli("compact", "s.db")
    cli("ingest", "s.db", "b.txt")
    cli("ingest", "fresh.db", "a.txt", "b.txt")
    with ngramdb.open("s.db") as store, ngramdb.open("fresh.db") as fresh:
        assert store.check().ok and counts(store) == counts(fresh)


@pytest.mark.parametrize("ending", ["store.close()", "", "os.fork() or os._exit(0)"])
def test_a_write_beside_a_paused_checkpoint_is_kept(preloading, ending):
    """A checkpoint that another write overtook would mark that write's pages as copied."""
    run("ingest", "s.db", write("a.txt", "first"))
    pausing = (
        "import ngramdb, os\n"
        "store = ngramdb.open('s.db'); store.add('a few words from the first process')\n"
        f"open('pause', 'w').close()\n{ending}"
    )
    writing = (
        "import ngramdb, sys\n"
        "store = ngramdb.open('s.db')\n"
        "for line in sys.stdin: store.add(line); print(flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", writing], bufsize=0, **pipes) as writer:

        def add(text):
            writer.stdin.write(f"{text}\n".encode())
            return writer.stdout.readline()

        add("early")
        environment = preloading | {"PAUSE_IF": "pause"}
        with subprocess.Popen([sys.executable, "-c", pausing], env=environment):
            until(Path("PAUSED").exists)
            said = add("during")
            os.unlink("pause")
        assert b"waiting for another writer" in said
        writer.stdout.readline()
        add("later")
        writer.stdin.close()
    with ngramdb.open("s.db") as store:
        assert [store.model().count(word) for word in ("early", "during", "later")] == [1, 1, 1]
        assert store.check().ok


def test_the_log_shrinks_once_a_cursor_is_closed(store):
    rows = store.sql("SELECT * FROM ngrams_1")
    for n in range(40):
        store.add(f"line {n}")
    assert os.path.getsize("s.db-wal") > 1_000_000
    rows.close()
    assert os.path.getsize("s.db-wal") == 0 and store.model().count("line") == 40


def test_the_next_write_shrinks_a_log_that_another_program_kept_long(store, monkeypatch):
    monkeypatch.setattr("ngramdb.db.writer._LONGEST_IDLE_LOG", 100)
    with ngramdb.open("s.db") as other:
        rows = other.sql("SELECT * FROM ngrams_1")
        for n in range(20):
            store.add(f"line {n}")
        rows.close()
    store.add("one more")
    assert os.path.getsize("s.db-wal") == 0


@pytest.mark.parametrize("version", [1, 4])
def test_a_users_own_index_and_view_may_use_json(store, version):
    path = as_older_format(store).path if version == 1 else store.path
    plain_sql(path, "CREATE TABLE notes (data)")
    plain_sql(path, """INSERT INTO notes VALUES ('{"by": "ann"}')""")
    plain_sql(path, "CREATE INDEX by_author ON notes (json_extract(data, '$.by'))")
    plain_sql(path, "CREATE VIEW authors AS SELECT json_extract(data, '$.by') AS name FROM notes")
    with ngramdb.open(path) as opened:
        assert list(opened.sql("SELECT * FROM authors")) == [("ann",)]
        assert opened.add("more").added == 1 and opened.check().ok
