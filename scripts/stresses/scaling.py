"""A stress test that times every command and route at a usual size, and at ten times that.

Along each way of growing, no job needs more than about ten times as long. Jobs run in this process
and are timed by its CPU time, so that neither start-up nor other programs hide their growth.
"""

import asyncio
import contextlib
import csv
import json
import shlex
import shutil
import sqlite3
import time
from functools import partial
from itertools import accumulate
from pathlib import Path

import httpx
from click.testing import CliRunner

import ngramdb
from ngramdb.cli import program
from stresses import FIXTURES, require

MOST_GROWTH = 25  # ten, with room for sorting and for outgrowing the processor's caches
MOST_FOR_LONG_ROWS = 5  # times as long as the same number of words takes in short rows
LEAST_SECONDS = 0.3  # a quicker job is too noisy to judge

SHAPE = {"rows": 100, "words": 10, "columns": 1, "files": 1, "models": 2, "vocabulary": 20_000}
# For each way, the usual sizes that grow, and then those that stay.
WAYS = {
    "rows": ({"rows": 1000}, {}),
    "length": ({"words": 5000}, {"rows": 2}),
    "columns": ({"columns": 100}, {"rows": 50}),
    "files": ({"files": 40, "rows": 40}, {}),
    "models": ({"models": 10}, {}),
    "matches": ({"rows": 1000}, {"vocabulary": 1}),
}

# `s.db` holds the folder `csv`, and `w.db` is a fresh copy. `few` has a tenth of that text. LINE is
# the first row, LONGER a few more than its words, MIX every model, and MANY the number of rows.
READING = [
    "ingest new.db csv --label-column label",
    "ingest new.db txt --split sentences",
    "ingest new.db jsonl --tokenizer chars",
    "ingest new.db parquet",
    "ingest w.db csv --label-column label --sync",
    "tokenize s.db -i few",
    "score s.db -m m0 -i csv --keep id",
    "score s.db -m m0 -i jsonl --adapt --json",
    "score s.db -m m0 -i few --per-token",
    "score s.db --mix MIX -i few",
    "score lm.bin -i csv --max-perplexity 1e30",
    "score lm.bin -i csv -o out.csv",
    "score lm.bin -i jsonl -o out.jsonl",
    "score lm.bin -i jsonl -o out.parquet",
    "score lm.bin -i parquet -o out.parquet",
    "perplexity s.db csv -m m0 --preload",
    "perplexity lm.arpa txt",
    "tune w.db few -m m0 --force",
    "tune w.db few --mix MIX --force",
    "compare s.db few -m m0 --order 2",
    "correct s.db -m m0 -i few",
    "rescore lm.bin -i csv --group label --score-column id",
    "classify s.db -i csv --json",
    "classify s.db -i csv --label-column label",
    "overlap s.db -i csv -n 4",
    "overlap s.db -i txt -n 8",
    "overlap s.db -i jsonl -n 8 --loose --min-tokens 3 --max-share 0 -o out.jsonl",
    "score s.db -m m0 --against m1 -i jsonl --best 10% -o out.d/",
    "classify s.db -i parquet -o out.d/",
    "rescore lm.bin -i csv --group label -o out.csv",
]
OTHERS = [
    "import new.db lm.arpa",
    "remove w.db csv",
    "remove w.db -m m0 --all",
    "remove w.db --where 'id % 2'",
    "merge new.db s.db",
    "merge new.db s.db --where 'id % 2'",
    "merge new.db s.db --tokenizer chars",
    "restore new.db s.db",
    "restore w.db s.db --dry-run",
    "compact w.db",
    "log s.db 1",
    "documents s.db -k MANY --json",
    "documents s.db --where 'id % 2' -o out.csv",
    "documents s.db -o out.txt",
    "check s.db",
    "backup s.db new.db",
    "upgrade old.db",
    "info s.db",
    "sources s.db",
    "count s.db the -m m0",
    "top s.db -m m0 -k MANY",
    "top s.db -m m0 -k MANY --order 5 --words-only",
    "sql s.db 'SELECT * FROM probabilities_2'",
    "export s.db out.arpa -m m0 --prune 1e-7",
    "export s.db out.counts -m m0",
    "export s.db out.bin --mix MIX --format kenlm",
    "export s.db out.trie -m m0 --format kenlm-trie --quantize 8 --case upper",
    "prob s.db the --mix MIX --context LINE --explain",
    "predict s.db LINE -m m0 --adapt -k MANY",
    "generate s.db -m m0 --prompt LINE --max-tokens LONGER -n 3 --novel --seed 1",
    "search s.db 'the *' -k MANY",
    "search s.db 'the * *' --top",
    "search s.db '*e' --ignore-case --near the --sort left -o out.csv",
    "search s.db 't.*' --regex --by 'id % 7'",
    "suggest s.db LINE --mix MIX",
    "search s.db the --count --where 'id % 2'",
    "keywords s.db --where 'id % 2'",
    "collocations s.db the",
    "collocations s.db --min-count 1",
    "keywords s.db -m m0 --order 2",
]
# The JSON bodies of routes, which `serve` answers. TEXTS and FEW are lists of the rows.
ROUTES = {
    "info": None,
    "prob": {"word": "the", "context": "LINE", "mix": "MODELS"},
    "score": {"texts": "TEXTS", "model": "m0", "per_token": True},
    "predict": {"context": "LINE", "model": "m0", "prefix": "teh", "fuzzy": True},
    "suggest": {"text": "LINE", "mix": "MODELS"},
    "generate": {"prompt": "LINE", "model": "m0", "max_tokens": "LONGER", "seed": 1},
    "classify": {"texts": "TEXTS"},
    "correct": {"texts": "FEW", "model": "m0"},
    "count": {"ngram": "the", "model": "m0"},
    "top": {"k": "MANY", "model": "m0"},
    "search": {"pattern": "the", "k": "MANY"},
    "overlap": {"texts": "TEXTS"},
    "collocations": {"word": "the"},
    "keywords": {"model": "m0"},
    "sources": {},
    "log": {"revision": 1},
    "documents": {"k": "MANY", "where": "id % 2"},
    "sql": {"query": "SELECT * FROM sources"},
    "add": {"texts": "TEXTS", "model": "new"},
    "ingest": {"model": "uploaded"},  # with the rows as a file
    "remove": {"names": "SOURCES"},
    "outcome": {"key": "LINE"},
}


