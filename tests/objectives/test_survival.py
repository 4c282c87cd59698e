"""Survival losses with tied times, and far from the labels."""

import numpy as np
import pytest
from scipy import stats

from support import train
from support.losses import build, targets_of

NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def aft_derivatives(noise, margin, lower, upper, scale=1.0):
    objective = build(
        "survival:aft", aft_loss_distribution=noise, aft_loss_distribution_scale=scale
    )
    targets = targets_of(
        label_lower_bound=np.full(len(margin), lower), label_upper_bound=np.full(len(margin), upper)
    )
    return np.array(objective.gradients(margin, targets))


def test_cox_learns_nothing_from_the_order_of_tied_rows():
    half, time = np.repeat([[0.0], [1.0]], 300, axis=0), np.tile([1.0, 2, -2, 3], 150)
    first, second = train(half, time, 30, {"objective": "survival:cox"}).predict(half[[0, -1]])
    assert first == pytest.approx(second)


def test_cox_depends_on_differences_of_margins_alone():
    targets, margin = targets_of(label=[1, -2, 2, 3, -4]), np.array([0.5, -1, 2, 0, 1])
    cox = build("survival:cox")
    np.testing.assert_array_equal(
        cox.gradients(margin + 1000, targets), cox.gradients(margin, targets)
    )


@pytest.mark.parametrize("noise", NOISES)
def test_aft_censored_gradients_are_exact_far_out(noise):
    margin, distribution = np.arange(-13.0, 14), NOISES[noise]
    density = distribution.logpdf(-margin)
    right = -np.exp(density - distribution.logsf(-margin))
    left = np.exp(density - distribution.logcdf(-margin))
    for expected, bounds in ((right, (1, np.inf)), (left, (0, 1)), (left, (-np.inf, 1))):
        gradient, _ = aft_derivatives(noise, margin, *bounds)
        np.testing.assert_allclose(gradient, expected.clip(-15, 15), rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("width", [1e-6, 9e-5, 2e-4])
@pytest.mark.parametrize("noise", NOISES)
def test_aft_narrow_intervals_act_as_exact_times(noise, width):
    margin = np.linspace(-12, 12, 97)
    np.testing.assert_allclose(
        aft_derivatives(noise, margin, 1, 1 + width),
        aft_derivatives(noise, margin, 1, 1),
        rtol=2e-4,
        atol=2e-4,
    )


@pytest.mark.parametrize("bounds", [(1, 1), (0.5, 2), (0, 1), (1, np.inf), (0, np.inf)])
@pytest.mark.parametrize("scale", [1e-3, 1, 50])
@pytest.mark.parametrize("noise", NOISES)
def test_aft_loss_is_convex_at_any_distance(noise, scale, bounds):
    sizes = np.geomspace(1e-3, 1e5, 300)
    gradient, hessian = aft_derivatives(noise, np.append(-sizes[::-1], sizes), *bounds, scale)
    assert (np.abs(gradient) <= 15).all()
    assert ((hessian > 0) & (hessian <= 15)).all()
    assert (np.diff(gradient) >= -1e-6).all()
