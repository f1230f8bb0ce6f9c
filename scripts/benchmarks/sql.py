"""Benchmarks of the model in SQL: its speed against `lm.prob`, and its cost to other work."""

import itertools
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import ngramdb
from benchmarks.timing import NGRAMDB, Run, exhaust, median, medians, time_call, time_command

ONE = "SELECT kneser_ney FROM smoothed_3 WHERE w1 = ? AND w2 = ? AND w3 = ?"
JOINED = "SELECT sum(kneser_ney) FROM mine JOIN smoothed_3 USING (w1, w2, w3)"
AFTER = "SELECT w3 FROM smoothed_3 WHERE w1 = 'of' AND w2 = 'the' {} ORDER BY kneser_ney DESC"
ADDING = """
import sys, time, ngramdb
store = ngramdb.open(sys.argv[1])
for line in sys.stdin:
    start = time.perf_counter()
    store.add(line)
    print(time.perf_counter() - start, flush=True)
"""


def held_out_trigrams(work, lm):
    """Return the trigrams of some held-out lines, padded, with `<unk>` for each unknown word."""
    known, trigrams = set(lm.vocabulary()), []
    for line in work.lines[:500]:
        words = ["<s>", "<s>", *(w if w in known else "<unk>" for w in line.split()), "</s>"]
        trigrams += zip(words, words[1:], words[2:], strict=False)
    return trigrams


def queries_50m(work, report):
    """Time queries on `smoothed_3` in Python's own sqlite3, against the calls that they replace."""
    path = work.store("50M")
    plain = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    with ngramdb.open(path) as store, closing(plain):
        lm = store.model()
        trigrams = held_out_trigrams(work, lm)
        plain.execute("CREATE TEMP TABLE mine (w1, w2, w3)")
        plain.executemany("INSERT INTO mine VALUES (?, ?, ?)", trigrams)

        def rows(query, parameters=()):
            return plain.execute(query, parameters).fetchall()

        calls = [([word], context) for *context, word in trigrams]
        prob, one, joined, prefix, every = work.medians(
            lambda: time_call(exhaust, itertools.starmap(lm.prob, calls)),
            lambda: time_call(exhaust, map(partial(rows, ONE), trigrams)),
            partial(time_call, rows, JOINED),
            partial(time_call, rows, AFTER.format("AND w3 GLOB 'hou*'")),
            partial(time_call, rows, AFTER.format("")),
        )
    prob, one, joined = (run.seconds / len(trigrams) * 1e6 for run in (prob, one, joined))
    report.row("One n-gram from `smoothed_3`", one, prob, "`lm.prob`", unit="µs", at_most=1)
    report.row("A row of a join with `smoothed_3`", joined, prob, "`lm.prob`", unit="µs", at_most=1)
    report.time("Completing a prefix in SQL", prefix, every, "ranking every word", unit="ms")


def overhead_5m(work, report):
    """Time a command against a store without the views, and `add` against the last release."""
    with work.copy_of_store("5M", "bare") as bare:
        with closing(sqlite3.connect(bare)) as connection:
            for name in "vocabulary", "smoothed_1", "smoothed_2", "smoothed_3":
                connection.execute(f"DROP VIEW {name}")
        stores = work.store("5M"), bare
        commands = (partial(time_command, *NGRAMDB, "prob", each, "house") for each in stores)
        starts = medians(10 * work.repeats, *commands)
    report.time("A whole `prob` command", *starts, "without the views", at_most=1.03)
    if work.release:
        work.ingest("released", work.parts("5M"), program=[work.release])
        its_python = Path(shutil.which(work.release)).absolute().with_name("python")
        with work.copy_of_store("5M", "added") as path:
            adds = adding_in_turns(
                work, (sys.executable, path), (its_python, work.path("released"))
            )
        report.time("`add` of a sentence", *adds, "the earlier release", unit="ms", at_most=1.05)


def adding_in_turns(work, *installations):
    """Return the median `add` under each pair of a Python and a store. Each goes first in turn."""
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "bufsize": 1,
        "cwd": work.folder,
    }
    with ExitStack() as stack:
        runs = {
            stack.enter_context(
                subprocess.Popen([python, "-c", ADDING, path], text=True, **options)
            ): []
            for python, path in installations
        }
        for n, line in enumerate(work.lines[: 200 * work.repeats]):
            for process in reversed(runs) if n % 2 else runs:
                print(line, file=process.stdin)
                runs[process].append(Run(float(process.stdout.readline())))
    return map(median, runs.values())
