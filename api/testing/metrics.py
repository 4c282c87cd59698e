"""The checks of a metric."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner import evaluation
from graftboost.testing.case import Case, require, require_close
from graftboost.testing.shards import on_two_shards


def check_direction(case: Case) -> None:
    rows = np.random.default_rng(0).permutation(case.data.num_rows)
    good, bad = _scores(case, case.data), _scores(case, case.data, rows)
    for name, metric in case.components.metrics.items():
        require(
            good[name] > bad[name] if metric.higher_is_better else good[name] < bad[name],
            f"{name} has higher_is_better={metric.higher_is_better}, but scores a fitted model "
            f"{good[name]:.6g}, and its predictions shuffled {bad[name]:.6g}.",
        )


def check_weights(case: Case) -> None:
    weighted, repeated, rows = case.weighted_and_repeated()
    expected = _scores(case, repeated, rows)
    for name, score in _scores(case, weighted).items():
        require_close(score, expected[name], f"{name} must take weights as repeated rows", 1e-7)


def check_row_order(case: Case) -> None:
    require(case.data.group is None, "Rows of queries cannot be reordered; skip this check.")
    rows = np.arange(case.data.num_rows)[::-1]
    expected = _scores(case, case.data)
    for name, score in _scores(case, case.data.subset(rows), rows).items():
        require_close(score, expected[name], f"{name} must not depend on the rows' order", 1e-7)


def check_shards(case: Case) -> None:
    def score(targets: Targets, rows: slice) -> dict[str, float]:
        return evaluation.scores(case.components, margin[rows], targets, "the data")

    margin = case.margins(case.trained).reshape(case.data.num_rows, -1)
    expected = _scores(case, case.data)
    for found in on_two_shards(score, case.data.targets):
        for name, value in found.items():
            require_close(value, expected[name], f"{name} differs on two shards", 1e-7)


def _scores(case: Case, data: Dataset, rows: Array | slice = slice(None)) -> dict[str, float]:
    """Score the fitted model's margins of those rows against the data's targets."""
    margin = case.margins(case.trained)[rows].reshape(data.num_rows, -1)
    return evaluation.scores(case.components, margin, data.targets, "the data")


CHECKS = {
    "direction": check_direction,
    "weights": check_weights,
    "row order": check_row_order,
    "shards": check_shards,
}
