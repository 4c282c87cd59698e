"""A formula's functions of one row, compiled into loops over rows."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, as_floats, read_only
from graftboost.core.compute.jit import inlined, kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.targets import Targets
from graftboost.objectives.elementwise import ROWS_PER_THREAD, Constants, weights_of
from graftboost.objectives.formula.maths import COMPILED
from graftboost.objectives.formula.source import Formula, define

# What `Rows.write_pairs` counts: rows with a gradient; those of them whose Newton step is too long,
# or leads uphill; rows whose hessian is of no use; and rows whose gradient is not finite.
SLOPED, FLAT, UNCURVED, NOT_FINITE = range(4)

_LARGEST = float(np.finfo(np.float32).max)
_MOST_ROWS = 1 << 18


class Limits(NamedTuple):
    """Hessians as shares of the gradient: below which a row is FLAT, and the least to write."""

    flat: float
    least: float


EXACT = Limits(0.0, 0.0)


@attrs.frozen(eq=False)
class Rows:
    """A formula at the (rows, outputs) margins of some rows."""

    formula: Formula
    constants: Constants
    margin: Array = attrs.field(converter=as_floats)
    targets: Targets
    threads: int

    def write_pairs(self, output: int, pairs: Array, limits: Limits = EXACT) -> Array:
        """Fill float32 (rows, 2) `pairs` with weighted derivatives, and count over all rows."""
        loop, weight = _pairs_loop(self.formula), weights_of(self.targets)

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
        limits: Limits,
        pairs: Array,
    ) -> tuple[int, int, int, int]:
        sloped = flat = uncurved = not_finite = 0
        is_weighted = len(weight) > 0
        for row in range(len(pairs) // 2):
            gradient, hessian = at(margin, label, constants, row, output, 0.0)
            scale = np.float64(weight[row]) if is_weighted else 1.0
            gradient, hessian = gradient * scale, hessian * scale
            is_sloped, is_curved = gradient != 0.0, (hessian > 0.0) & (hessian < _LARGEST)
            sloped += is_sloped
            flat += is_sloped & ~(is_curved & (abs(gradient) * limits.flat < hessian))
            uncurved += ~is_curved & (is_sloped | (hessian != 0.0))
            not_finite += not abs(gradient) < _LARGEST
            pairs[2 * row] = gradient
            pairs[2 * row + 1] = (
                max(hessian, abs(gradient) * limits.least) if is_curved else hessian
            )
        return sloped, flat, uncurved, not_finite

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
            f"real(margin[{outputs} * row + {place}]) + where(output == {place}, shift, 0.0)"
            for place in range(outputs)
        ),
        *(f"real(label[{labels} * row + {place}])" for place in range(labels)),
        *(f"constants[{place}]" for place in range(len(formula.constants))),
    ]
    lines = [
        "def at(margin, label, constants, row, output, shift):",
        f"values = function({', '.join(arguments)})",
        *(
            f"if output == {place}: return values[{2 * place}:{2 * place + 2}]"
            for place in range(1, outputs if results == 2 else 1)
        ),
        f"return values[:{results}]",
    ]
    names = {"function": inlined(define(source, COMPILED)), "real": np.float64, **COMPILED}
    return inlined(define("\n    ".join(lines), names))


def _compiled(loop: Callable[..., Any], source: str) -> Callable[..., Any]:
    # The disk cache tells kernels apart by name.
    loop.__qualname__ = f"{loop.__name__}_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    return kernel(loop)
