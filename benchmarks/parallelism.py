"""Measure how a round's work divides, for more threads than this machine may have.

Training plans its tasks for `--threads`, but they run here one after another, each timed. Whatever
is in no shared phase is serial: Python, and the bookkeeping between phases. The last column deals
each phase's tasks to the threads as they come free. It leaves out memory bandwidth and the cost of
meeting, so it is a ceiling and not a forecast.
"""

import argparse
import heapq
import itertools
import statistics
from functools import partial
from time import perf_counter
from unittest import mock

import attrs
import tables
from workloads import WORKLOADS

import graftboost as gb
from graftboost.core.compute import pool
from graftboost.core.compute.jit import kernel
from graftboost.updaters.hist.cpu import engine, loop

SHAPES = {
    **{name: WORKLOADS[name] for name in ("tall", "wide", "leafwise")},
    "narrow": attrs.evolve(WORKLOADS["tall"], load=partial(tables.synthetic, 1_250_000, 4)),
}
WARM_UP_ROUNDS = 16


@kernel
def run_task(task, grower, rows, plan, rounds, buffers, scratch):
    loop.run_task(task, grower, rows, plan, rounds, buffers, scratch)


@kernel
def next_phase(grower, rows, plan, rounds):
    return loop.next_phase(grower, rows, plan, rounds)


class Stopwatch:
    """Stands in for the threads. `phases` holds the seconds of each shared phase's tasks."""

    def __init__(self):
        self.phases = []

    def map_tasks(self, threads, task, count):
        results, marks = [], [perf_counter()]
        for index in range(count):
            results.append(task(index))
            marks.append(perf_counter())
        if min(threads, count) > 1:
            self.phases.append([end - start for start, end in itertools.pairwise(marks)])
        return results

    def take_part(self, board, member, grower, rows, plan, rounds, buffers, scratch):
        schedule = plan.value.schedule[0]
        while (tasks := next_phase(grower, rows, plan, rounds)) != loop.STOP:
            schedule["tasks"] = tasks
            self.map_tasks(
                schedule["threads"] if schedule["is_shared"] else 1,
                lambda task: run_task(task, grower, rows, plan, rounds, buffers, scratch),
                tasks,
            )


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
        watch.phases, start = [], perf_counter()
        learner.update(data, rounds)
        total, phases = perf_counter() - start, watch.phases
    serial = total - sum(map(sum, phases))
    plentiful = sum(sum(tasks) for tasks in phases if len(tasks) >= threads)
    together = serial + sum(finishing_time(tasks, threads) for tasks in phases)
    counts = len(phases) / rounds, sum(map(len, phases)) / rounds
    return 100 * serial / total, *counts, 100 * plentiful / total, total / together


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Workload | Serial | Phases | Tasks | Work with a task for all | Ceiling |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.shapes:
        runs = [
            measure(SHAPES[name], options.threads, options.rounds) for _ in range(options.repeats)
        ]
        figures = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | " + "{:.1f}% | {:.0f} | {:.0f} | {:.0f}% | {:.1f} |".format(*figures))


if __name__ == "__main__":
    main()
