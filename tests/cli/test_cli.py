import os
import re
import subprocess
import sys

import pytest
from helpers import COMMAND, build, cli, cli_json, run, write

import ngramdb


def on_a_terminal(*arguments):
    """All that the command shows in 80 columns."""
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
    except OSError:  # how Linux reports the end
        pass
    os.close(ours)
    process.wait()
    return output.decode()


def test_help_is_light():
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
        process.stdout.readline(), process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_tokens_stay_text_on_a_terminal():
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
    assert subprocess.check_output([sys.executable, "script.py"]) == b"1000000\n"


def test_slips_get_a_warning(store, caplog):
    store.ingest([write("a.txt", "twin"), write("b.txt", "twin")])
    store.ingest(write("t.tsv", 'text\ty\n"say ""hi"""\tPos\nx\tpos\n'), label_column="y")
    store.accuracy([("the cat", 7)])
    store.model().perplexity("a.txt"), cli("score", "s.db", "a.txt"), store.remove("a.txt")
    for warning in 'format="csv"', "Pos, pos", "mistakes: 7", "Path('a.txt')", "use -i", "b.txt":
        assert warning in caplog.text


def test_slips_get_an_error(store):
    store.ingest(write("a.txt", "precious"))
    assert "would be overwritten" in cli("export", "s.db", "a.txt", code=1)
    assert "must be a file" in cli("backup", "s.db", "-", code=1)
    assert "put quotes" in cli("count", "s.db", "two", "words", code=2)
    assert "the views are" in cli("sql", "s.db", "SELECT * FROM ngrams", code=1)
    for slip in (
        lambda: store.add(42),
        lambda: store.add({"label": "text"}),
        lambda: store.model().prob("cat", None),
        lambda: ngramdb.create("t.db", lowercase="no"),
    ):
        with pytest.raises(ngramdb.NgramDBError):
            slip()


def test_reprs(store):
    assert "s.db, order 3, words, 1 model(s)" in repr(store)
    assert "mle, order 2" in repr(store.model(smoothing="mle", order=2))
    assert repr(store.model().top(1)) == "[NgramCount(ngram='<s> the cat', count=2)]"
