"""What is trained, in XGBoost's parameter names."""

from collections.abc import Callable
from functools import partial

import attrs
import other_tables
import tables
from losses import QUANTILE

COMMON = {"eta": 0.1, "reg_lambda": 1, "min_child_weight": 1, "max_bin": 256}
BINARY = {**COMMON, "objective": "binary:logistic"}
REGRESSION = {**COMMON, "objective": "reg:squarederror"}
LEAFWISE = {"grow_policy": "lossguide", "max_depth": 0}
LINEAR = {"booster": "gblinear", "objective": "binary:logistic", "reg_lambda": 0.001}
# LightGBM's defaults for categories
GUARDS = {"cat_smooth": 10, "cat_l2": 10, "min_data_per_group": 100, "max_cat_threshold": 32}
PEERS = ("xgboost", "lightgbm", "lightgbm quantised")
XGBOOST = ("xgboost",)


@attrs.frozen
class Workload:
    load: Callable
    rounds: int
    params: dict
    peers: tuple = PEERS


tall = partial(tables.synthetic, 1_250_000, 28)
medium = partial(tables.synthetic, 125_000, 28)
levels = partial(tables.categorical, "amazon_access")

WORKLOADS = {
    "tall": Workload(tall, 100, {**BINARY, "max_depth": 8}),
    "leafwise": Workload(tall, 100, {**BINARY, **LEAFWISE, "max_leaves": 255}),
    "wide": Workload(partial(tables.synthetic, 125_000, 400), 40, {**BINARY, "max_depth": 8}),
    "flights": Workload(partial(tables.categorical, "flights"), 100, {**BINARY, "max_depth": 10}),
    "onehot": Workload(
        partial(tables.one_hot, "flights", 60),
        100,
        {**BINARY, "max_depth": 8},
        (*PEERS, "graftboost unbundled"),
    ),
    "text": Workload(partial(tables.sparse, "review_polarity"), 50, {**BINARY, "max_depth": 6}),
    "images": Workload(
        partial(tables.numeric, "fashion_mnist_10k"),
        5,
        {**COMMON, "objective": "multi:softprob", "num_class": 10, "max_depth": 6},
    ),
    "small": Workload(
        partial(tables.from_r, "ggplot2", "diamonds", "price"), 500, {**REGRESSION, "max_depth": 6}
    ),
    "small leafwise": Workload(
        partial(tables.numeric, "california_housing"),
        300,
        {**REGRESSION, **LEAFWISE, "max_leaves": 63},
    ),
    "tall sparse": Workload(
        partial(tables.counts, 375_000, 2000, 40), 100, {**BINARY, "max_depth": 6}
    ),
    "tall text": Workload(
        partial(tables.words, 250_000, 20_000, 30), 50, {**BINARY, "max_depth": 6}
    ),
    "sparse leafwise": Workload(
        partial(tables.measurements, 250_000, 500, 25), 50, {**BINARY, **LEAFWISE, "max_leaves": 63}
    ),
    "small sparse": Workload(
        partial(tables.words, 5000, 1000, 10), 1000, {**BINARY, "max_depth": 6}
    ),
    "many levels": Workload(
        levels, 200, {**BINARY, "max_depth": 6}, (*PEERS, "lightgbm unguarded")
    ),
    "many levels guarded": Workload(levels, 200, {**BINARY, **GUARDS, "max_depth": 6}, PEERS[1:]),
    "many levels leafwise": Workload(levels, 200, {**BINARY, **LEAFWISE, "max_leaves": 63}),
    "many classes": Workload(
        partial(other_tables.clusters, 25_000, 16, 26),
        50,
        {**COMMON, "objective": "multi:softprob", "num_class": 26, "max_depth": 6},
    ),
    "quantile": Workload(
        partial(other_tables.amounts, 250_000, 28),
        100,
        {**COMMON, "objective": "reg:quantileerror", "quantile_alpha": QUANTILE, "max_depth": 6},
    ),
    "dart": Workload(medium, 500, {**BINARY, "max_depth": 6, "rate_drop": 0.1}, XGBOOST),
    "ranking": Workload(
        partial(tables.queries, 2500, 30),
        100,
        {**COMMON, "objective": "rank:ndcg", "max_depth": 6},
    ),
    "exact": Workload(
        medium,
        30,
        {"objective": "binary:logistic", "tree_method": "exact", "eta": 0.1, "max_depth": 6},
        XGBOOST,
    ),
    "linear": Workload(partial(tables.synthetic, 250_000, 100), 100, LINEAR, XGBOOST),
    "sparse linear": Workload(partial(tables.sparse, "review_polarity"), 100, LINEAR, XGBOOST),
}
NINE = list(WORKLOADS)[:9]
WORKLOADS |= {
    f"{name} csc": Workload(
        partial(tables.by_column, WORKLOADS[name].load),
        WORKLOADS[name].rounds,
        WORKLOADS[name].params,
    )
    for name in ("onehot", "text", "tall sparse")
}

# The same models on other data of like shape, with that data's objective.
OTHER_DATA = {
    "tall": (partial(other_tables.clusters, 1_250_000, 28), BINARY),
    "leafwise": (partial(other_tables.amounts, 1_250_000, 28), REGRESSION),
    "wide": (partial(other_tables.amounts, 125_000, 400), REGRESSION),
    "flights": (partial(tables.categorical, "bemtpl97"), REGRESSION),
    "onehot": (partial(tables.one_hot, "bemtpl97", 60), REGRESSION),
    "text": (partial(other_tables.documents, 2000, 80_000), BINARY),
    "images": (partial(other_tables.clusters, 10_000, 784, 10), {}),
    "small": (partial(tables.numeric, "adult"), BINARY),
    "small leafwise": (partial(tables.from_r, "dplyr", "storms", "wind"), REGRESSION),
}
WORKLOADS |= {
    f"other {name}": Workload(load, WORKLOADS[name].rounds, WORKLOADS[name].params | objective)
    for name, (load, objective) in OTHER_DATA.items()
}
