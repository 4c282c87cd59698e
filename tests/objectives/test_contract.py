"""What every registered objective must satisfy."""

import numpy as np
import pytest
from scipy import special, stats

import graftboost as gb
from graftboost import testing
from graftboost.core.base.context import Context
from graftboost.extend import GradientRequest
from support import table
from support.losses import (
    build,
    fields_for,
    is_ranking,
    params_for,
    targets_of,
    weights_for,
)

# Links do not train, and distributions have test_distributions.py.
NAMES = [it for it in gb.registry.objectives.names() if not it.startswith(("link:", "dist:"))]
NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def logistic_loss(m, y, **_):
    return np.logaddexp(0, m) - y * m


def softmax_loss(m, y, **_):
    return special.logsumexp(m, axis=1) - m[np.arange(len(y)), y.astype(int)]


def typical(start, y):
    return np.sqrt(np.abs(start - y)).mean(axis=0) ** 2


def absolute_loss(m, y, start, **_):
    return typical(start, y) * np.hypot(typical(start, y), m - y)


def quantile_loss(m, y, start, own, **_):
    size, r = typical(start, y[:, None]), m - y[:, None]
    corner = 0.04 * size * np.logaddexp(r / (0.04 * size), -r / (0.04 * size))
    return size / 2 * (corner + (1 - 2 * np.array(own.quantile_alpha)) * r)


def expectile_loss(m, y, own, **_):
    r = np.column_stack([m[:, 0], np.log1p(np.exp(m[:, 1:])) + 1e-6]).cumsum(axis=1) - y[:, None]
    return np.abs(np.array(own.expectile_alpha) - (r > 0)) * r**2 / 2


def tweedie_loss(m, y, own, **_):
    p, mean = own.tweedie_variance_power, np.exp(m)
    return mean ** (2 - p) / (2 - p) - y * mean ** (1 - p) / (1 - p)


def cox_loss(m, y, **_):
    at_risk = np.abs(y) >= np.abs(y)[:, None]
    return (np.log(at_risk @ np.exp(m)) - m) * (y > 0)


def aft_loss(m, own, targets, **_):
    noise = NOISES[own.aft_loss_distribution]
    with np.errstate(all="ignore"):
        low, high = (
            (np.log(bound, dtype=float) - m) / own.aft_loss_distribution_scale
            for bound in targets.bounds()
        )
        return -np.log(np.where(low == high, noise.pdf(low), noise.cdf(high) - noise.cdf(low)))


LOSSES = {
    "reg:squarederror": lambda m, y, **_: (m - y) ** 2 / 2,
    "reg:linear": lambda m, y, **_: (m - y) ** 2 / 2,
    "reg:squaredlogerror": lambda m, y, **_: (np.log1p(m) - np.log1p(y)) ** 2 / 2,
    "reg:logistic": logistic_loss,
    "reg:pseudohubererror": lambda m, y, own, **_: (
        own.huber_slope**2 * np.hypot(1, (m - y) / own.huber_slope)
    ),
    "reg:absoluteerror": absolute_loss,
    "reg:quantileerror": quantile_loss,
    "reg:expectileerror": expectile_loss,
    "reg:gamma": lambda m, y, **_: -stats.gamma.logpdf(y, 1, scale=np.exp(m)),
    "reg:tweedie": tweedie_loss,
    "binary:logistic": logistic_loss,
    "binary:logitraw": logistic_loss,
    "binary:hinge": lambda m, y, **_: np.maximum(0, 1 - np.where(y, m, -m)),
    "count:poisson": lambda m, y, **_: -stats.poisson.logpmf(y, np.exp(m)),
    "survival:cox": cox_loss,
    "survival:aft": aft_loss,
    "multi:softmax": softmax_loss,
    "multi:softprob": softmax_loss,
    "multi:ova": lambda m, y, **_: logistic_loss(m, y[:, None] == np.arange(3)),
    "reg:huber": lambda m, y, **_: special.huber(1, m - y),
    "reg:fair": lambda m, y, **_: np.abs(m - y) - np.log1p(np.abs(m - y)),
    "reg:xentlambda": logistic_loss,
    "sqrt:squarederror": lambda m, y, **_: (m - np.sign(y) * np.sqrt(np.abs(y))) ** 2 / 2,
    "sqrt:fair": lambda m, y, **_: LOSSES["reg:fair"](m, np.sign(y) * np.sqrt(np.abs(y))),
}

