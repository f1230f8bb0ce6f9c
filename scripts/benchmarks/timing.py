"""Timing calls and commands, and sampling their memory."""

import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import psutil

NGRAMDB = [sys.executable, "-m", "ngramdb"]


@dataclass
class Run:
    seconds: float
    megabytes: float = 0.0

    def __add__(self, other):
        """One run after the other."""
        return Run(self.seconds + other.seconds, max(self.megabytes, other.megabytes))


def peak_megabytes(process, finished):
    """Sample the resident memory of a process and its children until `finished()`."""
    peak, family = 0, [process]
    for tick in itertools.count():
        if finished():
            break
        with suppress(psutil.Error):
            if tick % 50 == 0:  # listing children is slow enough to disturb the timing
                family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.005)
    return peak / 2**20


def command(*arguments, stdin=None):
    with open(stdin, "rb") if stdin else nullcontext() as source, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = psutil.Popen(list(map(str, arguments)), stdin=source, stdout=log, stderr=log)
        megabytes = peak_megabytes(process, lambda: process.poll() is not None)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{arguments} failed:\n{log.read().decode(errors='replace')}")
    return Run(seconds, megabytes)


def call(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return Run(time.perf_counter() - start)


def in_new_process(function, *arguments):
    """The function's result, and the peak memory of the process that ran it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        future = pool.submit(function, *arguments)
        megabytes = peak_megabytes(process, future.done)
        return future.result(), megabytes


def median(runs):
    """The median time and the highest peak, or None for the runs of a missing peer."""
    runs = list(runs)
    if not runs[0]:
        return None
    return Run(statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs))


def medians(repeats, *jobs):
    """The jobs take turns, so that a slow spell of the machine hits them all."""
    rounds = [[job() for job in jobs] for _ in range(repeats)]
    return [median(runs) for runs in zip(*rounds, strict=True)]


def exhaust(items):
    deque(items, maxlen=0)
