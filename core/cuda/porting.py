"""Making device functions of the CPU's subroutines, so that both run one definition."""

from collections.abc import Callable, Mapping
from types import CellType, FunctionType
from typing import Any

from graftboost.core.compute import intrinsics
from graftboost.core.compute.fingerprint import _is_followed, _names_in


class Porter:
    """Copies functions, with all that they call replaced by copies that went through `wrap`.

    `substitutes` take the place of the CPU's intrinsics, whose code is LLVM's.
    """

    def __init__(self, wrap: Callable[[Any], Any], substitutes: Mapping[Any, Any]) -> None:
        self._wrap = wrap
        substitutes = {intrinsics.subtract_pair: _subtract_pair, **substitutes}
        self._substitutes = {id(original): other for original, other in substitutes.items()}
        self._ported: dict[FunctionType, Any] = {}

    def copy(self, function: Any) -> FunctionType:
        """Return a function that calls the ported forms of what this one calls."""
        names = {"__name__", *_names_in(function.__code__)} & function.__globals__.keys()
        scope = {name: self._port(function.__globals__[name]) for name in names}
        cells = tuple(
            CellType(self._port(cell.cell_contents)) for cell in function.__closure__ or ()
        )
        return FunctionType(function.__code__, scope, None, function.__defaults__, cells)

    def _port(self, value: Any) -> Any:
        value = self._substitutes.get(id(value), value)
        value = getattr(value, "py_func", value)  # One of the CPU's kernels
        if not isinstance(value, FunctionType) or not _is_followed(value.__module__):
            return value
        if value not in self._ported:
            self._ported[value] = self._wrap(self.copy(value))
        return self._ported[value]


def _subtract_pair(sums: Any, sum_index: int, pairs: Any, pair_index: int) -> None:
    sums[sum_index].gradient -= pairs[pair_index].gradient
    sums[sum_index].hessian -= pairs[pair_index].hessian
