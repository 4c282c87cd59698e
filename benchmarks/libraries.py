"""Each library's quickest way from raw input to a model. Each returns a predicting function."""

import importlib
from functools import partial

from tables import QUERY_ROWS


def groups(params, label):
    is_ranking = params["objective"].startswith("rank:")
    return {"group": [QUERY_ROWS] * (len(label) // QUERY_ROWS)} if is_ranking else {}


def graftboost(params, rounds, threads, features, label, **extra):
    import graftboost as gb

    learner = gb.Learner.create(params, nthread=threads, **extra)
    return learner.fit(
        gb.Dataset(features, label, **groups(params, label)), rounds, progress=False
    ).predict


def xgboost(params, rounds, threads, features, label, module="xgboost", quantised=True):
    xgb = importlib.import_module(module)
    # Only `hist` can train on bins made straight from the input.
    matrix = xgb.QuantileDMatrix if quantised and "max_bin" in params else xgb.DMatrix
    data = matrix(features, label, nthread=threads, **groups(params, label))
    booster = xgb.train({**params, "nthread": threads, "verbosity": 0}, data, rounds)
    return lambda rows: booster.predict(xgb.DMatrix(rows))


def lightgbm(params, rounds, threads, features, label, **extra):
    import lightgbm as lgb

    objectives = {
        "binary:logistic": "binary",
        "reg:squarederror": "regression",
        "multi:softprob": "multiclass",
        "rank:ndcg": "lambdarank",
        "reg:quantileerror": "quantile",
    }
    translated = {
        "objective": objectives[params["objective"]],
        "num_class": params.get("num_class", 1),
        "alpha": params.get("quantile_alpha", 0.9),
        "learning_rate": params["eta"],
        "lambda_l2": params["reg_lambda"],
        "min_sum_hessian_in_leaf": params["min_child_weight"],
        "min_data_in_leaf": 0,
        "max_bin": params["max_bin"] - 1,  # The most that it fits in a byte.
        "max_depth": params["max_depth"] or -1,
        "num_leaves": params.get("max_leaves") or 2 ** params["max_depth"],
        "num_threads": threads,
        "verbose": -1,
        **extra,
    }
    data = lgb.Dataset(features, label, **groups(params, label))
    return lgb.train(translated, data, rounds).predict


def on_one_thread(train, params, rounds, _, *data):
    return train(params, rounds, 1, *data)


layer = partial(xgboost, module="graftboost.xgboost")

LIBRARIES = {
    "graftboost": graftboost,
    "graftboost one thread": partial(on_one_thread, graftboost),
    "graftboost unbundled": partial(graftboost, enable_bundle=False),
    "graftboost.xgboost": partial(layer, quantised=False),
    "graftboost.xgboost quantised": layer,
    "graftboost.xgboost one thread": partial(on_one_thread, layer),
    "xgboost": xgboost,
    "lightgbm": lightgbm,
    "lightgbm quantised": partial(lightgbm, use_quantized_grad=True, num_grad_quant_bins=16),
    "lightgbm unguarded": partial(
        lightgbm, cat_smooth=0, cat_l2=0, min_data_per_group=1, max_cat_threshold=64
    ),
}
