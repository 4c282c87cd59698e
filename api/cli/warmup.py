"""`graftboost warmup`."""

import importlib.util
from collections.abc import Iterator
from typing import Annotated, Any

import typer

_ROWS = 64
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

    from graftboost.core.dataset import Dataset
    from graftboost.core.learner import Learner

    values = np.random.default_rng(0).normal(size=(_ROWS, 4))
    for params in _USUAL + _FURTHER * everything:
        label = (values[:, 0] > 0) + float(params.get("objective") in _NEED_POSITIVE_LABELS)
        for features in _forms(values):
            data = Dataset(features, label, label_lower_bound=label, label_upper_bound=label)
            learner = Learner.create(params).fit(data, 2, evals={"data": data}, progress=False)
            learner.explain(features)
            for _ in range(5):  # Repeated calls switch to other kernels.
                learner.predict(features)
            if params.get("booster") != "linear":
                learner.predict(features, output="leaf")
    rare_columns = Dataset(np.eye(_ROWS), values[:, 0])  # Without EFB, these get sparse bins.
    Learner.create(enable_bundle=False).fit(rare_columns, 1, progress=False)
    typer.echo("The kernels are compiled.")


def _forms(values: Any) -> Iterator[Any]:
    yield from (values, values.astype("float32"))
    if importlib.util.find_spec("scipy"):
        import scipy.sparse

        yield scipy.sparse.csr_array(values * (abs(values) > 1))
