"""Time `tall` on two single-threaded Dask workers, and count what the workers send each other.

The partitions are on their workers before the clock starts, and the libraries take turns.
"""

import argparse
import logging
import logging.handlers
import statistics
import time

import dask.array as da
import numpy as np
import tables
from distributed import Client, wait
from libraries import LIBRARIES
from losses import held_out_loss
from workloads import WORKLOADS

import graftboost as gb
import graftboost.dask

TALL = WORKLOADS["tall"]
# Rows, features and workers
TRAFFIC = [
    (100_000, 28, 2),
    (1_000_000, 28, 2),
    (100_000, 112, 2),
    *((100_000, 28, size) for size in (4, 8, 16)),
]


def new_client(workers, processes=True):
    options = {
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": logging.ERROR,
    }
    return Client(
        n_workers=workers, threads_per_worker=1, processes=processes, memory_limit=0, **options
    )


def spread(client, values):
    """Return a Dask array with one partition on each worker."""
    addresses = sorted(client.nthreads())
    blocks = [
        da.from_delayed(client.scatter(part, workers=[address], hash=False), part.shape, part.dtype)
        for part, address in zip(np.array_split(values, len(addresses)), addresses, strict=True)
    ]
    joined = da.concatenate(blocks).persist()
    wait(joined)
    return joined


def ours(client, rounds, features, label):
    learner = gb.Learner.create(TALL.params)
    return graftboost.dask.fit(client, learner, features, label, rounds, progress=False).predict


def theirs(client, rounds, features, label):
    from xgboost import dask as dxgb

    data = dxgb.DaskQuantileDMatrix(client, features, label)
    return dxgb.train(client, {**TALL.params, "verbosity": 0}, data, rounds)[
        "booster"
    ].inplace_predict


def compare(repeats):
    training, (test_features, test_label) = tables.split(*TALL.load())
    with new_client(2) as client:
        on_workers = [spread(client, values) for values in training]
        runners = {
            "graftboost, two workers": lambda rounds: ours(client, rounds, *on_workers),
            "graftboost, two threads": lambda rounds: LIBRARIES["graftboost"](
                TALL.params, rounds, 2, *training
            ),
            "xgboost.dask, two workers": lambda rounds: theirs(client, rounds, *on_workers),
        }
        times, losses = {name: [] for name in runners}, {}
        for run in runners.values():
            run(1)  # Imports, and loading or compiling kernels, are not what is measured.
        for _ in range(repeats):
            for name, run in runners.items():
                start = time.perf_counter()
                predict = run(TALL.rounds)
                times[name].append(time.perf_counter() - start)
                losses[name] = held_out_loss("binary:logistic", test_label, predict(test_features))
    print("| Run | Seconds | Test loss |\n|---|--:|--:|")
    for name, seconds in times.items():
        print(f"| {name} | {statistics.median(seconds):.2f} | {losses[name]:.5g} |", flush=True)


def count_traffic(rounds=5):
    """Read the totals that training logs after each round. The first round includes the set-up."""
    log = logging.handlers.BufferingHandler(10_000)
    logging.getLogger("graftboost").addHandler(log)
    print("\n| Rows | Features | Workers | Messages | MB |\n|--:|--:|--:|--:|--:|")
    for rows, features, workers in TRAFFIC:
        with new_client(workers, processes=False) as client:
            data = [spread(client, values) for values in tables.synthetic(rows, features)]
            learner = gb.Learner.create(TALL.params, verbosity=3)
            graftboost.dask.fit(client, learner, *data, 1 + rounds, progress=False)
        totals = [record.args for record in log.buffer if "have sent" in record.msg]
        messages, sent = np.subtract(totals[-1], totals[-1 - rounds]) / rounds / workers
        print(
            f"| {rows:,} | {features} | {workers} | {messages:.0f} | {sent / 1e6:.1f} |", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["times", "traffic"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.part == "times":
        compare(options.repeats)
    else:
        count_traffic()