def prepare(chance, rows, words, columns, files, models, vocabulary):
    """Write inputs, stores and model files of one shape, and return what the capitals stand for."""
    made_up = ("".join(chance.choices("etaoinshrdlu", k=7)) for _ in range(vocabulary))
    tokens = ["the", '"', *made_up][: vocabulary + 1]
    weights = list(accumulate(1 / rank for rank in range(1, len(tokens) + 1)))  # Zipf's law
    rows, extra = max(rows, models), {f"c{n}": n for n in range(columns)}
    texts = [" ".join(chance.choices(tokens, cum_weights=weights, k=words)) for _ in range(rows)]
    few = texts[: max(rows // 10, 2)] if rows > 2 else [text[: len(text) // 10] for text in texts]

    def tables(texts):
        table = [
            {"id": n, "label": f"m{n % models}", "text": text, **extra}
            for n, text in enumerate(texts)
        ]
        return enumerate(table[start::files] for start in range(min(files, len(texts))))

    for folder in "csv", "txt", "jsonl", "parquet", "few":
        Path(folder).mkdir()
    for number, table in tables(texts):
        write_table(table, f"csv/{number}.csv")
        write_table(table, f"parquet/{number}.parquet")
        Path(f"txt/{number}.txt").write_text("".join(row["text"] + "\n" for row in table))
        Path(f"jsonl/{number}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in table))
    for number, table in tables(few):
        write_table(table, f"few/{number}.csv")
    with ngramdb.create("s.db") as store:
        store.ingest("csv", label_column="label", keep="id")
        store.model("m0").export("lm.arpa")
        store.model("m0").export("lm.bin", "kenlm")
        sources = sorted({source.name for source in store.sources()})
    copy_to_format_1("s.db", "format-1.db")
    names = [f"m{n}" for n in range(models)]
    lists = {"TEXTS": texts, "FEW": few, "MODELS": names, "SOURCES": sources}
    return {"LINE": texts[0], "MIX": ",".join(names), "MANY": rows, "LONGER": words + 20, **lists}


def copy_to_format_1(store, path):
    """Write a store's sources and counts into the tables of the first format, by plain SQL."""
    shutil.copyfile(FIXTURES / "format-1.db", path)
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("ATTACH ? AS new", [store])
        query = "SELECT name FROM main.sqlite_master WHERE type = 'table'"
        for (table,) in connection.execute(query).fetchall():
            columns = ", ".join(row[1] for row in connection.execute(f"PRAGMA table_info({table})"))
            connection.execute(f"DELETE FROM main.{table}")
            connection.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")


def write_table(table, path):
    """Write some rows as CSV, or as Parquet in small row groups, by the path's extension."""
    import pyarrow.parquet

    if path.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(table), path, row_group_size=50)
        return
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([table[0], *(row.values() for row in table)])


def command(line, values):
    """Run a command line, and exit with a message if it fails."""
    arguments = [str(values.get(word, word)) for word in shlex.split(line)]
    result = CliRunner().invoke(program, arguments, catch_exceptions=False)
    require(result.exit_code == 0, f"{line}: {result.output[-300:]}")


def multipart(text, options):
    """Return the content type and the body of an upload of one text file."""
    sent = httpx.Request("POST", "/", data=options, files={"file": ("rows.txt", text.encode())})
    return sent.headers["content-type"], sent.read()


def request(app, route, values):
    """Send a request straight to an ASGI application, and exit with a message if it fails."""
    body, sent = ROUTES[route], []
    filled = {key: values.get(value, value) for key, value in (body or {}).items()}
    kind, data = "application/json", json.dumps(filled).encode()
    if route == "ingest":
        kind, data = multipart("\n".join(values["TEXTS"]), filled)
    scope = {
        "type": "http",
        "method": "GET" if body is None else "POST",
        "path": f"/api/{route}",
        "query_string": b"",
        "headers": [(b"content-type", kind.encode()), (b"authorization", b"Bearer t")],
    }
    incoming = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": data})

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope, incoming.get, send))
    require(sent[0]["status"] == 200, f"{route}: {sent[1]['body'][:300]}")


