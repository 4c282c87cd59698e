"""Running a formula's loop on a GPU: each thread calls the CPU's loop on one row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graftboost.extend import Array
from graftboost.kernels import atomic_add, device_kernel, grid_thread, grid_threads

_COUNTS = 4


def run_formula(
    loop: Callable[..., Any],
    margin: Any,
    label: Any,
    weight: Any,
    settings: tuple[Any, ...],
    pairs: Any,
) -> Array:
    """Run a formula's loop with (constants, output, limits) settings, and return its counts."""
    device = margin.device
    counts = device.zeros(_COUNTS, np.int64)
    arguments = (margin, label, weight, *settings, pairs, counts)
    device.launch(_formula_kernel(loop), len(margin), *arguments)
    return np.asarray(counts)


@functools.lru_cache(64)
def _formula_kernel(loop: Callable[..., Any]) -> Any:
    @device_kernel(threads=256)
    def formula(
        margin: Array,
        label: Array,
        weight: Array,
        constants: Any,
        output: int,
        limits: Any,
        pairs: Array,
        counts: Array,
    ) -> None:
        own = (0, 0, 0, 0)
        for row in range(grid_thread(), len(margin), grid_threads()):
            more = loop(
                margin[row], label[row], constants, output, weight[row:], limits, pairs[row]
            )
            own = (own[0] + more[0], own[1] + more[1], own[2] + more[2], own[3] + more[3])
        for index in range(_COUNTS):
            if own[index]:
                atomic_add(counts, index, own[index])

    return formula
