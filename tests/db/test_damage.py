"""Tests that a damaged store gives `DamageError`, that `check` names it, and that bugs don't."""

import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import ARPA, ROOT, cli, format_1_store, new_path, plain_sql, run, write

import ngramdb
from ngramdb.db import bulk
from ngramdb.db.counts import StoredCounts
from ngramdb.lm.counted import CountedModel


@pytest.mark.parametrize("old", [False, True], ids=["latest format", "format 1"])
def test_damaged_parameters(old):
    store = format_1_store() if old else ngramdb.create(new_path())
    store.add("a b a")
    store.model(smoothing="add-delta").tune("a b")
    store.backup("s.db")
    data = Path("s.db").read_bytes()
    write("s.db", data.replace(b'{"delta"', b'z"delta"'))
    damaged = ngramdb.open("s.db")
    assert "tuned parameters of add-delta" in damaged.check().problems[0]
    for query in damaged.info, lambda: damaged.model(smoothing="add-delta").prob("a"):
        with pytest.raises(ngramdb.DamageError, match="reset"):
            query()
    cli("tune", "s.db", "-s", "add-delta", "--reset")
    assert damaged.check().ok


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE _parameters SET json = '{\"delta\": 0.5}'", "tuned parameters"),
        ("UPDATE _parameters SET model = 9", "tuned parameters of no model"),
        ("UPDATE _settings SET lowercase = 1", "settings"),
        ("UPDATE _models SET tokens = -1", "totals"),
        ("UPDATE _sources SET added_at = 'never'", "malformed"),
        ("UPDATE _tokens SET text = '<z>' WHERE id = 2", "reserved"),
        ("UPDATE _grams_2 SET raw = -raw", "other than an id or a count"),
        ("UPDATE _counts_of_counts SET n = n + 70", "_counts_of_counts"),
    ],
)
def test_check_covers_every_table(store, edit, problem):
    store.model(smoothing="add-delta").tune("the cat")
    store.close()
    plain_sql("s.db", edit)
    assert problem in run("check", "s.db", code=1).stdout.decode()


def test_a_value_out_of_range_is_damage_but_a_callers_error_is_not(store):
    def failing():
        raise ValueError("the caller's")
        yield

    with pytest.raises(ValueError, match="the caller's"):
        store.model().perplexity(failing())
    plain_sql("s.db", "UPDATE _counts_of_counts SET n = n + 70")
    with pytest.raises(ngramdb.DamageError):
        ngramdb.open("s.db").info()


@pytest.mark.parametrize("bug", [KeyError, TypeError, IndexError, ValueError, ZeroDivisionError])
@pytest.mark.parametrize(
    ("owner", "name", "operation"),
    [
        (CountedModel, "probabilities", lambda store: store.model().perplexity(["the cat"] * 99)),
        (StoredCounts, "ngram_levels", lambda store: store.model().prob("cat")),
        (bulk, "put", lambda store: store.add("more")),
        (bulk, "get", lambda store: store.check()),
    ],
)
def test_a_bug_is_not_called_damage(store, monkeypatch, owner, name, operation, bug):
    def broken(*_):
        raise bug("planted")

    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(bug, match="planted") as caught:
        operation(store)
    assert not isinstance(caught.value, ngramdb.NgramDBError)


@pytest.mark.parametrize("old", [False, True], ids=["latest format", "format 1"])
@pytest.mark.parametrize("statement", ["SELECT rwa FROM _grams_1", "SELEKT 1", "SELECT ?"])
def test_a_wrong_statement_is_not_called_damage(monkeypatch, old, statement):
    store = format_1_store() if old else ngramdb.create(new_path())
    store.add("a b")
    monkeypatch.setattr(bulk, "token_ids", lambda driver, _: driver.execute(statement))
    for operation in store.check, lambda: store.add("c"), lambda: store.model().prob("a"):
        with pytest.raises(ngramdb.StoreError, match=r"^unexpected error.*run check") as caught:
            operation()
        assert not isinstance(caught.value, ngramdb.DamageError)
        assert "damaged" not in str(caught.value)


