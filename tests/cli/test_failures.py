"""Tests of how the command line reports bugs and badly formed arguments."""

import re

import pytest
from click.testing import CliRunner
from helpers import cli, run

import ngramdb
from ngramdb.cli import program


def plant_bug(monkeypatch, method, error):
    """Make a method of `Model` raise an error, and return the line on which it is raised."""

    def broken(*_arguments, **_keywords):
        raise error

    monkeypatch.setattr(ngramdb.Model, method, broken)
    return broken.__code__.co_firstlineno + 1


@pytest.mark.parametrize("error", [KeyError("x"), EOFError(), RuntimeError("damaged\n" * 99)])
@pytest.mark.parametrize(("command", "method"), [("count", "count"), ("score", "score_many")])
def test_a_bug_gives_one_short_message(store, monkeypatch, command, method, error):
    monkeypatch.delenv("NGRAMDB_TRACEBACK", raising=False)
    line = plant_bug(monkeypatch, method, error)
    result = CliRunner().invoke(program, [command, "s.db", "the"], catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.fullmatch(r"Error: unexpected error .{,250}\n", result.stderr)
    assert f"{type(error).__name__} at cli/test_failures.py:{line}" in result.stderr
    assert "probably a bug in ngramdb" in result.stderr and "ngramdb check" in result.stderr
    assert "damaged" not in result.stderr


def test_a_variable_lets_the_traceback_through(store, monkeypatch):
    monkeypatch.setenv("NGRAMDB_TRACEBACK", "1")
    plant_bug(monkeypatch, "count", KeyError("planted"))
    with pytest.raises(KeyError, match="planted"):
        CliRunner().invoke(program, ["count", "s.db", "the"], catch_exceptions=False)
    assert cli("count", "missing.db", "the", code=1).startswith("Error: ")  # not a bug


def test_extra_arguments_are_named_with_a_hint(store):
    assert "extra argument (b); put quotes" in cli("count", "s.db", "a", "b", code=2)
    assert "extra arguments (b c); put quotes" in cli("count", "s.db", "a", "b", "c", code=2)


def test_text_arguments_and_options_must_be_utf_8(store):
    for arguments in ["score", "s.db", "caf\udce9"], ["top", "s.db", "--after", "caf\udce9"]:
        assert b"not valid UTF-8" in run(*arguments, code=2).stderr
