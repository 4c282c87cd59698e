"""Turning a formula's exact derivatives into safe steps, and finding its intercept.

With `fisher`, a row's curvature is the mean of its information and its hessian, or the information
alone for outputs that the matrix couples; an outlier's are not coupled. An output that is not a
plain location steps by at most 2 before `eta`, and stops 20 from its intercept. No leaf is
refitted.

Without it, each round chooses, for each output, how to use the curvature:

- If up to a quarter of the rows have a hessian of at most 1/16 of their gradient, as under log
  loss, trees are grown on the exact derivatives. A hessian is raised to 1/64 of the gradient; one
  that is not positive, to the gradient or the mean hessian. Leaves are Newton steps, and those
  beyond 4 are refitted.
- If more have, as under absolute error, trees are grown on gradients scaled to the rows' typical
  distance from their minima, with hessians of 1. All leaves are refitted.

Those sizes are for a typical step of 1. If twice the mean absolute gradient over the mean hessian,
at the intercept, is less than 1, that is the typical step, and the sizes scale with it. A positive
hessian that depends on no margin is used as it is, but if its mean is below 1/16, both derivatives
are scaled to make that 1. Refitting, by the updater `refit`, searches the loss of a leaf's sampled
rows, under the grower's `eta`, `lambda`, `alpha`, `max_delta_step` and monotone constraints; a
round that does so takes several times as long. The linear booster and linear leaves take the same
gradients without a search.
"""

from collections.abc import Callable

import attrs
import numpy as np

from graftboost import DataError
from graftboost.extend import Array, Slopes, descend
from graftboost.kernels import Constants, DeviceArray
from graftboost.objectives.formula.kernels import (
    BAD_HESSIAN,
    EXACT,
    FLAT,
    NOT_FINITE,
    WITH_GRADIENT,
    HessianLimits,
    Rows,
)
from graftboost.objectives.formula.scales import TypicalScale

# Steps are in multiples of the output's `TypicalScale.step`.
# A round gives up Newton's method if over a quarter of the rows would step further than 16. That is
# well above a calibrated log loss's share of 1/16, and 1/7 for the log scale of a normal.
# Hessians are raised until no step exceeds 64, or `min_child_weight` would never let a few such
# rows be split off. Leaves that step further than 4 are refitted by a line search.
_FLAT_STEP, _LONGEST_STEP, _LONGEST_SAFE_STEP, _MOST_FLAT = 16, 64, 4, 0.25
# Bisecting by these factors finds a distance between 2**-64 and 2**64 to within √2.
_FACTORS = tuple(2.0 ** (2.0**order) for order in range(5, -2, -1))
_FARTHEST = 2.0**63
_MOST_SWEEPS, _MOST_TRIALS, _TOLERANCE = 30, 100, 1e-7
# A loss has levelled off where the rows' slopes have fallen to this share of those at zero, and
# could change the loss by only the second share.
_FADED_SLOPE, _NEGLIGIBLE_GAIN = 1e-2, 1e-3


class NoMinimum(DataError):
    """No constant margin is best."""


def write_guarded(
    rows: Rows, output: int, pairs: Array, is_newton: bool | None, typical: TypicalScale
) -> Slopes | None:
    """Fill an output's (rows, 2) `pairs`. Return its slopes, unless Newton steps will do.

    `is_newton` forces the choice. Without Newton's method, each row's hessian is 1, and the
    gradients are scaled to the rows' typical distance from their own minima. A booster that refits
    nothing then still takes steps of the right size, whatever the labels' scale.
    """
    is_trusted = rows.formula.has_fixed_curvature[output] or is_newton
    counts = rows.write_pairs(output, pairs, EXACT if is_trusted else _limits(typical))
    if (takes_newton_steps := is_newton) is None:
        takes_newton_steps = counts[FLAT] <= _MOST_FLAT * counts[WITH_GRADIENT]
    if isinstance(pairs, DeviceArray) and (
        counts[NOT_FINITE] or counts[BAD_HESSIAN] or typical.factor != 1 or not takes_newton_steps
    ):  # Only plain Newton steps are computed on a GPU.
        host_pairs = np.empty(pairs.shape, np.float32)
        found = write_guarded(rows.on_host(), output, host_pairs, is_newton, typical)
        pairs[:] = host_pairs
        return found
    gradient, hessian = pairs[:, 0], pairs[:, 1]
    if counts[NOT_FINITE]:
        _require_finite(rows, gradient, "gradient")
    if takes_newton_steps:
        if counts[BAD_HESSIAN]:
            _replace_bad_hessians(rows, gradient / np.float32(typical.step), hessian)
        if typical.factor != 1:
            pairs *= np.float32(typical.factor)
        at = _slopes_from(rows, output, 1)
        return None if is_trusted else Slopes(at, hessian, _LONGEST_SAFE_STEP * typical.step)
    slopes = rows.slopes(output, np.zeros(len(pairs)))
    size = rows.targets.mean(np.abs(slopes))
    scale = float(_typical_distance(rows, output, slopes) / size if size else 1)
    hessian[:] = 1 if rows.targets.weight is None else rows.targets.weight
    gradient[:] = slopes * np.float64(scale) * hessian
    return Slopes(_slopes_from(rows, output, scale), None)


