"""Running an objective's compiled loops over rows, on the CPU or GPU that holds the margin."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.freezing import compiled_now, frozen, kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.compute.references import kernel_address
from graftboost.core.contracts.objective import LOOP_CONSTANTS, GradientLoop, GradientRequest
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.targets import Targets

Constants = tuple[float, ...]  # A loss's parameters, as compiled code takes them

_ROWS_PER_THREAD = 50_000
_MOST_ROWS_PER_CALL = 1 << 20
_NO_WEIGHTS = read_only(np.empty(0, np.float32))


def kernel_input(margin: Any, targets: Targets, values: Any) -> Any:
    """Return `values` as a loop over `margin` takes them: on its device, and empty for None.

    The arrays of `targets` are copied to a GPU only once.
    """
    values = _NO_WEIGHTS if values is None else values
    if not isinstance(margin, DeviceArray):
        return values
    upload = functools.partial(margin.device.upload, values)
    lasting = (_NO_WEIGHTS, *vars(targets).values(), *targets.fields.values())
    if any(values is array for array in lasting):
        return targets.derived(("on device", id(values)), margin.device, upload)
    return upload()


def run_by_rows(
    loop: Callable[..., None], request: GradientRequest, inputs: tuple[Any, ...], cost: int = 1
) -> None:
    """Run the kernel `loop(margin, *inputs, start, stop, scratch, pairs)` on the `request`'s rows.

    This is for losses that handle all outputs of a row at once. `inputs` are numbers, or what
    `kernel_input` takes. `scratch` is float64 (outputs,). `cost` is the time of a row relative to
    squared error's, and sets how few rows a thread gets.
    """
    loop, margin, pairs = compiled_now(loop), request.margin, request.pairs
    inputs = tuple(
        kernel_input(margin, request.targets, it) if isinstance(it, np.ndarray | None) else it
        for it in inputs
    )
    if isinstance(margin, DeviceArray):
        from graftboost.core.contracts import device_loops

        device_loops.run_by_rows(loop, margin, inputs, pairs)
        return
    margin = read_only(margin)

    def write(start: int, stop: int) -> None:
        loop(margin, *inputs, start, stop, np.empty(len(pairs)), pairs)

    threads = request.context.threads
    map_ranges(threads, write, len(margin), _ROWS_PER_THREAD // cost, _MOST_ROWS_PER_CALL)


def run_elementwise(
    derivatives: Callable[[float, float, Constants], tuple[float, float]],
    request: GradientRequest,
    constants: Sequence[Constants],
) -> None:
    """Fill the pairs with the weighted derivatives of each margin, under its output's constants."""
    margin, targets, pairs = request.margin, request.targets, request.pairs
    derivatives, label = frozen(derivatives), _labels_like(margin, targets)
    loops = [(_pairs_loop(derivatives, len(own)), _padded(own)) for own in constants]
    weight = kernel_input(margin, targets, targets.weight)
    if isinstance(margin, DeviceArray):
        from graftboost.core.contracts import device_loops

        device_loops.run_elementwise(loops, margin, label, weight, pairs)
        return

    def write(start: int, stop: int) -> None:
        for output, (loop, own) in enumerate(loops):
            loop(
                _column_of(margin[start:stop], output),
                _column_of(label[start:stop], output),
                weight[start:stop],
                own,
                pairs[output, start:stop].reshape(-1),  # Flat, so that the loop vectorises.
            )

    map_ranges(request.context.threads, write, len(margin), _ROWS_PER_THREAD // len(pairs))


def elementwise_loop(
    derivatives: Callable[[float, float, Constants], tuple[float, float]],
    request: GradientRequest,
    constants: Constants,
) -> GradientLoop | None:
    """Return `run_elementwise` for one output on the host as a GradientLoop, if it fits one."""
    margin, targets = request.margin, request.targets
    label, weight = _labels_like(margin, targets), kernel_input(margin, targets, targets.weight)
    inputs = (_column_of(margin, 0), _column_of(label, 0), read_only(weight))
    if len(constants) > LOOP_CONSTANTS or any(array.dtype != np.float32 for array in inputs):
        return None
    address = _loop_address(frozen(derivatives), len(constants))
    return GradientLoop(address, *inputs[1:], _padded(constants), request.pairs.reshape(-1))


@functools.cache
def _loop_address(derivatives: Callable[..., tuple[float, float]], count: int) -> int:
    given = (_NO_WEIGHTS, _NO_WEIGHTS, _NO_WEIGHTS, _padded(()), _NO_WEIGHTS.copy())
    return kernel_address(_pairs_loop(derivatives, count), tuple(map(numba.typeof, given)))


def _padded(constants: Constants) -> Constants:
    """Give most losses' constants one type, so that a kernel can call any of their loops."""
    return constants + (0.0,) * (LOOP_CONSTANTS - len(constants))


def mean_over_rows(
    term: Callable[[float, float, Constants], float],
    margin: Any,
    targets: Targets,
    constants: Constants = (),
    threads: int = 1,
) -> Array:
    """Compile `term(margin, label, constants)`, and return its weighted mean for each output.

    The mean is over the rows of all workers, and has the same bits however they are divided.

    `margin` and `targets` are the objective's, `constants` is a tuple of floats, and `threads` is
    the most to use.
    """
    margin = margin[:, None] if margin.ndim == 1 else margin
    loop, label = _terms_loop(frozen(term)), _labels_like(margin, targets)
    constants = tuple(map(float, constants))
    if isinstance(margin, DeviceArray):
        from graftboost.core.contracts import device_loops

        weight = kernel_input(margin, targets, targets.weight)
        sums = device_loops.sum_terms(loop, margin, label, weight, constants)
        return sums / targets.derived(_total_weight, None, lambda: _total_weight(targets))
    terms = np.empty(margin.shape[::-1])

    def write(start: int, stop: int) -> None:
        for output in range(len(terms)):
            margins, labels = (_column_of(table[start:stop], output) for table in (margin, label))
            loop(margins, labels, constants, terms[output, start:stop])

    map_ranges(threads, write, len(margin), _ROWS_PER_THREAD // len(terms))
    return targets.mean(terms.T)


@functools.cache
def _pairs_loop(derivatives: Callable[..., tuple[float, float]], count: int) -> Callable[..., int]:
    def write_pairs(
        margin: Array, label: Array, weight: Array, padded: Constants, pairs: Array
    ) -> int:
        is_weighted, constants = len(weight) > 0, padded[:count]
        for row in range(len(margin)):
            gradient, hessian = derivatives(
                np.float64(margin[row]), np.float64(label[row]), constants
            )
            scale = np.float64(weight[row]) if is_weighted else 1.0
            pairs[2 * row] = gradient * scale
            pairs[2 * row + 1] = hessian * scale
        return len(margin)

    return kernel(write_pairs)


@functools.cache
def _terms_loop(term: Callable[..., float]) -> Callable[..., None]:
    def write_terms(margin: Array, label: Array, constants: Constants, terms: Array) -> None:
        for row in range(len(margin)):
            terms[row] = term(np.float64(margin[row]), np.float64(label[row]), constants)

    return kernel(write_terms)


def _labels_like(margin: Any, targets: Targets) -> Any:
    """Return the labels in the shape of a (rows, outputs) margin. One column serves all outputs."""
    label, shape = kernel_input(margin, targets, targets.label), (len(margin), targets.num_columns)
    if isinstance(label, DeviceArray):
        return label.reinterpreted(shape).broadcast_to(margin.shape)
    label = label.reshape(shape)
    return read_only(label) if shape == margin.shape else np.broadcast_to(label, margin.shape)


def _column_of(table: Array, column: int) -> Array:
    """Return a column of a host array as kernels take it: contiguous and read-only."""
    return read_only(np.ascontiguousarray(table[:, column]))


def _total_weight(targets: Targets) -> float:
    weight = targets.weight
    return float(targets.num_rows if weight is None else targets.shard.total(weight))
