"""Tests of recognising a store's file, and of opening the stores of earlier releases."""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ROOT, cli, cli_json, plain_sql, posix_only, write
from pytest import approx

import ngramdb
from ngramdb.storage.connection import Connection
from ngramdb.storage.layout.format import migrate

FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize("frozen", sorted(FIXTURES.glob("format-*.db")), ids=lambda path: path.stem)
@pytest.mark.parametrize("upgraded", [False, True])
def test_a_frozen_store_gives_its_answers(frozen, upgraded):
    shutil.copy(frozen, "s.db")
    if upgraded:
        cli("upgrade", "s.db")
    answers = json.loads(frozen.with_suffix(".json").read_text("utf-8"))
    assert answers
    for (command, *arguments), expected in answers:
        rows = cli_json(command, "s.db", *arguments)
        assert [{key: row[key] for key in expected[0]} for row in rows] == list(
            map(approx, expected)
        )


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_store_is_written_as_it_is_and_read_without_permission_to_write(version):
    shutil.copyfile(FIXTURES / f"format-{version}.db", "s.db")
    with ngramdb.open("s.db") as store:
        store.add("a zebra", model="new")
        assert store.info().format_version == version and store.check().ok
        store.backup("copy.db")
    os.chmod("copy.db", 0o444)
    assert cli_json("sql", "copy.db", "SELECT count FROM ngrams_1 WHERE w1 = 'zebra'") == [
        {"count": 1}
    ]


def test_every_format_has_a_frozen_store(store):
    versions = range(1, store.info().format_version + 1)
    assert {path.stem for path in FIXTURES.glob("*.db")} == {f"format-{n}" for n in versions}


def layout(path):
    """Return a store's tables, columns, indexes, views and version, for comparison."""
    tables = sorted(plain_sql(path, "PRAGMA table_list"))
    return [
        tables,
        [plain_sql(path, f"PRAGMA table_xinfo({table[1]})") for table in tables],
        plain_sql(
            path,
            "SELECT m.name, i.* FROM sqlite_master m, pragma_index_xinfo(m.name) i ORDER BY 1, 2",
        ),
        plain_sql(path, "SELECT sql FROM sqlite_master WHERE type = 'view' ORDER BY name"),
        plain_sql(path, "SELECT * FROM pragma_application_id, pragma_user_version"),
    ]


def test_the_migrations_lead_to_the_schema(store, tmp_path):
    with closing(Connection(str(tmp_path / "migrated.db"), "rwc")) as connection:
        migrate(connection, 0)
    assert layout("migrated.db") == layout("s.db")


def test_a_failed_upgrade_changes_nothing(tmp_path):
    plain_sql("old.db", "PRAGMA application_id = 1313293378")
    plain_sql("old.db", "CREATE TABLE _grams_5 (in_the_way)")
    assert "run upgrade" in cli("info", "old.db", code=1)
    before = layout("old.db")
    assert "already exists" in cli("upgrade", "old.db", code=1)
    assert layout("old.db") == before


@pytest.mark.parametrize("command", [["info"], ["upgrade"], ["ingest", "a.txt"], ["check"]])
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("PRAGMA user_version = 99", "newer"),
        ("PRAGMA application_id = 7", "not an ngramdb store"),
        ("CREATE TRIGGER t AFTER INSERT ON _tokens BEGIN DELETE FROM _chunks; END", "trigger"),
    ],
)
def test_a_newer_foreign_or_rigged_file_is_refused_untouched(store, command, edit, message):
    store.backup("other.db")
    plain_sql("other.db", edit)
    write("a.txt", "new")
    before = Path("other.db").read_bytes()
    assert message in cli(command[0], "other.db", *command[1:], code=1)
    assert Path("other.db").read_bytes() == before


def test_paths_that_are_no_store():
    text = write("a.txt", "some text\n" * 50)
    assert "not an ngramdb store" in cli("ingest", text, text, code=1)
    assert "is a folder" in cli("ingest", ".", text, code=1)
    assert "folder must exist" in cli("ingest", "no/s.db", text, code=1)
    for command in ["info"], ["remove", "x"], ["tune", text], ["sql", "SELECT 1"], ["upgrade"]:
        assert "no store at" in cli(command[0], "s.db", *command[1:], code=1)
    assert list(Path().iterdir()) == [text] and text.read_text() == "some text\n" * 50


def test_create_refuses_an_existing_store(store):
    with pytest.raises(ngramdb.StoreError, match="already exists"):
        ngramdb.create("s.db")


NOT_ON_WINDOWS = ["a?mode=ro.db", "x:memory:", "\udce9.db"]


@pytest.mark.parametrize(
    "name",
    ["50%20#.db", "ñ o'.db", *(pytest.param(name, marks=posix_only) for name in NOT_ON_WINDOWS)],
)
def test_awkward_store_names(name):
    ngramdb.create(name).add("word")
    ngramdb.open(name).backup(f"copy of {name}")
    assert ngramdb.open(f"copy of {name}").model().count("word") == 1
    assert Path(name).stat().st_size
