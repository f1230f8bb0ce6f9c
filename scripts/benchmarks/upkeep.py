"""Benchmarks of restoring, compacting and rebuilding a store, and of keeping documents out."""

import json
import shutil
from functools import partial

from benchmarks.timing import NGRAMDB, time_command

SOURCES = 1000
REMOVED = 100_000


def restore_50m(work, report):
    """Time restoring a store of 50M words that has lost 1% of its sources, and compacting it."""

    def divide(folder):
        folder.mkdir(exist_ok=True)
        lines = work.whole("50M").read_bytes().splitlines(keepends=True)
        for n in range(SOURCES):
            part = lines[n * len(lines) // SOURCES : (n + 1) * len(lines) // SOURCES]
            (folder / f"{n}.txt").write_bytes(b"".join(part))

    folder, store, backup = work.file("50M-files", divide), work.path("live"), work.path("backup")
    build = work.ingest("live", [folder])
    time_command(*NGRAMDB, "backup", store, backup)
    time_command(*NGRAMDB, "remove", store, *(folder / f"{n}.txt" for n in range(0, SOURCES, 100)))
    restore = time_command(*NGRAMDB, "restore", store, backup)
    report.time("Restore 1% of the sources of 50M words", restore, build, "the build", at_most=0.2)
    report.time("Compact 50M words", time_command(*NGRAMDB, "compact", store), build, "the build")
    work.delete("live")
    work.delete("backup")


def rebuild_5m(work, report):
    """Time rebuilding a store under other settings, against a fresh ingest of its file."""

    def rebuild(option, value):
        work.delete("scratch")
        old = work.store("5M")
        return time_command(*NGRAMDB, "merge", work.path("scratch"), old, f"--{option}", value)

    for option, value in ("order", 5), ("tokenizer", "words"):
        ours, fresh = work.medians(
            partial(rebuild, option, value),
            partial(work.ingest, "scratch", work.parts("5M"), **{option: value}),
        )
        title = f"Rebuild 5M words with `--{option} {value}`"
        report.time(title, ours, fresh, "a fresh ingest", at_most=1)
    work.delete("scratch")


def removed_5m(work, report):
    """Time ingesting into a store that keeps 100,000 documents out, against one with none."""
    condition = ["--where", f"id < {work.scaled(REMOVED)}"]
    emptied = {"removed": [condition, ["--all"]], "none": [["--all"]]}

    def other_rows(path):
        with open(path, "w") as out:
            for n, line in enumerate(work.lines * 2):
                out.write(json.dumps({"id": n, "text": f"{line} {n}"}) + "\n")

    def one_line_files(folder):
        folder.mkdir(exist_ok=True)
        for n, line in enumerate(work.lines[:20_000]):
            (folder / f"{n}.txt").write_text(line, "utf-8")

    for name, removals in emptied.items():
        work.ingest(name, [work.file("other-rows.jsonl", other_rows)], "--keep", "id")
        for arguments in removals:
            time_command(*NGRAMDB, "remove", work.path(name), *arguments)
        time_command(*NGRAMDB, "compact", work.path(name))

    def ingest(name, *arguments):
        work.delete("scratch")
        shutil.copyfile(work.path(name), work.path("scratch"))
        return time_command(*NGRAMDB, "ingest", work.path("scratch"), *arguments)

    for what, arguments in {
        "5M words in one file": work.parts("5M"),
        "5M words in rows": [work.rows("5M"), "--keep", "id", "--keep", "year"],
        "20,000 one-line files": [work.file("one-line-files", one_line_files)],
    }.items():
        ours, plain = work.medians(*(partial(ingest, name, *arguments) for name in emptied))
        report.time(f"Ingest {what} after 100,000 removals", ours, plain, "after none", at_most=1.2)
    for name in "scratch", *emptied:
        work.delete(name)
