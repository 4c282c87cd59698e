"""The checks of an objective."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.contracts.distribution import Distribution
from graftboost.core.contracts.objective import GradientRequest, runs_on_shards
from graftboost.core.contracts.placement import is_shardwise
from graftboost.core.data.targets import Targets
from graftboost.core.learner.gradients import write_pairs
from graftboost.core.model.snapshot import squeezed
from graftboost.testing.case import Case, require, require_close
from graftboost.testing.shards import on_two_shards

Loss = Callable[[Array, Targets], Array]
DrawLabels = Callable[[Array, np.random.Generator], Array]

_ROWS_TO_DIFFERENCE = 40
_TOLERANCE = 1e-3
_ROWS_TO_DRAW_FOR, _DRAWS = 3, 20_000
_DIFFERS = "is marked shardwise, but differs on two shards"


def check_shapes(case: Case) -> None:
    objective, targets = case.components.objective, case.data.targets
    for spread in (1, 25):
        margin = read_only(squeezed(_probe(case, targets, spread)[0]))
        gradient, hessian = objective.gradients(margin, targets)
        if _is_full(hessian, margin):
            hessian = np.diagonal(hessian, axis1=1, axis2=2).reshape(margin.shape)
        results = {
            "gradient": gradient,
            "hessian": hessian,
            "inverse_link": objective.inverse_link(margin),
        }
        for name, values in results.items():
            require(np.shape(values) == margin.shape, f"The {name} has shape {np.shape(values)}.")
            is_finite = np.isfinite(values).reshape(len(margin), -1).all(axis=1)
            row = int(np.argmin(is_finite))
            require(
                is_finite,
                f"The {name} is not finite for all margins within {spread} of the intercept: "
                f"row {row} has {values[row]} at the margin {margin[row]}.",
            )
        require(len(objective.predict(margin)) == len(margin), "predict must keep the rows.")


def check_gradient(case: Case, loss: Loss | None) -> None:
    objective = case.components.objective
    if (own := loss or getattr(objective, "losses", None)) is None:
        raise AssertionError("Pass the loss, as in loss=lambda margin, targets: ...")

    def total(margin: Array, targets: Targets, _: tuple[int, ...]) -> float:
        return float(np.sum(own(margin, targets), dtype=np.float64))

    for row, (gradient, _), low, high in _differences(case, total):
        slack = _TOLERANCE * (abs(gradient) + 1e-3)
        require(
            low - slack <= gradient <= high + slack,
            f"Row {row} has the gradient {gradient:.6g}, "
            f"but the loss's slope is {(low + high) / 2:.6g}.",
        )


def check_hessian(case: Case, may_exceed: bool, draw_labels: DrawLabels | None = None) -> None:
    objective, targets = case.components.objective, case.data.targets
    margin = squeezed(_probe(case, targets)[0])
    if _is_full(objective.gradients(margin, targets)[1], margin):
        if not (may_exceed or draw_labels or objective.predicts_distribution):
            _check_full_hessian(case)
        return

    def gradient_at(margin: Array, targets: Targets, place: tuple[int, ...]) -> float:
        return float(case.components.objective.gradients(margin, targets)[0][place])

    for row, (gradient, hessian), low, high in _differences(case, gradient_at):
        # Gradients may be float32. A hessian may be floored at zero.
        slack = _TOLERANCE * (abs(hessian) + abs(gradient) / 10 + 1e-3)
        require(
            low - slack <= hessian and (may_exceed or hessian <= max(high, 0) + slack),
            f"Row {row} has the hessian {hessian:.6g}, "
            f"but the gradient's slope is {(low + high) / 2:.6g}.",
        )


def check_fisher(case: Case, draw_labels: DrawLabels | None) -> None:
    """A full matrix must be symmetric. A Fisher matrix must be the covariance of the gradients."""
    objective: Any = case.components.objective
    targets = case.data.targets.unweighted()
    margin = squeezed(_probe(case, targets)[0]).astype(np.float64)
    matrices = objective.gradients(margin, targets)[1]
    if not _is_full(matrices, margin):
        matrices = getattr(objective, "fisher_matrices", lambda *_: None)(margin, targets)
    if matrices is None:
        return
    require_close(matrices, matrices.swapaxes(1, 2), "The matrix must be symmetric")
    if draw_labels is None and not _predicts_labels(objective):
        return
    random = np.random.default_rng(0)
    for row, matrix in enumerate(matrices[:_ROWS_TO_DRAW_FOR]):
        same = np.full(_DRAWS, row)
        if draw_labels is None:
            label = Distribution.of(objective, margin[same]).rvs(random_state=random)
        else:
            label = draw_labels(margin[same], random)
        copies = targets.mapped(lambda values: values[same], _DRAWS)  # noqa: B023
        drawn = attrs.evolve(copies, optional_label=np.asarray(label, targets.label.dtype))
        gradient = objective.gradients(margin[same], drawn)[0].reshape(_DRAWS, -1)
        products = gradient[:, :, None].astype(np.float64) * gradient[:, None, :]
        found, slack = products.mean(axis=0), 5 * products.std(axis=0) / np.sqrt(_DRAWS)
        is_left_out = (matrix == 0) & ~np.eye(len(matrix), dtype=bool)
        require(
            is_left_out | (np.abs(found - matrix) <= slack + _TOLERANCE * np.abs(matrix)),
            f"Row {row} has the Fisher matrix {matrix.round(4).tolist()}, but for drawn labels the "
            f"gradients have the covariance {found.round(4).tolist()}.",
        )


def check_distribution(case: Case) -> None:
    """`losses` and `predict` must agree with the distribution that the objective predicts."""
    objective: Any = case.components.objective
    if not objective.predicts_distribution:
        return
    targets = case.data.targets
    margin = squeezed(_probe(case, targets)[0])
    predicted = Distribution.of(objective, margin)
    require_close(objective.predict(margin), predicted.mean(), "predict must give the mean")
    if hasattr(objective, "losses") and _predicts_labels(objective):
        fault = "The loss must be the negative log density, with its constants"
        require_close(objective.losses(margin, targets), -predicted.logpdf(targets.label), fault)


def check_weights(case: Case) -> None:
    objective = case.components.objective
    weighted, repeated, rows = case.weighted_and_repeated()
    fault = "Weights must count as repeated rows do"
    if "refit_leaves" not in objective.implied_parameters():  # A formula never sees the weights.
        margin = _probe(case, weighted.targets)[0]
        expected = np.zeros((*margin.shape, 2))
        np.add.at(expected, rows, _pairs(case, margin[rows], repeated.targets))
        found = _pairs(case, margin, weighted.targets)
        require_close(found, expected, f"{fault}, and the Learner applies them to derivatives")
    intercepts = [objective.intercept(data.targets) for data in (weighted, repeated)]
    require(
        np.allclose(intercepts[0], intercepts[1], _TOLERANCE, 1e-5),
        f"{fault}, but the intercepts are {intercepts[0]} and {intercepts[1]}.",
    )


def check_link(case: Case) -> None:
    objective = case.components.objective
    values = objective.inverse_link(squeezed(_probe(case, case.data.targets)[0][:5]))
    margins = np.array([objective.link(np.ravel(value).astype(np.float64)) for value in values])
    require_close(objective.inverse_link(squeezed(margins)), values, "inverse_link must undo link")


def check_intercept(case: Case) -> None:
    """The mean gradient must change its sign near the intercept."""
    objective, targets = case.components.objective, case.data.targets
    intercept = case.train(0).intercept
    for output, direction in np.ndindex(len(intercept), 2):
        sign, margin = 2 * direction - 1, np.tile(intercept, (targets.num_rows, 1))
        margin[:, output] += sign * max(1, abs(intercept[output]) / 2)
        gradient = objective.gradients(squeezed(margin), targets)[0].reshape(margin.shape)[
            :, output
        ]
        require(
            sign * targets.mean(gradient) >= -_TOLERANCE * targets.mean(np.abs(gradient)),
            f"Output {output} starts at {intercept[output]:.6g}, "
            f"but the loss is still falling at {margin[0, output]:.6g}.",
        )


def check_pairs(case: Case) -> None:
    """A round must fill every pair, whatever was there before, and however many threads it has."""
    targets = case.data.targets
    margin = _probe(case, targets)[0]
    kept, expected = margin.copy(), _pairs(case, margin, targets)
    require(margin == kept, "write_pairs must leave the margin as it is.")
    require(_pairs(case, margin, targets, 2) == expected, "The pairs depend on the threads.")


def check_state(case: Case) -> None:
    """Each learnt attribute must get a value, which the objective of that round then has."""
    objective, state = case.trained.objective_at(), case.trained.objective_state
    for name in objective.learnt:
        require(name in state, f"{name!r} is among learnt, but no round gave it a value.")
        require(getattr(objective, name) == state[name], f"with_state does not restore {name!r}.")
    if objective.learnt:
        fresh = case.train(1).objective_state
        for name, value in case.trained[:1].objective_state.items():
            require(value == fresh[name], f"A second run learns another {name!r}.")


def check_shards(case: Case) -> None:
    """What is marked shardwise must give on two workers' rows what it gives on all."""
    objective, targets = case.components.objective, case.data.targets
    margin = _probe(case, targets)[0]
    if runs_on_shards(objective):
        parts = on_two_shards(lambda own, rows: _pairs(case, margin[rows], own), targets)
        require_close(np.vstack(parts), _pairs(case, margin, targets), f"The gradient {_DIFFERS}")
        methods = (objective.num_outputs, objective.intercept, objective.guess_intercept)
        if is_shardwise(*methods):
            for found in on_two_shards(lambda own, _: objective.intercept(own), targets):
                require_close(found, objective.intercept(targets), f"intercept {_DIFFERS}")
    if is_shardwise(objective.learn):
        values = read_only(squeezed(margin))
        expected = objective.learn(values, targets)
        for found in on_two_shards(lambda own, rows: objective.learn(values[rows], own), targets):
            for name, value in expected.items():
                require_close(found.get(name, np.nan), value, f"learn {_DIFFERS}")


