"""Running a job in a process of its own, and reading its memory from Linux's /proc."""

import ctypes
import gc
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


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