@pytest.mark.parametrize(
    ("edit", "operation"),
    [
        ("ALTER TABLE _grams_1 RENAME adjusted TO other", lambda store: store.model().prob("cat")),
        ("UPDATE _sources SET name = CAST(x'ff' AS TEXT)", lambda store: store.sources()),
        ("UPDATE _sources SET documents = -1", lambda store: store.remove("pets")),
        ("DELETE FROM _tokens WHERE text = 'cat'", lambda store: store.model().top()),
        ("UPDATE _grams_2 SET t2 = t2 + 900", lambda store: store.model().generate(50, seed=1)),
        ("UPDATE _grams_3 SET t1 = t1 + 900", lambda store: store.model(preload=True)),
        ("UPDATE _tokens SET text = '' WHERE id = 4", lambda store: store.add("two words")),
        ("INSERT INTO _imports VALUES (1, 2, '[]', 0)", lambda s: ngramdb.open(s.path)),
        ("DELETE FROM _grams_2", lambda store: store.model().export("out.arpa")),
        ("UPDATE _chunks SET position = 5", lambda store: list(store.search("cat"))),
    ],
)
def test_a_value_is_checked_where_it_is_read(store, edit, operation):
    plain_sql("s.db", edit)
    with pytest.raises(ngramdb.DamageError):
        operation(store)


@pytest.mark.parametrize("broken", ["s.db", "other.db"])
@pytest.mark.parametrize("column", ["_chunks RENAME data", "_arpa_2 RENAME prob"])
def test_a_failed_merge_names_the_store_that_failed(store, broken, column):
    with ngramdb.create("other.db") as other:
        other.add("more")
        other.import_arpa(write("a.arpa", ARPA), model="general")
    edit = f"ALTER TABLE {column} TO other"
    if broken == "s.db":  # rows are inserted by position, so only a new column gets in their way
        edit = f"ALTER TABLE {column.split()[0]} ADD extra ANY"
    plain_sql(broken, edit)
    with pytest.raises(ngramdb.DamageError, match=f"{broken} is damaged"):
        store.merge("other.db")


def test_an_ngram_without_its_suffix_gives_no_traceback(store):
    last = "SELECT t1, t2 FROM _grams_2 ORDER BY t1 DESC, t2 DESC LIMIT 1"
    plain_sql("s.db", f"UPDATE _grams_2 SET t2 = 1 WHERE (t1, t2) = ({last})")
    for options in {}, {"max_ngrams": 20}:
        with suppress(ngramdb.DamageError):
            store.model().export("out.arpa", **options)
    with suppress(ngramdb.DamageError):
        store.model(preload=True).score("a dog ran home")
    assert not store.check().ok


@pytest.mark.parametrize("edit", ["documents = -1", "added_at = CAST(x'ff' AS TEXT)"])
def test_an_error_that_is_kept_holds_no_lock(store, edit):
    store.add("more", name="second")
    store.backup("copy.db")
    plain_sql("copy.db", f"UPDATE _sources SET {edit}")
    with pytest.raises(ngramdb.DamageError) as caught:
        ngramdb.open("copy.db").sources()
    assert plain_sql("copy.db", "PRAGMA journal_mode = WAL") == [("wal",)]
    assert "damaged" in str(caught.value)


@pytest.mark.parametrize("section", ["--flips=40", "--histories=25", "--upgrades=8", "--fuzz=150"])
def test_a_short_stress_run(section):
    output = subprocess.check_output([sys.executable, ROOT / "scripts/stress.py", section])
    assert output.endswith((b"passed\n", b"passed\r\n"))


def test_a_source_that_its_name_does_not_find_is_damage(store, monkeypatch):
    """One flipped bit can do that, in a place that differs from one SQLite to the next."""
    monkeypatch.setattr("ngramdb.db.ledger.Ledger.named", lambda *_: defaultdict(list))
    with pytest.raises(ngramdb.DamageError, match="index of names"):
        store.remove(where="number = 1")
