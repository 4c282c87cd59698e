"""Computing a forest's SHAP values, a block of rows at a time.

Only the features that the trees use are read and worked on, so unused ones cost nothing.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from graftboost.boosters.explain.linear_terms import Terms, credit_terms, terms_of
from graftboost.boosters.explain.outline import Outline, outline_of
from graftboost.boosters.explain.paths import Paths, paths_of
from graftboost.boosters.explain.quadrature import Rules, rules_for
from graftboost.boosters.explain.saabas import approximate_block
from graftboost.boosters.explain.shap import explain_block, scratch_for
from graftboost.boosters.predictor.wide_splits import in_buckets
from graftboost.core.base.arrays import Array
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.booster import SparseRows
from graftboost.core.data.buckets import Buckets
from graftboost.core.data.features import BLOCK_CELLS, Features
from graftboost.core.model.tree import LEAF, Forest

_MOST_LANES = 128
_FEWEST_LANES = 16  # Fewer rows than this spend their time on the walk, not on arithmetic.
_SCRATCH_BYTES = 32 << 20
# A step is one row's visit to a node, for one output and point of the rule.
_STEPS_PER_THREAD = 200_000
_STEPS_PER_CALL = 100_000_000
_MOST_STEPS_PER_CALL = 800_000_000  # About a second, for which Ctrl-C has to wait


class _Method(NamedTuple):
    """A way to explain, and its costs for each row.

    `fill(block, lanes, part)` writes the used features' values, and returns the (rows, outputs,
    used + 1) cells of `part` that linear leaves add to.
    """

    fill: Callable[[Array, int, Array], Array]
    axes: int  # Feature axes in the result: 2 for interactions
    steps: int
    lane_bytes: int


@attrs.frozen(eq=False)
class Explainer:
    """One or more trees, prepared for explaining. Results have the shapes that `Explains` gives.

    `outline` and `terms` number the features by their indices in `used`.
    """

    used: Array
    buckets: Buckets
    outline: Outline
    paths: Paths
    rules: Rules
    depths: int
    terms: Terms | None

    @classmethod
    def of(cls, forest: Forest, rounds: range) -> "Explainer":
        members, buckets = in_buckets(forest.members(rounds))
        outline = outline_of(members, forest.num_features, forest.num_outputs)
        terms = terms_of(members, forest.num_features, forest.num_outputs)
        used = np.unique(outline.feature[outline.right != LEAF]).astype(np.int64)
        if terms is not None:
            used = np.union1d(used, terms.features)
            terms = terms._replace(features=np.searchsorted(used, terms.features))
        outline = outline._replace(feature=np.searchsorted(used, outline.feature).astype(np.int32))
        paths = paths_of(outline, members, forest.num_outputs)
        depths = int(outline.depth.max()) + 1
        return cls(used, buckets, outline, paths, rules_for(paths.longest - 1), depths, terms)

    def contributions(
        self, features: Features, threads: int, approximate: bool = False, dtype: Any = np.float32
    ) -> Array:
        method = self._approximate() if approximate else self._exact(with_pairs=False)
        return self._dense(method, features, threads, dtype)

    def interactions(self, features: Features, threads: int, dtype: Any = np.float32) -> Array:
        return self._dense(self._exact(with_pairs=True), features, threads, dtype)

    def sparse_contributions(
        self, features: Features, threads: int, approximate: bool, dtype: Any
    ) -> SparseRows:
        method = self._approximate() if approximate else self._exact(with_pairs=False)
        indices, outputs = np.append(self.used, features.num_columns), len(self.paths.bias)
        step = threads * max(_FEWEST_LANES, BLOCK_CELLS // (outputs * len(indices)))

        def blocks() -> Iterator[tuple[Array, Array, Array]]:
            bucketed = self.buckets.applied_to(features)
            for start in range(0, features.num_rows, step):
                rows = min(step, features.num_rows - start)
                values = np.zeros((rows, outputs, len(indices)), dtype)
                self._fill(method, features, bucketed, start, values, threads)
                yield SparseRows.block_of(values, indices)

        return SparseRows(features.num_rows * self._most_per_row(approximate), blocks())

    def _most_per_row(self, approximate: bool) -> int:
        """Return how many of a row's values may be other than zero."""
        outline, paths, outputs = self.outline, self.paths, len(self.paths.bias)
        if self.terms is not None:
            return outputs * (len(self.used) + 1)
        # An output gets values for the features of its own trees, or only of the row's paths.
        is_used = np.zeros((outputs, len(self.used)), np.bool_)
        on_paths = np.zeros(outputs, np.int64)
        for tree, first in enumerate(paths.first_outputs):
            nodes = slice(outline.starts[tree], outline.starts[tree + 1])
            own = slice(first, first + paths.output_counts[tree])
            is_used[own, outline.feature[nodes][outline.right[nodes] != LEAF]] = True
            on_paths[own] += paths.longest[tree]
        counts = is_used.sum(axis=1)
        return outputs + int((np.minimum(counts, on_paths) if approximate else counts).sum())

    def _approximate(self) -> _Method:
        outputs, columns = len(self.paths.bias), len(self.paths.column_features)

        def fill(block: Array, lanes: int, part: Array) -> Array:
            totals = np.empty((lanes, columns, outputs))
            approximate_block(self.outline, self.paths, block, totals, part)
            return part

        steps = self.depths * int(self.paths.output_counts.sum())
        return _Method(fill, 1, steps, 8 * columns * outputs)

    def _exact(self, with_pairs: bool) -> _Method:
        outline, paths, rules = self.outline, self.paths, self.rules

        def fill(block: Array, lanes: int, part: Array) -> Array:
            scratch = scratch_for(self.depths, paths, rules, lanes, with_pairs)
            cells = part if with_pairs else part.reshape(*part.shape, 1)
            explain_block(outline, paths, rules, block, scratch, cells)
            return np.einsum("...ii->...i", part) if with_pairs else part

        steps = np.diff(outline.starts) * rules.counts * paths.output_counts
        if with_pairs:
            steps *= 1 + paths.longest // 4
        lane_bytes = sum(
            part.nbytes for part in scratch_for(self.depths, paths, rules, 1, with_pairs)
        )
        return _Method(fill, 1 + with_pairs, int(steps.sum()), lane_bytes)

    def _dense(self, method: _Method, features: Features, threads: int, dtype: Any) -> Array:
        indices = [features.num_columns + 1] * method.axes
        result = np.zeros((features.num_rows, len(self.paths.bias), *indices), dtype)
        self._fill(method, features, self.buckets.applied_to(features), 0, result, threads)
        return result

    def _fill(
        self,
        method: _Method,
        features: Features,
        bucketed: Features,
        first_row: int,
        result: Array,
        threads: int,
    ) -> None:
        """`result` is zeros from `first_row` on, with columns for all features or the used."""
        shape = (len(self.paths.bias), *[len(self.used) + 1] * method.axes)
        columns = slice(None) if len(self.used) == features.num_columns else self.used
        indices = np.ix_(*[np.append(self.used, features.num_columns)] * method.axes)
        is_in_place = result.shape[1:] == shape

        def run(start: int, stop: int) -> None:
            lanes = min(_MOST_LANES, stop - start, _SCRATCH_BYTES // max(1, method.lane_bytes))
            rows, part = slice(first_row + start, first_row + stop), result[start:stop]
            if not is_in_place:
                part = np.zeros((stop - start, *shape), result.dtype)
            block = bucketed.read(rows, columns)
            cells = method.fill(block, max(1, lanes), part)
            cells[..., -1] = self.paths.bias
            if self.terms is not None:
                values = block if bucketed is features else features.read(rows, columns)
                credit_terms(self.outline, self.terms, block, values, cells)
            if not is_in_place:
                result[start:stop, :, *indices] = part

        smallest = max(_FEWEST_LANES, _STEPS_PER_THREAD // method.steps)
        most_cells = max(_FEWEST_LANES, BLOCK_CELLS // int(np.prod(shape)))
        largest = min(most_cells, max(_FEWEST_LANES, _STEPS_PER_CALL // method.steps))
        largest = min(largest, _MOST_STEPS_PER_CALL // method.steps)
        map_ranges(threads, run, len(result), smallest, largest)
