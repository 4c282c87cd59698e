"""The decorators that compile functions with numba.

A *kernel* is called from Python; a *subroutine* only from compiled code. Neither may allocate
arrays, so that numba's reference counting can be off: its atomic updates make threads contend for
every array that they share.

There are two ways to compile, with the same results. `numba_patches` replaces private parts of
numba, to compile faster and keep kernels on disk. Stock numba, through its public API, is used
instead on an untested version, if the patches fail to load, or under GRAFTBOOST_STOCK_NUMBA=1.
"""

import functools
import logging
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from graftboost.core.compute import TESTED_NUMBA
from graftboost.plugins.errors import GraftboostError

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for indices. A signed index costs a check for negative values, so hot loops use unsigned
# ones. Take care: in numba, as in NumPy, a signed plus an unsigned 64-bit integer is a float.
unsigned: Callable[[Any], Any] = np.uint64
signed: Callable[[Any], Any] = np.int64


def _load_patches() -> Any:
    """Return the module `numba_patches`, or None if stock numba is to compile."""
    if os.environ.get("GRAFTBOOST_STOCK_NUMBA", "0") not in ("", "0") or numba.config.DISABLE_JIT:
        return None
    problem = "this version is untested"
    if ".".join(numba.__version__.split(".")[:2]) in TESTED_NUMBA:
        try:
            from graftboost.core.compute import numba_patches

            numba_patches.install()
            return numba_patches
        except Exception as error:
            problem = repr(error)
    logging.getLogger("graftboost").warning(
        f"graftboost cannot use its faster compiler with numba {numba.__version__} ({problem}). "
        "Results are the same, but every process compiles again, slowly. "
        f"Install numba {TESTED_NUMBA[-1]} to avoid that."
    )
    return None


_patches = _load_patches()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refusing(function))
    # Stock numba's `cache=True` is not used, since it can run stale code: see `cache.py`.
    jit = _patches.jit_kernel if _patches else numba.njit
    return cast(Function, jit(function, nogil=True, error_model="numpy"))


def disk_cache_of(compiled: Any) -> Any:
    """Return a kernel's `KernelCache`, or None if kernels are not kept on disk."""
    return _patches and _patches.cache_of(compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls. That is quicker to build than a kernel."""
    return _register_subroutine(function, "noinline")


def bookkeeping(function: Function) -> Function:
    """Like `subroutine`, for code that is not hot: its loops are not unrolled or vectorised."""
    return _register_subroutine(function, "noinline", "optsize")


def inlined(function: Function) -> Function:
    """Like `subroutine`, but always inline the `function`: for loop bodies and constants."""
    return _register_subroutine(function, "alwaysinline")


def on_gpu(substitute: Callable[..., Any]) -> Callable[[Function], Function]:
    """Name what a GPU runs in place of a subroutine, such as one that uses the CPU's SIMD."""

    def mark(function: Function) -> Function:
        vars(function)["on_gpu"] = substitute
        return function

    return mark


def _refusing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that raises. Kernels use SIMD and atomics, so Python cannot run them."""

    @functools.wraps(function)
    def refuse(*_: Any, **__: Any) -> None:
        raise GraftboostError(
            "graftboost needs numba to compile its kernels, and NUMBA_DISABLE_JIT forbids that. "
            "Unset it, or set it to 0."
        )

    return refuse


def _register_subroutine(function: Function, *llvm_attributes: str) -> Function:
    if _patches:
        options = _patches.subroutine_options(llvm_attributes)
    else:
        options = {"forceinline": "alwaysinline" in llvm_attributes}
    register_jitable(error_model="numpy", **options)(function)
    return function
