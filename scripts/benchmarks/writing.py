"""Benchmarks of small writes, many files, many labels, and changes to a large store."""

import csv
import itertools
import sqlite3
import sys
from contextlib import closing

import ngramdb
from benchmarks.timing import NGRAMDB, median, time_call, time_command

SENTENCE_WORDS = 29  # with its end, 30 n-grams of each of three orders
UNKNOWN, START, END = 1, 2, 3
READ_AND_TOKENIZE = """
import sys, ngramdb
from pathlib import Path
store = ngramdb.open(sys.argv[1])
for file in Path(sys.argv[2]).iterdir():
    store.tokenize(file.read_text("utf-8"))
"""


def upsert(connection, ids):
    """Do the least that SQLite must do to count a sentence: its upserts and a durable commit."""
    connection.execute("BEGIN")
    for n in 1, 2, 3:
        connection.executemany(
            f"INSERT INTO _grams_{n} VALUES (1, {'?, ' * n} 1, 1) "
            "ON CONFLICT DO UPDATE SET raw = raw + 1",
            [ids[end - n : end] for end in range(3, len(ids) + 1)],
        )
    connection.execute("COMMIT")


def one_sentence(work, report):
    """Time `add` of one sentence against bare SQLite, and the first `predict` after it."""
    sentences = [line for line in work.lines if len(line.split()) == SENTENCE_WORDS][:100]
    with (
        work.copy_of_store("5M", "scratch") as path,
        work.copy_of_store("5M", "floor") as floor_path,
        ngramdb.open(path) as store,
        closing(sqlite3.connect(floor_path, isolation_level=None)) as connection,
    ):
        connection.execute("PRAGMA synchronous = FULL")
        ids = dict(connection.execute("SELECT text, id FROM _tokens"))
        lm, rounds = store.model(), []
        lm.predict("of the")
        for sentence in sentences:
            padded = [START, START, *(ids.get(word, UNKNOWN) for word in sentence.split()), END]
            rounds.append(
                (
                    time_call(store.add, sentence),
                    time_call(lm.predict, "of the"),
                    time_call(lm.predict, "of the"),
                    time_call(upsert, connection, padded),
                )
            )
    add, after, again, floor = map(median, zip(*rounds, strict=True))
    peer = "90 upserts and a commit"
    report.time("`add` one sentence to 5M words", add, floor, peer, unit="ms", at_most=4)
    report.time("`predict` after that add", after, again, "a repeated one", unit="ms", at_most=1.5)


def folder_of(work, name, texts):
    """Return the path of a folder in the work folder that holds each text as a file."""

    def write(folder):
        folder.mkdir(exist_ok=True)
        for number, text in enumerate(texts):
            (folder / f"{number}.txt").write_text(text, "utf-8")

    return work.file(name, write)


def many_files(work, report):
    """Time ingesting many small files against one file, and syncing files that are unchanged."""
    lines = work.lines[: work.scaled(20_000)]
    folder = folder_of(work, "one-line-files", lines)
    single = work.file("one-file.txt", lambda path: path.write_text("\n".join(lines), "utf-8"))
    many, one = work.medians(
        lambda: work.ingest("scratch", [folder]), lambda: work.ingest("scratch", [single])
    )
    report.time("Ingest 20,000 one-line files", many, one, "one file", at_most=4)

    endless = itertools.cycle(work.lines)
    texts = ["\n".join(itertools.islice(endless, 5)) for _ in range(work.scaled(10_000))]
    folder = folder_of(work, "five-line-files", texts)
    store = work.path("scratch")
    work.ingest("scratch", [folder])
    sync, reading = work.medians(
        lambda: time_command(*NGRAMDB, "ingest", store, folder, "--sync"),
        lambda: time_command(sys.executable, "-c", READ_AND_TOKENIZE, store, folder),
    )
    report.time("`--sync` of 10,000 unchanged files", sync, reading, "tokenising them")
    work.delete("scratch")


def edited_file(work, report):
    """Time a sync after one line is put at the end or the start of a large file."""
    original, line = work.parts("5M")[0].read_bytes(), work.lines[0].encode() + b"\n"
    path = work.folder / "edited.txt"

    def build():
        path.write_bytes(original)
        return work.ingest("scratch", [path], tokenizer="words")

    def sync(text):
        path.write_bytes(text)
        return time_command(*NGRAMDB, "ingest", work.path("scratch"), path, "--sync")

    built, *syncs = work.medians(
        build, lambda: sync(original + line), lambda: sync(line + original + line)
    )
    for place, run in zip(("end", "start"), syncs, strict=True):
        title = f"`--sync` after a line at the {place} of 5M words"
        report.time(title, run, built, "the build", at_most=0.4)
    work.delete("scratch")
    path.unlink()


def many_labels(work, report):
    """Time ingesting and classifying with 2,000 labels against 20."""
    lines = work.lines[: work.scaled(20_000)]

    def ingest(labels):
        def write(path):
            with open(path, "w", encoding="utf-8", newline="") as file:
                rows = ((line, f"c{number % labels}") for number, line in enumerate(lines))
                csv.writer(file).writerows([("text", "label"), *rows])

        table = work.file(f"labels-{labels}.csv", write)
        return work.ingest(f"labels-{labels}", [table], "--label-column", "label")

    many, few = work.medians(lambda: ingest(2000), lambda: ingest(20))
    report.time("Ingest under 2,000 labels", many, few, "20 labels", at_most=3)
    with (
        ngramdb.open(work.path("labels-2000")) as big,
        ngramdb.open(work.path("labels-20")) as small,
    ):
        rounds = [
            (time_call(big.classify, s), time_call(small.classify, s)) for s in work.lines[-50:]
        ]
    many, few = map(median, zip(*rounds, strict=True))
    title = "Classify a sentence among 2,000 labels"
    report.time(title, many, few, "20 labels", unit="ms", at_most=10)


def change_50m(work, report):
    """Time adding and removing text in the store of 50M words, against KenLM's rebuild."""
    _, rebuild = work.kenlm_times("50M")
    last = work.parts("50M")[-1]
    peer = "KenLM's rebuild"
    totals = itertools.accumulate(len(line.split()) for line in work.lines)
    text = "\n".join(work.lines[: sum(total <= 10_000 for total in totals) + 1])
    extra = work.file("extra.txt", lambda path: path.write_text(text, "utf-8"))
    with work.copy_of_store("50M", "scratch") as store:
        remove = time_command(*NGRAMDB, "remove", store, last)
        report.time("Remove 5M words from 50M", remove, rebuild, peer)
        report.time(
            "Add 5M words to 45M", time_command(*NGRAMDB, "ingest", store, last), rebuild, peer
        )
        add, remove = work.medians(
            lambda: time_command(*NGRAMDB, "ingest", store, extra),
            lambda: time_command(*NGRAMDB, "remove", store, extra),
        )
    report.time("Add 10,000 words to 50M", add, rebuild, peer)
    report.time("Remove 10,000 words from 50M", remove, rebuild, peer)
