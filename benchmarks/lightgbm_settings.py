"""Test loss under `params_from_lightgbm`, beside LightGBM's under the same settings.

The bar: within 1% on average, and within 3% for each setting. Each loss is the mean over a few
seeds (more for the small ranking table), which choose the split too. It is computed here from the
predictions of either library.
"""

import argparse
import functools
import json
import statistics
from pathlib import Path

import lightgbm
import numpy as np
import tables
from sklearn import datasets, metrics

import graftboost as gb

MOST_ROWS = 10_000
BAGGING = {"bagging_fraction": 0.7, "bagging_freq": 1}
DART = {"boosting": "dart", "learning_rate": 0.2}
RISING_INCOME = [0, 0, 0, 0, 0, 0, 0, 1, 0]

# Name: table, objective, other parameters
SETTINGS = {
    "defaults": ("housing", "regression", {}),
    "large trees": ("housing", "l2", {"num_leaves": 127, "min_data_in_leaf": 5, "eta": 0.05}),
    "penalties": ("housing", "l2", {"lambda_l1": 2, "lambda_l2": 30, "min_gain_to_split": 0.3}),
    "few bins": ("housing", "l2", {"max_bin": 31, "max_depth": 4, "max_delta_step": 0.5}),
    "sampling": ("housing", "l2", {**BAGGING, "feature_fraction": 0.6}),
    "goss": ("housing", "l2", {"data_sample_strategy": "goss"}),
    "extra trees": ("housing", "l2", {"extra_trees": True}),
    "path_smooth": ("housing", "l2", {"path_smooth": 50, "feature_contri": [0.5] * 2 + [1] * 7}),
    "linear trees": ("housing", "l2", {"linear_tree": True, "linear_lambda": 1, "num_leaves": 8}),
    "monotone": ("housing", "l2", {"mc": RISING_INCOME, "monotone_penalty": 1}),
    "interactions": ("housing", "l2", {"interaction_constraints": [[0, 1], [2, 7, 8]]}),
    "forest": ("housing", "l2", {"boosting": "rf", **BAGGING, "colsample_bynode": 0.6}),
    "dart": ("housing", "l2", DART),
    "from zero": ("housing", "l2", {"boost_from_average": False, "learning_rate": 0.03}),
    "roots": ("housing", "l2", {"reg_sqrt": True}),
    "absolute": ("housing", "l1", {}),
    "absolute, bagged": ("housing", "mae", {**BAGGING, "lambda_l2": 20, "learning_rate": 0.05}),
    "quantile 0.9": ("housing", "quantile", {}),
    "quantile 0.2": ("housing", "quantile", {"alpha": 0.2, "learning_rate": 0.03}),
    "huber": ("housing", "huber", {"alpha": 0.5}),
    "fair": ("housing", "fair", {"fair_c": 2}),
    "mape": ("housing", "mape", {}),
    "mape in dollars": ("california_housing", "mape", {"num_leaves": 15}),
    "gamma": ("housing", "gamma", {"num_leaves": 15}),
    "poisson": ("bemtpl97", "poisson", {"num_leaves": 7, "learning_rate": 0.05}),
    "tweedie": ("ausprivauto", "tweedie", {"num_leaves": 4, "min_data": 200, "eta": 0.02}),
    "binary": ("adult", "binary", {}),
    "estimator's names": ("adult", "binary", {"subsample": 0.5, "min_child_samples": 50}),
    "unbalanced": ("adult", "binary", {"is_unbalance": True, "learning_rate": 0.02}),
    "scale_pos_weight": ("adult", "binary", {"scale_pos_weight": 5}),
    "bagging by class": ("adult", "binary", {"neg_bagging_fraction": 0.4, "bagging_freq": 5}),
    "sigmoid": ("adult", "binary", {"sigmoid": 0.4, "lambda_l2": 10, "lambda_l1": 1}),
    "binary dart": ("adult", "binary", {**DART, "uniform_drop": True, "max_drop": 3}),
    "one-hot splits": ("adult", "binary", {"max_cat_to_onehot": 64, "zero_as_missing": True}),
    "many categories": ("amazon_access", "binary", {"learning_rate": 0.03}),
    "loose categories": ("flights", "binary", {"min_data_per_group": 20, "cat_smooth": 30}),
    "few categories": ("flights", "binary", {"max_cat_threshold": 4, "use_missing": False}),
    "cross-entropy": ("higgs_sample", "xentropy", {"num_leaves": 15, "min_hessian": 10}),
    "XGBoost's dart": ("higgs_sample", "binary", {"boosting": "dart", "xgboost_dart_mode": True}),
    "binary forest": ("higgs_sample", "binary", {"boosting": "rf", **BAGGING}),
    "multiclass": ("regions", "multiclass", {"num_class": 4, "num_leaves": 8, "eta": 0.05}),
    "multiclass dart": ("regions", "softmax", {"num_class": 4, "num_leaves": 8, **DART}),
    "one against all": ("regions", "ova", {"num_class": 4, "num_leaves": 8}),
    "digits": ("digits", "multiclass", {"num_class": 10, "num_leaves": 4, "lambda_l2": 1}),
    "lambdarank": ("queries", "lambdarank", {"num_leaves": 8, "learning_rate": 0.05}),
    "plain lambdas": (
        "queries",
        "lambdarank",
        {"num_leaves": 8, "lambdarank_norm": False, "lambdarank_truncation_level": 10},
    ),
    "xendcg": ("queries", "rank_xendcg", {"num_leaves": 8, "learning_rate": 0.05}),
}


