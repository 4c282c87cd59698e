"""Checks that a component keeps its contract, for its author's own tests.

Each function takes the parameters of `Learner.create` and a small Dataset, runs all of its checks
but those named in `skip`, and raises one AssertionError that lists the failures.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from graftboost.core.base.errors import ParameterError
from graftboost.core.dataset import Dataset
from graftboost.plugins.errors import describe
from graftboost.testing import (
    boosters,
    commands,
    formats,
    metrics,
    models,
    objectives,
    samplers,
    training,
    updaters,
)
from graftboost.testing.case import Case

__all__ = [
    "check_booster",
    "check_command",
    "check_format",
    "check_metric",
    "check_model",
    "check_objective",
    "check_sampler",
    "check_split_rule",
    "check_training",
    "example_data",
]

_Checks = Mapping[str, Callable[[Any], None]]
_TRAINING = {**training.CHECKS, "learnt state": boosters.check_learnt_state}


def check_objective(
    params: Mapping[str, Any],
    data: Dataset,
    *,
    loss: objectives.Loss | None = None,
    bounding_hessian: bool = False,
    draw_labels: objectives.DrawLabels | None = None,
    skip: Collection[str] = (),
) -> None:
    """Check an objective's methods, and then training with it.

    The checks are "shapes", "gradient", "hessian", "fisher", "distribution", "weights", "link",
    "intercept", "pairs", "state" and "shards", and those of `check_training`.
    `loss(margin, targets)` returns each row's unweighted loss; a formula has its own.
    `bounding_hessian` allows hessians above the loss's curvature.
    `draw_labels(margin, generator)` returns a random label for each row, to check a Fisher matrix;
    an objective with a `distribution` draws its own.
    """
    checks = {
        "shapes": objectives.check_shapes,
        "gradient": functools.partial(objectives.check_gradient, loss=loss),
        "hessian": functools.partial(
            objectives.check_hessian, may_exceed=bounding_hessian, draw_labels=draw_labels
        ),
        "fisher": functools.partial(objectives.check_fisher, draw_labels=draw_labels),
        "distribution": objectives.check_distribution,
        "weights": objectives.check_weights,
        "link": objectives.check_link,
        "intercept": objectives.check_intercept,
        "pairs": objectives.check_pairs,
        "state": objectives.check_state,
        "shards": objectives.check_shards,
    }
    _run({**checks, **_TRAINING}, Case(params, data), skip)  # type: ignore[dict-item]


def check_metric(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check the "direction", "weights", "row order" and "shards" of each `eval_metric`."""
    _run(metrics.CHECKS, Case(params, data), skip)


def check_training(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check "learning", "margins", "save and load", "determinism" and "learnt state"."""
    _run(_TRAINING, Case(params, data), skip)


def check_sampler(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check "draws", "unbiased" and "shards" for `row_sampler` and `column_sampler`, then training.

    "unbiased" concerns only a row sampler that returns weights.
    """
    checks = {**samplers.CHECKS, "shards": boosters.check_shards, **_TRAINING}
    _run(checks, Case(params, data), skip)


def check_booster(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check a booster's "rounds", "immutability", "evaluation", "slices", "workspace" and "shards".

    The checks of `check_training` follow.
    """
    _run({**boosters.CHECKS, **_TRAINING}, Case(params, data), skip)


def check_model(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check the "named arrays", "rounds", "immutability" and "slicing" of a booster's own model.

    The checks of `check_training` follow.
    """
    _run({**models.CHECKS, **_TRAINING}, Case(params, data), skip)


def check_format(
    format: str,
    params: Mapping[str, Any],
    data: Dataset,
    *,
    predict: formats.Predict | None = None,
    skip: Collection[str] = (),
) -> None:
    """Check "writing", "suffixes", "predictions", "traits", "recognition" and "damage".

    `format` is its registered name, and `params` and `data` make a model that it can write.
    `predict(content, X)` runs another program on a file's bytes and a float64 array. A format
    that only writes needs it.
    """
    _run(formats.CHECKS, formats.FormatCase(format, Case(params, data), predict), skip)


def check_split_rule(
    params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()
) -> None:
    """Check "compiled", "splits" and "weights" for the `split_rule` in `params`, then training."""
    _run({**updaters.RULE_CHECKS, **training.CHECKS}, Case(params, data), skip)


def check_command(name: str, arguments: Sequence[object], *, skip: Collection[str] = ()) -> str:
    """Check the "loading", "help" and "running" of an installed subcommand.

    It is run with `arguments` in another process, and what it prints is returned.
    """
    _run(commands.CHECKS, case := commands.CommandCase(name, arguments), skip)
    return case.printed


def example_data(
    labels: Literal["real", "positive", "count", "binary"] = "real", rows: int = 400
) -> Dataset:
    """Return four features, some missing, and labels of that kind which depend on them."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(rows, 4))
    signal = features[:, 0] + features[:, 1] * features[:, 2] / 2 + rng.normal(0, 0.3, rows)
    features[rng.random(features.shape) < 0.05] = np.nan
    kinds = {
        "real": 2 + signal,
        "positive": np.exp(signal / 2),
        "count": rng.poisson(np.exp(1 + signal / 2)),
        "binary": signal > 0.5,
    }
    if labels not in kinds:
        raise ParameterError(f"'labels' must be one of {', '.join(kinds)}; got {labels!r}.")
    return Dataset(features, kinds[labels])


def _run(checks: _Checks, case: object, skip: Collection[str]) -> None:
    __tracebackhide__ = True
    skipped = {skip} if isinstance(skip, str) else set(skip)
    if unknown := skipped - set(checks):
        raise ParameterError(f"There is no check {min(unknown)!r}, only {', '.join(checks)}.")
    failures: dict[str, Exception] = {}
    for name, check in checks.items():
        try:
            if name not in skipped:
                check(case)
        except Exception as error:
            failures[name] = error
    if failures:
        lines = [
            f"[{name}] {error if isinstance(error, AssertionError) else describe(error)}"
            for name, error in failures.items()
        ]
        raise AssertionError("\n".join(lines)) from next(iter(failures.values()))
