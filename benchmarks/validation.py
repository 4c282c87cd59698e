"""Print how well the Graft estimators know their own errors, with no parameters.

`coverage` fits the tables in the data's folder `wide`, and gives the share of test rows that 90%
intervals and sets hold. An interval's width is relative to the narrowest constant one around the
same predictions that holds as many test rows, and to the one that holds 90% of them.

`structure` fits the tables in `structured`, and tests on new entities or on the future. It gives
the error that the estimator reports and the one that it delivers, beside untuned LightGBM's.
LightGBM is not given the column of entities or times.
"""

import argparse
import json

import numpy as np
import pandas as pd
import tables

from graftboost.sklearn import GraftClassifier, GraftRegressor

COVERAGE = 0.9


def read(folder, names):
    for entry in json.loads((tables.FOLDER / folder / "manifest.json").read_text()):
        if not names or entry["name"] in names:
            features = pd.read_parquet(tables.FOLDER / folder / entry["file"])
            yield entry, features, features.pop("target").to_numpy()


def coverage(names, splits, options):
    print("| Data | Coverage | Classes in a set | Width, as many held | Width, 90% held |")
    print("|---|--:|--:|--:|--:|")
    results = {}
    for entry, features, label in read("wide", names):
        runs = []
        for seed in range(splits):
            (X, y), (X_new, y_new) = tables.split(features, label, seed=seed)
            if entry["task"] == "regression":
                model = GraftRegressor(**options).fit(X, y)
                low, high = model.predict_interval(X_new, COVERAGE).T
                held = np.mean((low <= y_new) & (y_new <= high))
                constant = 2 * np.quantile(np.abs(y_new - model.predict(X_new)), [held, COVERAGE])
                runs.append([held, np.nan, *np.mean(high - low) / constant])
            else:
                model = GraftClassifier(**options).fit(X, y)
                mask = model.predict_set(X_new, COVERAGE)
                held = mask[y_new[:, None] == model.classes_].sum() / len(y_new)
                runs.append([held, mask.sum(axis=1).mean(), np.nan, np.nan])
        results[entry["name"]] = np.mean(runs, axis=0)
        print_row(entry["name"], results[entry["name"]])
    if results:
        print_row("Mean", pd.DataFrame(results).mean(axis=1))


def held_out(entry, features, seed, splits):
    """Return masks of the rows to train and to test on."""
    if "group" in entry:
        entities = np.random.default_rng(seed // 5).permutation(features[entry["group"]].unique())
        test = features[entry["group"]].isin(entities[seed % 5 :: 5]).to_numpy()
        return ~test, test
    elapsed = features[entry["time"]].rank(pct=True).to_numpy()
    start = np.linspace(0.8, 0.5, splits)[seed]
    return elapsed <= start, (elapsed > start) & (elapsed <= start + 0.2)


def structure(names, splits, options):
    from lightgbm import LGBMRegressor

    print("| Data | Reported | Delivered | Ratio | Over LightGBM's |\n|---|--:|--:|--:|--:|")
    for entry, features, label in read("structured", names):
        column = entry.get("group") or entry["time"]
        stated, without = (
            {"groups" if "group" in entry else "time": column},
            features.drop(columns=column),
        )
        cases = {
            "stated": (features, stated),
            "not stated": (features, {}),
            "without the column": (without, {}),
        }
        for case, (X, arguments) in cases.items():
            runs = []
            for seed in range(splits):
                train, test = held_out(entry, features, seed, splits)
                model = GraftRegressor(**options).fit(X[train], label[train], **arguments)
                peer = LGBMRegressor(n_jobs=options["n_jobs"], verbose=-1)
                peer.fit(without[train], label[train])
                errors = (
                    np.array([model.predict(X[test]), peer.predict(without[test])]) - label[test]
                )
                runs.append(
                    [model.validation_scores_["rmse"], *np.sqrt(np.mean(errors**2, axis=1))]
                )
            reported, delivered, peers = np.mean(runs, axis=0)
            figures = [reported, delivered, reported / delivered, delivered / peers]
            print_row(f"{entry['name']}, {case}", figures)


def print_row(name, figures):
    cells = ("" if np.isnan(figure) else f"{figure:.3f}" for figure in figures)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parts = {"coverage": coverage, "structure": structure}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tables", nargs="+", help="Names from the manifests; by default, all.")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    options = {"n_jobs": arguments.threads, "progress": False}
    for part in arguments.parts:
        parts[part](arguments.tables, arguments.splits, options)


if __name__ == "__main__":
    main()
