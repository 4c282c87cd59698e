"""What the objectives' compiled loops share: their inputs, and running them on the CPU or a GPU.

Each function takes the margin, and works on the device that holds it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.targets import Targets

Constants = tuple[float, ...]  # A loss's parameters, as its compiled loop takes them

ROWS_PER_THREAD = 50_000
_MOST_ROWS_PER_CALL = 1 << 20
_NO_WEIGHTS = read_only(np.empty(0, np.float32))


def named_kernel(loop: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Compile a closure under its own name: the disk cache tells kernels apart by name."""
    loop.__qualname__ = name
    return kernel(loop)


def labels_for(margin: Any, targets: Targets) -> Any:
    """Return the labels, (rows,) or (rows, columns)."""
    return _on_device_of(margin, targets, "label", targets.label)


def bounds_for(margin: Any, targets: Targets) -> Any:
    """Return the labels' lower and upper bounds, each (rows,)."""
    return _on_device_of(margin, targets, "bounds", targets.bounds())


def weights_for(margin: Any, targets: Targets) -> Any:
    """Return the (rows,) weights, or an empty array if there are none."""
    weight = _NO_WEIGHTS if targets.weight is None else targets.weight
    return _on_device_of(margin, targets, "weight", weight)


def labels_like(margin: Any, targets: Targets) -> Any:
    """Return the labels in the shape of a (rows, outputs) margin. One column serves all outputs."""
    label, shape = labels_for(margin, targets), (len(margin), targets.num_columns)
    if isinstance(label, DeviceArray):
        return label.reinterpreted(shape).broadcast_to(margin.shape)
    label = label.reshape(shape)
    return read_only(label) if shape == margin.shape else np.broadcast_to(label, margin.shape)


def column_of(table: Array, column: int) -> Array:
    """Return a column of a host array as kernels take it: contiguous and read-only."""
    return read_only(np.ascontiguousarray(table[:, column]))


def run_by_rows(
    loop: Callable[..., None],
    margin: Any,
    inputs: tuple[Any, ...],
    pairs: Any,
    threads: int,
    cost: int,
) -> None:
    """Run `loop(margin, *inputs, start, stop, scratch, pairs)` over all rows.

    This is for losses that handle all outputs of a row at once. `scratch` is float64 (outputs,).
    `cost` is the time of a row relative to squared error's, and sets how few rows a thread gets.
    """
    if isinstance(margin, DeviceArray):
        from graftboost.objectives import device_loops

        device_loops.run_by_rows(loop, margin, inputs, pairs)
        return
    margin = read_only(margin)

    def write(start: int, stop: int) -> None:
        loop(margin, *inputs, start, stop, np.empty(len(pairs)), pairs)

    map_ranges(threads, write, len(margin), ROWS_PER_THREAD // cost, _MOST_ROWS_PER_CALL)


def _on_device_of(margin: Any, targets: Targets, name: str, values: Any) -> Any:
    """Return `values`, which belong to the targets, or their copy on the margin's GPU."""
    if not isinstance(margin, DeviceArray):
        return values
    device = margin.device
    return targets.derived(("on device", name), device, lambda: device.upload(values))
