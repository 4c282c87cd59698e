"""Losses of one margin and one label at a time."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.compute.jit import inlined, kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.context import Context
from graftboost.core.contracts.objective import DirectObjective
from graftboost.core.data.targets import Targets

Constants = tuple[float, ...]
Derivatives = Callable[[float, float, Constants], tuple[float, float]]

ROWS_PER_THREAD = 50_000

_NO_WEIGHTS = read_only(np.empty(0, np.float32))


def over_rows(
    derivatives: Derivatives,
) -> "staticmethod[..., None]":
    """Compile `(margin, label, constants) -> (gradient, hessian)` into a weighted loop."""
    inlined(derivatives)

    def loop(
        margin: Array, label: Array, weight: Array, constants: Constants, pairs: Array
    ) -> None:
        is_weighted = len(weight) > 0
        for row in range(len(margin)):
            gradient, hessian = derivatives(
                np.float64(margin[row]), np.float64(label[row]), constants
            )
            scale = np.float64(weight[row]) if is_weighted else 1.0
            pairs[2 * row] = gradient * scale
            pairs[2 * row + 1] = hessian * scale

    # The disk cache tells kernels apart by name.
    loop.__qualname__ = f"{derivatives.__module__}.{derivatives.__qualname__}"
    return staticmethod(kernel(loop))


def weights_of(targets: Targets) -> Array:
    """Return the weights as kernels take them: empty if there are none."""
    return _NO_WEIGHTS if targets.weight is None else targets.weight


class ElementwiseObjective(DirectObjective):
    """One output for each label column. A subclass sets `loop = over_rows(its_derivatives)`."""

    loop: ClassVar[Any]

    def constants(self) -> Constants:
        """Return the parameters that the derivatives take."""
        return ()

    def write_gradients(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> None:
        label, weight = targets.label.reshape(margin.shape), weights_of(targets)
        loop, constants = type(self).loop, tuple(map(float, self.constants()))

        def write(start: int, stop: int) -> None:
            for output in range(len(pairs)):
                loop(
                    np.ascontiguousarray(margin[start:stop, output]),
                    read_only(np.ascontiguousarray(label[start:stop, output])),
                    weight[start:stop],
                    constants,
                    pairs[output, start:stop].reshape(-1),  # Flat, so that the loop vectorises.
                )

        map_ranges(context.threads, write, len(margin), ROWS_PER_THREAD // len(pairs))
