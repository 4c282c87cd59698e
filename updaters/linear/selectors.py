"""One output's pass over the features, and the five ways to order it."""

from collections.abc import Callable

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import child_key
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.matrix.linear_columns import Columns
from graftboost.updaters.linear.steps import (
    CELLS_PER_CALL,
    LANES,
    Rule,
    size_changes,
    step_features,
)

CELLS_PER_THREAD = 200_000


@attrs.frozen(eq=False, kw_only=True)
class Sweep:
    """A round's work on one output. It changes `coefficients` and `residuals` (see steps.py)."""

    columns: Columns
    rule: Rule
    coefficients: Array
    residuals: Array
    key: int
    top_k: int
    threads: int

    @property
    def num_features(self) -> int:
        return len(self.coefficients) - 1

    @property
    def num_best(self) -> int:
        """How many steps `greedy` or `thrifty` takes: as in XGBoost, fewer than the features."""
        most = max(1, self.num_features - 1)
        return min(self.top_k or most, most)

    def step(self, order: Array) -> None:
        """Move those features, one after another."""
        state = (self.columns, self.rule, self.coefficients, self.residuals, np.empty((2, LANES)))
        while len(order):
            order = order[step_features(order, *state) :]

    def sizes(self) -> Array:
        """Return how far each feature would move, if it were the next."""
        sizes = np.empty(self.num_features, np.float32)
        state = (self.columns, self.rule, self.coefficients, self.residuals)

        def measure(start: int, stop: int) -> None:
            size_changes(start, *state, np.empty((2, LANES)), sizes[start:stop])

        height = 1 + len(self.columns.values) // len(sizes)
        smallest, largest = CELLS_PER_THREAD // height, CELLS_PER_CALL // height
        map_ranges(self.threads, measure, len(sizes), smallest, largest)
        return sizes


def _cyclic(sweep: Sweep) -> None:
    sweep.step(np.arange(sweep.num_features))


def _shuffle(sweep: Sweep) -> None:
    order = np.arange(sweep.num_features)
    _permute(order, sweep.key)
    sweep.step(order)


def _random(sweep: Sweep) -> None:
    order = np.empty(sweep.num_features, np.int64)
    _draw_with_replacement(order, sweep.key)
    sweep.step(order)


def _greedy(sweep: Sweep) -> None:
    """Take the largest step each time, measuring all features anew."""
    for _ in range(sweep.num_best):
        sizes = sweep.sizes()
        best = sizes.argmax(keepdims=True)
        if sizes[best[0]] == 0:
            return
        sweep.step(best)


def _thrifty(sweep: Sweep) -> None:
    """Measure all features once, and take their steps from the largest down."""
    sweep.step(np.argsort(-sweep.sizes(), kind="stable")[: sweep.num_best])


SELECTORS: dict[str, Callable[[Sweep], None]] = {
    "cyclic": _cyclic,
    "shuffle": _shuffle,
    "random": _random,
    "greedy": _greedy,
    "thrifty": _thrifty,
}


@kernel
def _permute(order: Array, key: int) -> None:
    for index in range(1, len(order)):
        other = child_key(key, index) % (index + 1)
        order[index], order[other] = order[other], order[index]


@kernel
def _draw_with_replacement(order: Array, key: int) -> None:
    for index in range(len(order)):
        order[index] = child_key(key, index) % len(order)
