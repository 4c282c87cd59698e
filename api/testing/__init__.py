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
    """Check an objective's methods, and then run `check_training`. A check fails if:

    - `shapes`: A result has the wrong shape, or is not finite within 25 of the intercept.
    - `gradient`: It is not the slope of `loss=lambda margin, targets: ...`; a formula has its own.
    - `hessian`: It is not the gradient's slope; with `bounding_hessian=True`, if it is below that.
    - `fisher`: A full matrix is not symmetric, or a Fisher matrix is not the covariance of the
      gradients for labels from `draw_labels=lambda margin, generator: ...`; a distribution draws
      its own.
    - `distribution`: `predict` is not its mean, or `losses` not its negative log density.
    - `weights`: Weights do not count as repeated rows do.
    - `link`: `inverse_link` does not undo `link`.
    - `intercept`: The loss still falls at a distance from it.
    - `pairs`: A round leaves pairs unfilled, changes the margin, or depends on the threads.
    - `state`: An attribute in `learnt` gets no value, is not restored, or differs in a second run.
    - `shards`: A method marked `gb.shardwise` gives other results on two workers' rows.

    Args:
        params: Those of `Learner.create`.
        data: A small Dataset, whose labels the objective takes.
        loss: A function `(margin, targets)` of each row's unweighted loss.
        bounding_hessian: Whether hessians may be above the loss's curvature.
        draw_labels: A function `(margin, generator)` that draws a label for each row.
        skip: The names of checks to leave out.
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
    """Check each `eval_metric`.

    `params` are those of `Learner.create`, `data` is a small Dataset, and `skip` names checks to
    leave out.

    A check fails if:

    - `direction`: Shuffled predictions score no worse than fitted ones.
    - `weights`, `row order`: Repeating or reversing rows changes the score.
    - `shards`: It is marked `gb.shardwise`, but scores otherwise on two workers' rows.
    """
    _run(metrics.CHECKS, Case(params, data), skip)


def check_training(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check training with any components.

    `params` are those of `Learner.create`, `data` is a small Dataset, and `skip` names checks to
    leave out.

    A check fails if:

    - `learning`: Ten rounds do not improve the metrics.
    - `margins`: Training margins, predicted ones and summed SHAP values differ.
    - `save and load`: A loaded or unpickled model predicts, or trains on, otherwise.
    - `determinism`: A second run, or one on two threads, gives another model.
    - `learnt state`: A slice or a resumed run lacks the state of a straight run.

    These faults of a plugin's tree updater are found too:

    - `gradients`: It overwrites them.
    - `row sample`: Rows outside `sampled` change the tree.
    - `column sample`: It sets `samples_columns`, and splits on a feature outside `columns`.
    - `parallel trees`: Its values do not shrink with `parallel_trees`.
    - `covers`: A split's cover is not the sum of its children's, which SHAP values rely on.
    """
    _run(_TRAINING, Case(params, data), skip)


def check_sampler(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check "draws", "unbiased" and "shards" for `row_sampler` and `column_sampler`, then training.

    "unbiased" concerns only a row sampler that returns weights.

    `params` are those of `Learner.create`, `data` is a small Dataset, and `skip` names checks to
    leave out.

    "draws" requires that the same request gives the same sample. "unbiased" requires that weights
    keep the sums of gradients and hessians, on average; skip it if yours are not meant to. "shards"
    requires that what is marked `shardwise` trains on two workers as on one.
    """
    checks = {**samplers.CHECKS, "shards": boosters.check_shards, **_TRAINING}
    _run(checks, Case(params, data), skip)


def check_booster(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check a booster, and then run `check_training`.

    `params` are those of `Learner.create`, `data` is a small Dataset, and `skip` names checks to
    leave out.

    The checks require:

    - `rounds`, `immutability`: A round adds one to `num_rounds`, and leaves earlier models as they
      were.
    - `evaluation`: Metrics get the margins that the model predicts.
    - `slices`: An `iteration_range` predicts as the same slice does.
    - `workspace`: Emptying it changes no model.
    - `shards`: What is marked `shardwise` trains on two workers as on one.
    """
    _run({**boosters.CHECKS, **_TRAINING}, Case(params, data), skip)


def check_model(params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()) -> None:
    """Check a booster's own model, and then run `check_training`.

    `params` are those of `Learner.create`, `data` is a small Dataset, and `skip` names checks to
    leave out.

    A check fails if:

    - `named arrays`: The model holds something that a file cannot.
    - `rounds`: `num_rounds` does not count them.
    - `immutability`: A round changes an earlier model.
    - `slicing`: A slice or an `iteration_range` predicts otherwise than a shorter run. `select` may
      refuse with a `gb.ParameterError`.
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
    """Check the registered `format`, on a model that `params` and `data` make and it can write.

    `predict(content, X)` runs another program on a file's bytes and a float64 array. `skip` names
    checks to leave out. A check fails if:

    - `writing`: The file is empty, or differs the second time.
    - `suffixes`: `save` gives one of them to another format.
    - `predictions`: The loaded model predicts otherwise, or `predict(content, X)` does. That runs
      the other program, and a format that only writes needs it.
    - `traits`: One of ten other kinds of model is neither refused nor predicted alike.
    - `recognition`: It does not recognise its own file, or recognises noise.
    - `damage`: A file that is cut short loads as another model.
    """
    _run(formats.CHECKS, formats.FormatCase(format, Case(params, data), predict), skip)


def check_split_rule(
    params: Mapping[str, Any], data: Dataset, *, skip: Collection[str] = ()
) -> None:
    """Check the `split_rule`, and then training with it.

    `params` are those of `Learner.create`, `data` is a small Dataset, and `skip` names checks to
    leave out.

    A check fails if:

    - `compiled`: The compiled rule grows another tree than it does in plain Python.
    - `splits`: The first round makes no split.
    - `weights`: `row_sums` does not count a row of weight 3 as three rows.
    """
    _run({**updaters.RULE_CHECKS, **training.CHECKS}, Case(params, data), skip)


def check_command(name: str, arguments: Sequence[object], *, skip: Collection[str] = ()) -> str:
    """Run the installed subcommand `name` in another process, and return what it prints.

    It is given `arguments`, and `skip` names checks to leave out. A check fails if:

    - `loading`: It does not load under that name, or has no docstring.
    - `help`: `--help` fails.
    - `running`: It exits with an error on `arguments`.
    """
    _run(commands.CHECKS, case := commands.CommandCase(name, arguments), skip)
    return case.printed


def example_data(
    labels: Literal["real", "positive", "count", "binary"] = "real", rows: int = 400
) -> Dataset:
    """Return `rows` of four features, some missing, and that kind of `labels` for them.

    Examples:
        >>> from graftboost import testing
        >>> testing.check_training({"max_depth": 2}, testing.example_data("positive"))
    """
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
