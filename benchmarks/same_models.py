"""Check that this checkout trains the same models as an earlier commit, bit for bit.

Each seed draws a table, a task and parameters. A refusal must be a refusal on both sides.
"""

import argparse
import hashlib
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse
from change import lay_out
from measuring import in_new_process

TREES = {
    "max_depth": [1, 3, 6, 12],
    "eta": [0.1, 0.3, 1],
    "subsample": [1, 1, 0.6],
    "colsample_bytree": [1, 1, 0.6],
    "colsample_bylevel": [1, 1, 0.6],
    "lambda": [None, 0, 5],
    "alpha": [0, 0, 0.5],
    "gamma": [0, 0, 0.3],
    "min_child_weight": [None, 0, 4],
    "max_delta_step": [None, None, 0.7],
    "num_parallel_tree": [1, 1, 1, 2],
    "monotone_constraints": [None, None, None, {0: 1}],
    "interaction_constraints": [None, None, None, [[0, 1]]],
}
HISTOGRAMS = {
    **TREES,
    "grow_policy": ["depthwise", "lossguide"],
    "max_leaves": [0, 0, 7, 60],
    "max_bin": [4, 64, 256, 256, 700],
    "colsample_bynode": [1, 1, 0.6],
    "enable_bundle": [True, False],
    "zero_as_missing": [False] * 5 + [True],
}
METHODS = [
    *[HISTOGRAMS] * 4,
    {**HISTOGRAMS, "tree_method": ["approx"]},
    {**HISTOGRAMS, "booster": ["dart"], "rate_drop": [0.3]},
    {**HISTOGRAMS, "linear_tree": [True], "monotone_constraints": [None]},
    {**HISTOGRAMS, "multi_strategy": ["multi_output_tree"], "monotone_constraints": [None]},
    {**TREES, "tree_method": ["exact"]},
    {"booster": ["linear"], "updater": ["shotgun", "coord_descent"], "alpha": [0, 0.01]},
]
TASKS = {
    "reg:squarederror": lambda signal: {"label": signal},
    "reg:absoluteerror": lambda signal: {"label": signal + 1.7e9},
    "reg:pseudohubererror": lambda signal: {"label": np.column_stack([signal, signal**2])},
    "binary:logistic": lambda signal: {"label": signal > 0},
    "multi:softprob": lambda signal: {"label": np.digitize(signal, [-0.5, 0.5])},
    "count:poisson": lambda signal: {"label": np.floor(np.exp(signal))},
    "reg:gamma": lambda signal: {"label": np.exp(2 * signal)},
    "survival:cox": lambda signal: {"label": np.exp(signal)},
    "rank:ndcg": lambda signal: {"label": signal > 0, "qid": np.arange(len(signal)) // 20},
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_table(rng):
    """Return values, feature types and a signal. Columns differ in levels, zeros and gaps."""
    rows, columns = pick(rng, [40, 300, 2000, 2000, 12_000]), pick(rng, [3, 9, 40])
    values = rng.integers(rng.choice([2, 9, 300, 10**6], columns), size=(rows, columns)) / 1
    values[rng.random(values.shape) < rng.choice([0, 0, 0.6, 0.98], columns)] = 0
    values[:, 2] = rng.integers(pick(rng, [3, 50]), size=rows)
    signal = np.sin(values[:, :3] % 7).sum(axis=1) + rng.normal(size=rows) / 3
    values[rng.random(values.shape) < rng.choice([0, 0, 0.2], columns)] = np.nan
    values[:, 1] += pick(rng, [0, 0, 0, 1.7e9])
    types = ["c" if column == 2 else "q" for column in range(columns)]
    return pick(rng, [np.asarray, np.float32, scipy.sparse.csr_array])(values), types, signal


def outcome(gb, seed):
    """Return a digest of a model's file, predictions, scores and SHAP values."""
    rng = np.random.default_rng(seed)
    values, types, signal = random_table(rng)
    params = {name: pick(rng, options) for name, options in pick(rng, METHODS).items()}
    objective = pick(rng, list(TASKS))
    fields = TASKS[objective](signal)
    if "qid" not in fields:
        fields["weight"] = pick(rng, [None, None, rng.uniform(0.5, 2, len(signal))])
    if "max_bin" in params and rng.random() < 0.4:
        fields["feature_types"] = types
    try:
        data = gb.Dataset(values, **fields)
        learner = gb.Learner.create(params, objective=objective, seed=seed, nthread=1 + seed % 2)
        learner.fit(data, 3, evals={"train": data}, progress=False)
        results = (learner.predict(values), learner.explain(values[:20]))
    except gb.GraftboostError as error:
        return type(error).__name__
    content = learner.to_bytes() + repr(learner.history).encode()
    return hashlib.sha256(content + b"".join(map(np.ndarray.tobytes, results))).hexdigest()


def outcomes(count, package_folder):
    if package_folder is not None:
        sys.path.insert(0, str(package_folder))
    import graftboost as gb

    warnings.simplefilter("ignore")
    return [outcome(gb, seed) for seed in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--count", type=int, default=700)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        lay_out(options.commit, Path(name))
        then, now = (in_new_process(outcomes, options.count, folder) for folder in (name, None))
    differing = [seed for seed in range(options.count) if then[seed] != now[seed]]
    refused = sum(result.endswith("Error") for result in now)
    print(
        f"{options.count - refused} models and {refused} refusals; seeds that differ: {differing}"
    )
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
