"""The contract of a loss in which each gradient depends on one margin and one label."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

from numba.core.errors import NumbaError

from graftboost.core.contracts.objective import CompiledObjective, GradientRequest
from graftboost.core.contracts.placement import device_ready, shardwise
from graftboost.core.contracts.row_loops import Constants, run_elementwise
from graftboost.plugins.errors import PluginError


class ElementwiseObjective(CompiledObjective):
    """A loss whose `derivatives` are compiled into a loop over rows, for the CPU and the GPU."""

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

    def _gradient_methods(self) -> tuple[Callable[..., Any], ...]:
        return (*super()._gradient_methods(), self.constants_by_output)
