"""Train on ever more rows of `tall`, in memory and from disk, and print a Markdown table.

Both read the same file of rows. In memory, reading it is not timed; from disk, it is.
"""

import argparse
import statistics
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import tables
from measuring import in_new_process, megabytes, settle
from workloads import WORKLOADS

import graftboost as gb

COLUMNS, BATCH_ROWS = 28, 250_000


def write_rows(folder, rows):
    with open(folder / "features", "wb") as features, open(folder / "labels", "wb") as labels:
        for seed in range(rows // BATCH_ROWS):
            for array, file in zip(
                tables.synthetic(BATCH_ROWS, COLUMNS, seed), (features, labels), strict=True
            ):
                array.tofile(file)


def read_rows(folder, start, count):
    features = np.fromfile(folder / "features", "f4", count * COLUMNS, offset=4 * start * COLUMNS)
    return features.reshape(count, COLUMNS), np.fromfile(
        folder / "labels", "f4", count, offset=4 * start
    )


def run_once(folder, rows, rounds, from_disk):
    """Return seconds, peak anonymous megabytes, the part of them added, and a few predictions."""

    def fit(data, rounds):
        return gb.Learner.create(WORKLOADS["tall"].params, nthread=2).fit(
            data, rounds, progress=False
        )

    few = read_rows(folder, 0, 500)
    fit(gb.Dataset(*few), 2)
    whole = None if from_disk else read_rows(folder, 0, rows)
    settle()
    samples, is_done = [megabytes("RssAnon")], threading.Event()

    def watch():  # The system keeps no peak of anonymous memory alone.
        while not is_done.wait(0.02):
            samples.append(megabytes("RssAnon"))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    batches = (read_rows(folder, first, BATCH_ROWS) for first in range(0, rows, BATCH_ROWS))
    learner = fit(
        gb.Dataset(*whole) if whole else gb.Dataset.from_batches(batches, folder=folder), rounds
    )
    seconds = time.perf_counter() - start
    is_done.set()
    return seconds, max(samples), max(samples) - samples[0], learner.predict(few[0]).tobytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows = options.millions * 10**6
    runs = {(rows // 10, False): [], (rows, False): [], (rows, True): []}
    with tempfile.TemporaryDirectory() as name:
        write_rows(Path(name), rows)
        for _ in range(options.repeats):
            for (count, from_disk), results in runs.items():
                results.append(
                    in_new_process(run_once, Path(name), count, options.rounds, from_disk)
                )
    assert runs[rows, False][0][-1] == runs[rows, True][0][-1], "the models differ"

    print("| Rows | Data | Seconds | Anonymous MB | Of them added |\n|--:|---|--:|--:|--:|")
    for (count, from_disk), results in runs.items():
        seconds, peak, added = (statistics.median(run[at] for run in results) for at in range(3))
        place = "on disk" if from_disk else "in memory"
        print(f"| {count:,} | {place} | {seconds:.1f} | {peak:.0f} | {added:.0f} |")


if __name__ == "__main__":
    main()
