"""Every command, with the Python call and the route behind it, each beside its floor.

A floor is the least that the job could take: Python's start, and at most one pass over its data.
The Python call runs on a newly opened store, and the route on a server that is already up.
"""

import csv
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tarfile
import urllib.request
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

import ngramdb
from benchmarks.timing import NGRAMDB, Run, exhaust, time_call, time_command

COLUMNS = ["Job", "Command", "Floor", "Ratio", "Peak memory", "Python", "Route"]
INPUT_LINES = 10_000
TOKEN = "benchmark"
INPUT, FEW = Path("input.txt"), Path("few.txt")


class Job(NamedTuple):
    """A command line after `ngramdb`, its floor, its Python call, and any route's JSON body.

    `s.db` is the store. WORD and CONTEXT are common in it, LINE is a held-out line, and LINES are
    those of `input.txt`. A write is undone by the `undo` command before it is timed again.
    """

    line: str
    floor: str
    call: object
    body: dict | None = None
    undo: str = ""
    route: str = ""  # if it is not named after the command


def written(path):
    """Return a new store that the caller's write creates."""
    return ngramdb.open_or_create(path)


JOBS = [
    Job("info s.db", "start", lambda s, v: s.info(), {}),
    Job("sources s.db", "start", lambda s, v: s.sources(), {}),
    Job("log s.db", "start", lambda s, v: s.log(), {}),
    Job("documents s.db", "start", lambda s, v: s.documents(max_chars=60), {"max_chars": 60}),
    Job("tokenize s.db LINE", "start", lambda s, v: s.tokenize(v["LINE"])),
    Job(
        "count s.db CONTEXT",
        "start",
        lambda s, v: s.model().count(v["CONTEXT"]),
        {"ngram": "CONTEXT"},
    ),
    Job("top s.db", "start", lambda s, v: s.model().top(), {}),
    Job(
        "prob s.db WORD --context CONTEXT",
        "start",
        lambda s, v: s.model().prob(v["WORD"], v["CONTEXT"]),
        {"word": "WORD", "context": "CONTEXT"},
    ),
    Job("sql s.db QUERY", "start", lambda s, v: s.sql(v["QUERY"]), {"query": "QUERY"}),
    Job(
        "predict s.db CONTEXT",
        "start",
        lambda s, v: s.model().predict(v["CONTEXT"]),
        {"context": "CONTEXT"},
    ),
    Job("suggest s.db LINE", "start", lambda s, v: s.model().suggest(v["LINE"]), {"text": "LINE"}),
    Job("correct s.db LINE", "start", lambda s, v: s.model().correct(v["LINE"]), {"texts": "ONE"}),
    Job(
        "generate s.db -n 200 --seed 1",
        "start",
        lambda s, v: s.model().generate(200, seed=1),
        {"n": 200, "seed": 1},
    ),
    Job(
        "generate s.db -n 200 --seed 1 --top-p 0.9",
        "start",
        lambda s, v: s.model().generate(200, seed=1, top_p=0.9),
        {"n": 200, "seed": 1, "top_p": 0.9},
    ),
    Job(
        "score s.db -i input.txt",
        "input",
        lambda s, v: s.model().score_many(INPUT),
        {"texts": "LINES"},
    ),
    Job(
        "score s.db -i input.txt --per-token --json",
        "input",
        lambda s, v: s.model().score_many(INPUT, per_token=True),
        {"texts": "LINES", "per_token": True},
    ),
    Job("perplexity s.db input.txt", "input", lambda s, v: s.model().perplexity(INPUT)),
    Job(
        "perplexity s.db input.txt -s good-turing",
        "input",
        lambda s, v: s.model(smoothing="good-turing").perplexity(INPUT),
    ),
    Job("compare s.db input.txt", "input", lambda s, v: s.model().compare(INPUT)),
    Job(
        "tune s.db input.txt --force",
        "input",
        lambda s, v: s.model().tune(INPUT, force=True),
        undo="tune s.db --reset",
    ),
    Job(
        "classify s.db -i input.csv",
        "input",
        lambda s, v: s.classify_many(v["LINES"]),
        {"texts": "LINES"},
    ),
    Job(
        "rescore s.db -i input.csv --group-size 10",
        "input",
        lambda s, v: s.model().rescore(Path("input.csv"), group_size=10),
    ),
    Job("search s.db WORD", "start", lambda s, v: s.search(v["WORD"]), {"pattern": "WORD"}),
    Job(
        "search s.db CONTEXT --count",
        "text",
        lambda s, v: s.search(v["CONTEXT"], count=True),
        {"pattern": "CONTEXT", "count": True},
    ),
    Job(
        "overlap s.db -i input.csv", "text", lambda s, v: s.overlap(v["LINES"]), {"texts": "LINES"}
    ),
    Job("collocations s.db WORD", "text", lambda s, v: s.collocations(v["WORD"]), {"word": "WORD"}),
    Job("collocations s.db", "text", lambda s, v: s.collocations(), {}),
    Job("keywords s.db -m other", "text", lambda s, v: s.keywords("other"), {"model": "other"}),
    Job("export s.db out.counts", "counts", lambda s, v: s.model().export("out.counts")),
    Job("export s.db out.arpa", "counts", lambda s, v: s.model().export("out.arpa")),
    Job(
        "export s.db out.bin --format kenlm",
        "counts",
        lambda s, v: s.model().export("out.bin", "kenlm"),
    ),
    Job(
        "perplexity out.bin input.txt",
        "input",
        lambda s, v: ngramdb.load("out.bin").perplexity(INPUT),
    ),
    Job(
        "generate out.bin -n 20 --seed 1",
        "start",
        lambda s, v: ngramdb.load("out.bin").generate(20, seed=1),
    ),
    Job(
        "import new.db other.arpa",
        "start",
        lambda s, v: written("new.db").import_arpa("other.arpa"),
    ),
    Job(
        "ingest s.db few.txt --name few",
        "start",
        lambda s, v: s.ingest(FEW, name="few"),
        {"texts": "FEW", "name": "few"},
        undo="remove s.db few",
        route="add",
    ),
    Job(
        "ingest s.db few.txt --name few.txt",
        "start",
        lambda s, v: s.ingest(FEW, name="few.txt"),
        {},
        undo="remove s.db few.txt",
    ),
    Job("log s.db -k 1", "start", lambda s, v: s.log(k=1), {"key": "lost"}, route="outcome"),
    Job(
        "remove s.db other",
        "start",
        lambda s, v: s.remove("other"),
        {"names": "other"},
        undo="ingest s.db few.txt -m other --name other",
    ),
    Job("upgrade s.db", "start", lambda s, v: s.upgrade()),
    Job("backup s.db out.db", "copy", lambda s, v: s.backup("out.db")),
    Job("restore s.db out.db", "copy", lambda s, v: s.restore("out.db")),
    Job("compact s.db", "copy", lambda s, v: s.compact()),
    Job("check s.db", "build", lambda s, v: s.check()),
    Job("merge new.db s.db", "build", lambda s, v: written("new.db").merge("s.db")),
]


