"""Survival losses with tied times, and far from the labels."""

import numpy as np
import pytest
from scipy import stats

from support import margins, table, train
from support.losses import build, fields_for, targets_of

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


def test_cox_margins_stay_bounded_over_many_rounds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    times = np.ceil(100 * rng.exponential(np.exp(-X[:, 0])))
    label = np.where(rng.random(300) < 0.35, times, -times)
    learner = train(X, label, 500, {"objective": "survival:cox", "eta": 1, "subsample": 0.3})
    assert np.isfinite(np.exp(margins(learner, X))).all()


def test_cox_depends_on_ratios_of_small_weights_alone():
    X, signal = table(rows=300)
    fields, params = fields_for("survival:cox", signal), {"objective": "survival:cox"}
    plain, light = (
        train(X, fields["label"], 5, params, weight=np.full(300, weight)) for weight in (1, 2**-20)
    )
    np.testing.assert_allclose(margins(light, X), margins(plain, X), atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 300, 1e9])
@pytest.mark.parametrize("noise", NOISES)
def test_aft_starts_at_the_likeliest_time(noise, unit):
    logs = NOISES[noise].rvs(size=300, random_state=0)
    bounds = dict.fromkeys(["label_lower_bound", "label_upper_bound"], unit * np.exp(logs))
    params = {"objective": "survival:aft", "aft_loss_distribution": noise}
    (intercept,) = train(np.zeros((300, 1)), None, 0, params, **bounds).intercept
    assert intercept == pytest.approx(np.log(unit) + NOISES[noise].fit(logs, fscale=1)[0], abs=1e-3)


@pytest.mark.parametrize("noise", NOISES)
def test_aft_outlives_times_that_are_all_censored(noise):
    bounds = {"label_lower_bound": np.full(50, 1e4), "label_upper_bound": np.full(50, np.inf)}
    params = {"objective": "survival:aft", "aft_loss_distribution": noise}
    (time,) = train(np.zeros((50, 1)), None, 100, params, **bounds).predict([[0]])
    assert 1e4 < time < 1e20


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
