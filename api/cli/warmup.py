"""`graftboost warmup`."""

import importlib.util
import itertools
import os
from collections.abc import Iterator
from typing import Annotated, Any

import typer

import graftboost as gb

_ROWS = 64
_BATCH_ROWS, _BATCH_ROUNDS = 4096, 20  # Enough for the vector predictor
_CALLS = 5  # Repeated calls on a few rows switch to other kernels.
_NEED_POSITIVE_LABELS = ("reg:gamma", "survival:aft", "survival:cox")
_USUAL: list[dict[str, Any]] = [
    {"objective": "binary:logistic", "eval_metric": ["auc", "aucpr"], "subsample": 0.9},
    {"objective": "reg:squarederror"},
    {"objective": "multi:softprob"},
]
_FURTHER: list[dict[str, Any]] = [
    {"booster": "dart", "rate_drop": 1},
    {"booster": "linear"},
    {"tree_method": "exact"},
    {"tree_method": "approx"},
    {"updater": "hist,refresh"},
    {"linear_tree": True},
    {"objective": "rank:ndcg", "eval_metric": ["ndcg", "map"]},
    {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
    {"objective": "reg:expectileerror", "expectile_alpha": 0.5},
    *({"objective": f"reg:{name}error"} for name in ("absolute", "pseudohuber", "squaredlog")),
    *(
        {"objective": name}
        for name in ("binary:hinge", "count:poisson", "reg:gamma", "reg:tweedie")
    ),
    *({"objective": name} for name in ("survival:aft", "survival:cox")),
]


def warmup(
    everything: Annotated[
        bool, typer.Option("--all", help="Also the other boosters, updaters and objectives.")
    ] = False,
) -> None:
    """Compile training, prediction and SHAP values ahead of their first use, as for an image."""
    import numpy as np

    from graftboost.core.compute.stand_in import ALWAYS_COMPILE

    os.environ[ALWAYS_COMPILE] = "1"
    values = np.random.default_rng(0).normal(size=(_BATCH_ROWS, 4))
    _train(values[:_ROWS], _USUAL + _FURTHER * everything)
    _serve(values)
    _fit_automatically(values[:_ROWS])
    typer.echo("The kernels are compiled.")


def _train(values: Any, configurations: list[dict[str, Any]]) -> None:
    import numpy as np

    for params in configurations:
        label = (values[:, 0] > 0) + float(params.get("objective") in _NEED_POSITIVE_LABELS)
        for features in _forms(values):
            data = gb.Dataset(features, label, label_lower_bound=label, label_upper_bound=label)
            learner = gb.Learner.create(params).fit(data, 2, evals={"data": data}, progress=False)
            learner.explain(features)
            for _ in range(_CALLS):
                learner.predict(features)
            if params.get("booster") != "linear":
                learner.predict(features, output="leaf")
    rare_columns = gb.Dataset(np.eye(_ROWS), values[:, 0])  # Without EFB, these get sparse bins.
    gb.Learner.create(enable_bundle=False).fit(rare_columns, 1, progress=False)


def _serve(values: Any) -> None:
    """Predict one row and a batch. Many categories and float64 margins have their own kernels."""
    import numpy as np

    for levels, offset in itertools.product((0, 100), (0, 1e12)):
        table = values.copy()
        if levels:
            table[:, 0] = np.arange(len(table)) % levels
        types = ["c" if levels else "q", "q", "q", "q"]
        data = gb.Dataset(table, np.sin(table).sum(axis=1) + offset, feature_types=types)
        learner = gb.Learner.create().fit(data, _BATCH_ROUNDS, progress=False)
        for batch in _forms(table):
            learner.predict(batch)
            for _ in range(_CALLS):
                learner.predict(batch[:1])


def _fit_automatically(values: Any) -> None:
    """Fit as the Graft estimators do, and derive a record's columns as their models do."""
    from graftboost import auto
    from graftboost.auto.arithmetic import Arithmetic
    from graftboost.auto.encoding import Encoding
    from graftboost.auto.few_rows import RowEncoder

    options: dict[str, Any] = {"params": {"eta": 1}, "progress": False}
    auto.fit(values, values[:, 0], task="regression", **options)
    for classes in (2, 3):
        auto.fit(values, values[:, :classes].argmax(axis=1), task="classification", **options)
    product = Arithmetic("product", (0, 1), (0, 0), (1, 1))
    encoding = Encoding(schema=gb.Dataset(values).schema, arithmetic=(product,))
    RowEncoder(encoding).encode(values[:1])


def _forms(values: Any) -> Iterator[Any]:
    for dtype, order in itertools.product(("float64", "float32"), "CF"):  # A frame is by columns.
        yield values.astype(dtype, order=order)
    if importlib.util.find_spec("scipy"):
        import scipy.sparse

        yield scipy.sparse.csr_array(values * (abs(values) > 1))
