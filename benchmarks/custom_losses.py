"""Time losses written as formulas on the `tall` workload, and print a Markdown table.

Log loss is compared with the built-in objective, and focal loss with XGBoost calling NumPy. Each
run has a process of its own, and the contestants take turns.
"""

import argparse
import pickle
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import attrs
import libraries
import numpy as np
import tables
from measuring import in_new_process
from train import WARM_UP_ROWS
from workloads import WORKLOADS

from graftboost.formula import FormulaObjective, log, sigmoid

GAMMA = 2.0


@attrs.frozen
class Logistic(FormulaObjective):
    def loss(self, margin, label):
        p = sigmoid(margin)
        return -label * log(p) - (1 - label) * log(1 - p)

    def prediction(self, margin):
        return sigmoid(margin)


@attrs.frozen
class Focal(Logistic):
    gamma: float = GAMMA

    def loss(self, margin, label):
        p = sigmoid(margin)
        return -label * (1 - p) ** self.gamma * log(p) - (1 - label) * p**self.gamma * log(1 - p)


def focal_in_numpy(margin, data):
    """Derived by hand for labels 0 and 1, and kept in float32: the quickest that we could write."""
    sign = 2 * data.get_label() - 1
    right = 1 / (1 + np.exp(-sign * margin))
    wrong = 1 - right
    fading, term = wrong**GAMMA, GAMMA * right * np.log(right)
    hessian = fading * ((2 * GAMMA + 1) * right * wrong + term * (wrong - GAMMA * right))
    return sign * fading * (term - wrong), np.maximum(hessian, 1e-16)


def xgboost_focal(params, rounds, threads, features, label):
    import xgboost as xgb

    data = xgb.QuantileDMatrix(features, label, nthread=threads)
    params = {**params, "nthread": threads, "base_score": 0.5}
    return xgb.train(params, data, rounds, obj=focal_in_numpy).inplace_predict


# What each row is compared with comes first.
CONTESTS = {
    "log loss": {
        "built in": libraries.graftboost,
        "formula": partial(libraries.graftboost, objective=Logistic()),
    },
    "focal loss": {
        "formula": partial(libraries.graftboost, objective=Focal()),
        "XGBoost with NumPy": xgboost_focal,
    },
}


def run_once(loss, contestant, rounds, threads, data_file):
    """Return seconds, seconds of CPU time, and the share of test rows that are misclassified."""
    train, params = CONTESTS[loss][contestant], WORKLOADS["tall"].params
    training, test = pickle.loads(data_file.read_bytes())
    # Imports, and loading or compiling kernels, are not what is measured.
    train(params, 2, threads, *[array[:WARM_UP_ROWS] for array in training])
    start, cpu_start = time.perf_counter(), time.process_time()
    predict = train(params, rounds, threads, *training)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return seconds, cpu_seconds, np.mean((predict(test[0]) > 0.5) != test[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=WORKLOADS["tall"].rounds)
    parser.add_argument("--rows", type=int, help="use only so many of the rows")
    options = parser.parse_args()

    print("| Loss | Written as | Seconds | CPU seconds | Times the first | Test error |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        data_file = Path(folder, "data.pickle")
        arrays = [array[: options.rows] for array in WORKLOADS["tall"].load()]
        data_file.write_bytes(pickle.dumps(tables.split(*arrays)))
        for loss, contestants in CONTESTS.items():
            runs = {name: [] for name in contestants}
            for _ in range(options.repeats):
                for name, results in runs.items():
                    settings = (options.rounds, options.threads, data_file)
                    results.append(in_new_process(run_once, loss, name, *settings))
            first = None
            for name, results in runs.items():
                seconds, cpu_seconds, error = map(statistics.median, zip(*results, strict=True))
                first = first or seconds
                row = f"{seconds:.2f} | {cpu_seconds:.2f} | {seconds / first:.2f} | {error:.4f}"
                print(f"| {loss} | {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
