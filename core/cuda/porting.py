"""Turns the CPU's subroutines into device functions, so that both run the same source."""

import dis
from collections.abc import Callable, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from graftboost.core.compute.fingerprint import is_outside_toolchain


class Porter:
    """Copies functions, with all that they call replaced by copies that went through `wrap`.

    `substitutes` replace the CPU's intrinsics, which emit LLVM IR and have no Python to copy.
    """

    def __init__(self, wrap: Callable[[Any], Any], substitutes: Mapping[Any, Any]) -> None:
        self._wrap = wrap
        self._substitutes = {id(original): other for original, other in substitutes.items()}
        self._ported: dict[FunctionType, Any] = {}

    def copy(self, function: Any) -> FunctionType:
        """Return a function that calls the ported forms of what this one calls."""
        code, cells = function.__code__, function.__closure__ or ()
        loaded = {
            step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"
        }
        scope = self._port_all(function.__globals__, {"__name__", *loaded}, code)
        scope["__builtins__"] = function.__builtins__  # Warnings and NumPy's errors look for it.
        closure = tuple(CellType(self._port(cell.cell_contents, code)) for cell in cells)
        return FunctionType(code, scope, None, function.__defaults__, closure)

    def _port_all(self, scope: dict[str, Any], names: set[str], user: CodeType) -> dict[str, Any]:
        return {name: self._port(scope[name], user) for name in names & scope.keys()}

    def _port(self, value: Any, user: CodeType) -> Any:
        value = self._substitutes.get(id(value), value)
        value = getattr(value, "py_func", value)  # One of the CPU's kernels
        value = getattr(value, "on_gpu", value)
        if isinstance(value, ModuleType) and is_outside_toolchain(value.__name__):
            module = ModuleType(value.__name__)
            members = {name: getattr(value, name) for name in user.co_names if hasattr(value, name)}
            vars(module).update(self._port_all(members, set(members), user))
            return module
        if not isinstance(value, FunctionType) or not is_outside_toolchain(value.__module__):
            return value
        if value not in self._ported:
            self._ported[value] = self._wrap(self.copy(value))
        return self._ported[value]
