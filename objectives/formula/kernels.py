"""A formula's functions of one row, compiled into loops over rows."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import inlined
from graftboost.core.compute.pool import map_ranges
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.targets import Targets
from graftboost.objectives.formula.maths import COMPILED
from graftboost.objectives.formula.source import Formula, define
from graftboost.objectives.loops import (
    ROWS_PER_THREAD,
    Constants,
    labels_for,
    named_kernel,
    weights_for,
)

# Indices into the counts that `Rows.write_pairs` returns. They count the rows:
# - WITH_GRADIENT: whose gradient is not zero;
# - FLAT: among those, whose Newton step is too long or goes uphill;
# - BAD_HESSIAN: whose hessian is not positive and finite, unless both derivatives are zero;
# - NOT_FINITE: whose gradient is not finite.
WITH_GRADIENT, FLAT, BAD_HESSIAN, NOT_FINITE = range(4)

_LARGEST = float(np.finfo(np.float32).max)
_MOST_ROWS = 1 << 18


class HessianLimits(NamedTuple):
    """Both are relative to |gradient|: a row is FLAT below `flat`, and is raised to `least`."""

    flat: float
    least: float


EXACT = HessianLimits(0.0, 0.0)


@attrs.frozen(eq=False)
class Rows:
    """A formula evaluated at the (rows, outputs) margins of a data set.

    If the margin is on a GPU, only `write_pairs` works. `on_host()` gives Rows for the rest.
    """

    formula: Formula
    constants: Constants
    margin: Array
    targets: Targets
    threads: int
    copy_to_host: Callable[[], "Rows"] | None = None

    def on_host(self) -> "Rows":
        return self if self.copy_to_host is None else self.copy_to_host()

    def write_pairs(self, output: int, pairs: Array, limits: HessianLimits = EXACT) -> Array:
        """Fill float32 (rows, 2) `pairs` with weighted derivatives, and return the four counts."""
        loop, weight = _pairs_loop(self.formula), weights_for(self.margin, self.targets)
        if isinstance(self.margin, DeviceArray):
            from graftboost.objectives.device_loops import run_formula

            shape = (len(self.margin), len(self.formula.labels))
            label = labels_for(self.margin, self.targets).reinterpreted(shape)
            settings = (self.constants, output, limits)
            return run_formula(loop, self.margin, label, weight, settings, pairs)

        def write(rows: slice, *inputs: Any) -> Any:
            return loop(*inputs, output, weight[rows], limits, pairs[rows].reshape(-1))

        return np.asarray(self.targets.shard.add(np.sum(self._map(write), axis=0)))

    def slopes(self, output: int, shifts: Array) -> Array:
        """Return float32 unweighted gradients, with each row's output moved by its shift."""
        loop, slopes = _slopes_loop(self.formula), np.empty(len(self.margin), np.float32)
        shifts = read_only(np.ascontiguousarray(shifts, np.float64).reshape(slopes.shape))
        self._map(lambda rows, *inputs: loop(*inputs, output, shifts[rows], slopes[rows]))
        return slopes

    def losses(self) -> Array:
        loop, losses = _losses_loop(self.formula), np.empty(len(self.margin))
        self._map(lambda rows, *inputs: loop(*inputs, losses[rows]))
        return losses

    def _map(self, task: Callable[..., Any]) -> list[Any]:
        margin = self.margin.reshape(self.targets.num_rows, len(self.formula.margins))
        label = self.targets.label.reshape(len(margin), len(self.formula.labels))

        def run(start: int, stop: int) -> Any:
            # Flat, so that the loops vectorise.
            flat = [read_only(table[start:stop].ravel()) for table in (margin, label)]
            return task(slice(start, stop), *flat, self.constants)

        return map_ranges(self.threads, run, len(margin), ROWS_PER_THREAD, _MOST_ROWS)


@functools.lru_cache(64)
def _pairs_loop(formula: Formula) -> Callable[..., Any]:
    at = _reading_rows(formula, formula.derivatives, results=2)

    def write_pairs(
        margin: Array,
        label: Array,
        constants: Constants,
        output: int,
        weight: Array,
        limits: HessianLimits,
        pairs: Array,
    ) -> tuple[int, int, int, int]:
        with_gradient = flat = bad_hessian = not_finite = 0
        is_weighted = len(weight) > 0
        for row in range(len(pairs) // 2):
            gradient, hessian = at(margin, label, constants, row, output, 0.0)
            scale = np.float64(weight[row]) if is_weighted else 1.0
            gradient, hessian = gradient * scale, hessian * scale
            has_gradient, has_curvature = gradient != 0.0, (hessian > 0.0) & (hessian < _LARGEST)
            with_gradient += has_gradient
            flat += has_gradient & ~(has_curvature & (abs(gradient) * limits.flat < hessian))
            bad_hessian += ~has_curvature & (has_gradient | (hessian != 0.0))
            not_finite += not abs(gradient) < _LARGEST
            pairs[2 * row] = gradient
            pairs[2 * row + 1] = (
                max(hessian, abs(gradient) * limits.least) if has_curvature else hessian
            )
        return with_gradient, flat, bad_hessian, not_finite

    return _compiled(write_pairs, formula.derivatives)


@functools.lru_cache(64)
def _slopes_loop(formula: Formula) -> Callable[..., Any]:
    at = _reading_rows(formula, formula.derivatives, results=2)

    def write_slopes(
        margin: Array, label: Array, constants: Constants, output: int, shifts: Array, slopes: Array
    ) -> None:
        for row in range(len(slopes)):
            slopes[row] = at(margin, label, constants, row, output, shifts[row])[0]

    return _compiled(write_slopes, formula.derivatives)


@functools.lru_cache(64)
def _losses_loop(formula: Formula) -> Callable[..., Any]:
    at = _reading_rows(formula, formula.loss, results=1)

    def write_losses(margin: Array, label: Array, constants: Constants, losses: Array) -> None:
        for row in range(len(losses)):
            losses[row] = at(margin, label, constants, row, 0, 0.0)[0]

    return _compiled(write_losses, formula.loss)


def _reading_rows(formula: Formula, source: str, results: int) -> Callable[..., Any]:
    """Wrap a function so that it reads a row of flat arrays, and returns one output's results."""
    outputs, labels = len(formula.margins), len(formula.labels)
    arguments = [
        *(
            f"real(margin[{outputs} * row + {index}]) + where(output == {index}, shift, 0.0)"
            for index in range(outputs)
        ),
        *(f"real(label[{labels} * row + {index}])" for index in range(labels)),
        *(f"constants[{index}]" for index in range(len(formula.constants))),
    ]
    lines = [
        "def at(margin, label, constants, row, output, shift):",
        f"values = function({', '.join(arguments)})",
        *(
            f"if output == {index}: return values[{2 * index}:{2 * index + 2}]"
            for index in range(1, outputs if results == 2 else 1)
        ),
        f"return values[:{results}]",
    ]
    names = {"function": inlined(define(source, COMPILED)), "real": np.float64, **COMPILED}
    return inlined(define("\n    ".join(lines), names))


def _compiled(loop: Callable[..., Any], source: str) -> Callable[..., Any]:
    name = f"{loop.__name__}_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    return named_kernel(loop, name)
