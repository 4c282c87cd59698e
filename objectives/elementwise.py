"""Losses of one margin and one label at a time."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError
from graftboost.core.compute.jit import inlined, kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.objective import DirectObjective, StepLimits
from graftboost.core.contracts.placement import device_ready, shardwise
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.targets import Targets

Constants = tuple[float, ...]
Derivatives = Callable[[float, float, Constants], tuple[float, float]]

ROWS_PER_THREAD = 50_000
# For margins that are log-odds. A rare class rightly takes long steps, so none is ruled out.
LIMITS_OF_LOG_ODDS = StepLimits(trusted=8.0)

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


def labels_like(margin: Array, targets: Targets) -> Array:
    """Return a label for each of (rows, outputs) margins; a single column serves all outputs."""
    label = targets.label.reshape(len(margin), -1)
    return read_only(label) if label.shape == margin.shape else np.broadcast_to(label, margin.shape)


def column_of(table: Array, column: int) -> Array:
    """Return a column as kernels take it."""
    return read_only(np.ascontiguousarray(table[:, column]))


def require_one_column(targets: Targets) -> None:
    """Refuse several labels to a row."""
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
        loop, weight = type(self).loop, weights_of(targets)
        constants = [
            tuple(map(float, own)) for own in self.constants_by_output(margin, targets, context)
        ]
        if isinstance(margin, DeviceArray):
            from graftboost.objectives import device_loops

            device_loops.write_elementwise(loop, margin, targets, constants, pairs)
            return
        label = labels_like(margin, targets)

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
