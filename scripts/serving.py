"""Load a server with predictions while text is added. The store is copied first.

python scripts/serving.py STORE HELDOUT.txt [--seconds 60]
"""

import argparse
import http.client
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

import ngramdb

CLIENTS = 16
HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer benchmark"}


def post(connection, route, **body):
    """Post JSON to a route of the API, read the reply, and return its status."""
    connection.request("POST", f"/api/{route}", json.dumps(body).encode(), HEADERS)
    with connection.getresponse() as reply:
        reply.read()
        return reply.status


@contextmanager
def served(original):
    """Serve a copy of a store for writing, and yield the address, the process and the copy."""
    with tempfile.TemporaryDirectory() as folder:
        with ngramdb.open(original) as store:
            store.backup(path := os.path.join(folder, "served.db"))
        command = [sys.executable, "-m", "ngramdb", "serve", path, "--port", "0", "--write"]
        environment = os.environ | {"NGRAMDB_TOKEN": "benchmark"}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                yield server.stdout.readline().split("//")[-1].strip(), server, path
            finally:
                server.terminate()


def median_ms(call, contexts):
    """Return the median time of `call(context)` over the contexts, in milliseconds."""
    times = []
    for context in contexts:
        started = time.perf_counter()
        call(context)
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def run_load_test(address, server, sentences, contexts, seconds):
    """Ask for predictions from many clients while adding a sentence a second.

    Print the rate of requests, the number of errors and the server's memory.
    """
    end, megabytes = time.monotonic() + seconds, []

    def client(number):
        """Ask for predictions until the time is up, and return the status of each reply."""
        connection = http.client.HTTPConnection(address)
        own = itertools.cycle(contexts[number::CLIENTS])
        in_time = itertools.takewhile(lambda _: time.monotonic() < end, own)
        return [post(connection, "predict", context=context) for context in in_time]

    with ThreadPoolExecutor(CLIENTS) as threads:
        clients = threads.map(client, range(CLIENTS))
        writer = http.client.HTTPConnection(address)
        added = []
        for second, sentence in enumerate(sentences[:seconds]):
            time.sleep(max(end - seconds + second - time.monotonic(), 0))
            added.append(post(writer, "add", texts=[sentence]))
            megabytes.append(psutil.Process(server.pid).memory_info().rss >> 20)
    statuses = [*itertools.chain(*clients), *added]
    print(f"{len(statuses) / seconds:,.0f} requests a second, and {len(added)} writes")
    print(f"errors: {sum(status != 200 for status in statuses)}")
    print(f"megabytes, every ten seconds: {megabytes[9::10]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store")
    parser.add_argument("heldout", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    sentences = arguments.heldout.read_text("utf-8").splitlines()
    contexts = [" ".join(sentence.split()[:4]) for sentence in sentences]
    with served(arguments.store) as (address, server, path):
        lone, sample = http.client.HTTPConnection(address), contexts[:1000]
        remote = median_ms(lambda context: post(lone, "predict", context=context), sample)
        with ngramdb.open(path) as store:
            direct = median_ms(store.model().predict, sample)
        print(f"a lone request: {remote:.2f} ms, against {direct:.2f} ms in Python")
        run_load_test(address, server, sentences, contexts, arguments.seconds)


if __name__ == "__main__":
    main()
