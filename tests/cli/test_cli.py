"""Tests of the command line's output, messages and behaviour in pipes and on terminals."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import COMMAND, build, cli, cli_json, posix_only, run, write

import ngramdb
from ngramdb.cli.options import expand_wildcards


def on_a_terminal(*arguments):
    """Run a command on a terminal of 80 columns, and return all that it shows."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    process = subprocess.Popen(
        [*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment
    )
    os.close(theirs)
    output = b""
    try:
        while data := os.read(ours, 4096):
            output += data
    except OSError:  # how Linux reports that the other end has closed
        pass
    os.close(ours)
    process.wait()
    return output.decode()


def test_help_imports_neither_numpy_nor_sqlalchemy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "score", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports and "numpy" not in imports and "sqlalchemy" not in imports


def test_version_and_completion():
    assert ngramdb.__version__ in cli("--version")
    words = {
        "_NGRAMDB_COMPLETE": "bash_complete",
        "COMP_WORDS": "ngramdb ingest --sy",
        "COMP_CWORD": "2",
    }
    assert run(env=os.environ | words).stdout == b"plain,--sync\n"


def test_top(store):
    def top(*options):
        return [(row["ngram"], row["count"]) for row in cli_json("top", "s.db", *options)]

    assert top("--order", 1, "-k", 3) == [("</s>", 4), ("the", 3), ("cat", 2)]
    assert top("--after", "the") == [("the cat", 2), ("the dog", 1)]
    assert top("--after", "the", "--before", "sat") == [("the cat sat", 1), ("the dog sat", 1)]
    assert top("--before", "unseen") == []
    assert "no room" in cli("top", "s.db", "--after", "a b c", code=1)


def test_a_pipe_gets_plain_text(store):
    result = run("score", "s.db", "-s", "mle", input=b"the cat sat\n\n")
    assert (
        result.stdout == b"log10_prob\tperplexity\ttokens\toovs\ttext\n"
        b"-0.6021\t1.4142\t4\t0\tthe cat sat\n\t\t\t\t\n"
    )
    assert result.stderr == b""


def test_a_closed_pipe_ends_quietly(store):
    write("many.txt", "the cat\n" * 100_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "score", "s.db", "-i", "many.txt"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_control_characters_and_markup_are_inert_on_a_terminal():
    store = build(["\x1b]0;owned\x07 [bold]x[/bold] \x9b2J :smile:"], tokenizer="whitespace")
    for command in (
        ["top", "--order", "1"],
        ["generate", "-s", "mle"],
        ["sql", "SELECT w1 FROM ngrams_1", "--csv"],
    ):
        shown = on_a_terminal(command[0], store.path, *command[1:])
        assert "\\x1b]0;owned\\x07" in shown and "[bold]x[/bold]" in shown and ":smile:" in shown
        assert "\x07" not in shown and "\x9b" not in shown
    assert "\x9b" not in on_a_terminal("top", store.path, "--json")
    assert "\x07" not in on_a_terminal("ingest", store.path, "missing\x07.txt")


def test_bars_and_tables_fit_a_terminal(store):
    write("a.txt", "some words\n" * 1000)
    bars = on_a_terminal("ingest", "s.db", "a.txt")
    assert "reading" in bars and "writing" in bars
    tables = on_a_terminal("score", "s.db", "the cat " * 30) + on_a_terminal(
        "prob", "s.db", "cat", "--context", "<s> the", "--explain"
    )
    assert "…" not in tables
    assert max(map(len, re.split(r"[\r\n]", re.sub(r"\x1b\[[\d;?]*\w", "", bars + tables)))) <= 80


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", "s.db", "a", "-i", "b"],
        ["prob", "s.db", "a", "--lambdas", "x"],
        ["prob", "s.db", "a", "--mix", "a=x"],
        ["tune", "s.db"],
        ["prob", "s.db"],
    ],
)
def test_usage_errors(store, arguments):
    assert "Usage" in cli(*arguments, code=2)


@pytest.mark.parametrize(
    "option",
    [["--memory", "lots"], ["--jobs", 0], ["--order", 11], ["--encoding", "x"], ["-m", " "]],
)
def test_a_bad_option_creates_no_store(option):
    assert cli("ingest", "s.db", write("a.txt", "a"), *option, code=1).count("\n") == 1
    assert os.listdir() == ["a.txt"]


