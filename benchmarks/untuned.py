"""Print the Graft estimators' test loss and time beside CatBoost's, all with no parameters.

Each library fits each classification and regression table once, on an 80/20 split. Kernels are
compiled before the clock starts. It needs `pip install catboost`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import tables
from losses import held_out_loss
from measuring import in_new_process

LIBRARIES = ("graftboost", "catboost")
TASKS = {
    entry["name"]: entry
    for entry in json.loads((tables.FOLDER / "manifest.json").read_text())
    if entry["task"] in ("binary", "multiclass", "regression")
}


def graftboost(is_regression, threads, features):
    from graftboost.sklearn import GraftClassifier, GraftRegressor

    kind = GraftRegressor if is_regression else GraftClassifier
    return kind(n_jobs=threads, progress=False), features


def catboost(is_regression, threads, features):
    """CatBoost must be told of categories, and takes no gaps among them."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    categories = []
    if hasattr(features, "columns"):
        categories = list(features.select_dtypes(exclude=["number", "bool"]))
        features = features.assign(
            **{name: features[name].astype(object).fillna("NA").astype(str) for name in categories}
        )
    kind = CatBoostRegressor if is_regression else CatBoostClassifier
    quiet = {"verbose": 0, "allow_writing_files": False}
    return kind(thread_count=threads, cat_features=categories, **quiet), features


def measure(library, name, threads):
    """Return the test loss, and the seconds of the fit."""
    is_regression = TASKS[name]["task"] == "regression"
    read = tables.categorical if TASKS[name]["file"].endswith(".parquet") else tables.sparse
    features, label = read(name)
    prepare = {"graftboost": graftboost, "catboost": catboost}[library]
    model, features = prepare(is_regression, threads, features)
    (features, label), (test_features, test_label) = tables.split(features, label)
    if library == "graftboost":
        warm_up = prepare(is_regression, threads, features)[0]
        warm_up.set_params(n_estimators=2, early_stopping_rounds=1).fit(features, label)
    start = time.perf_counter()
    model.fit(features, label)
    seconds = time.perf_counter() - start
    if is_regression:
        return held_out_loss("reg:squarederror", test_label, model.predict(test_features)), seconds
    return held_out_loss("multi:softprob", test_label, model.predict_proba(test_features)), seconds


def report(results):
    """`results` holds (loss, seconds) by library and table."""
    names = [name for name in TASKS if all(name in results[library] for library in LIBRARIES)]
    if not names:
        return
    ours, theirs = (np.array([results[library][name] for name in names]) for library in LIBRARIES)
    ratios = ours[:, 0] / theirs[:, 0]
    print("| Data | Loss | CatBoost's | Ratio | Seconds | CatBoost's |\n|---|--:|--:|--:|--:|--:|")
    for name, own, other, ratio in zip(names, ours, theirs, ratios, strict=True):
        losses = f"{own[0]:.5g} | {other[0]:.5g} | {ratio:.3f}"
        print(f"| {name} | {losses} | {own[1]:.1f} | {other[1]:.1f} |")
    totals = f"{ours[:, 1].sum():.1f} | {theirs[:, 1].sum():.1f}"
    print(f"| Geometric mean, and total | | | {np.exp(np.log(ratios).mean()):.3f} | {totals} |")
    if "agaricus" in names and len(names) > 1:  # It is separable, so its ratio can be anything.
        others = np.delete(ratios, names.index("agaricus"))
        print(f"| The mean without agaricus | | | {np.exp(np.log(others).mean()):.3f} | | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--results", type=Path, help="A JSON file that gathers several runs.")
    arguments = parser.parse_args()
    path, results = arguments.results, {library: {} for library in LIBRARIES}
    if path and path.exists():
        results = json.loads(path.read_text())
    for name in arguments.tables:
        for library in arguments.libraries:
            results[library][name] = in_new_process(measure, library, name, arguments.threads)
            print(name, library, *results[library][name], flush=True)
            if path:
                path.write_text(json.dumps(results))
    report(results)


if __name__ == "__main__":
    main()
