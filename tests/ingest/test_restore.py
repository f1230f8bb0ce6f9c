"""Restoring a backup into a live store, and compacting one."""

import os
import random
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ARPA, ROOT, cli, cli_json, counts, plain_sql, run, write

import ngramdb
from ngramdb.db import writer


def holdings(store):
    imported = sorted(store.sql("SELECT * FROM arpa_2"))
    return store.sources(), store.documents(100), store.info().models, counts(store), imported


def test_restoring_undoes_every_kind_of_write(store):
    store.add(["x y", "z"], name="rows", model="rows", fields=[{"id": 1}, {"id": 2}])
    store.import_arpa(write("lm.arpa", ARPA), model="lm")
    store.add(["soon gone"], name="gone", model="tuned only")
    for name in "default", "rows", "tuned only":
        store.model(name, smoothing="add-delta").tune(["the cat x"])
    store.remove("gone")
    store.remove(where="id = 1")  # the tuning of `rows` is now stale
    store.backup("backup.db")
    before, data, lm = holdings(store), Path("backup.db").read_bytes(), store.model()
    store.add(["a new text"], name="pets", update=True)
    for name in "lm", "rows", "tuned only":
        store.remove(all=True, model=name)
    store.add(["now it is counted"], model="lm")
    store.import_arpa("lm.arpa", model="rows")
    store.add(["extra"], model="extra")
    store.model("extra", smoothing="add-delta").tune(["extra"])
    assert lm.count("cat") == 0
    entries = store.log(k=100)
    changes = store.restore("backup.db", note="undo")
    assert (changes.added, changes.updated, changes.removed) == (2, 1, 3)
    assert holdings(store) == before and store.check().ok and lm.count("cat") == 2
    assert store.log(k=100)[1:] == entries and store.log()[0].note == "undo"
    assert store.restore("backup.db").unchanged == 3 and store.log()[0].note == "undo"
    assert Path("backup.db").read_bytes() == data and not list(Path().glob("backup.db-*"))
    again = store.add(["x y", "z"], name="rows", model="rows", update=True)
    assert again.withheld == 1


def test_only_the_difference_is_counted(store):
    store.backup("backup.db")
    store.add(["the cat sat", "the cat ran", "the dog sat"], name="pets", update=True)
    assert store.restore("backup.db").words == len(["a", "dog", "ran", "home"])


def test_restoring_says_how_many_removed_documents_stay_out(store):
    texts, fields = ["hi", "hi", "a", "b"], [{"by": by} for by in "wxyz"]
    store.add(texts, name="chat", fields=fields)
    store.remove(where="\"by\" = 'z'")
    store.backup("backup.db")
    store.remove(where="\"by\" IN ('x', 'y')")
    assert b"Left out 2 removed" in run("restore", "s.db", "backup.db").stdout
    assert store.add(texts, name="chat", fields=fields, update=True).withheld == 3


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_a_backup_may_have_an_older_format(version, upgraded):
    backup = shutil.copyfile(ROOT / f"tests/fixtures/format-{version}.db", "backup.db")
    store = ngramdb.open(shutil.copyfile(backup, "s.db"))
    if upgraded:
        store.upgrade()
    before = store.sources(), store.info().models, counts(store)
    store.remove(all=True, model=before[1][0].name)
    store.add(["new text"], model="new")
    store.restore(backup)
    assert (store.sources(), store.info().models, counts(store)) == before and store.check().ok


def test_restoring_creates_a_missing_store(store):
    store.backup("backup.db")
    assert b"restoring creates one" in run("restore", "new.db", "backup.db").stderr
    assert holdings(ngramdb.open("new.db")) == holdings(store)
    assert "store itself" in cli("restore", "new.db", "new.db", code=1)
    assert "no backup at" in cli("restore", "new.db", "typo.db", code=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"order": 2},
        {"lowercase": True},
        {"tokenizer": "chars"},
        {"vocab": ["a"]},
        {"tokens_only": True},
    ],
)
def test_a_backup_with_other_settings_is_refused(store, settings):
    ngramdb.create("other.db", **settings).add("a")
    before = holdings(store), store.log()
    with pytest.raises(ngramdb.ParameterError, match=next(iter(settings))):
        store.restore("other.db")
    assert (holdings(store), store.log()) == before


