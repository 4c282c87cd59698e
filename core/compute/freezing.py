"""Compiling a plugin's functions, which may change while the process runs, as in a notebook.

numba reads a function's globals once, when it first compiles it, and never looks again. So here it
is given a *frozen* copy, with copies of all the functions and constants that it reaches. When any
of the originals has changed, a new copy is made, and that is compiled or loaded from the disk.
"""

import functools
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from graftboost.core.compute import jit
from graftboost.core.compute.fingerprint import fingerprint, is_outside_toolchain, names_in
from graftboost.core.compute.jit import Function

_copies: dict[bytes, Any] = {}  # By fingerprint, so that equal code is compiled once


def frozen(function: Function) -> Function:
    """Return a copy of a plain `function` for compiled code to call, with all that it uses as now.

    The result is the same object until the function, or a function or constant that it uses,
    changes. So it can be the key of a cache of kernels that are specialised on it.
    """
    return cast(Function, _watcher_of(getattr(function, "py_func", function)).current())


def kernel(function: Function) -> Function:
    """Compile a `function` that Python calls. It releases the GIL, and is cached on disk.

    Each closure has its own entry on disk. A helper without a decorator is inlined.
    """
    if not _is_ours(function.__module__):
        return cast(Function, _PluginKernel(function))
    if function.__closure__:
        _name_by_content(function)
    return jit.kernel(function)


def subroutine(function: Function) -> Function:
    """Mark a `function` that only compiled code calls, and that is too large to be inlined."""
    vars(function)["is_subroutine"] = True
    return jit.subroutine(function)


def compiled_now(function: Any) -> Any:
    """Return the numba dispatcher that a call of a kernel would run now."""
    return _kernel_of(frozen(function)) if isinstance(function, _PluginKernel) else function


class _PluginKernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function  # As numba's dispatchers have it

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return compiled_now(self)(*arguments, **options)

    def __reduce__(self) -> Any:
        return kernel, (self.py_func,)


@functools.cache
def _kernel_of(copy: FunctionType) -> Any:
    own = FunctionType(copy.__code__, copy.__globals__, None, copy.__defaults__, copy.__closure__)
    _name_by_content(own)
    return jit.kernel(own)


def _name_by_content(function: Any) -> None:
    """The disk cache and the linker tell kernels apart by name, which variants of one share."""
    name = function.__qualname__.replace("<", "").replace(">", "")  # For a file's name on Windows
    function.__qualname__ = f"{name}_{fingerprint(function).hex()[:16]}"


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "graftboost"


def _may_change(module: str | None) -> bool:
    return is_outside_toolchain(module) and not _is_ours(module)


class _Watcher:
    """Keeps the frozen copy of one function up to date."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self._latest: tuple[Any, list[Callable[[], bool]]] = (None, [lambda: False])

    def current(self) -> Any:
        if not all(is_unchanged() for is_unchanged in self._latest[1]):
            copier = _Copier()
            copy = copier.copy(self._function)
            self._latest = _copies.setdefault(fingerprint(copy), copy), copier.checks
        return self._latest[0]


_watcher_of = functools.lru_cache(256)(_Watcher)


class _Copier:
    """Copies a function and what it reaches. `checks` are true while the originals are the same."""

    def __init__(self) -> None:
        self.checks: list[Callable[[], bool]] = []
        self._copies: dict[object, Any] = {}

    def copy(self, function: FunctionType) -> Any:
        if function in self._copies:
            return self._copies[function]
        code, cells = function.__code__, function.__closure__ or ()
        self.checks.append(lambda: function.__code__ is code)  # IPython's autoreload replaces it.
        scope, own_cells = {"__name__": function.__module__}, tuple(CellType() for _ in cells)
        copy = self._copies[function] = FunctionType(code, scope, None, None, own_cells)
        names = set(names_in(code))
        scope.update(self._members(function.__globals__, names))
        copy.__defaults__ = self._watch(lambda: function.__defaults__, names)
        for own, cell in zip(own_cells, cells, strict=True):
            own.cell_contents = self._watch(
                functools.partial(getattr, cell, "cell_contents"), names
            )
        if hasattr(function, "on_gpu"):
            jit.on_gpu(function.on_gpu)(copy)
        return (subroutine if hasattr(function, "is_subroutine") else jit.inlined)(copy)

    def _members(self, scope: dict[str, Any], names: set[str]) -> dict[str, Any]:
        found = {name: self._watch(functools.partial(scope.get, name), names) for name in names}
        return {name: value for name, value in found.items() if name in scope}

    def _watch(self, read: Callable[[], Any], names: set[str]) -> Any:
        value = read()
        self.checks.append(lambda: read() is value)
        return self._value(value, names)

    def _value(self, value: Any, names: set[str]) -> Any:
        """`names` are those that the code which reaches the value may look up in a module."""
        if isinstance(value, np.ndarray):
            content = value.tobytes()
            self.checks.append(lambda: value.tobytes() == content)
            return value.copy()
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(self._value(item, names) for item in value)
        if isinstance(value, ModuleType) and _may_change(value.__name__):
            key = (value, frozenset(names))
            if key not in self._copies:  # Modules may refer to each other.
                self._copies[key] = ModuleType(value.__name__)
                vars(self._copies[key]).update(self._members(vars(value), names))
            return self._copies[key]
        function = getattr(value, "py_func", value)
        if isinstance(function, FunctionType) and _may_change(function.__module__):
            return self.copy(function)
        return value
