"""A message names an option as its reader would type it."""

import pickle

import pytest
from helpers import cli, run, write

import ngramdb


def test_an_error_names_an_argument_in_python_and_a_flag_in_a_shell(store):
    path = write("a.txt", b"caf\xe9")
    with pytest.raises(ngramdb.InputError, match='such as encoding="cp1252"') as caught:
        store.ingest(path)
    assert "--" not in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).template == caught.value.template
    assert "such as --encoding cp1252" in cli("ingest", "s.db", path, code=1)
    assert "pass -s add-delta" in cli("prob", "s.db", "a", "--delta", 1, code=1)


def test_a_warning_names_an_argument_in_python_and_a_flag_in_a_shell(store, caplog):
    write("in/a.txt", "text")
    write("in/b.txt", b"a\0b")
    store.ingest("in")
    assert 'pass encoding="utf-16-le"' in caplog.text
    assert b"pass --encoding utf-16-le" in run("ingest", "s.db", "in").stderr
