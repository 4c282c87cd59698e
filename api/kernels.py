"""Compiling and running kernels as graftboost's own are. docs/plugins/kernels.md is the guide."""

import importlib
from typing import TYPE_CHECKING

from graftboost.core.base.arrays import as_floats, read_only
from graftboost.core.compute.draws import child_key, uniform
from graftboost.core.compute.exponential import exp, expm1, log, sigmoid, softplus, tanh
from graftboost.core.compute.freezing import frozen, kernel, subroutine
from graftboost.core.compute.jit import inlined, unsigned
from graftboost.core.compute.pool import allowed_threads, map_ranges
from graftboost.core.contracts.placement import device_ready
from graftboost.core.contracts.row_loops import Constants, kernel_input, mean_over_rows, run_by_rows
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.kernel import device_kernel

if TYPE_CHECKING:
    from graftboost.core.cuda.primitives import atomic_add as atomic_add
    from graftboost.core.cuda.primitives import grid_thread as grid_thread
    from graftboost.core.cuda.primitives import grid_threads as grid_threads

__all__ = [
    "Constants",
    "DeviceArray",
    "allowed_threads",
    "as_floats",
    "child_key",
    "device_kernel",
    "device_ready",
    "exp",
    "expm1",
    "frozen",
    "inlined",
    "kernel",
    "kernel_input",
    "log",
    "map_ranges",
    "mean_over_rows",
    "read_only",
    "run_by_rows",
    "sigmoid",
    "softplus",
    "subroutine",
    "tanh",
    "uniform",
    "unsigned",
]


def __getattr__(name: str) -> object:
    """Import what only a GPU runs on first use, since it needs the `cuda` extra."""
    if name not in ("atomic_add", "grid_thread", "grid_threads"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("graftboost.core.cuda.primitives"), name)
