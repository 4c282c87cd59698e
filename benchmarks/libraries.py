"""Each library's quickest way from raw input to a model. Each returns a predicting function."""

from functools import partial


def graftboost(params, rounds, threads, features, label):
    import graftboost as gb

    learner = gb.Learner.create(params, nthread=threads)
    return learner.fit(gb.Dataset(features, label), rounds, progress=False).predict


def xgboost(params, rounds, threads, features, label):
    import xgboost as xgb

    data = xgb.QuantileDMatrix(features, label, max_bin=params["max_bin"], nthread=threads)
    return xgb.train({**params, "nthread": threads}, data, rounds).inplace_predict


def lightgbm(params, rounds, threads, features, label, **extra):
    import lightgbm as lgb

    objectives = {
        "binary:logistic": "binary",
        "reg:squarederror": "regression",
        "multi:softprob": "multiclass",
    }
    translated = {
        "objective": objectives[params["objective"]],
        "num_class": params.get("num_class", 1),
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
    return lgb.train(translated, lgb.Dataset(features, label), rounds).predict


LIBRARIES = {
    "graftboost": graftboost,
    "xgboost": xgboost,
    "lightgbm": lightgbm,
    "lightgbm quantised": partial(lightgbm, use_quantized_grad=True, num_grad_quant_bins=16),
}