def books(corpus, work, report):
    """Time every job on the tiny, 5M-word or 50M-word store of the books."""
    tiny = work.file("tiny.txt", lambda path: path.write_text("\n".join(work.lines[-500:])))
    paths = [tiny] if corpus == "tiny" else work.parts(corpus)
    time_jobs(work, report, paths, work.lines[:INPUT_LINES], "whitespace")


def other_text(name, tokenizer, work, report):
    """Time every job on text that nothing was tuned on. Every tenth line of it is held out."""
    if name == "bbc":
        with tarfile.open(work.corpora / "bbc.tar.xz") as archive:
            files = [archive.extractfile(m).read() for m in archive if m.name.endswith(".txt")]
    else:
        files = [path.read_bytes() for path in sorted((work.corpora / name).glob("*.txt"))]
    lines = b"\n".join(files).decode("utf-8-sig", "replace").splitlines()
    lines = [line for line in lines if line.strip()]
    kept = "\n".join(line for number, line in enumerate(lines) if number % 10)
    text = work.file(f"{name}.txt", lambda path: path.write_text(kept, "utf-8"))
    if tokenizer == "spm":
        tokenizer = f"spm:{work.file(f'{name}.model', partial(train_pieces, text))}"
    time_jobs(work, report, [text], lines[::10][:INPUT_LINES], tokenizer)


def train_pieces(text, path):
    import sentencepiece

    with open(path, "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            input=text, model_writer=file, vocab_size=8000, model_type="bpe", minloglevel=2
        )