def test_a_damaged_backup_is_refused(store):
    store.backup("backup.db")
    store.remove("pets")
    data, chance, before = Path("backup.db").read_bytes(), random.Random(0), store.log()
    versions = [data[: len(data) // 2], data[:-5000]]
    for place in chance.sample(range(100, len(data) - 100), 30):
        versions.append(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
    for version in versions:
        with pytest.raises(ngramdb.DamageError, match=r"the backup .* is damaged"):
            store.restore(write("bad.db", version))
    assert store.log() == before and not counts(store)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE _chunks SET data = x'00'",
        "UPDATE _texts SET sha256 = 'x'",
        "UPDATE _documents SET line = 9",
        "UPDATE _counts_of_counts SET ngrams = 99",
    ],
)
def test_a_backup_that_was_edited_or_made_from_a_damaged_store_is_refused(store, edit, when):
    if when == "before":
        plain_sql("s.db", edit)
    store.backup("backup.db")
    if when == "after":
        plain_sql("backup.db", edit)
    live = ngramdb.create("live.db")
    with pytest.raises(ngramdb.DamageError, match="nothing was restored"):
        live.restore("backup.db")
    assert not live.sources() and not live.log()


def test_a_backup_is_an_ordinary_database_that_can_be_written_and_then_restored(store):
    store.backup("backup.db")
    plain_sql("backup.db", "CREATE TABLE mine AS SELECT zeroblob(50000)")
    assert plain_sql("backup.db", "PRAGMA integrity_check") == [("ok",)]
    with ngramdb.open("backup.db") as backup:
        backup.add(["later"])
    assert store.restore("backup.db").added == 1


def readable_bytes(path):
    """Return the bytes of a store and its side files, and of every zlib stream in them, unpacked.

    Wording is compressed against its tokens, so it is read through `documents`.
    """
    data = b"".join(file.read_bytes() for file in Path().glob(f"{path}*"))
    chunks = [zlib.decompress(blob) for (blob,) in plain_sql(path, "SELECT data FROM _chunks")]
    return data + b"".join(chunks) + cli("documents", path, "-k", 10**6, "--json").encode()


def test_compacting_leaves_no_trace_of_what_was_removed():
    chance = random.Random(1)

    def line(n, mark):
        return f"{' '.join(map(str, chance.choices(range(3000), k=20)))} {mark}word{n}"

    table = [(line(n, mark), f"{mark}field{n}") for n in range(1000) for mark in ("qzx", "keep")]
    write("in/t.csv", "text,who\n" + "".join(f"{text},{who}\n" for text, who in table))
    for n in range(300):
        write(f"named/qzxname{n}.txt", line(n, "qzx"))
    run("ingest", "s.db", "in", "--keep", "who")
    run("ingest", "s.db", "named", "--label-from", "file", "--note", "a note")
    run("remove", "s.db", "named")
    run("remove", "s.db", "--where", "who LIKE 'qzx%'")
    assert b"qzx" in readable_bytes("s.db")
    (sizes,) = cli_json("compact", "s.db", "--note", "asked")
    assert b"qzx" not in (found := readable_bytes("s.db")) and b"keepword999" in found
    cli("documents", "s.db", "-o", "left.csv")
    run("ingest", "fresh.db", "left.csv", "--keep", "who")
    assert sizes["before"] > sizes["after"] == os.path.getsize("s.db")
    assert sizes["after"] <= 1.05 * os.path.getsize("fresh.db")
    store = ngramdb.open("s.db")
    assert [each.note for each in store.log()] == ["asked", None, None, "a note", None]
    assert set(store.log(2)) == {ngramdb.SourceChange(None, None, "added")}
    assert store.log(1)[0].name.endswith("t.csv") and store.check().ok
    assert store.ingest("in", sync=True).withheld == 1000


def test_compacting_fails_while_a_reader_stays_on_an_old_commit(store, monkeypatch):
    monkeypatch.setattr(writer, "_SECONDS_FOR_READERS", 0)
    before = counts(store)
    with closing(sqlite3.connect("s.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        rows = reader.execute("SELECT * FROM ngrams_2").fetchall()
        with pytest.raises(ngramdb.StoreError, match="a reader is still using"):
            store.compact()
        assert reader.execute("SELECT * FROM ngrams_2").fetchall() == rows
    store.compact()
    assert counts(store) == before and os.path.getsize("s.db-wal") == 0


def test_swapped_paths_are_refused(store):
    store.backup("backup.db")
    store.add(["later"])
    data = Path("backup.db").read_bytes()
    assert "give the store first" in cli("restore", "backup.db", "s.db", code=1)
    assert Path("backup.db").read_bytes() == data
    assert store.restore(ngramdb.open("backup.db")).removed == 1