def write_scoring_steps(rows: Rows, output: int, pairs: Array, settings: Constants) -> None:
    """Fill an output's (rows, 2) `pairs` for a formula that has a Fisher matrix."""
    if rows.write_scoring_steps(output, pairs, settings)[NOT_FINITE]:
        _require_finite(rows, np.asarray(pairs)[:, 0], "natural gradient")


def _require_finite(rows: Rows, values: Array, name: str) -> None:
    rule = f"The {name} must be finite and fit in float32"
    rows.targets.require(np.isfinite(values), values, rule)


def _limits(typical: TypicalScale) -> HessianLimits:
    return HessianLimits(
        flat=1 / (_FLAT_STEP * typical.step), least=1 / (_LONGEST_STEP * typical.step)
    )


def _slopes_from(rows: Rows, output: int, scale: float) -> Callable[[Array], Array]:
    def at(shifts: Array) -> Array:
        with np.errstate(over="ignore"):
            return (rows.on_host().slopes(output, shifts) * np.float64(scale)).astype(np.float32)

    return at


def _replace_bad_hessians(rows: Rows, gradient: Array, hessian: Array) -> None:
    """Give rows without a usable hessian the mean one, or enough to keep their step within 1."""
    targets = rows.targets
    lacking = np.flatnonzero(~((hessian > 0) & (hessian < np.inf)))
    hessian[lacking] = 0
    mean_hessian = targets.unweighted().mean(hessian)
    if targets.weight is not None:
        mean_hessian = (
            mean_hessian / targets.unweighted().mean(targets.weight) * targets.weight[lacking]
        )
    hessian[lacking] = np.maximum(np.abs(gradient[lacking]), mean_hessian)


def _typical_distance(rows: Rows, output: int, slopes: Array) -> float:
    """Return how far rows must move for their slopes to halve: a mean that outliers barely move."""
    uphill, half, distance = np.sign(slopes), np.abs(slopes) / 2, np.ones(len(slopes))
    for factor in _FACTORS:
        with np.errstate(invalid="ignore"):
            is_short = rows.slopes(output, -uphill * distance) * uphill > half
        distance *= np.where(is_short, factor, 1 / factor)
    distance[(distance > _FARTHEST) | (slopes == 0)] = 0
    return float(rows.targets.mean(np.sqrt(distance)) ** 2) or 1.0


def best_constant(rows: Rows) -> Array:
    """Minimise the loss over one output at a time. `rows.margin` is zeros, and is overwritten.

    Where the minimum is at infinity, this stops when the loss has levelled off. Further out, the
    derivatives would be rounding noise, and no rows could ever be brought back.
    """
    margin, targets = rows.margin, rows.targets

    def mean_loss(output: int, step: float) -> float:
        moved = margin + step * (np.arange(margin.shape[1]) == output)
        losses = attrs.evolve(rows, margin=moved.astype(margin.dtype)).losses()
        return float(targets.mean(np.abs(losses)))

    @np.errstate(all="ignore")
    def best_step(output: int) -> float:
        start = float(margin[0, output])
        at_zero = targets.mean(np.abs(rows.slopes(output, np.full(len(margin), -start))))

        def total(step: Array) -> Array:
            slopes, place = rows.slopes(output, np.full(len(margin), step[0])), start + step[0]
            if not step.any():
                rule = "The loss must take each label, with a gradient that is finite at any margin"
                targets.require(np.isfinite(slopes), slopes, rule)
            mean, size = targets.mean(slopes).reshape(1), targets.mean(np.abs(slopes))
            has_levelled_off = (
                abs(place) > max(abs(start), 1)
                and size < _FADED_SLOPE * at_zero
                and size * abs(place) < _NEGLIGIBLE_GAIN * mean_loss(output, step[0])
            )
            return np.where(np.isfinite(mean) & (not has_levelled_off), mean, np.nan)

        (step,) = descend(total, np.ones(1), _TOLERANCE, _MOST_TRIALS)
        if not abs(step) < np.finfo(np.float32).max:
            raise NoMinimum("The loss falls without end, so no intercept is best. Set base_score.")
        return float(step)

    # A search gives the digits of float32. For float64, further ones start where it ended.
    is_wide = margin.dtype == np.float64
    tolerance = _TOLERANCE**2 if is_wide else _TOLERANCE
    for _ in range(_MOST_SWEEPS if margin.shape[1] > 1 or is_wide else 1):
        before = margin[0].copy()
        for output in range(margin.shape[1]):
            margin[:, output] += best_step(output)
        if np.allclose(margin[0], before, rtol=10 * tolerance, atol=_TOLERANCE):
            break
    return np.array(margin[0])
