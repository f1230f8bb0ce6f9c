"""A damaged store gives `DamageError`, and `check` names the damage."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, cli, format_1_store, new_path, plain_sql, run, write

import ngramdb


@pytest.mark.parametrize("old", [False, True], ids=["format 2", "format 1"])
def test_damaged_parameters(old):
    store = format_1_store() if old else ngramdb.create(new_path())
    store.add("a b a"), store.model(smoothing="add-delta").tune("a b"), store.backup("s.db")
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
    store.close(), plain_sql("s.db", edit)
    assert problem in run("check", "s.db", code=1).stdout.decode()


def test_a_value_that_trips_the_code_is_damage_but_a_callers_slip_is_not(store):
    def failing():
        raise ValueError("the caller's")
        yield

    with pytest.raises(ValueError, match="the caller's"):
        store.model().perplexity(failing())
    plain_sql("s.db", "UPDATE _counts_of_counts SET n = n + 70")
    with pytest.raises(ngramdb.DamageError):
        ngramdb.open("s.db").info()


@pytest.mark.parametrize("section", ["--flips=150", "--histories=25", "--fuzz=150"])
def test_a_short_stress_run(section):
    output = subprocess.check_output([sys.executable, ROOT / "scripts/stress.py", section])
    assert output.endswith(b"passed\n")
