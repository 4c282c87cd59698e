"""Timing jobs in turns or in a process of their own, and reading memory from Linux's /proc."""

import ctypes
import gc
import multiprocessing
import os
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# Else a small first run, which is there to compile the kernels, would do without them.
os.environ.setdefault("GRAFTBOOST_ALWAYS_COMPILE", "1")


def medians(jobs, repeats, calls=1):
    """Return the seconds of one call of each job, after one call that is not timed."""
    times = {name: [] for name in jobs}
    for repeat in range(1 + repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            for _ in range(calls):
                job()
            times[name] += [(time.perf_counter() - start) / calls] * (repeat > 0)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def in_new_process(job, *arguments):
    # Forked from a server that has only imported the libraries, which saves seconds a run.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pandas", "sklearn.datasets", "sklearn.metrics", "xgboost", "lightgbm"]
    )
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(job, *arguments).result()


def megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) / 1024


def settle():
    """Give back what is free, and forget the peak so far."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def measured(job):
    """Return a job's result, its seconds and the peak megabytes that it added."""
    settle()
    before, start = megabytes("VmRSS"), time.perf_counter()
    result = job()
    return result, time.perf_counter() - start, megabytes("VmHWM") - before
