"""Benchmarks of searching the text that a store keeps, against its build and `grep`."""

import json
import os
import subprocess

import ngramdb
from benchmarks.timing import NGRAMDB, in_new_process, medians, time_call, time_command

GREP_PATTERNS = {"gryphon": "gryphon", "as * as": "as [^ ]* as"}


def search_50m(work, report):
    """Report the time and memory of `search` and `overlap` on the store of 50M words."""
    store = work.store("50M")
    build = work.build_time("50M")
    with open(work.parts("50M")[3], encoding="utf-8") as lines:
        phrase = next(words[:10] for words in map(str.split, lines) if is_plain_phrase(words))
    rows = "".join(json.dumps({"text": line}) + "\n" for line in work.lines[:10_000])
    sentences = work.file("sentences.jsonl", lambda path: path.write_text(rows, "utf-8"))

    (count,) = work.medians(
        lambda: time_command(*NGRAMDB, "search", store, " ".join(phrase), "--count")
    )
    title = "A whole `search --count` for ten words"
    report.time(title, count, build, "the build", at_most=0.1)
    overlap = time_command(*NGRAMDB, "overlap", store, "-i", sentences, "--json")
    report.time("A whole `overlap` of 10,000 sentences", overlap, build, "the build", at_most=0.25)

    results, megabytes = in_new_process(repeated_searches, store, work.whole("50M"), work.repeats)
    for pattern, runs in results.items():
        report.time(f"A repeated search for `{pattern}`", *runs, "`grep -c`", unit="ms", at_most=1)
    report.memory("The highest peak of these", max(count.megabytes, overlap.megabytes, megabytes))


def is_plain_phrase(words):
    """Return whether a line starts with ten words that are only letters."""
    return len(words) >= 10 and all(map(str.isalpha, words[:10]))


def grep(pattern, text):
    # The C locale is grep's fastest. With its output discarded, it would stop at the first match.
    environment = os.environ | {"LC_ALL": "C"}
    subprocess.run(["grep", "-c", pattern, text], stdout=subprocess.PIPE, env=environment)


def repeated_searches(path, text, repeats):
    """Return, for each pattern, the median runs of a warmed-up search and of `grep`."""

    def compare(pattern):
        jobs = [
            lambda: time_call(store.search, pattern, count=True),
            lambda: time_call(grep, GREP_PATTERNS[pattern], text),
        ]
        medians(2, *jobs)  # warm up: a process caches decoded text from its second search on
        return medians(repeats, *jobs)

    with ngramdb.open(path) as store:
        return {pattern: compare(pattern) for pattern in GREP_PATTERNS}
