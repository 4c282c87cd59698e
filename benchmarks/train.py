"""Time training beside XGBoost and LightGBM, and print a Markdown table.

Each run has a process of its own, and the libraries take turns.
"""

import argparse
import collections
import math
import pickle
import statistics
import sys
import tempfile
import time
from pathlib import Path

import tables
from libraries import LIBRARIES
from losses import held_out_loss
from measuring import in_new_process, measured
from workloads import NINE, PEERS, WORKLOADS

WARM_UP_ROWS = 500
SECONDS_PER_REPEAT = 20


def run_once(name, library, threads, rounds, data_file):
    """Return seconds, added peak megabytes and test loss."""
    workload, train = WORKLOADS[name], LIBRARIES[library]
    training, test = pickle.loads(data_file.read_bytes())
    # Imports, and loading or compiling kernels, are not what is measured.
    train(workload.params, 2, threads, *[array[:WARM_UP_ROWS] for array in training])
    predict, seconds, added = measured(lambda: train(workload.params, rounds, threads, *training))
    return seconds, added, held_out_loss(workload.params["objective"], test[1], predict(test[0]))


def compare(name, libraries, threads, repeats, rounds):
    """Return each library's medians."""
    runs = {library: [] for library in libraries}
    with tempfile.TemporaryDirectory() as folder:
        data_file = Path(folder, "data.pickle")
        data_file.write_bytes(pickle.dumps(tables.split(*WORKLOADS[name].load())))
        start = time.perf_counter()
        for turn in range(3 * repeats):  # Short runs vary most, and more of them cost little.
            if turn >= repeats and time.perf_counter() - start > SECONDS_PER_REPEAT * repeats:
                break
            for library in libraries:
                runs[library].append(
                    in_new_process(run_once, name, library, threads, rounds, data_file)
                )
    return {
        library: [statistics.median(figures) for figures in zip(*results, strict=True)]
        for library, results in runs.items()
    }


def print_means(leads):
    """Print geometric means of each runner's `leads` by workload, for each whole set of nine."""
    for names in (NINE, [f"other {name}" for name in NINE]):
        for library, own in leads.items():
            if library not in PEERS and own.keys() >= set(names):
                mean = statistics.geometric_mean(own[name] for name in names)
                print(f"| {names[0]} to {names[-1]} | {library} | | {mean:.2f} | | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {list(WORKLOADS)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="up to 3 times more if short")
    parser.add_argument("--alone", action="store_true", help="run graftboost without its peers")
    parser.add_argument("--also", nargs="+", default=[], choices=LIBRARIES, help="further runners")
    options = parser.parse_args()

    print("| Workload | Library | Seconds | Fastest peer over it | Added MB | Test loss |")
    print("|---|---|--:|--:|--:|--:|")
    leads = collections.defaultdict(dict)
    for name in options.workloads or WORKLOADS:
        libraries = ["graftboost", *options.also, *(() if options.alone else WORKLOADS[name].peers)]
        try:
            medians = compare(
                name, libraries, options.threads, options.repeats, WORKLOADS[name].rounds
            )
        except FileNotFoundError as error:
            print(f"Skipping {name}; set GRAFTBOOST_DATA: {error}", file=sys.stderr)
            continue
        fastest = min((medians[peer][0] for peer in PEERS if peer in medians), default=math.nan)
        for library, (seconds, added, loss) in medians.items():
            ratio = leads[library][name] = fastest / seconds
            row = f"{seconds:.2f} | {ratio:.2f} | {added:.0f} | {loss:.5g}"
            print(f"| {name} | {library} | {row} |", flush=True)
    print_means(leads)


if __name__ == "__main__":
    main()
