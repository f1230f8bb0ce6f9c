"""Shortcuts for building stores and running commands."""

import json
import math
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import strategies as st
from stresses.scaling import copy_to_format_1

import ngramdb
from ngramdb.cli import program

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "ngramdb"]

posix_only = pytest.mark.skipif(
    os.name == "nt", reason="it needs signals, forks, links or other POSIX rules for files"
)

needs_a_cluster = pytest.mark.skipif(os.name == "nt", reason="Dask's doesn't start under Wine")

# Names of estimators, grouped by what the tests can ask of them.
RECURSIVE = ["witten-bell", "absolute", "original-kneser-ney", "kneser-ney", "good-turing"]
SMOOTHED = ["laplace", "add-delta", "interpolated", *RECURSIVE]
UNTUNED = ["mle", *SMOOTHED, "stupid-backoff"]
EXPORTABLE = ["interpolated", "count-interpolated", *RECURSIVE]

# Strategies for sentences and contexts.
# There are enough words for a context to pass the 16 followers at which it gets a summary row.
WORDS = [*"abcdefghijklmnopqrst", "<unk>"]
_word = st.sampled_from("aab") | st.sampled_from(WORDS)
_sentences = st.lists(st.lists(_word, min_size=1, max_size=6), min_size=1, max_size=12)
_many_followers = st.builds(
    lambda a, b: [["a", w] for w in WORDS[a:b]], st.integers(0, 6), st.integers(9, 21)
)
sentences = (
    _sentences
    | st.builds(list.__add__, _sentences, _many_followers)
    | _sentences.map(lambda s: s * 2)
)
contexts = st.builds(
    list.__add__, st.sampled_from([[], ["<s>"]]), st.lists(_word | st.just("zz"), max_size=4)
)


def new_path(name="s.db"):
    """Return a path in a new folder, since a property test builds many stores."""
    return Path(tempfile.mkdtemp(dir=".")).resolve() / name


def build(texts, **settings):
    """Return a new store with these settings that holds the texts."""
    store = ngramdb.open_or_create(new_path(), **settings)
    store.add(texts)
    return store


def ingested(content, name="in.txt", settings=None, **options):
    """Write bytes or text to a file, and return a new store that has ingested the file.

    `settings` go to the store, and `options` to `ingest`.
    """
    store = ngramdb.open_or_create(new_path(), **settings or {})
    store.ingest(write(new_path(name), content), **options)
    return store


def write(path, content):
    """Write bytes or text to a file, making its folders, and return its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def plain_sql(path, query):
    """Run one SQL statement with `sqlite3`, bypassing ngramdb, and return its rows."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(query).fetchall()


def counts(store):
    """Return a store's n-grams of every order as {(model, w1, …): count}."""
    return {
        row[:-1]: row[-1]
        for n in range(1, store.info().order + 1)
        for row in store.sql(f"SELECT * FROM ngrams_{n}")
    }


def cli(*arguments, code=0):
    """Run a command in this process and assert its exit code.

    Return its standard output, or its standard error if it was meant to fail.
    """
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def cli_json(*arguments):
    """Run a command with --json and return its lines parsed, refusing NaN and Infinity."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    lines = cli(*arguments, "--json").split("\n")[:-1]
    return [json.loads(line, parse_constant=refuse) for line in lines]


def run(*arguments, code=0, **options):
    """Run a command in a new process, and return the `CompletedProcess`.

    Assert that it exits with `code` and prints no traceback.
    """
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)
    assert result.returncode == code, result.stderr.decode()
    assert b"Traceback" not in result.stderr
    return result


def peak_megabytes(*arguments, code=0):
    """Run a command in a new process, assert its exit code, and return its peak memory.

    It is started from a small parent, since a child starts with its parent's peak.
    """
    pytest.importorskip("resource")
    script = (
        "import resource, subprocess, sys;"
        "code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode;"
        "print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *COMMAND, *map(str, arguments)])
    returned, peak = map(int, output.split())
    assert returned == code
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def format_1_store(order=3, tokenizer="words", lowercase=False):
    """Return an empty store as the first release made it."""
    return as_older_format(
        ngramdb.create(new_path(), order=order, tokenizer=tokenizer, lowercase=lowercase)
    )


def as_older_format(store):
    """Return a store of format 1 that has another's sources and counts, copied by plain SQL."""
    copy_to_format_1(store.path, path := new_path())
    return ngramdb.open(path)


def until(condition):
    """Wait until `condition()` is true, or fail after two minutes, which suits a slow machine."""
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


# A trigram model worked by hand, in which every context sums to 1.
ARPA = """\\data\\
ngram 1=5
ngram 2=4
ngram 3=1

\\1-grams:
-1\t<unk>\t0
-99\t<s>\t-0.27300127
-0.69897\t</s>\t0
-0.39794001\tred\t-0.54406804
-0.52287875\tfox\t-0.20411998

\\2-grams:
-0.19382003\t<s> red\t-0.30103
-0.09691001\tred fox\t0
-0.30103\tfox </s>\t0
-0.69897\t<s> fox\t0

\\3-grams:
-0.04575749\t<s> red fox

\\end\\
"""


def arpa_of(texts, name="lm.arpa", **settings):
    """Build a store of the texts, export it as an ARPA file, and return the file's path."""
    build(texts, **{"tokenizer": "verbatim", **settings}).model().export(path := new_path(name))
    return path


def use_loops(monkeypatch, compiled):
    """Make every loop use its machine code from the first call if `compiled`, or else never."""
    limit = 0 if compiled else math.inf
    monkeypatch.setattr("ngramdb._util.loops.MICROSECONDS_TO_REPAY_COMPILING", limit)


def card(page, title):
    """Return the locator of the web page's card with this title."""
    return page.get_by_role("region", name=title, exact=True)


def press(scope, name):
    """Press a button of the web page by keyboard, once what it acts on is up to date."""
    button = scope.get_by_role("button", name=name, exact=True).first
    button.click(trial=True)
    button.press("Enter")


def downloaded(page, scope):
    """Press a Download CSV button, and return the file's text."""
    with page.expect_download() as download:
        press(scope, "Download CSV")
    return Path(download.value.path()).read_bytes().decode()