def _is_full(hessian: Array, margin: Array) -> bool:
    outputs = margin[0].size
    return np.shape(hessian) == (len(margin), outputs, outputs)


def _check_full_hessian(case: Case) -> None:
    objective, targets = case.components.objective, case.data.targets.unweighted()
    table, steps = _probe(case, targets)
    hessian = objective.gradients(squeezed(table.astype(np.float64)), targets)[1]
    for output, shift in enumerate(np.diag(steps)):
        above, below = (
            objective.gradients(squeezed(table + it), targets)[0] for it in (shift, -shift)
        )
        require_close(
            hessian[:, :, output],
            (above - below).reshape(table.shape) / (2 * steps[output]),
            f"Column {output} of the hessian must be the gradient's slope (for a Fisher matrix, "
            "pass draw_labels)",
            10 * _TOLERANCE,
        )


def _predicts_labels(objective: Any) -> bool:
    """Whether it predicts the labels' distribution. It cannot if that depends on row fields."""
    return bool(objective.predicts_distribution and not getattr(objective, "row_fields", ()))


def _probe(case: Case, targets: Targets, spread: float = 1) -> tuple[Array, Array]:
    """Return margins around the intercept, and for each output a step that float32 adds exactly."""
    intercept = case.train(0).intercept.astype(np.float64)
    steps = 2.0 ** np.floor(np.log2(np.maximum(16, np.abs(intercept))) - 12)
    noise = np.random.default_rng(0).integers(-256, 256, (targets.num_rows, len(intercept)))
    return ((np.round(intercept / steps) + spread * noise) * steps).astype(np.float32), steps