def time_jobs(work, report, paths, lines, tokenizer):
    """Build a store of some files, and print a row for each job."""
    report.header(COLUMNS)
    with work.scratch_folder() as folder, chdir(folder):
        build = time_command(*NGRAMDB, "ingest", "s.db", *paths, "--tokenizer", tokenizer)
        values = prepare(lines)
        floors = measure_floors(work, paths) | {"build": build}
        with server() as (address, starting):
            print_row(report, "serve s.db", starting, floors, "start", None, None)
            for job in JOBS:
                if job.line.startswith("correct") and tokenizer.startswith("spm:"):
                    continue  # spelling needs whole words
                name, *_ = arguments = [values.get(word, word) for word in shlex.split(job.line)]
                ways = (
                    partial(time_command, *NGRAMDB, *arguments),
                    partial(time_python, job.call, values),
                    partial(time_route, address, job.route or name, job.body, values),
                )
                command, call, route = (undoing(way, job) for way in ways)
                print_row(report, job.line, command, floors, job.floor, call, route)


def prepare(lines):
    """Write the jobs' inputs beside `s.db`, and return what the capitals in a job stand for."""
    lines = lines[: len(lines) // 10 * 10]  # for `rescore`'s groups
    INPUT.write_text("\n".join(lines), "utf-8")
    FEW.write_text("\n".join(lines[:500]), "utf-8")
    with open("input.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text"], *([line] for line in lines)])
    with ngramdb.open("s.db") as store:
        store.ingest(FEW, model="other", name="other")
        store.model("other").export("other.arpa")
        common = [each.ngram for each in store.model().top(200, order=2, words_only=True)]
        pair = next(pair for pair in common if len(store.tokenize(pair)) == 2)
        word = next(w for pair in common for w in pair.split() if len(store.tokenize(w)) == 1)
    query = f"SELECT w2, kneser_ney FROM smoothed_2 WHERE w1 = '{word}' AND w2 = '{word}'"
    line = " ".join(lines[len(lines) // 2].split()[:20])
    texts = {"LINE": line, "ONE": [line], "FEW": lines[:500], "LINES": lines}
    return {"WORD": word, "CONTEXT": pair, "QUERY": query, **texts}


def measure_floors(work, paths):
    """Return the time of Python's start, alone and with each kind of pass over the data."""

    def split(paths):
        for path in paths:
            with open(path, encoding="utf-8") as file:
                exhaust(map(str.split, file))

    def execute(*statements):
        with closing(sqlite3.connect("s.db")) as connection:
            for statement in statements:
                connection.execute(statement).fetchall()

    (start,) = work.medians(partial(time_command, sys.executable, "-c", "import numpy, click"))
    passes = {
        "start": Run(0),
        "input": time_call(split, [INPUT]),
        "text": time_call(split, paths),
        "counts": time_call(execute, *(f"SELECT sum(raw) FROM _grams_{n}" for n in (1, 2, 3))),
        "copy": time_call(execute, "VACUUM INTO 'floor.db'"),
    }
    return {name: start + run for name, run in passes.items()}


def undoing(way, job):
    """Time a job one way, and then undo whatever it wrote."""
    run = way()
    if run and job.undo:
        time_command(*NGRAMDB, *job.undo.split())
    for path in Path().glob("new.db*"):
        path.unlink()
    return run


def time_python(call, values):
    def finish(store):
        result = call(store, values)
        if isinstance(result, Iterator):
            exhaust(result)

    with ngramdb.open("s.db") as store:
        return time_call(finish, store)


@contextmanager
def server():
    """Yield the address of a server of `s.db`, and the time that it took to start."""
    limits = "--max-rows", "1000000", "--max-body", "1G", "--timeout", "3600"
    arguments = [*NGRAMDB, "serve", "s.db", "--write", "--port", "0", *limits]
    environment = os.environ | {"NGRAMDB_TOKEN": TOKEN}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment, text=True) as process:
        try:
            printed = []
            starting = time_call(lambda: printed.append(process.stdout.readline()))
            yield printed[0].split()[-1], starting
        finally:
            process.terminate()


def time_route(address, name, body, values):
    if body is None:
        return None
    filled = {key: values.get(value, value) for key, value in body.items()}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
    data = None if name == "info" else json.dumps(filled).encode()
    if name == "ingest":
        upload = httpx.Request("POST", "/", files={"file": (FEW.name, FEW.read_bytes())})
        headers["Content-Type"], data = upload.headers["content-type"], upload.read()
    request = urllib.request.Request(f"{address}/api/{name}", data, headers)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return time_call(lambda: direct.open(request).read())


def print_row(report, line, command, floors, floor, call, route):
    least = floors[floor].seconds
    report.cells(
        f"`{line}`",
        f"{command.seconds:.2f} s",
        f"{least:.2f} s, {floor}",
        f"{command.seconds / least:.1f}",
        f"{command.megabytes:.0f} MB" if command.megabytes else "",
        *(f"{1000 * run.seconds:,.0f} ms" if run else "" for run in (call, route)),
    )
