"""Turning a gradient and a full matrix of curvature into the pairs that trees are grown on."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.numbers import require

# With a diagonal of 1, a smaller eigenvalue is float32's rounding of zero.
_LEAST_EIGENVALUE = 1e-6
_MOST_ASYMMETRY = 1e-3


def natural_pair(gradient: Array, matrix: Array) -> tuple[Array, Array]:
    """Return a (rows, outputs) gradient and hessian whose ratio is `inverse(matrix) @ gradient`.

    The hessian is 1 over the inverse's diagonal: how much a row tells of one output while the
    others are unknown. So a diagonal matrix gives the ordinary pair. Directions without curvature,
    such as a shift of all margins under softmax, get no step. Those with negative curvature are
    descended as if it were positive.
    """
    require(np.isfinite(gradient), gradient, "The gradient must be finite")
    require(np.isfinite(matrix), matrix, "The hessian must be finite")
    diagonal = np.abs(np.diagonal(matrix, axis1=1, axis2=2), dtype=np.float64)
    units = np.sqrt(np.where(diagonal > 0, diagonal, 1))  # Outputs may have very different scales.
    scaled = matrix / (units[:, :, None] * units[:, None, :])
    is_symmetric = np.isclose(scaled, scaled.swapaxes(1, 2), _MOST_ASYMMETRY, _MOST_ASYMMETRY)
    require(is_symmetric, matrix, "A full hessian must be symmetric")
    values, vectors = np.linalg.eigh(scaled)
    inverted = 1 / np.where(np.abs(values) > _LEAST_EIGENVALUE, np.abs(values), np.inf)
    inverse = (vectors * inverted[:, None, :]) @ vectors.swapaxes(1, 2)
    step = np.einsum("rij,rj->ri", inverse, gradient / units)
    variance = np.diagonal(inverse, axis1=1, axis2=2)
    has_curvature = (variance > 0) & (diagonal > 0)
    variance = np.where(has_curvature, variance, np.inf)
    return np.where(has_curvature, step * units / variance, gradient), diagonal / variance
