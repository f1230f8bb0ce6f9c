"""Benchmarks of scoring shards of Parquet and JSON."""

import json
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import NGRAMDB, time_command

BIG_BYTES = 2 * 10**9
LINES_A_DOCUMENT = 20
SHARDS = 40


def records(work):
    """Return the 5M words as records with an id and LINES_A_DOCUMENT lines of text."""
    lines = work.parts("5M")[0].read_text("utf-8").splitlines()
    starts = range(0, len(lines), LINES_A_DOCUMENT)
    return [{"id": n, "text": " ".join(lines[n : n + LINES_A_DOCUMENT])} for n in starts]


def time_scoring(work, shard, suffix, *options):
    """Time `score -o` from a shard to a file with this suffix, which is then deleted."""
    out = work.folder / f"scored{suffix}"
    out.unlink(missing_ok=True)
    run = time_command(*NGRAMDB, "score", work.binary("5M"), "-i", shard, "-o", out, *options)
    out.unlink()
    return run


def parquet(work, report):
    """Time scoring a Parquet shard against scoring the same records as JSON Lines."""
    rows = records(work)
    text = "".join(json.dumps(row) + "\n" for row in rows)
    jsonl = work.file("shard.jsonl", lambda path: path.write_text(text, "utf-8"))
    table = work.file(
        "shard.parquet", lambda path: pq.write_table(pa.Table.from_pylist(rows), path)
    )
    ours, theirs = work.medians(
        lambda: time_scoring(work, table, ".parquet"), lambda: time_scoring(work, jsonl, ".jsonl")
    )
    report.time("`score -o` on 5M words of Parquet", ours, theirs, "JSON Lines", at_most=1)


def big_files(work, report):
    """Report the time and memory of scoring 2 GB of Parquet, of a JSON array and of JSON Lines.

    Each file repeats the same records until it is big enough.
    """
    rows, size = records(work), work.scaled(BIG_BYTES)

    def write_parquet(path):
        table = pa.Table.from_pylist(rows)
        with (
            open(path, "wb") as file,
            pq.ParquetWriter(file, table.schema, compression="none") as out,
        ):
            while file.tell() < size:
                out.write_table(table)

    def write_array(path):
        items = ",".join(map(json.dumps, rows)).encode()
        with open(path, "wb") as file:
            file.write(b"[" + items)
            while file.tell() < size:
                file.write(b"," + items)
            file.write(b"]")

    def write_lines(path):
        with open(path, "wb") as file:
            while file.tell() < size:
                file.write(work.rows("5M").read_bytes())

    for kind, name, write, arguments in [
        ("Parquet file", "big.parquet", write_parquet, [".parquet"]),
        ("JSON array", "big.json", write_array, [".jsonl"]),
        ("JSON Lines file", "big.jsonl", write_lines, [".jsonl"]),
        ("JSON Lines file, with `--best 10%`", "big.jsonl", None, [".jsonl", "--best", "10%"]),
    ]:
        run = time_scoring(work, work.file(name, write), *arguments)
        report.time(f"`score -o` on a 2 GB {kind}", run)
        report.memory("Its peak memory", run.megabytes)


PLAIN_LOOP = """
import json, sys, kenlm
model = kenlm.Model(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as rows, open(sys.argv[3], "w", encoding="utf-8") as out:
    for line in rows:
        row = json.loads(line)
        row["perplexity"] = model.perplexity(row["text"])
        out.write(json.dumps(row) + "\\n")
"""


def json_lines(work, report):
    """Time scoring JSON Lines on one thread, against a plain loop of `json` and `kenlm`."""
    rows, binary, out = work.rows("5M"), work.binary("5M"), work.folder / "scored.jsonl"
    ours, loop = work.medians(
        lambda: time_scoring(work, rows, ".jsonl", "--jobs", 1),
        lambda: (
            work.has_kenlm and time_command(sys.executable, "-c", PLAIN_LOOP, binary, rows, out)
        ),
    )
    out.unlink(missing_ok=True)
    report.time("`score -o` on 5M words of JSON Lines", ours, loop, "a plain loop", at_most=1 / 1.5)


def cluster(work, report):
    """Time scoring a folder of 50M words on two Dask workers, against one local thread."""
    from distributed import LocalCluster

    def divide(folder):
        folder.mkdir(exist_ok=True)
        lines = work.rows("50M").read_bytes().splitlines(keepends=True)
        for n in range(SHARDS):
            (folder / f"{n}.jsonl").write_bytes(b"".join(lines[n::SHARDS]))

    def score(*options):
        shutil.rmtree(out := work.folder / "scored", ignore_errors=True)
        return time_command(*NGRAMDB, "score", binary, "-i", shards, "-o", f"{out}/", *options)

    shards, binary = work.file("shards", divide), work.binary("5M")
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as workers:
        ours, local = work.medians(
            lambda: score("--dask", workers.scheduler_address), lambda: score("--jobs", 1)
        )
    shutil.rmtree(work.folder / "scored")
    report.time("Score 50M words on two Dask workers", ours, local, "one thread", at_most=1 / 1.6)
