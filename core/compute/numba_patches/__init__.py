"""Everything that replaces private parts of numba. Only `jit.py` imports it, and can do without.

No patch changes a result, or what other libraries compile in the same process. `caching` keeps
kernels on disk, and `interrupts` lets Ctrl-C through while compiling. The others shorten compile
time; start reading at `pipelines`.
"""

import contextlib
import operator
import os
from collections.abc import Callable
from typing import Any

import numba
from numba.core import entrypoints
from numba.core.compiler_lock import global_compiler_lock

from graftboost.core.compute.numba_patches.caching import KernelCache
from graftboost.core.compute.numba_patches.interrupts import interruptible
from graftboost.core.compute.numba_patches.pipelines import KernelCompiler, subroutine_compiler

# `_nrt` is reference counting.
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}
# What the patches override or call in `numba.core`, beyond the names that they import.
_REQUIRED = (
    "base.BaseContext.get_function",
    "base.BaseContext.subtarget",
    "codegen.CPUCodegen._module_pass_manager",
    "codegen.JITCodeLibrary._get_module_for_linking",
    "codegen.JITCodeLibrary._optimize_final_module",
    "codegen.JITCodeLibrary._optimize_functions",
    "compiler.CompileResult._rebuild",
    "compiler.CompileResult._reduce",
    "compiler.Compiler.compile_extra",
    "dispatcher.Dispatcher._compile_for_args",
    "lowering.Lower._find_singly_assigned_variable",
    "lowering.Lower.lower_normal_function",
    "typed_passes.PreLowerStripPhis._strip_phi_nodes",
)


def install() -> None:
    """Raise if numba lacks a part that the patches need. Otherwise prepare it for compiling."""
    operator.attrgetter(*_REQUIRED)(numba.core)
    # numba loads its extensions once. One package's malformed metadata would make that raise in
    # our first compilation.
    with contextlib.suppress(Exception):
        entrypoints.init_all()
    if hasattr(os, "register_at_fork"):
        # A child forked while another thread compiles would inherit the lock, held for ever.
        os.register_at_fork(
            before=global_compiler_lock.acquire,
            after_in_parent=global_compiler_lock.release,
            after_in_child=global_compiler_lock.release,
        )


def jit_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit` with all the patches."""
    dispatcher = numba.njit(function, pipeline_class=KernelCompiler, **_OPTIONS, **options)
    dispatcher._cache = KernelCache(function)
    dispatcher._compile_for_args = interruptible(dispatcher._compile_for_args)
    return dispatcher


def cache_of(dispatcher: Any) -> KernelCache | None:
    return getattr(dispatcher, "_cache", None)


def subroutine_options(llvm_attributes: tuple[str, ...]) -> dict[str, Any]:
    """Return the options that make `register_jitable` compile with the patches."""
    return {"pipeline_class": subroutine_compiler(llvm_attributes), **_OPTIONS}
