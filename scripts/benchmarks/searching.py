"""Benchmarks of searching the text that a store keeps, against its build and `grep`."""

import json
import os
import subprocess
from functools import partial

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


def bundles_50m(work, report):
    """Report the commonest four-word bundles of 50M words, by `top` and by `search`."""
    store, build = work.store("50M"), work.build_time("50M")
    top = time_command(*NGRAMDB, "top", store, "--order", "4", "--words-only")
    report.time("A whole `top --order 4 --words-only`", top, build, "the build", at_most=1)
    search = time_command(*NGRAMDB, "search", store, r"\w+ \w+ \w+ \w+", "--regex", "--top")
    report.time("The same by `search --regex --top`", search)
    report.memory("The higher peak of these", max(top.megabytes, search.megabytes))


def concordances_50m(work, report):
    """Report first pages against `grep -ci`, counting by group, and the memory for all of `the`."""
    store, text = work.store("50M"), work.whole("50M")
    pages, _ = in_new_process(first_pages, store, text, work.repeats)
    for pattern, (first, repeated, peer) in pages.items():
        title = f"A first page of `{pattern}`, in any case"
        report.time(title, first, peer, "`grep -ci`", unit="ms", at_most=1)
        report.time(f"{title}, repeated", repeated, peer, "`grep -ci`", unit="ms", at_most=1)
    rows = work.file("rows.db", lambda path: ingest_rows(work, path))
    for name, path, by in ("the ten parts", store, "source"), ("5M words of rows", rows, "year"):
        runs, _ = in_new_process(counts_by, path, by, work.repeats)
        report.time(f"`--by {by}` on {name}, repeated", *runs, "`--count`", unit="ms", at_most=2)
    command = *NGRAMDB, "search", store, "the"
    report.time("A whole `search the --sort left`", time_command(*command, "--sort", "left"))
    out = work.folder / "the.csv"
    written = time_command(*command, "--sort", "left", "-o", out)
    out.unlink()
    report.time("The same for every match, into CSV", written)
    report.memory("Its peak", written.megabytes)


def ingest_rows(work, path):
    with ngramdb.open_or_create(
        draft := path.with_suffix(".draft"), tokenizer="whitespace"
    ) as store:
        store.ingest(work.rows("5M"), keep="year")
        store.backup(path)
    for file in work.folder.glob(f"{draft.name}*"):
        file.unlink()


def first_pages(path, text, repeats):
    """Return, for each pattern, the runs of a first page, of the same again, and of `grep -ci`.

    The tokens are unpacked beforehand, and the wording by the first run.
    """

    def compare(pattern):
        search = partial(time_call, store.search, pattern, ignore_case=True)
        peer = partial(time_call, grep, pattern.strip("*"), text, "-ci")
        return search(), *medians(repeats, search, peer)

    with ngramdb.open(path) as store:
        store.search("the", count=True, ignore_case=True)
        return {pattern: compare(pattern) for pattern in ("*ness", "London", "Perspicacity")}


def counts_by(path, by, repeats):
    """Return the median runs of counting a word by group and as a whole, once warmed up."""
    with ngramdb.open(path) as store:
        jobs = [
            partial(time_call, store.search, "sea", **how) for how in ({"by": by}, {"count": True})
        ]
        medians(1, *jobs)
        return medians(repeats, *jobs)


def is_plain_phrase(words):
    """Return whether a line starts with ten words that are only letters."""
    return len(words) >= 10 and all(map(str.isalpha, words[:10]))


def grep(pattern, text, flags="-c"):
    # The C locale is grep's fastest. With its output discarded, it would stop at the first match.
    environment = os.environ | {"LC_ALL": "C"}
    subprocess.run(["grep", flags, pattern, text], stdout=subprocess.PIPE, env=environment)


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
