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
    """The time and peak memory of one measured job. Memory is 0 if it wasn't sampled."""

    seconds: float
    megabytes: float = 0.0

    def __add__(self, other):
        """Return the time and peak memory of this run followed by the other."""
        return Run(self.seconds + other.seconds, max(self.megabytes, other.megabytes))


def peak_megabytes(process, finished):
    """Return the peak resident memory of a process and its children, sampled until `finished()`."""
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


def time_command(*arguments, stdin=None):
    """Run a program and return its time and peak memory. Exit with its output if it fails."""
    with open(stdin, "rb") if stdin else nullcontext() as source, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = psutil.Popen(list(map(str, arguments)), stdin=source, stdout=log, stderr=log)
        megabytes = peak_megabytes(process, lambda: process.poll() is not None)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{arguments} failed:\n{log.read().decode(errors='replace')}")
    return Run(seconds, megabytes)


def time_call(function, *arguments, **options):
    """Call a function in this process and return its time, without sampling memory."""
    start = time.perf_counter()
    function(*arguments, **options)
    return Run(time.perf_counter() - start)


def in_new_process(function, *arguments):
    """Call a function in a new process, and return its result and the process's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        future = pool.submit(function, *arguments)
        megabytes = peak_megabytes(process, future.done)
        return future.result(), megabytes


def median(runs):
    """Return the runs' median time and highest peak, or None if they are of a missing peer."""
    runs = list(runs)
    if not runs[0]:
        return None
    return Run(statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs))


def medians(repeats, *jobs):
    """Run each job `repeats` times, and return the median run of each.

    The jobs take turns, so that a slow spell of the machine hits them all.
    """
    rounds = [[job() for job in jobs] for _ in range(repeats)]
    return [median(runs) for runs in zip(*rounds, strict=True)]


def exhaust(items):
    """Run an iterator to its end, keeping nothing."""
    deque(items, maxlen=0)