# Hessians that are, by design, a multiple of the loss's curvature or an upper bound on it.
HESSIAN_FACTORS = {"count:poisson": np.exp(0.7), "multi:softmax": 2, "multi:softprob": 2}
BOUNDING = ["reg:absoluteerror", "reg:quantileerror", "binary:hinge"]
SKIPPED = {
    # The loss is smoothed over the round's residuals, so it moves with the margins.
    "reg:absoluteerror": ["gradient", "hessian"],
    "reg:quantileerror": ["gradient", "hessian"],
    **{
        name: ["gradient", "hessian"]
        for name in ("reg:mape", "sqrt:absoluteerror", "sqrt:quantileerror", "sqrt:mape")
    },
    "reg:xentlambda": ["weights"],  # They are exposures.
    "reg:expectileerror": ["hessian"],  # The curvature of the gaps' softplus is left out.
    # Their base_score is a margin.
    "binary:logitraw": ["link"],
    "multi:softmax": ["link"],
    "multi:softprob": ["link"],
    "multi:ova": ["link"],
}


def case(name, rows):
    """Return an objective, its targets' fields and a margin."""
    rng = np.random.default_rng(0)
    objective, fields = build(name), fields_for(name, rng.normal(size=rows))
    outputs = objective.num_outputs(targets_of(**fields))
    margin = rng.uniform(-0.7, 1.4, (rows, outputs)).astype(np.float32)
    return objective, fields, margin


def pairs_of(objective, margin, targets, threads=1):
    pairs = np.full((*margin.shape[::-1], 2), np.nan, np.float32)
    objective.write_pairs(GradientRequest(margin, targets, pairs, Context(threads=threads)))
    return pairs


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *[(name, {}) for name in NAMES],
        ("reg:pseudohubererror", {"huber_slope": 0.6}),
        ("reg:tweedie", {"tweedie_variance_power": 1.2}),
        *[
            ("survival:aft", {"aft_loss_distribution": noise, "aft_loss_distribution_scale": 1.3})
            for noise in NOISES
        ],
    ],
    ids=str,
)
def test_the_public_checks(name, more):
    X, signal = table(rows=600)
    objective, fields = build(name, **more), fields_for(name, signal)
    if name == "survival:cox":
        fields["label"] = np.sign(fields["label"]) * np.ceil(2 * np.abs(fields["label"]))  # Ties.

    def loss(margin, targets):
        label = targets.label.astype(float) if "label" in fields else None
        return LOSSES[name](margin, y=label, own=objective, targets=targets)

    testing.check_objective(
        params_for(name, max_depth=3, **more),
        gb.Dataset(X, **fields),
        loss=loss,
        bounding_hessian=name in [*BOUNDING, *HESSIAN_FACTORS, "reg:huber"],
        skip=["gradient", "hessian", "weights"] if is_ranking(name) else SKIPPED.get(name, ()),
    )


@pytest.mark.parametrize("name", [*BOUNDING, *HESSIAN_FACTORS, "reg:expectileerror"])
def test_derivatives_that_are_not_exact_are_as_designed(name):
    objective, fields, margin = case(name, rows=30)
    targets, start, step = targets_of(**fields), margin.squeeze().astype(float), 1e-4
    label = targets.label.astype(float) if "label" in fields else None

    def total(place, shift):
        moved = start.copy()
        moved[place] += shift
        return LOSSES[name](moved, y=label, start=start, own=objective, targets=targets).sum()

    places = list(np.ndindex(start.shape))
    below, at, above = (
        np.reshape([total(place, shift) for place in places], start.shape)
        for shift in (-step, 0, step)
    )
    gradient, hessian = objective.gradients(start, targets)
    np.testing.assert_allclose(gradient, (above - below) / (2 * step), rtol=1e-4, atol=1e-5)
    curvature = (above - 2 * at + below) / step**2 * HESSIAN_FACTORS.get(name, 1)
    if name == "reg:expectileerror":  # The curvature of the gaps' softplus is left out.
        curvature[:, 1:] -= gradient[:, 1:] * special.expit(-start[:, 1:])
    if name in BOUNDING:
        assert (hessian >= curvature - 1e-4).all()
    else:
        np.testing.assert_allclose(hessian, np.maximum(curvature, 0), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_any_thread_count_gives_the_same_bits(name):
    objective, fields, margin = case(name, rows=200_000)
    targets = targets_of(**fields, weight=weights_for(fields))
    alone = pairs_of(objective, margin, targets)
    assert np.isfinite(alone).all()
    for threads in (2, 5):
        assert np.array_equal(pairs_of(objective, margin, targets, threads), alone)
