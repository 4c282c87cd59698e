"""Everything that needs private parts of numba-cuda 0.30, or works around it."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.cuda import compiler, dispatcher
from numba.cuda.descriptor import cuda_target

Capability = tuple[int, int]


def compile_without_fma(
    function: Callable[..., None], signature: tuple[Any, ...], capability: Capability, threads: int
) -> Any:
    """Compile a kernel to numba-cuda's code library, from which come PTX and machine code.

    `cuda.jit` always uses fused multiply-adds (FMA). They change the last bit of a gain, and so
    now and then a split.
    """
    # numba-cuda compiles device functions for the current GPU, which may be another GPU or none.
    target = SimpleNamespace(compute_capability=capability)
    with global_compiler_lock, _replaced(dispatcher, "get_current_device", lambda: target):
        # As it loads, it registers `np.row_stack`, which NumPy 2.5 has dropped.
        with _replaced(np, "row_stack", lambda arrays: np.vstack(arrays)):
            cuda_target.typing_context.refresh()
            cuda_target.target_context.refresh()
        library, _ = compiler._compile_pyfunc_with_fixup(
            function, signature, device=False, abi="numba", cc=capability, launch_bounds=threads
        )
    library._nvvm_options["fma"] = False
    return library


def entry_name(library: Any) -> str:
    """Return the name under which the driver finds a compiled kernel."""
    return str(library._entry_name)


@contextlib.contextmanager
def _replaced(module: object, name: str, value: object) -> Iterator[None]:
    """Set a module's attribute for the length of the block. It need not exist beforehand."""
    attributes = vars(module)
    original = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(original)