@functools.cache
def table(name):
    """Return the features, the labels, and the weights or the queries."""
    if name == "digits":
        return *datasets.load_digits(return_X_y=True), None
    if name == "queries":
        path = tables.FOLDER / "lambdarank.svm.gz"
        features, label, query = datasets.load_svmlight_file(path, query_id=True)
        return features.toarray(), label, query
    is_housing = name in ("housing", "regions")
    features, others = tables.frame("california_housing" if is_housing else name)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    label, weight = others["target"].to_numpy(float), others.get("weight")
    if name == "regions":  # The four common classes of distance from the ocean, without the place
        region = features.pop("ocean_proximity").replace("ISLAND", "NEAR OCEAN")
        features = features.drop(columns=["longitude", "latitude"]).assign(value=label)
        return features, np.unique(region.astype(str), return_inverse=True)[1], None
    if weight is not None:
        return features, label / weight.to_numpy(), weight.to_numpy()
    return features, label / 1e5 if is_housing else label, None


def parts(name, seed):
    """Return the training part and the test part, as arguments of either library's Dataset."""
    features, label, extra = table(name)
    rng = np.random.default_rng(seed)
    if name == "queries":
        in_train = np.isin(extra, rng.permutation(np.unique(extra))[:150])
        return [
            (features[rows], label[rows], {"group": np.unique(extra[rows], return_counts=True)[1]})
            for rows in (in_train, ~in_train)
        ]
    order = rng.permutation(len(label))[: 2 * MOST_ROWS]
    rows_of = getattr(features, "iloc", features)
    return [
        (rows_of[rows], label[rows], {} if extra is None else {"weight": extra[rows]})
        for rows in np.array_split(order, 2)
    ]


def loss(params, prediction, label, weight=None, group=None):
    objective, error = params["objective"], None if prediction.ndim > 1 else prediction - label
    if group is not None:
        ends = np.cumsum(group)[:-1]
        queries = zip(np.split(2**label - 1, ends), np.split(prediction, ends), strict=True)
        scores = [metrics.ndcg_score([a], [b], k=10) for a, b in queries if len(a) > 1 and a.any()]
        return 1 - np.mean(scores)
    if prediction.ndim > 1:
        return -np.log(prediction[np.arange(len(label)), label] / prediction.sum(axis=1)).mean()
    if objective in ("binary", "xentropy"):
        return metrics.log_loss(label, prediction)
    if power := {"poisson": 1, "tweedie": 1.5, "gamma": 2}.get(objective):
        return metrics.mean_tweedie_deviance(label, prediction, sample_weight=weight, power=power)
    if objective == "quantile":
        return metrics.mean_pinball_loss(label, prediction, alpha=params.get("alpha", 0.9))
    if objective == "mape":
        return np.mean(np.abs(error) / np.maximum(1, label))
    return np.mean(error**2 if objective in ("regression", "l2") else np.abs(error))


def by_lightgbm(params, features, label, fields, rounds):
    params = {**params, "verbose": -1, "num_threads": 1}
    return lightgbm.train(params, lightgbm.Dataset(features, label, **fields), rounds)


def by_graftboost(params, features, label, fields, rounds):
    learner = gb.Learner.create(gb.params_from_lightgbm(params), nthread=1)
    return learner.fit(gb.Dataset(features, label, **fields), rounds, progress=False)


def test_loss(train, name, params, rounds):
    training, (features, label, fields) = parts(name, params["seed"])
    prediction = train(params, *training, rounds).predict(features)
    return float(loss(params, prediction.astype(float), label, **fields))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=SETTINGS, metavar="NAME")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps LightGBM's losses")
    options = parser.parse_args()
    cache = options.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}

    print("| Setting | Table | LightGBM | graftboost | Difference |\n|---|---|--:|--:|--:|")
    differences = {}
    for setting in options.only:
        name, objective, others = SETTINGS[setting]
        theirs = ours = 0
        seeds = options.seeds * (4 if name == "queries" else 1)
        for seed in range(seeds):
            run = (name, {"objective": objective, **others, "seed": seed}, options.rounds)
            if (key := json.dumps(run)) not in known:
                known[key] = test_loss(by_lightgbm, *run)
            theirs += known[key] / seeds
            ours += test_loss(by_graftboost, *run) / seeds
        if cache:
            cache.write_text(json.dumps(known))
        differences[setting] = difference = ours / theirs - 1
        print(f"| {setting} | {name} | {theirs:.5g} | {ours:.5g} | {difference:+.2%} |", flush=True)

    sizes = {setting: abs(difference) for setting, difference in differences.items()}
    mean, mean_size = map(statistics.mean, (differences.values(), sizes.values()))
    print(f"\n{len(sizes)} settings: mean {mean:+.2%}, mean size {mean_size:.2%}.")
    missed = [setting for setting, size in sizes.items() if size > 0.03]
    print(f"Largest size {max(sizes.values()):.2%}. Beyond 3%: {', '.join(missed) or 'none'}.")
    return int(bool(missed) or mean_size > 0.01)


if __name__ == "__main__":
    raise SystemExit(main())
