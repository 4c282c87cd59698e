"""Time prediction, SHAP values, a parameter search and starting up beside the peers.

The model is XGBoost's: 200 trees of depth 8 on the columns of `tall`. The libraries take turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

import tables
import xgboost
from libraries import LIBRARIES
from workloads import BINARY, PEERS

import graftboost as gb
import graftboost.xgboost

_TABLE = "import numpy as np; X = np.random.default_rng(0).normal(size=(500, 10))"
_AS_IN_XGBOOST = """
import {} as xgb
model = xgb.train({{"objective": "binary:logistic"}}, xgb.DMatrix(X, X[:, 0] > 0), 10)
predict = model.inplace_predict
"""
FITS = {
    "graftboost": """
import graftboost as gb
model = gb.Learner.create(objective="binary:logistic").fit(gb.Dataset(X, X[:, 0] > 0), 10)
predict = model.predict
""",
    **{module: _AS_IN_XGBOOST.format(module) for module in ("graftboost.xgboost", "xgboost")},
}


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


def predictions(threads, repeats):
    features, label = tables.synthetic(400_000, 28)
    params = {**BINARY, "max_depth": 8, "nthread": threads}
    theirs = xgboost.train(
        params, xgboost.QuantileDMatrix(features[:200_000], label[:200_000]), 200
    )
    native = gb.Learner.load(bytes(theirs.save_raw()), nthread=threads)
    layer = graftboost.xgboost.Booster.from_learner(native)
    ways = {
        "graftboost": native.predict,
        "graftboost.xgboost": layer.inplace_predict,
        "xgboost": theirs.inplace_predict,
    }
    rows = features[200_000:]
    yield "200,000 rows", medians({name: partial(way, rows) for name, way in ways.items()}, repeats)
    yield (
        "One row",
        medians({name: partial(way, rows[:1]) for name, way in ways.items()}, repeats, 1000),
    )
    jobs = {
        "graftboost": lambda: native.explain(rows[:500]),
        "graftboost.xgboost": lambda: layer.predict(
            graftboost.xgboost.DMatrix(rows[:500]), pred_contribs=True
        ),
        "xgboost": lambda: theirs.predict(xgboost.DMatrix(rows[:500]), pred_contribs=True),
    }
    yield "SHAP values of 500 rows", medians(jobs, repeats)


def search(threads, repeats):
    data, params = tables.synthetic(500, 10), {**BINARY, "max_depth": 6}
    jobs = {
        name: partial(LIBRARIES[name], params, 100, threads, *data)
        for name in ("graftboost", "graftboost.xgboost", *PEERS)
    }
    yield "One of 200 fits of 100 rounds on 500 x 10", medians(jobs, repeats, 200)


def starting(threads, repeats):
    def run(name, then="predict(X)", **environment):
        command = [sys.executable, "-c", _TABLE + FITS[name] + then]
        subprocess.run(command, check=True, env={**os.environ, **environment})

    yield "A new process", medians({name: partial(run, name) for name in FITS}, repeats)

    def first_fit(name):
        with tempfile.TemporaryDirectory() as empty:
            run(name, then="", NUMBA_CACHE_DIR=empty)

    jobs = {name: partial(first_fit, name) for name in FITS if name != "xgboost"}
    yield "The first fit ever", medians(jobs, repeats)


def main():
    parts = {part.__name__: part for part in (predictions, search, starting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {list(parts)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("| Job | Library | Milliseconds | Times the first |\n|---|---|--:|--:|")
    for part in options.parts or parts:
        for job, times in parts[part](options.threads, options.repeats):
            first = next(iter(times.values()))
            for library, seconds in times.items():
                print(
                    f"| {job} | {library} | {1e3 * seconds:.4g} | {seconds / first:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
