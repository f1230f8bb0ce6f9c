"""Tests of ingesting on a Dask cluster of two worker processes on loopback."""

import os
import random
import socket

import psutil
import pytest
from distributed import Client, LocalCluster
from helpers import cli, counts, needs_a_cluster, until, write

import ngramdb

pytestmark = needs_a_cluster


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as started:
        yield started


@pytest.fixture
def local():
    """Write six files to the folder `in`, and return the counts that a local ingest gives."""
    chance, words = random.Random(0), [f"word{n:020}" for n in range(30)]
    for n in range(6):
        write(f"in/{n}.txt", "\n".join(" ".join(chance.choices(words, k=9)) for _ in range(9000)))
    store = ngramdb.open_or_create("local.db")
    store.ingest("in")
    return counts(store)


def test_counts_equal_a_local_ingest(cluster, local):
    cli("ingest", "s.db", "in", "--dask", cluster.scheduler_address)
    assert counts(ngramdb.open("s.db")) == local
    write("in/bad.txt", b"\xff")
    assert "bad.txt, line 1" in cli(
        "ingest", "s.db", "in", "--dask", cluster.scheduler_address, code=1
    )


@pytest.mark.parametrize("stage", ["reading", "counting"])
def test_a_worker_is_killed_midway(cluster, local, stage):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]

    def kill(progress):
        if progress.stage == stage and progress.done > progress.total / 4 and victims:
            psutil.Process(victims.pop()).kill()

    store = ngramdb.open_or_create("s.db")
    store.ingest("in", dask=cluster.scheduler_address, progress=kill, memory="30M")
    assert not victims and counts(store) == local


def test_an_unreachable_scheduler(store):
    before = counts(store)
    with socket.socket() as reserved:  # bound, but not listening
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert "cannot reach" in cli(
            "ingest", "s.db", write("a.txt", "a"), "--dask", address, code=1
        )
    assert counts(store) == before


def test_every_worker_dies(local, monkeypatch):
    monkeypatch.setattr("ngramdb._util.workers._SECONDS_WITHOUT_WORKERS", 1)
    with LocalCluster(host="127.0.0.1", n_workers=1, dashboard_address="127.0.0.1:0") as doomed:

        def end_them(progress):
            if doomed.workers:
                doomed.scale(0)
                until(lambda: not doomed.scheduler_info["workers"])

        store = ngramdb.create("s.db")
        with pytest.raises(ngramdb.NgramDBError, match="no workers for 1 seconds"):
            store.ingest("in", dask=doomed.scheduler_address, progress=end_them)
    assert store.add("the lock is free").added == 1


def test_workers_bring_back_the_documents_with_their_fields_and_wording(cluster):
    write("rows/lang=en/a.csv", "text,year\nThe  Sea.,1851\nA boat,1900\n")
    options = ["--keep", "year", "--keep", "lang", "--dask", cluster.scheduler_address]
    cli("ingest", "s.db", "rows", *options)
    assert [(each.text, each.fields) for each in ngramdb.open("s.db").documents()] == [
        ("The  Sea.", {"year": 1851, "lang": "en"}),
        ("A boat", {"year": 1900, "lang": "en"}),
    ]
