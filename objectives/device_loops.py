"""Running the objectives' compiled loops on a GPU: each thread runs one on a row at a time."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.cluster.shard import _BLOCK_ROWS as SUM_BLOCK_ROWS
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
from graftboost.objectives.memory import once_per_targets

Loop = Callable[..., Any]

_SCRATCH_BYTES = 128 << 20
_FORMULA_COUNTS = 4
# NumPy adds runs of 128 numbers in 8 interleaved strands, and then all those sums in pairs.
_RUN, _STRANDS = 128, 8
_PARTIAL_SUMS = SUM_BLOCK_ROWS // _RUN * _STRANDS

_copies: "weakref.WeakKeyDictionary[Targets, tuple[Device, Any]]" = weakref.WeakKeyDictionary()


def write_elementwise(
    loop: Loop, margin: Any, targets: Targets, constants: Sequence[Constants], pairs: Any
) -> None:
    """Run a loop from `over_rows` on each output."""
    label, weight = _label_and_weight(margin, targets)
    for output, own in enumerate(constants):
        arguments = (margin[:, output], label[:, output], weight, own, pairs[output])
        margin.device.launch(_elementwise_kernel(loop), len(margin), *arguments)


def write_joint(
    loop: Loop, margin: Any, targets: Targets, extra: tuple[Any, ...], pairs: Any
) -> None:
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
    loop: Loop, margin: Any, targets: Targets, settings: tuple[Constants, int, Any], pairs: Any
) -> Array:
    """Run a formula's loop for its constants, an output and its limits; return its counts."""
    device, (label, weight, *_) = margin.device, _on_device(margin.device, targets)
    label = label.reinterpreted((len(margin), targets.num_columns))
    counts = device.zeros(_FORMULA_COUNTS, np.int64)
    device.launch(
        _formula_kernel(loop), len(margin), margin, label, weight, *settings, pairs, counts
    )
    return np.asarray(counts)


def mean_term(loop: Loop, margin: Any, targets: Targets, constant: float) -> Array:
    """Return each output's weighted mean of a loop's terms, with the bits of `Targets.mean`."""
    device, kernel = margin.device, _adding_kernel(loop)
    sums = device.empty((margin.shape[1], -(-len(margin) // SUM_BLOCK_ROWS)), np.float64)
    arguments = (margin, *_label_and_weight(margin, targets), constant, sums)
    device.bind(kernel, sums.size, *arguments, shared=8 * _PARTIAL_SUMS)()
    return np.asarray(np.asarray(sums).sum(axis=1) / _total_weight(targets))


@once_per_targets
def _total_weight(targets: Targets) -> float:
    return float(
        targets.num_rows if targets.weight is None else targets.shard.total(targets.weight)
    )


def _on_device(device: Device, targets: Targets) -> Any:
    """Return the label, weight and bounds, which stay on the device while the targets last."""
    if _copies.get(targets, (None,))[0] is not device:
        bounds = (targets.label_lower_bound, targets.label_upper_bound)
        _copies[targets] = (
            device,
            device.upload((targets.optional_label, weights_of(targets), *bounds)),
        )
    return _copies[targets][1]


def _label_and_weight(margin: DeviceArray, targets: Targets) -> tuple[DeviceArray, DeviceArray]:
    label, weight, *_ = _on_device(margin.device, targets)
    return label.reinterpreted((len(margin), targets.num_columns)).broadcast_to(
        margin.shape
    ), weight


@functools.cache
def _elementwise_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def elementwise(
        margin: Array, label: Array, weight: Array, own: Constants, pairs: Array
    ) -> None:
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
        margin: Array,
        lower: Array,
        upper: Array,
        weight: Array,
        kind: int,
        scale: float,
        pairs: Array,
    ) -> None:
        for row in range(grid_thread(), len(margin), grid_threads()):
            loop(
                margin[row : row + 1],
                lower[row:],
                upper[row:],
                weight[row:],
                kind,
                scale,
                pairs[row:],
            )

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
        for place in range(_FORMULA_COUNTS):
            if own[place]:
                atomic_add(counts, place, own[place])

    return formula


@functools.cache
def _adding_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=_PARTIAL_SUMS)
    def add_up(margin: Array, label: Array, weight: Array, constant: float, sums: Array) -> None:
        """Each block adds up one of (outputs, blocks of rows) `sums`, in NumPy's order."""
        (output, part), partial = divmod(block(), sums.shape[1]), shared_float64()
        for place in range(thread(), _PARTIAL_SUMS, threads()):
            first = part * SUM_BLOCK_ROWS + place // _STRANDS * _RUN + place % _STRANDS
            total = 0.0
            for row in range(first, min(len(margin), first + _RUN), _STRANDS):
                loop(margin[row : row + 1, output], label[row:, output], constant, partial[place:])
                total += partial[place] * weight[row] if len(weight) else partial[place]
            partial[place] = total
        barrier()
        if thread() == 0:
            gap = 1
            while gap < _PARTIAL_SUMS:
                for place in range(0, _PARTIAL_SUMS, 2 * gap):
                    partial[place] += partial[place + gap]
                gap *= 2
            sums[output, part] = partial[0]

    return add_up
