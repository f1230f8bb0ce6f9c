"""Scoring shards of Parquet and JSON."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import NGRAMDB, command

BIG_BYTES = 2 * 10**9
LINES_A_DOCUMENT = 20


def records(work):
    lines = work.parts("5M")[0].read_text("utf-8").splitlines()
    starts = range(0, len(lines), LINES_A_DOCUMENT)
    return [{"id": n, "text": " ".join(lines[n : n + LINES_A_DOCUMENT])} for n in starts]


def score(work, shard, suffix):
    out = work.folder / f"scored{suffix}"
    out.unlink(missing_ok=True)
    run = command(*NGRAMDB, "score", work.binary("5M"), "-i", shard, "-o", out)
    out.unlink()
    return run


def parquet(work, report):
    rows = records(work)
    text = "".join(json.dumps(row) + "\n" for row in rows)
    jsonl = work.file("shard.jsonl", lambda path: path.write_text(text, "utf-8"))
    table = work.file(
        "shard.parquet", lambda path: pq.write_table(pa.Table.from_pylist(rows), path)
    )
    ours, theirs = work.medians(
        lambda: score(work, table, ".parquet"), lambda: score(work, jsonl, ".jsonl")
    )
    report.time("`score -o` on 5M words of Parquet", ours, theirs, "JSON Lines", at_most=1)


def big_files(work, report):
    """Each file repeats the same records until it is big enough."""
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
        run = score(work, work.file(name, write), suffix)
        report.time(f"`score -o` on a 2 GB {kind}", run)
        report.memory("Its peak memory", run.megabytes)
