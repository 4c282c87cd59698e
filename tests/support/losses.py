"""Targets and parameters that suit each objective and metric."""

import numpy as np

import graftboost as gb
from support import classes_of

QUERY_SIZE = 20

REQUIRED = {
    "reg:quantileerror": {"quantile_alpha": [0.2, 0.5, 0.9]},
    "reg:expectileerror": {"expectile_alpha": [0.2, 0.5, 0.9]},
    "sqrt:quantileerror": {"quantile_alpha": [0.2, 0.5, 0.9]},
    "multi:softmax": {"num_class": 3},
    "multi:softprob": {"num_class": 3},
}


def _noise():
    return np.random.default_rng(1)


def _times(signal):
    return {"label": np.exp(-signal) * _noise().choice([-1, 1], len(signal), p=[0.3, 0.7])}


def _intervals(signal):
    """Exact, right-censored, left-censored and interval-censored times."""
    time, kind = np.exp(0.5 * signal), np.arange(len(signal)) % 4
    return {
        "label_lower_bound": time * np.array([1, 0.8, 0, 0.7])[kind],
        "label_upper_bound": time * np.array([1, np.inf, 1.2, 1.4])[kind],
    }


_KINDS = {
    "real": lambda signal: {"label": signal},
    "positive": lambda signal: {"label": np.exp(0.5 * signal)},
    "share": lambda signal: {"label": 1 / (1 + np.exp(-signal))},
    "binary": lambda signal: {"label": 1.0 * (signal > 0.2)},
    "classes": lambda signal: {"label": classes_of(signal, 3)},
    "count": lambda signal: {"label": 1.0 * _noise().poisson(np.exp(0.7 * signal))},
    "amount": lambda signal: {"label": np.exp(0.5 * signal) * (signal > -0.3)},
    "times": _times,
    "intervals": _intervals,
    "queries": lambda signal: {
        "label": 1.0 * (signal > 0.2),
        "qid": np.arange(len(signal)) // QUERY_SIZE,
    },
}

_KIND_OF_OBJECTIVE = {
    "reg:squarederror": "real",
    "reg:linear": "real",
    "reg:squaredlogerror": "positive",
    "reg:logistic": "share",
    "reg:pseudohubererror": "real",
    "reg:absoluteerror": "real",
    "reg:quantileerror": "real",
    "reg:expectileerror": "real",
    "reg:gamma": "positive",
    "reg:tweedie": "amount",
    "binary:logistic": "binary",
    "binary:logitraw": "binary",
    "binary:hinge": "binary",
    "count:poisson": "count",
    "survival:cox": "times",
    "survival:aft": "intervals",
    "multi:softmax": "classes",
    "multi:softprob": "classes",
}

OBJECTIVES = list(_KIND_OF_OBJECTIVE)  # Those that XGBoost has
_KIND_OF_OBJECTIVE |= {
    "reg:huber": "real",
    "reg:fair": "real",
    "reg:mape": "positive",
    "reg:xentlambda": "share",
    "multi:ova": "classes",
    "sqrt:squarederror": "real",
    "sqrt:absoluteerror": "real",
    "sqrt:quantileerror": "real",
    "sqrt:fair": "real",
    "sqrt:mape": "positive",
}
ONE_COLUMN = [
    "reg:quantileerror",
    "reg:expectileerror",
    "survival:cox",
    "survival:aft",
    "multi:softmax",
    "multi:softprob",
]
MULTI_TARGET = [name for name in OBJECTIVES if name not in ONE_COLUMN]

# An objective whose labels and predictions each metric can score.
OBJECTIVE_OF_METRIC = {
    "rmse": "reg:squarederror",
    "rmsle": "reg:gamma",
    "mae": "reg:absoluteerror",
    "mape": "reg:gamma",
    "mphe": "reg:pseudohubererror",
    "quantile": "reg:quantileerror",
    "expectile": "reg:expectileerror",
    "logloss": "binary:logistic",
    "error": "binary:logistic",
    "mlogloss": "multi:softprob",
    "merror": "multi:softprob",
    "poisson-nloglik": "count:poisson",
    "gamma-nloglik": "reg:gamma",
    "gamma-deviance": "reg:gamma",
    "tweedie-nloglik": "reg:tweedie",
    "cox-nloglik": "survival:cox",
    "aft-nloglik": "survival:aft",
    "interval-regression-accuracy": "survival:aft",
}
# The same, for metrics that XGBoost lacks
OBJECTIVE_OF_OTHER_METRIC = {
    **dict.fromkeys(["mse", "r2", "huber", "fair", "gini"], "reg:squarederror"),
    **dict.fromkeys(["accuracy", "f1", "brier"], "binary:logistic"),
    "auc-mu": "multi:softprob",
    "kldiv": "reg:logistic",
    "poisson-deviance": "count:poisson",
    "xentlambda": "reg:xentlambda",
}


def is_ranking(objective):
    return objective.startswith("rank:")


def fields_for(objective, signal):
    """Turn a signal into the keywords of a Dataset or DMatrix that the objective can take."""
    return _KINDS["queries" if is_ranking(objective) else _KIND_OF_OBJECTIVE[objective]](signal)


def two_columns(objective, signal):
    labels = [fields_for(objective, column)["label"] for column in (signal, 0.3 - 0.5 * signal)]
    return {"label": np.column_stack(labels)}


def params_for(objective, **more):
    return {"objective": objective, **REQUIRED.get(objective, {}), **more}


def build(objective, **more):
    """Return the objective itself."""
    given = {**REQUIRED.get(objective, {}), **more}
    given = {key: tuple(v) if isinstance(v, list) else v for key, v in given.items()}
    if objective.startswith("sqrt:"):
        given = {"loss": build(objective.replace("sqrt:", "reg:"), **more)}
    return gb.registry.objectives.get(objective)(**given)


def weights_for(fields):
    """Return uneven weights: one for each query if there are queries, else for each row."""
    rows = len(next(iter(fields.values())))
    count = len(np.unique(fields["qid"])) if "qid" in fields else rows
    return np.random.default_rng(2).uniform(0.2, 2, count)


def targets_of(**fields):
    rows = len(next(iter(fields.values())))
    return gb.Dataset(np.zeros((rows, 1)), **fields).targets


def repeated(fields, counts):
    return {name: np.repeat(values, counts, axis=0) for name, values in fields.items()}
