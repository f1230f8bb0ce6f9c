"""Running a job from a folder into a folder: layout, resuming, failures and clusters."""

import gzip
import json
import os
import random
import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from helpers import COMMAND, cli, cli_json, needs_a_cluster, posix_only, run, until, write
from pytest import approx
from xopen import xopen

WORDS = ["the", "cat", "dog", "sat", "ran", "a", "home", "zebra"]


def shard_rows(number, size=5):
    chance = random.Random(number)
    texts = (" ".join(chance.choices(WORDS, k=chance.randint(1, 6))) for _ in range(size))
    return [{"id": 10**6 * number + n, "text": text} for n, text in enumerate(texts)]


def write_shard(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name, compression="zstd")
    else:
        with xopen(name, "w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def read_shard(path):
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read().to_pylist()
    with xopen(path) as file:
        return list(map(json.loads, file))


def contents(folder):
    """Return the rows of each file that a reader of a folder would pick up."""
    found = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    visible = (path for path in found if not any(part.startswith(".") for part in path.parts))
    return {path.as_posix(): read_shard(folder / path) for path in visible}


@pytest.fixture
def shards(store):
    names = ["a.jsonl", "b.jsonl.gz", "deep/c.jsonl.zst", "lang=en/d.parquet", "lang=de/e.parquet"]
    for number, name in enumerate(names):
        write_shard(f"in/{name}", shard_rows(number))
    return contents("in")


def score(*options):
    (written,) = cli_json("score", "s.db", "-i", "in", "-o", "out/", *options)
    return written


def expected(lm, shards):
    def scored(row):
        return row | {"perplexity": approx(lm.score(row["text"]).perplexity)}

    return {name: list(map(scored, rows)) for name, rows in shards.items()}


def test_a_folder_keeps_its_layout_formats_and_values(store, shards):
    write("in/notes.txt", "the cat sat\n")
    written = score()
    assert (written["records"], written["kept"], written["files"]) == (26, 26, 6)
    found = contents("out")
    assert found.pop("notes.jsonl")[0]["text"] == "the cat sat"
    assert found == expected(store.model(), shards)
    assert gzip.decompress(Path("out/b.jsonl.gz").read_bytes())
    metadata = pq.ParquetFile("out/lang=en/d.parquet").metadata
    assert metadata.row_group(0).column(0).compression == "ZSTD"


def test_other_programs_read_the_result_as_one_data_set(shards):
    score("--include", "*.parquet", "--max-perplexity", 1e-9)  # no row passes
    score("--include", "*.parquet", "--add-column", "unknown=oovs")
    table = pyarrow.dataset.dataset("out", partitioning="hive").to_table()
    assert table.column_names == ["id", "text", "unknown", "lang"] and len(table) == 10
    query = "SELECT lang, count(unknown) FROM 'out/**/*.parquet' GROUP BY 1 ORDER BY 1"
    assert duckdb.sql(query).fetchall() == [("de", 5), ("en", 5)]


def test_only_what_changed_is_redone(store, shards):
    first = score()
    assert score() == first | {"skipped": 5}
    os.utime("in/a.jsonl")
    store.add(["another model"], model="other")
    assert score()["skipped"] == 5
    status = os.stat("in/a.jsonl")
    write("in/a.jsonl", Path("in/a.jsonl").read_bytes().replace(b'"id": 0', b'"id": 7'))
    os.utime("in/a.jsonl", ns=(status.st_atime_ns, status.st_mtime_ns))
    os.remove("out/b.jsonl.gz")
    assert score()["skipped"] == 3
    assert contents("out") == expected(store.model(), contents("in"))
    for option in ["--order", 2], ["--no-eos"], ["--max-perplexity", 9], ["--add-column", "p"], []:
        assert score(*option)["skipped"] == 0
    store.add(["the zebra"])
    assert score()["skipped"] == 0
    store.model().tune(["the zebra sat"])
    assert score()["skipped"] == 0


def test_an_output_whose_input_has_gone_is_reported(shards, caplog):
    score()
    os.remove("in/a.jsonl")
    assert score()["records"] == 20 and "a.jsonl" in caplog.text


def test_a_bad_shard_is_named_and_the_others_are_finished(store, shards):
    write("in/b.jsonl.gz", Path("in/b.jsonl.gz").read_bytes()[:-20])
    result = run("score", "s.db", "-i", "in", "-o", "out/", code=1)
    assert b"b.jsonl.gz" in result.stderr and b"4 are finished" in result.stderr
    write_shard("in/b.jsonl.gz", shards["b.jsonl.gz"])
    assert score()["skipped"] == 4 and contents("out") == expected(store.model(), shards)


@pytest.mark.parametrize("out", ["in/", "in/deep", "in/new/"])
def test_an_output_folder_inside_the_input_is_refused(shards, out):
    assert "inside an input folder" in cli("score", "s.db", "-i", "in", "-o", out, code=1)
    assert contents("in") == shards and not Path("in/new").exists()


def test_two_inputs_cannot_share_an_output(shards):
    write("in/a.txt", "the cat")
    assert "would both be written" in cli("score", "s.db", "-i", "in", "-o", "out/", code=1)


def test_a_write_during_the_run_is_not_mixed_in(store, shards):
    wanted, reports = expected(store.model(), shards), []

    def add_text(progress):
        reports.append(progress)
        store.add(["zebra zebra"])

    store.model().write_scores(Path("in"), "out/", progress=add_text)
    assert contents("out") == wanted
    total = sum(path.stat().st_size for path in Path("in").rglob("*.*"))
    assert reports[-1].done == reports[-1].total == total


def test_the_best_rows_are_chosen_over_all_the_files(store, shards):
    rows = [row for name in sorted(shards) for row in shards[name]]
    ranked = sorted(rows, key=lambda row: store.model().score(row["text"]).perplexity)
    for _ in range(2):
        assert score("--best", "30%")["kept"] == 7
        found = {row["id"] for rows in contents("out").values() for row in rows}
        assert found == {row["id"] for row in ranked[:7]}
        os.remove("out/a.jsonl")
    write_shard("in/new.jsonl", shard_rows(9))
    assert score("--best", "30%")["skipped"] == 0


@posix_only
def test_a_killed_run_is_finished_by_the_next(store):
    for number in range(40):
        write_shard(f"in/{number:02}.jsonl", shard_rows(number, 600))
    store.model().write_scores(Path("in"), "unbroken/")
    whole = contents("unbroken")
    with subprocess.Popen([*COMMAND, "score", "s.db", "-i", "in", "-o", "out/"]) as process:
        until(Path("out/03.jsonl").exists)
        process.kill()
    left = contents("out")
    assert left == {name: whole[name] for name in left}
    assert score()["skipped"] == len(left) and contents("out") == whole
    assert [path.name for path in Path("out").glob(".*")] == [".ngramdb-manifest"]


@needs_a_cluster
def test_a_cluster_gives_the_same_rows_though_a_worker_is_killed(store, shards):
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        victims, address = list(client.run(os.getpid).values())[:1], cluster.scheduler_address

        def kill(progress):
            if progress.done and victims:
                os.kill(victims.pop(), 9)

        store.model().write_scores(Path("in"), "out/", dask=address, progress=kill)
        assert not victims and contents("out") == expected(store.model(), shards)
        assert score()["skipped"] == 5
        cli("score", "s.db", "-i", "in", "-o", "best/", "--best", 4, "--dask", address)
        score("--best", 4)
        assert contents("best") == contents("out")
        write("in/bad.jsonl", "{")
        failure = cli("correct", "s.db", "-i", "in", "-o", "mended/", "--dask", address, code=1)
        assert "bad.jsonl" in failure and len(contents("mended")) == 5


def test_a_run_that_reads_nothing_leaves_the_earlier_outputs(shards):
    write("in/0.jsonl", "")
    score()
    before = contents("out")
    cli("score", "s.db", "-i", "in", "-o", "out/", "--text-column", "typo", code=1)
    assert contents("out") == before


def test_leftovers_of_other_options_are_named(shards, caplog):
    score()
    score("--include", "a.jsonl", "--order", 1)
    assert "another model or other options" in caplog.text


def every_byte(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def assert_refused(cause, command, source, out, *options):
    """Assert that a job is refused and changes nothing, and that it then runs under --force."""
    arguments = command, "s.db", "-i", source, "-o", out, *options
    before = every_byte(out)
    message = cli(*arguments, code=1)
    assert cause in message and "--force" in message and every_byte(out) == before
    cli(*arguments, "--force")
    assert every_byte(out) != before
    assert cli_json(*arguments)[0]["skipped"] == len(contents(source))


@pytest.fixture
def months(store):
    store.add(["rates rose"], model="news")
    for number, month in enumerate(["jan", "feb"]):
        write_shard(f"{month}/part-0.jsonl", shard_rows(number))
    write_shard("feb/a-new-one.jsonl", shard_rows(2))


@pytest.mark.parametrize("command", ["score", "classify", "correct", "overlap"])
def test_an_output_never_replaces_data(months, command):
    cli(command, "s.db", "-i", "jan", "-o", "out/")
    assert_refused(os.path.join("jan", "part-0.jsonl"), command, "feb", "out/")
    write("out/part-0.jsonl", Path("out/part-0.jsonl").read_bytes().replace(b"id", b"ID"))
    assert_refused("edited", command, "feb", "out/")
    assert_refused("didn't write", command, "feb", "jan/")


def test_other_options_or_another_command_replace_no_data_either(months):
    cli("score", "s.db", "-i", "jan", "-o", "out/")
    assert_refused("another input", "score", "feb", "out/", "--best", 3)
    assert_refused("another job", "classify", "feb", "out/")


def test_an_input_may_move_and_then_change(months):
    cli("score", "s.db", "-i", "jan", "-o", "out/")
    os.rename("jan", "in")
    assert score()["skipped"] == 1
    write_shard("in/part-0.jsonl", shard_rows(7, 2))
    assert score()["records"] == 2


def test_a_manifest_that_names_no_inputs_resumes_but_replaces_nothing_on_trust(store, shards):
    def forget_inputs():
        lines = Path("out/.ngramdb-manifest").read_text().splitlines()
        write("out/.ngramdb-manifest", "\n".join(json.dumps(json.loads(x)[:7]) for x in lines))

    score()
    forget_inputs()
    os.remove("out/a.jsonl")
    assert score()["skipped"] == 4
    forget_inputs()
    assert score("--order", 2)["skipped"] == 0
    forget_inputs()
    write_shard("in/a.jsonl", shard_rows(8))
    assert_refused("another input", "score", "in", "out/")


def test_a_run_that_stops_before_moving_an_output_is_not_taken_for_an_edit(shards, monkeypatch):
    score()
    write_shard("in/a.jsonl", shard_rows(8))
    move = os.replace

    def stop(draft, path):
        if os.path.basename(path) == "a.jsonl":
            raise KeyboardInterrupt
        move(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", stop)
        cli("score", "s.db", "-i", "in", "-o", "out/", code=130)
    assert score()["skipped"] == 4 and contents("out")["a.jsonl"][0]["id"] == 8 * 10**6


@pytest.mark.parametrize("options", [[], ["--best", "100%"]])
def test_the_output_of_an_input_that_became_binary_is_reported(shards, caplog, options):
    write("in/notes.txt", "the cat sat\n")
    score(*options)
    write("in/notes.txt", bytes(100))
    assert score(*options)["records"] == 25 and "leave out: notes.jsonl" in caplog.text
    assert contents("out")["notes.jsonl"][0]["text"] == "the cat sat"


@pytest.mark.parametrize("out", ["o.jsonl", "o.parquet"])
def test_one_file_gets_the_columns_that_are_in_the_folders_names(store, out):
    write_shard("in/lang=en/year=2001/a.parquet", [{"text": "a"}])
    write_shard("in/lang=fr/year=2002/b.jsonl", [{"text": "b"}])
    write_shard("in/other.jsonl", [{"text": "c"}])
    cli("score", "s.db", "-i", "in", "-o", out)
    found = {row["text"]: (row["lang"], row["year"]) for row in read_shard(Path(out))}
    assert found == {"a": ("en", 2001), "b": ("fr", 2002), "c": (None, None)}
    write_shard("both/lang=en/a.jsonl", [{"text": "a", "lang": "own"}])
    cli("score", "s.db", "-i", "both", "-o", out)
    assert read_shard(Path(out))[0]["lang"] == "own"
