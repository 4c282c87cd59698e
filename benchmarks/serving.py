"""Time prediction, SHAP values, single records and a parameter search beside the peers.

The model of `predictions` is XGBoost's: 200 trees of depth 8 on the columns of `tall`. The
libraries take turns. predictors.py has more on batches.
"""

import argparse
import itertools
from functools import partial

import numpy as np
import pandas as pd
import tables
import xgboost
from libraries import LIBRARIES
from measuring import medians
from workloads import BINARY, PEERS

import graftboost as gb
import graftboost.xgboost
from graftboost.sklearn import GraftClassifier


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


def records(threads, repeats):
    """One row of `adult`, for untuned classifiers. It needs `pip install catboost`."""
    import catboost

    features, label = tables.categorical("adult")
    named = list(features.select_dtypes("category"))
    features = features.astype(dict.fromkeys(named, "str")).fillna(dict.fromkeys(named, "unknown"))
    ours = GraftClassifier(n_jobs=threads).fit(features, label).predict_proba
    model = catboost.CatBoostClassifier(thread_count=threads, verbose=0, allow_writing_files=False)
    theirs = partial(model.fit(features, label, cat_features=named).predict_proba, thread_count=1)

    def in_turn(predict, rows):
        """Each call takes another row, so that it finds as little in the cache as a service's."""
        return partial(lambda rows: predict(next(rows)), itertools.cycle(rows))

    dicts = features[:500].to_dict("records")
    lists = [list(record.values()) for record in dicts]
    jobs = {"graftboost": in_turn(ours, dicts), "catboost": in_turn(theirs, lists)}
    yield "One record", medians(jobs, repeats, 2000)
    for kind, table in (("str", features), ("category", tables.categorical("adult")[0].dropna())):
        rows = [table[at : at + 1] for at in range(500)]
        jobs = {"graftboost": in_turn(ours, rows), "catboost": in_turn(theirs, rows)}
        yield f"One row of a pandas frame with {kind} columns", medians(jobs, repeats, 500)


def categories(threads, repeats):
    """One record, by the number of categories that the model knows."""
    numbers, label = tables.synthetic(400_000, 9)
    jobs = {}
    for count in (50, 50_000):
        codes = np.random.default_rng(0).permutation(len(label)) % count
        features = pd.DataFrame(numbers).add_prefix("x").assign(shop=[f"s{it}" for it in codes])
        data = gb.Dataset(features, np.where(codes % 7 == 0, 1, label))
        learner = gb.Learner.create(BINARY, nthread=threads).fit(data, 100)
        rows = itertools.cycle(features[:500].to_dict("records"))
        jobs[f"{count:,} categories"] = lambda own=learner, rows=rows: own.predict(next(rows))
    yield "One record", medians(jobs, repeats, 5000)


def main():
    parts = {part.__name__: part for part in (predictions, records, categories, search)}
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
