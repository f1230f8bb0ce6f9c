"""Tests of recognising a store's file, and of opening the stores of earlier releases."""

import json
import os
import shutil
from itertools import takewhile
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    as_older_format,
    cli,
    cli_json,
    format_1_store,
    plain_sql,
    posix_only,
    run,
    write,
)
from pytest import approx

import ngramdb
from ngramdb.db.views import schema_sql

FROZEN = sorted(ROOT.glob("tests/fixtures/format-*.db"))


def close_to(value):
    return approx(value) if isinstance(value, float) else value


def require_answers(frozen, path, with_writes):
    """Assert that a store gives a frozen one's answers, up to its first write or all of them."""
    answers = json.loads(frozen.with_suffix(".json").read_text("utf-8"))
    asked = list(takewhile(lambda answer: with_writes or answer[0][0] != "remove", answers))
    assert len(asked) > 10
    for (command, *arguments), expected in asked:
        rows = cli_json(command, path, *arguments)
        if command == "log":  # which an upgrade adds to
            rows = rows[-len(expected) :]
        found = [{key: row[key] for key in expected[0]} for row in rows]
        assert found == [{key: close_to(value) for key, value in row.items()} for row in expected]


@pytest.mark.parametrize("frozen", FROZEN, ids=lambda path: path.stem)
@pytest.mark.parametrize("first", [[], ["upgrade"], ["compact"]], ids=str)
def test_a_frozen_store_gives_its_answers(frozen, first):
    shutil.copyfile(frozen, "s.db")
    if first:
        cli(*first, "s.db")
    require_answers(frozen, "s.db", with_writes=True)
    assert plain_sql("s.db", "PRAGMA user_version") == [(4,)]


@pytest.mark.parametrize("frozen", FROZEN, ids=lambda path: path.stem)
@pytest.mark.parametrize("may_write", [True, False])
def test_reading_an_older_store_changes_nothing(frozen, may_write, monkeypatch):
    path = write("shelf/s.db", frozen.read_bytes())
    monkeypatch.setattr("ngramdb.db.readers.may_write", lambda _: may_write)
    require_answers(frozen, path, with_writes=False)
    cli("backup", path, "copy.db")
    cli("merge", "merged.db", path)
    cli("remove", path, "topics/cooking/bread.txt", "--dry-run")
    assert path.read_bytes() == frozen.read_bytes()
    assert may_write or os.listdir("shelf") == ["s.db"]
    require_answers(frozen, "copy.db", with_writes=False)


@pytest.mark.parametrize("frozen", FROZEN, ids=lambda path: path.stem)
def test_the_first_write_upgrades_and_a_live_model_sees_it(frozen, caplog):
    version = int(frozen.stem.split("-")[1])
    shutil.copyfile(frozen, "s.db")
    reader = ngramdb.open("s.db")
    lm = reader.model("cooking")
    assert (lm.count("zebra"), reader.info().format_version) == (0, version)
    assert [record.message.count("upgrade saves") for record in caplog.records] == [1]
    said = run("ingest", "s.db", write("a.txt", "A  zebra"), "-m", "cooking").stderr.decode()
    assert f"from format {version} to 4" in said and "saves" not in said
    assert (lm.count("zebra"), reader.info().format_version) == (1, 4) and reader.check().ok
    (document,) = reader.documents(where="source LIKE '%a.txt'")
    assert document.text == ("A  zebra" if version > 2 else "a zebra")
    assert [each.action for each in reader.log(k=2)] == ["ingest", "upgrade"]


def test_a_live_model_sees_what_an_earlier_release_commits(store):
    old = as_older_format(store)
    assert [each.name for each in old.sources()] == ["pets"]
    plain_sql(old.path, "UPDATE _sources SET name = 'renamed'")
    plain_sql(old.path, "UPDATE _settings SET revision = revision + 1")
    assert [each.source for each in old.documents()] == ["renamed"] and old.check().ok


def test_every_released_format_has_a_frozen_store(store):
    versions = range(1, store.info().format_version)
    assert {int(path.stem.split("-")[1]) for path in FROZEN} == set(versions)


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


def test_the_migrations_lead_to_the_schema(store):
    older = as_older_format(store)
    older.upgrade()
    assert layout(older.path) == layout("s.db")


def test_the_generated_schema_is_current():
    """Mend it with `python -m ngramdb.db.views > ngramdb/db/schema.sql`."""
    assert (ROOT / "ngramdb/db/schema.sql").read_text("utf-8") == schema_sql()


@pytest.mark.parametrize("command", [["upgrade"], ["ingest", "a.txt"]])
def test_a_table_that_is_in_the_way_of_an_upgrade_is_named_and_can_still_be_read(command):
    path = Path(format_1_store().path)
    plain_sql(path, "CREATE TABLE Documents AS SELECT 7 AS mine")
    before = path.read_bytes()
    write("a.txt", "new")
    assert "your own table documents" in cli(command[0], path, *command[1:], code=1)
    assert cli_json("sql", path, "SELECT * FROM documents") == [{"mine": 7}]
    assert path.read_bytes() == before and cli("check", path) == "ok\n"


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
