"""Elementwise losses: each gradient depends on one margin and one label."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError
from graftboost.core.compute.jit import inlined
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.objective import DirectObjective, StepLimits
from graftboost.core.contracts.placement import device_ready, shardwise
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.targets import Targets
from graftboost.objectives.loops import (
    ROWS_PER_THREAD,
    Constants,
    column_of,
    labels_like,
    named_kernel,
    weights_for,
)

Derivatives = Callable[[float, float, Constants], tuple[float, float]]

# For margins that are log-odds. A rare class needs long steps, so there is no longest one.
LIMITS_OF_LOG_ODDS = StepLimits(trusted=8.0)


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

    return staticmethod(named_kernel(loop, f"{derivatives.__module__}.{derivatives.__qualname__}"))


def require_one_column(targets: Targets) -> None:
    """Raise unless each row has a single label."""
    if targets.num_columns != 1:
        raise DataError(
            f"Multi-target labels are not supported; their shape is {targets.label.shape}."
        )


class ElementwiseObjective(DirectObjective):
    """One output for each label column. A subclass sets `loop = over_rows(its_derivatives)`."""

    loop: ClassVar[Any]

    def constants(self) -> Constants:
        """Return the parameters that the derivatives take."""
        return ()

    def constants_by_output(
        self, margin: Array, targets: Targets, context: Context
    ) -> Sequence[Constants]:
        """Return each output's constants, for a loss that fits them to the round's residuals."""
        return [self.constants()] * margin.shape[1]

    @shardwise
    @device_ready
    def write_gradients(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> None:
        loop = type(self).loop
        label, weight = labels_like(margin, targets), weights_for(margin, targets)
        constants = [
            tuple(map(float, own)) for own in self.constants_by_output(margin, targets, context)
        ]
        if isinstance(margin, DeviceArray):
            from graftboost.objectives import device_loops

            device_loops.run_elementwise(loop, margin, label, weight, constants, pairs)
            return

        def write(start: int, stop: int) -> None:
            for output in range(len(pairs)):
                loop(
                    column_of(margin[start:stop], output),
                    column_of(label[start:stop], output),
                    weight[start:stop],
                    constants[output],
                    pairs[output, start:stop].reshape(-1),  # Flat, so that the loop vectorises.
                )

        map_ranges(context.threads, write, len(margin), ROWS_PER_THREAD // len(pairs))
