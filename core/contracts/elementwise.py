"""The contract of a loss in which each gradient depends on one margin and one label."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from numba.core.errors import NumbaError

from graftboost.core.contracts.objective import (
    CompiledObjective,
    GradientLoop,
    GradientRequest,
    overrides_later,
)
from graftboost.core.contracts.placement import device_ready, shardwise
from graftboost.core.contracts.row_loops import Constants, elementwise_loop, run_elementwise
from graftboost.plugins.errors import PluginError


class ElementwiseObjective(CompiledObjective):
    """A loss whose `derivatives` are compiled into a loop over rows, for the CPU and the GPU."""

    # Whether `constants_by_output` gives the same in every round, so that compiled code can run
    # many rounds at once. A subclass that overrides that method must say so again.
    has_fixed_constants: ClassVar[bool] = True

    @staticmethod
    @abc.abstractmethod
    def derivatives(margin: float, label: float, constants: Constants) -> tuple[float, float]:
        """Return the gradient and the hessian of one unweighted `margin`, given its `label`.

        `constants` is what the method of that name returned.
        """

    def constants(self) -> Constants:
        """Return the numbers that `derivatives` takes."""
        return ()

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        """Return each output's constants, for a loss that fits them to the round's `request`."""
        return [self.constants()] * len(request.pairs)

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        constants = [tuple(map(float, own)) for own in self.constants_by_output(request)]
        if len(constants) != len(request.pairs):
            raise PluginError(
                f"It has {len(request.pairs)} outputs, but constants for {len(constants)}."
            )
        try:
            run_elementwise(type(self).derivatives, request, constants)
        except (NumbaError, TypeError) as error:
            raise PluginError(
                f"Its derivatives(margin, label, constants) cannot be compiled: {error}"
            ) from error

    def _gradient_loop(self, request: GradientRequest) -> GradientLoop | None:
        own, loop = type(self), {"gradients", "write_pairs", "constants_by_output"}
        if not self.has_fixed_constants or overrides_later(own, loop, {"has_fixed_constants"}):
            return None
        (constants,) = self.constants_by_output(request)
        return elementwise_loop(own.derivatives, request, tuple(map(float, constants)))

    def _gradient_methods(self) -> tuple[Callable[..., Any], ...]:
        return (*super()._gradient_methods(), self.constants_by_output)