def test_a_script_without_a_main_guard():
    write("a.txt", "a b\n" * 500_000)
    write(
        "script.py", "import ngramdb\nprint(ngramdb.create('s.db').ingest('a.txt', jobs=2).words)"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "1000000\n"


def test_likely_mistakes_get_a_warning(store, caplog):
    store.ingest([write("a.txt", "twin"), write("b.txt", "twin")])
    store.ingest(write("t.tsv", "text\ty\nsay hi\tPos\nx\tpos\n"), label_column="y")
    store.accuracy([("the cat", 7)])
    store.model().perplexity("a.txt")
    cli("score", "s.db", "a.txt")
    store.remove("a.txt")
    for warning in "Pos, pos", "mistakes: 7", "Path('a.txt')", "use -i", "b.txt":
        assert warning in caplog.text


def test_clear_mistakes_get_an_error(store):
    store.ingest(write("a.txt", "precious"))
    assert "would be overwritten" in cli("export", "s.db", "a.txt", code=1)
    assert "must be a file" in cli("backup", "s.db", "-", code=1)
    assert "put quotes" in cli("count", "s.db", "two", "words", code=2)
    assert "the views are" in cli("sql", "s.db", "SELECT * FROM ngrams", code=1)
    for mistake in (
        lambda: store.add(42),
        lambda: store.add({"label": "text"}),
        lambda: store.model().prob("cat", None),
        lambda: ngramdb.create("t.db", lowercase="no"),
    ):
        with pytest.raises(ngramdb.NgramDBError):
            mistake()


def test_reprs(store):
    assert "s.db, order 3, words, 1 model(s)" in repr(store)
    assert "mle, order 2" in repr(store.model(smoothing="mle", order=2))
    assert repr(*store.model().top(1)) == "NgramCount(ngram='<s> the cat', count=2, documents=None)"


@pytest.mark.parametrize(
    "command",
    [
        ["score", "--json"],
        ["score", "--max-perplexity", "1e9"],
        ["tokenize"],
        ["classify", "--format", "jsonl", "--json"],
    ],
)
def test_a_pipe_is_answered_line_by_line(store, command):
    store.add("other text", model="other")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        ThreadPoolExecutor(1) as thread,
        subprocess.Popen([*COMMAND, command[0], "s.db", *command[1:]], **pipes) as process,
    ):
        for _ in range(3):
            process.stdin.write(b'"a cat"\n')
            assert thread.submit(process.stdout.readline).result(120)
    assert process.returncode == 0


def test_generate_streams(store):
    command = [*COMMAND, "generate", "s.db", "-n", "1000000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip()
        process.stdout.close()
    assert process.returncode == 0


@pytest.mark.parametrize(
    "tail", ["top s.db >&-", "score s.db <&-", "score s.db -i t.jsonl --keep x"]
)
@posix_only
def test_one_line_in_place_of_a_traceback(store, tail):
    write("t.jsonl", '{"text": "a", "x": ' + "[" * 500 + "]" * 500 + "}")
    result = subprocess.run(f"{sys.executable} -m ngramdb {tail}", shell=True, capture_output=True)
    assert result.returncode == 1 and re.fullmatch(b"Error: .*\n", result.stderr)


def test_the_filter_prints_json_when_asked(store):
    rows = cli_json("score", "s.db", "the cat sat", "zz qq", "--max-perplexity", 5)
    assert rows == cli_json("score", "s.db", "the cat sat")


def test_accuracy_needs_labels(store):
    store.add("other text", model="other")
    with pytest.raises(ngramdb.InputError, match="no labelled"):
        store.accuracy(ngramdb.read(write("a.txt", "the cat")))


def test_on_windows_only_paths_are_expanded():
    write("a.txt", "")
    write("b.txt", "")
    assert expand_wildcards(["*.txt", "*.none"], windows=True) == ["a.txt", "b.txt", "*.none"]
    assert expand_wildcards(["*.txt"], windows=False) == ["*.txt"]


def test_concordance_lines_align_and_escape_control_characters():
    store = build(
        ["a 天気 fox \x1b[2J ran", "x " * 30 + "longer words before the fox"],
        tokenizer="whitespace",
    )
    shown = on_a_terminal("search", store.path, "fox", "--width", "30")
    assert "\\x1b[2J" in shown
    lines = [
        line for line in re.split(r"[\r\n]", re.sub(r"\x1b\[[\d;?]*\w", "", shown)) if "fox" in line
    ]
    assert lines[0].index("fox") + 2 == lines[1].index("fox") and max(map(len, lines)) <= 80
