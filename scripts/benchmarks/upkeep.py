"""Benchmarks of restoring, compacting and rebuilding a store."""

from functools import partial

from benchmarks.timing import NGRAMDB, time_command

SOURCES = 1000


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
