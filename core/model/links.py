"""Naming an objective's link by what it computes, so that a plugin's loss can be exported too."""

from collections.abc import Callable

import numpy as np

from graftboost.core.base.arrays import Array


def _softmax(margin: Array) -> Array:
    return np.asarray(np.exp(margin - np.logaddexp.reduce(margin, axis=1, keepdims=True)))


def _expectiles(margin: Array) -> Array:
    """The first margin is the lowest, and each other gives the gap to the next."""
    gaps = 1e-6 + np.logaddexp(0, margin[:, 1:])
    return np.column_stack([margin[:, 0], gaps]).cumsum(axis=1)


def _zero_inflated_mean(margin: Array) -> Array:
    """It is NaN where rounding decides how much of 1 - sigmoid is left."""
    log_rate, logit = margin[:, :1], margin[:, 1:2]
    return np.where(logit < 15, np.exp(log_rate - np.logaddexp(0, logit)), np.nan)


# Each maps a (rows, outputs) margin to predictions. NaN agrees with anything.
_LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda margin: margin,
    "sigmoid": lambda margin: np.exp(-np.logaddexp(0, -margin)),
    "exp": np.exp,
    "softmax": _softmax,
    "argmax": lambda margin: margin.argmax(axis=1, keepdims=True),
    "step": lambda margin: margin > 0,
    "softplus": lambda margin: np.logaddexp(0, margin),
    "signed square": lambda margin: margin * np.abs(margin),
    "sort": lambda margin: np.sort(margin, axis=1),
    "sorted signed square": lambda margin: np.sort(margin * np.abs(margin), axis=1),
    "normalised sigmoid": lambda margin: _softmax(-np.logaddexp(0, -margin)),
    "expectiles": _expectiles,
    # The means of distributions, whose parameters are the outputs
    "first": lambda margin: margin[:, :1],
    "exp of first": lambda margin: np.exp(margin[:, :1]),
    "lognormal mean": lambda margin: np.exp(margin[:, :1] + np.exp(2 * margin[:, 1:2]) / 2),
    "zero-inflated mean": _zero_inflated_mean,
}


def name_of_link(
    predict: Callable[[Array], Array], outputs: int, clipped: bool = False
) -> str | None:
    """Return the link that agrees with `predict` on margins of all sizes, if there is one.

    `clipped` says that `predict` clips the link's values to [0, 1].
    """
    sizes = np.concatenate([np.logspace(-6, 30, 37), np.arange(0, 80, 0.7)])
    values = np.concatenate([sizes, -sizes]).astype(np.float32)
    margin = np.random.default_rng(0).permuted(np.tile(values, (outputs, 1)), axis=1).T
    with np.errstate(all="ignore"):
        found = np.reshape(predict(margin[:, 0].copy() if outputs == 1 else margin.copy()), -1)
        for name, link in _LINKS.items():
            expected = link(margin.astype(np.float64)).ravel()
            expected = expected.clip(0, 1) if clipped else expected
            fits_float32 = np.abs(expected) < 1e38
            if expected.shape == found.shape and (
                np.isclose(found, expected, rtol=2e-5, atol=2e-7)[fits_float32].all()
            ):
                return name
    return None
