"""Running the objectives' compiled loops on a GPU: each thread runs one on a row at a time."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.cuda.kernel import Kernel, device_kernel
from graftboost.core.cuda.primitives import (
    atomic_add,
    barrier,
    block,
    grid_thread,
    grid_threads,
    shared_float64,
    thread,
    threads,
)
from graftboost.core.data.targets import Targets
from graftboost.objectives.elementwise import Constants, weights_of

Loop = Callable[..., Any]

_SCRATCH_BYTES = 128 << 20
_FORMULA_COUNTS = 4

_copies: "weakref.WeakKeyDictionary[Targets, tuple[Device, Any]]" = weakref.WeakKeyDictionary()


def write_elementwise(
    loop: Loop, margin: Any, targets: Targets, constants: Sequence[Constants], pairs: Any
) -> None:
    """Run a loop from `over_rows` on each output."""
    label, weight = _label_and_weight(margin, targets)
    for output, own in enumerate(constants):
        arguments = (margin[:, output], label[:, output], weight, own, pairs[output])
        margin.device.launch(_elementwise_kernel(loop), len(margin), *arguments)


def write_joint(loop: Loop, margin: Any, targets: Targets, extra: tuple[Any, ...], pairs: Any) -> None:
    """Run `loop(margin, label, weight, *extra, start, stop, scratch, pairs)`.

    It is for losses whose outputs depend on each other, and its scratch is (outputs,) float64.
    """
    device, kernel, outputs = margin.device, _joint_kernel(loop), margin.shape[1]
    count = device.blocks_for(kernel, min(len(margin), _SCRATCH_BYTES // (8 * outputs)))
    scratch = device.empty((outputs, count * device.threads_of(kernel)), np.float64)
    label, weight, *_ = _on_device(device, targets)
    device.bind(kernel, count, (margin, label, weight, *device.upload(extra)), scratch, pairs)()


def write_bounded(
    loop: Loop, margin: Any, targets: Targets, distribution: int, scale: float, pairs: Any
) -> None:
    """Run the loop for censored labels."""
    _, weight, lower, upper = _on_device(margin.device, targets)
    arguments = (margin[:, 0], lower, upper, weight, distribution, scale, pairs[0])
    margin.device.launch(_bounded_kernel(loop), len(margin), *arguments)


def write_formula(
    loop: Loop, margin: Any, targets: Targets, settings: tuple[Constants, int, float], pairs: Any
) -> Array:
    """Run a formula's loop for its constants, an output and a longest step; return its counts."""
    device, (label, weight, *_) = margin.device, _on_device(margin.device, targets)
    label = label.reinterpreted((len(margin), targets.num_columns))
    counts = device.zeros(_FORMULA_COUNTS, np.int64)
    device.launch(_formula_kernel(loop), len(margin), margin, label, weight, *settings, pairs, counts)
    return np.asarray(counts)


def add_up_blocks(loop: Loop, margin: Any, targets: Targets, constant: float, rows: int) -> Array:
    """Return a loop's two sums for each block of so many rows, as (blocks, outputs, 2)."""
    device, kernel = margin.device, _adding_kernel(loop)
    sums = device.empty((-(-len(margin) // rows), margin.shape[1], 2), np.float64)
    arguments = (margin, *_label_and_weight(margin, targets), constant, rows, sums)
    device.bind(kernel, sums.size // 2, *arguments, shared=16 * device.threads_of(kernel))()
    return np.asarray(sums)


def _on_device(device: Device, targets: Targets) -> Any:
    """Return the label, weight and bounds, which stay on the device while the targets last."""
    if _copies.get(targets, (None,))[0] is not device:
        bounds = (targets.label_lower_bound, targets.label_upper_bound)
        _copies[targets] = device, device.upload((targets.optional_label, weights_of(targets), *bounds))
    return _copies[targets][1]


def _label_and_weight(margin: DeviceArray, targets: Targets) -> tuple[DeviceArray, DeviceArray]:
    label, weight, *_ = _on_device(margin.device, targets)
    return label.reinterpreted((len(margin), targets.num_columns)).broadcast_to(margin.shape), weight


@functools.cache
def _elementwise_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def elementwise(margin: Array, label: Array, weight: Array, own: Constants, pairs: Array) -> None:
        for row in range(grid_thread(), len(margin), grid_threads()):
            loop(margin[row : row + 1], label[row:], weight[row:], own, pairs[row])

    return elementwise


@functools.cache
def _joint_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def joint(inputs: tuple[Any, ...], scratch: Array, pairs: Array) -> None:
        for row in range(grid_thread(), pairs.shape[1], grid_threads()):
            loop(*(inputs + (row, row + 1, scratch[:, grid_thread()], pairs)))  # noqa: RUF005

    return joint


@functools.cache
def _bounded_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def bounded(
        margin: Array, lower: Array, upper: Array, weight: Array, kind: int, scale: float, pairs: Array
    ) -> None:
        for row in range(grid_thread(), len(margin), grid_threads()):
            loop(margin[row : row + 1], lower[row:], upper[row:], weight[row:], kind, scale, pairs[row:])

    return bounded


@functools.lru_cache(64)
def _formula_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def formula(
        margin: Array,
        label: Array,
        weight: Array,
        constants: Constants,
        output: int,
        longest_step: float,
        pairs: Array,
        counts: Array,
    ) -> None:
        own = (0, 0, 0, 0)
        for row in range(grid_thread(), len(margin), grid_threads()):
            more = loop(margin[row], label[row], constants, output, weight[row:], longest_step, pairs[row])
            own = (own[0] + more[0], own[1] + more[1], own[2] + more[2], own[3] + more[3])
        for place in range(_FORMULA_COUNTS):
            if own[place]:
                atomic_add(counts, place, own[place])

    return formula


@functools.cache
def _adding_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def add_up(
        margin: Array, label: Array, weight: Array, constant: float, rows: int, sums: Array
    ) -> None:
        """Threads compute the terms, and one adds them in the CPU's order, for the same bits."""
        (part, output), terms = divmod(block(), sums.shape[1]), shared_float64()
        stop, total, mass = min(len(margin), (part + 1) * rows), 0.0, 0.0
        for start in range(part * rows, stop, threads()):
            row = start + thread()
            if row < stop:
                own = loop(margin[row : row + 1, output], label[row:, output], weight[row:], constant)
                terms[2 * thread()], terms[2 * thread() + 1] = own
            barrier()
            if thread() == 0:
                for place in range(min(threads(), stop - start)):
                    total, mass = total + terms[2 * place], mass + terms[2 * place + 1]
            barrier()
        if thread() == 0:
            sums[part, output, 0], sums[part, output, 1] = total, mass

    return add_up
