"""Measure how a round's work divides, for more threads than this machine may have.

Training plans its tasks for `--threads`, but they run here one after another, each timed. Whatever
is in no shared phase is serial: Python, and the bookkeeping between phases. The last column deals
each phase's tasks to the threads as they come free. It leaves out memory bandwidth and the cost of
meeting, so it is a ceiling and not a forecast.
"""

import argparse
import gc
import heapq
import itertools
import statistics
from functools import partial
from time import perf_counter
from unittest import mock

import attrs
import numba
import numpy as np
import tables
from llvmlite import ir
from workloads import WORKLOADS

import graftboost as gb
from graftboost.core.compute import pool
from graftboost.core.compute.intrinsics import call_llvm, intrinsic
from graftboost.core.compute.jit import kernel
from graftboost.updaters.hist.cpu import engine, loop

SHAPES = {
    **{name: WORKLOADS[name] for name in ("tall", "wide", "leafwise")},
    "narrow": attrs.evolve(WORKLOADS["tall"], load=partial(tables.synthetic, 1_250_000, 4)),
}
WARM_UP_ROUNDS, MOST_MARKS = 16, 1 << 20


@intrinsic
def cycles(_):
    def generate(context, builder, *_):
        return call_llvm(builder, "llvm.readcyclecounter", ir.IntType(64))

    return numba.int64(), generate


@kernel
def run_loop(marks, grower, rows, plan, rounds, buffers, scratch):
    """Run the engine's loop on one thread. Return the number of `marks` that it has written.

    Each is (task, cycles) for a task of a shared phase. The last has the cycles of the whole call.
    """
    schedule, count, begin = plan.schedule[0], 0, cycles()
    schedule.tasks = loop.next_phase(grower, rows, plan, rounds)
    while schedule.tasks != loop.STOP:
        for task in range(schedule.tasks):
            start = cycles()
            loop.run_task(task, grower, rows, plan, rounds, buffers, scratch)
            marks[count, 0], marks[count, 1] = task, cycles() - start
            count += schedule.is_shared and schedule.tasks > 1
        schedule.tasks = loop.next_phase(grower, rows, plan, rounds)
    marks[count, 1] = cycles() - begin
    return count + 1


class Stopwatch:
    """Stands in for the threads. `phases` holds the seconds of each shared phase's tasks.

    `shared` is the time of all those phases, with that of timing them.
    """

    def __init__(self):
        self.phases, self.shared, self._marks = [], 0.0, np.ones((MOST_MARKS, 2), np.int64)

    def map_tasks(self, threads, task, count):
        results, marks = [], [perf_counter()]
        for index in range(count):
            results.append(task(index))
            marks.append(perf_counter())
        if min(threads, count) > 1:
            self.phases.append([end - start for start, end in itertools.pairwise(marks)])
            self.shared += perf_counter() - marks[0]
        return results

    def take_part(self, queue, thread, *state):
        start = perf_counter()
        marks = self._marks[: run_loop(self._marks, *state)]
        end = perf_counter()
        seconds = marks[:-1, 1] * (end - start) / marks[-1, 1]
        self.phases += map(
            np.ndarray.tolist, np.split(seconds, np.flatnonzero(marks[:-1, 0] == 0))[1:]
        )
        self.shared += seconds.sum() + perf_counter() - end


def finishing_time(tasks, threads):
    busy_until = [0.0] * threads
    for seconds in tasks:
        heapq.heapreplace(busy_until, busy_until[0] + seconds)
    return max(busy_until)


def measure(workload, threads, rounds):
    """Return the figures of a round, from a fit of so many after the first few."""
    data, watch = gb.Dataset(*tables.split(*workload.load())[0]), Stopwatch()
    with (
        mock.patch("graftboost.core.base.machine.usable_threads", lambda wanted: wanted),
        mock.patch.object(pool, "map_tasks", watch.map_tasks),
        mock.patch.object(loop, "take_part", watch.take_part),
        mock.patch.object(engine, "run_together", lambda threads, work, abandon: work(0)),
    ):
        learner = gb.Learner.create(workload.params, nthread=threads).update(data, WARM_UP_ROUNDS)
        watch.phases, watch.shared, start = [], 0.0, perf_counter()
        learner.update(data, rounds)
        serial, phases = perf_counter() - start - watch.shared, watch.phases
    total = serial + sum(map(sum, phases))
    together = serial + sum(finishing_time(tasks, threads) for tasks in phases)
    counts = len(phases) / rounds, sum(map(len, phases)) / rounds
    return (
        100 * serial / total,
        *counts,
        total / undivided(workload, data, rounds),
        total / together,
    )


def undivided(workload, data, rounds):
    """Return the seconds of the same rounds when they are planned for one thread."""
    learner = gb.Learner.create(workload.params, nthread=1).update(data, WARM_UP_ROUNDS)
    start = perf_counter()
    learner.update(data, rounds)
    return perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    gc.disable()  # Else the lists of times would set off collections, which count as serial.
    print("| Workload | Serial | Phases | Tasks | Work, over one thread's | Ceiling |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.shapes:
        runs = [
            measure(SHAPES[name], options.threads, options.rounds) for _ in range(options.repeats)
        ]
        figures = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | " + "{:.1f}% | {:.0f} | {:.0f} | {:.2f} | {:.1f} |".format(*figures))


if __name__ == "__main__":
    main()
