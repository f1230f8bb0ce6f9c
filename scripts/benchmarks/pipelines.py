"""Benchmarks of scoring shards of Parquet and JSON."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import NGRAMDB, time_command

BIG_BYTES = 2 * 10**9
LINES_A_DOCUMENT = 20


def records(work):
    """Return the 5M words as records with an id and LINES_A_DOCUMENT lines of text."""
    lines = work.parts("5M")[0].read_text("utf-8").splitlines()
    starts = range(0, len(lines), LINES_A_DOCUMENT)
    return [{"id": n, "text": " ".join(lines[n : n + LINES_A_DOCUMENT])} for n in starts]


def time_scoring(work, shard, suffix):
    """Time `score -o` from a shard to a file with this suffix, which is then deleted."""
    out = work.folder / f"scored{suffix}"
    out.unlink(missing_ok=True)
    run = time_command(*NGRAMDB, "score", work.binary("5M"), "-i", shard, "-o", out)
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
    """Report the time and memory of scoring 2 GB of Parquet, and 2 GB as one JSON array.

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

    for kind, name, write, suffix in [
        ("Parquet file", "big.parquet", write_parquet, ".parquet"),
        ("JSON array", "big.json", write_array, ".jsonl"),
    ]:
        run = time_scoring(work, work.file(name, write), suffix)
        report.time(f"`score -o` on a 2 GB {kind}", run)
        report.memory("Its peak memory", run.megabytes)