def seconds(job, folder, values):
    """Return the CPU time that a job takes in a prepared folder, with nothing yet cached."""
    from ngramdb.server import create_app

    with contextlib.chdir(folder), contextlib.ExitStack() as stack:
        for pattern in "new.db*", "w.db*", "old.db*", "out.*":
            for path in Path().glob(pattern):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copyfile("s.db", "w.db")
        shutil.copyfile("format-1.db", "old.db")
        call = partial(command, job)
        if job.startswith("serve "):
            store = stack.enter_context(ngramdb.open("w.db"))
            app = create_app(store, write=True, token="t", max_rows=10**6, timeout=3600)
            call = partial(request, app, job.removeprefix("serve /api/"))
        start = time.process_time()
        call(values)
        return time.process_time() - start


def most_seconds(usual, in_short_rows=None):
    """Return how long a job may take at ten times the size, given its time at the usual one."""
    most = MOST_GROWTH * usual
    if in_short_rows is not None:
        most = min(most, MOST_FOR_LONG_ROWS * in_short_rows)
    return max(most, LEAST_SECONDS)


def run(percent, ways, chance):
    """Print how each job's time grows along each way, and exit with a message if too fast."""
    jobs = [*READING, *OTHERS, *(f"serve /api/{route}" for route in ROUTES)]
    failures, in_short_rows = [], {}
    print(f"{'way':8} {'usual':>7} {'tenfold':>7} {'ratio':>5}  job")
    for way in ways:
        (growing, fixed), sizes = WAYS[way], []
        for factor in 1, 10:
            grown = {name: max(size * percent // 100, 3) * factor for name, size in growing.items()}
            (folder := Path(f"{way}-{factor}")).mkdir()
            with contextlib.chdir(folder):
                sizes.append((folder, prepare(chance, **SHAPE | fixed | grown)))
        for job in READING if way == "columns" else jobs:
            if way == ways[0]:
                seconds(job, *sizes[0])  # its imports are not part of the job
            usual, tenfold = (seconds(job, *size) for size in sizes)
            most = most_seconds(usual, in_short_rows.get(job) if way == "length" else None)
            if tenfold > most:
                tenfold = min(tenfold, seconds(job, *sizes[1]))  # numba may have been loading
            if way == "rows":
                in_short_rows[job] = tenfold
            mark = "  <- too slow" if tenfold > most else ""
            ratio = tenfold / max(usual, 0.001)
            print(f"{way:8} {usual:7.3f} {tenfold:7.3f} {ratio:5.1f}  {job}{mark}", flush=True)
            failures += [f"{job} ({way})"] * bool(mark)
    require(not failures, f"these grow too fast: {'; '.join(failures)}")
