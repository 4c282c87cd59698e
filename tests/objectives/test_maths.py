"""The portable functions agree with the system's."""

import numba
import numpy as np
import pytest
from scipy import special

from graftboost import kernels
from graftboost.objectives.distributions import mills_ratio

SIZES = np.geomspace(1e-12, 600, 2000)
SIGNED = np.concatenate([-SIZES, [0], SIZES])


@pytest.mark.parametrize(
    ("function", "reference", "values", "tolerance"),
    [
        (kernels.log, np.log, np.append(np.geomspace(1e-300, 1e300, 2001), 1 + SIZES), 1e-15),
        (kernels.expm1, np.expm1, SIGNED, 1e-10),
        (kernels.tanh, np.tanh, SIGNED, 1e-10),
        (kernels.softplus, lambda x: np.logaddexp(0, x), SIGNED, 1e-10),
        (
            mills_ratio,
            lambda z: special.erfcx(z / np.sqrt(2)) * np.sqrt(np.pi / 2),
            np.append(0, SIZES * 1e3),
            1e-13,
        ),
    ],
    ids=["log", "expm1", "tanh", "softplus", "mills_ratio"],
)
def test_relative_error(function, reference, values, tolerance):
    compiled = numba.njit(function)
    np.testing.assert_allclose([compiled(x) for x in values], reference(values), rtol=tolerance)
