"""Sharing a forest's margins out among the features, a block of rows at a time."""

from collections.abc import Callable

import attrs
import numpy as np

from graftboost.boosters.reading.linear_terms import Terms, credit_terms, terms_of
from graftboost.boosters.reading.outline import Outline, outline_of
from graftboost.boosters.reading.paths import Paths, paths_of
from graftboost.boosters.reading.quadrature import Rules, rules_for
from graftboost.boosters.reading.saabas import approximate_block
from graftboost.boosters.reading.shap import explain_block, scratch_for
from graftboost.core.arrays import Array
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.features import Features
from graftboost.core.tree import Forest

_MOST_LANES = 128
_FEWEST_LANES = 16  # Fewer rows than this spend their time on the walk, not on arithmetic.
_SCRATCH_BYTES = 32 << 20
# A step is one row's visit to a node, for one output and point of the rule.
_STEPS_PER_THREAD = 200_000
_STEPS_PER_CALL = 100_000_000
_MOST_STEPS_PER_CALL = 800_000_000  # About a second, for which Ctrl-C has to wait


@attrs.frozen(eq=False)
class Explainer:
    """At least one tree, made ready to explain any rows. Results are as `Explains` has them."""

    outline: Outline
    paths: Paths
    rules: Rules
    depths: int
    terms: Terms | None

    @classmethod
    def of(cls, forest: Forest, rounds: range) -> "Explainer":
        members = forest.members(rounds)
        outline = outline_of(members, forest.num_features, forest.num_outputs)
        paths = paths_of(outline, members, forest.num_outputs)
        terms = terms_of(members, forest.num_features, forest.num_outputs)
        depths = int(outline.depth.max()) + 1
        return cls(outline, paths, rules_for(paths.longest - 1), depths, terms)

    def contributions(self, features: Features, threads: int) -> Array:
        return self._exact(features, threads, with_pairs=False)[..., 0]

    def interactions(self, features: Features, threads: int) -> Array:
        return self._exact(features, threads, with_pairs=True)

    def approximate_contributions(self, features: Features, threads: int) -> Array:
        outputs, slots = len(self.paths.bias), len(self.paths.slot_features)
        result = np.zeros((features.num_rows, outputs, features.num_columns + 1), np.float32)
        result[..., -1] = self.paths.bias

        def explain(block: Array, lanes: int, part: Array) -> None:
            totals = np.empty((lanes, slots, outputs))
            approximate_block(self.outline, self.paths, block, totals, part)
            if self.terms is not None:
                credit_terms(self.outline, self.terms, block, part)

        steps = self.depths * int(self.paths.output_counts.sum())
        _for_blocks(explain, features, result, steps, 8 * slots * outputs, threads)
        return result

    def _exact(self, features: Features, threads: int, with_pairs: bool) -> Array:
        outline, paths, rules = self.outline, self.paths, self.rules
        places = features.num_columns + 1
        shape = (features.num_rows, len(paths.bias), places, places if with_pairs else 1)
        result = np.zeros(shape, np.float32)
        result[..., -1, -1] = paths.bias

        def explain(block: Array, lanes: int, part: Array) -> None:
            scratch = scratch_for(self.depths, paths, rules, lanes, with_pairs)
            explain_block(outline, paths, rules, block, scratch, part)
            if self.terms is not None:
                own_cells = np.einsum("...ii->...i", part) if with_pairs else part[..., 0]
                credit_terms(outline, self.terms, block, own_cells)

        steps = np.diff(outline.starts) * rules.counts * paths.output_counts
        if with_pairs:
            steps *= 1 + paths.longest // 4
        lane_bytes = sum(
            part.nbytes for part in scratch_for(self.depths, paths, rules, 1, with_pairs)
        )
        _for_blocks(explain, features, result, int(steps.sum()), lane_bytes, threads)
        return result


def _for_blocks(
    explain: Callable[[Array, int, Array], None],
    features: Features,
    result: Array,
    steps_per_row: int,
    lane_bytes: int,
    threads: int,
) -> None:
    """Call `explain(block, lanes, its part of the result)` until all rows are done."""

    def run(start: int, stop: int) -> None:
        lanes = max(1, min(_MOST_LANES, stop - start, _SCRATCH_BYTES // max(1, lane_bytes)))
        explain(features.read(slice(start, stop)), lanes, result[start:stop])

    smallest = max(_FEWEST_LANES, _STEPS_PER_THREAD // steps_per_row)
    largest = min(features.block_rows, max(_FEWEST_LANES, _STEPS_PER_CALL // steps_per_row))
    largest = min(largest, _MOST_STEPS_PER_CALL // steps_per_row)
    map_ranges(threads, run, features.num_rows, smallest, largest)
