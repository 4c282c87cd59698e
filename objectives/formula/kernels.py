"""A formula's functions of one row, compiled into loops over rows."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from graftboost import DataError, Targets
from graftboost.extend import Array
from graftboost.kernels import (
    Constants,
    DeviceArray,
    inlined,
    kernel,
    kernel_input,
    map_ranges,
    read_only,
)
from graftboost.objectives.formula.maths import COMPILED
from graftboost.objectives.formula.source import Formula, define

# Indices into the counts that `Rows.write_pairs` returns. They count the rows:
# - WITH_GRADIENT: whose gradient is not zero;
# - FLAT: among those, whose Newton step is too long or goes uphill;
# - BAD_HESSIAN: whose hessian is not positive and finite, unless both derivatives are zero;
# - NOT_FINITE: whose gradient is not finite.
WITH_GRADIENT, FLAT, BAD_HESSIAN, NOT_FINITE = range(4)

_LARGEST = float(np.finfo(np.float32).max)
_ROWS_PER_THREAD, _MOST_ROWS = 50_000, 1 << 18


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
        return self._write_pairs(self.formula.derivatives, self.constants, output, pairs, limits)

    def write_scoring_steps(self, output: int, pairs: Array, settings: Constants) -> Array:
        """Do as `write_pairs` does, with the `settings` that `Formula.scoring_steps` takes."""
        constants = self.constants + settings
        return self._write_pairs(self.formula.scoring_steps, constants, output, pairs, EXACT)

    def slopes(self, output: int, shifts: Array) -> Array:
        """Return float32 unweighted gradients, with each row's output moved by its shift."""
        loop, slopes = _slopes_loop(self.formula), np.empty(len(self.margin), np.float32)
        shifts = read_only(np.ascontiguousarray(shifts, np.float64).reshape(slopes.shape))
        self._map(lambda rows, *row: loop(*row, self.constants, output, shifts[rows], slopes[rows]))
        return slopes

    def losses(self) -> Array:
        return self._values(self.formula.loss, 1)[:, 0]

    def fisher(self) -> Array:
        """Return each unweighted row's Fisher matrix."""
        outputs = len(self.formula.margins)
        return self._values(self.formula.fisher, outputs**2).reshape(-1, outputs, outputs)

    def labels(self) -> Array:
        """Return a table of the labels, and beside them the row fields that the formula reads."""
        targets, names = self.targets, self.formula.field_names

        def join() -> Array:
            for name in names:
                if (shape := targets.fields[name].shape)[1:] not in ((), (1,)):
                    raise DataError(f"A formula's field {name!r} must be one column, not {shape}.")
            columns = [targets.label, *(targets.fields[name] for name in names)]
            return read_only(np.column_stack(columns))

        table = (
            targets.derived(("labels and fields", names), None, join) if names else targets.label
        )
        return table.reshape(targets.num_rows, len(self.formula.labels))

    def _write_pairs(
        self, source: str, constants: Constants, output: int, pairs: Array, limits: HessianLimits
    ) -> Array:
        loop, targets = _pairs_loop(self.formula, source), self.targets
        weight = kernel_input(self.margin, targets, targets.weight)
        if isinstance(self.margin, DeviceArray):
            from graftboost.objectives.formula.device import run_formula

            device, key = self.margin.device, ("labels on device", self.formula.field_names)
            label = targets.derived(key, device, lambda: device.upload(self.labels()))
            return run_formula(loop, self.margin, label, weight, (constants, output, limits), pairs)

        def write(rows: slice, *row: Array) -> Any:
            return loop(*row, constants, output, weight[rows], limits, pairs[rows].reshape(-1))

        return np.asarray(targets.shard.add(np.sum(self._map(write), axis=0)))

    def _values(self, source: str, count: int) -> Array:
        loop, table = _values_loop(self.formula, source, count), np.empty((len(self.margin), count))
        self._map(lambda rows, *row: loop(*row, self.constants, table[rows].reshape(-1)))
        return table

    def _map(self, task: Callable[..., Any]) -> list[Any]:
        margin = self.margin.reshape(self.targets.num_rows, len(self.formula.margins))
        label = self.labels()

        def run(start: int, stop: int) -> Any:
            # Flat, so that the loops vectorise.
            flat = [read_only(table[start:stop].ravel()) for table in (margin, label)]
            return task(slice(start, stop), *flat)

        return map_ranges(self.threads, run, len(margin), _ROWS_PER_THREAD, _MOST_ROWS)


@functools.lru_cache(64)
def _pairs_loop(formula: Formula, source: str) -> Callable[..., Any]:
    at = _reading_rows(formula, source, by_output=True)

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
            bad_hessian += (not has_curvature) & (has_gradient | (hessian != 0.0))
            not_finite += not abs(gradient) < _LARGEST
            pairs[2 * row] = gradient
            pairs[2 * row + 1] = (
                max(hessian, abs(gradient) * limits.least) if has_curvature else hessian
            )
        return with_gradient, flat, bad_hessian, not_finite

    return kernel(write_pairs)


@functools.lru_cache(64)
def _slopes_loop(formula: Formula) -> Callable[..., Any]:
    at = _reading_rows(formula, formula.derivatives, by_output=True)

    def write_slopes(
        margin: Array, label: Array, constants: Constants, output: int, shifts: Array, slopes: Array
    ) -> None:
        for row in range(len(slopes)):
            slopes[row] = at(margin, label, constants, row, output, shifts[row])[0]

    return kernel(write_slopes)


@functools.lru_cache(64)
def _values_loop(formula: Formula, source: str, count: int) -> Callable[..., Any]:
    at = _reading_rows(formula, source, by_output=False)

    def write_values(margin: Array, label: Array, constants: Constants, table: Array) -> None:
        for row in range(len(table) // count):
            values = at(margin, label, constants, row, 0, 0.0)
            for index in range(count):
                table[count * row + index] = values[index]

    return kernel(write_values)


def _reading_rows(formula: Formula, source: str, by_output: bool) -> Callable[..., Any]:
    """Wrap a function to read a row of flat arrays. `by_output` picks one output's pair."""
    function = define(source, COMPILED)
    outputs, labels = len(formula.margins), len(formula.labels)
    constants = function.__code__.co_argcount - outputs - labels
    arguments = [
        *(
            f"real(margin[{outputs} * row + {index}]) + where(output == {index}, shift, 0.0)"
            for index in range(outputs)
        ),
        *(f"real(label[{labels} * row + {index}])" for index in range(labels)),
        *(f"constants[{index}]" for index in range(constants)),
    ]
    lines = [
        "def at(margin, label, constants, row, output, shift):",
        f"values = function({', '.join(arguments)})",
        *(
            f"if output == {index}: return values[{2 * index}:{2 * index + 2}]"
            for index in range(1, outputs if by_output else 1)
        ),
        "return values[:2]" if by_output else "return values",
    ]
    names = {"function": inlined(function), "real": np.float64, **COMPILED}
    return inlined(define("\n    ".join(lines), names))
