"""A hash of all the code and constants that a kernel reaches, as its key in the disk cache."""

import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# The code of these is not hashed: their versions are part of a cached kernel's file name.
_TOOLCHAIN = frozenset({"llvmlite", "numba", "numpy", *sys.stdlib_module_names})


def fingerprint(function: Callable[..., Any]) -> bytes:
    """Hash the loaded bytecode, not the files, which an upgrade may have replaced since import."""
    return hashlib.sha256("\n".join(_describe(function, set())).encode()).digest()


def fingerprint_modules(*names: str) -> bytes:
    """Hash the bytecode of whole modules, which in a zip file or a bundle have no source files."""
    specs: list[Any] = [importlib.util.find_spec(name) for name in names]
    codes = [spec.loader.get_code(spec.name) for spec in specs]
    return hashlib.sha256("\n".join(_describe(codes, set())).encode()).digest()


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    if type(value).__module__.startswith("numba."):  # A dispatcher or an intrinsic
        value = getattr(value, "__wrapped__", value)
    if isinstance(value, FunctionType | type):
        yield f"{value.__module__}.{value.__qualname__} {getattr(value, '_fields', '')}"
        if isinstance(value, FunctionType) and is_outside_toolchain(value.__module__):
            yield from _describe_function(value, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names} {value.co_exceptiontable.hex()}"
        yield from _describe(value.co_consts, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, tuple | list):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, seen)
    else:
        yield repr(sorted(value, key=repr) if isinstance(value, frozenset) else value)


def _describe_function(function: FunctionType, seen: set[int]) -> Iterator[str]:
    if id(function) in seen:
        return
    seen.add(id(function))
    names = sorted(set(names_in(function.__code__)))
    reached = [function.__globals__[name] for name in names if name in function.__globals__]
    reached += [cell.cell_contents for cell in function.__closure__ or ()]
    reached.append(getattr(function, "on_gpu", None))
    for value in reached:  # A worklist, to which every possible `module.name` is appended.
        if isinstance(value, ModuleType) and is_outside_toolchain(value.__name__):
            members = [vars(value)[name] for name in names if name in vars(value)]
            reached += [member for member in members if all(member is not it for it in reached)]
    yield from _describe((function.__code__, function.__defaults__, reached), seen)


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the globals and attributes that code, or code nested in it, may look up."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def is_outside_toolchain(module: str | None) -> bool:
    """Whether a module is ours or a user's, and not part of Python, NumPy or numba."""
    return (module or "").partition(".")[0] not in _TOOLCHAIN