def _differences(
    case: Case, function: Callable[[Array, Targets, tuple[int, ...]], float]
) -> Iterator[tuple[int, tuple[float, float], float, float]]:
    """Yield each margin's row and derivatives, and a function's two one-sided slopes, in order.

    A derivative lies between those even next to a corner. One margin moves at a time, since a
    row's loss may depend on other rows.
    """
    targets = case.data.subset(slice(_ROWS_TO_DIFFERENCE)).targets.unweighted()
    table, steps = _probe(case, case.data.targets)
    start = squeezed(table[: targets.num_rows]).astype(np.float64)
    gradient, hessian = case.components.objective.gradients(start.copy(), targets)
    if _is_full(hessian, start):
        hessian = np.diagonal(hessian, axis1=1, axis2=2).reshape(start.shape)
    for place in np.ndindex(start.shape):
        step, values = steps[place[1] if start.ndim == 2 else 0], []
        for shift in (-step, 0, step):
            moved = start.copy()
            moved[place] += shift
            values.append(function(moved, targets, place))
        low, high = np.sort(np.diff(values) / step)
        yield place[0], (float(gradient[place]), float(hessian[place])), low, high


def _pairs(case: Case, margin: Array, targets: Targets, threads: int = 1) -> Array:
    """Return the derivatives as a booster gets them, but (rows, outputs, 2)."""
    pairs = np.full((*margin.shape[::-1], 2), np.nan, np.float32)
    context = Context(threads=threads)
    write_pairs(case.components.objective, GradientRequest(margin, targets, pairs, context))
    return pairs.swapaxes(0, 1)
