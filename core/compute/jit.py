"""The decorators that compile functions.

Compiled code never allocates. That lets numba drop reference counting, whose atomic updates would
otherwise make threads fight over every array that they share.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import entrypoints
from numba.core.compiler_lock import global_compiler_lock

from graftboost.core.compute.cache import KernelCache
from graftboost.core.compute.compiling import interruptible
from graftboost.core.compute.numba_patches.pipelines import KernelCompiler, subroutine_compiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Indexing by a signed number costs a check for wrap-around. Mixing the two kinds gives a float.
unsigned: Callable[[Any], Any] = np.uint64
signed: Callable[[Any], Any] = np.int64

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher._compile_for_args = interruptible(dispatcher._compile_for_args)
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Compile a function for compiled callers only, which is much quicker to build."""
    return _for_compiled_callers(function, "noinline")


def bookkeeping(function: Function) -> Function:
    """Like `subroutine`, with loops left as written: for code that takes little of the time."""
    return _for_compiled_callers(function, "noinline", "optsize")


def inlined(function: Function) -> Function:
    """Like `subroutine`, but always inlined: for loop bodies, and for constant arguments."""
    return _for_compiled_callers(function, "alwaysinline")


def on_gpu(substitute: Callable[..., Any]) -> Callable[[Function], Function]:
    """Name what a GPU runs in place of a subroutine, such as one that uses the CPU's vectors."""

    def mark(function: Function) -> Function:
        vars(function)["on_gpu"] = substitute
        return function

    return mark


def _for_compiled_callers(function: Function, *attributes: str) -> Function:
    pipeline = subroutine_compiler(*attributes)
    numba.extending.register_jitable(pipeline_class=pipeline, **_OPTIONS)(function)
    return function


# numba looks for its own extensions once, and one package's malformed metadata would stop it.
with contextlib.suppress(Exception):
    entrypoints.init_all()

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit the lock, held for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
