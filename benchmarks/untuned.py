"""Print the Graft estimators' test loss and time beside CatBoost's, all with no parameters.

Each library fits each classification and regression table on several 80/20 splits. Kernels are
compiled before the clock starts. It needs `pip install catboost`.

With --results, a run adds to a file, and the report has all that the file holds. So CatBoost, which
is slow, need run only once: later runs name only `--libraries graftboost`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import tables
from losses import held_out_loss

EFFORTS = {"graftboost": {}, "fast": {"effort": "fast"}, "best": {"effort": "best"}}
PEER = "catboost"
WARM_UP_ROWS = 200
FOLDERS = {"wide": "wide/", "large": ""}


def tasks_in(folder):
    """Return each table's task, by its path without the ending."""
    manifest = json.loads((tables.FOLDER / folder / "manifest.json").read_text())
    wanted = ("binary", "multiclass", "regression")
    return {folder + entry["name"]: entry["task"] for entry in manifest if entry["task"] in wanted}


def graftboost(is_regression, threads, features, **effort):
    from graftboost.sklearn import GraftClassifier, GraftRegressor

    kind = GraftRegressor if is_regression else GraftClassifier
    return kind(n_jobs=threads, progress=False, **effort), features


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


def measure(library, name, is_regression, seed, threads, warms_up):
    """Return the test loss, and the seconds and CPU seconds of the fit."""
    is_frame = (tables.FOLDER / f"{name}.parquet").exists()
    features, label = (tables.categorical if is_frame else tables.sparse)(name)
    if library == PEER:
        model, features = catboost(is_regression, threads, features)
    else:
        model, features = graftboost(is_regression, threads, features, **EFFORTS[library])
    (features, label), (test_features, test_label) = tables.split(features, label, seed=seed)
    if warms_up and library != PEER:
        model.fit(features[:WARM_UP_ROWS], label[:WARM_UP_ROWS])
    start = np.array([time.perf_counter(), time.process_time()])
    model.fit(features, label)
    seconds = np.array([time.perf_counter(), time.process_time()]) - start
    if is_regression:
        loss = held_out_loss("reg:squarederror", test_label, model.predict(test_features))
    else:
        loss = held_out_loss("multi:softprob", test_label, model.predict_proba(test_features))
    return [loss, *seconds]


def report(ours, theirs, clock):
    """Each holds what `measure` returned, by table and split. Only splits in both count."""
    means = {}
    for name in ours:
        if seeds := sorted(ours[name].keys() & theirs.get(name, {}).keys()):
            means[name] = [np.mean([it[name][at] for at in seeds], axis=0) for it in (ours, theirs)]
    if not means:
        return
    ratios = {name: own[0] / other[0] for name, (own, other) in means.items()}
    print("| Data | Loss | CatBoost's | Ratio | Seconds | CatBoost's |\n|---|--:|--:|--:|--:|--:|")
    for name, (own, other) in means.items():
        losses = f"{own[0]:.5g} | {other[0]:.5g} | {ratios[name]:.3f}"
        print(f"| {name} | {losses} | {own[clock]:.1f} | {other[clock]:.1f} |")
    ratios.pop("agaricus", None)  # It is separable, so its ratio can be anything.
    values, seconds = (
        np.array(list(ratios.values())),
        np.sum(list(means.values()), axis=0)[:, clock],
    )
    print(
        f"\nGeometric mean {np.exp(np.log(values).mean()):.3f}; won {(values < 1).sum()} of "
        f"{len(values)}; worst {values.max():.3f}; time {seconds[0] / seconds[1]:.2f} of CatBoost's"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", choices=FOLDERS, default="wide")
    parser.add_argument("--tables", nargs="+", help="Some of the folder's tables.")
    parser.add_argument(
        "--libraries", nargs="*", choices=[*EFFORTS, PEER], default=["graftboost", PEER]
    )
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2], help="Their seeds.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--results", type=Path, help="A JSON file that gathers several runs.")
    parser.add_argument("--peer", type=Path, help="Take CatBoost's results from such a file.")
    parser.add_argument("--cpu", action="store_true", help="Report CPU time.")
    arguments = parser.parse_args()
    folder, path = FOLDERS[arguments.folder], arguments.results
    tasks = tasks_in(folder)
    names = [folder + name for name in arguments.tables] if arguments.tables else list(tasks)
    results = json.loads(path.read_text()) if path and path.exists() else {}
    if arguments.peer:
        results[PEER] = json.loads(arguments.peer.read_text())[PEER]
    for seed in arguments.splits:
        for name in names:
            for library in arguments.libraries:
                if library == PEER and str(seed) in results.get(PEER, {}).get(name, {}):
                    continue
                job = (library, name, tasks[name] == "regression", seed, arguments.threads)
                figures = measure(*job, warms_up=seed == arguments.splits[0])
                results.setdefault(library, {}).setdefault(name, {})[str(seed)] = figures
                print(name, seed, library, *figures, flush=True)
                if path:
                    path.write_text(json.dumps(results))
    for library in (each for each in EFFORTS if each in results):
        print(f"\n## {library}\n")
        own = {name: results[library][name] for name in names if name in results[library]}
        report(own, results.get(PEER, {}), 2 if arguments.cpu else 1)


if __name__ == "__main__":
    main()
