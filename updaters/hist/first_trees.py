"""Growing the first small trees with the reference grower, since the engine is slow to compile."""

import numpy as np

from graftboost.core.compute.stand_in import StandIn
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.matrix.binned import BinnedData
from graftboost.updaters.hist import reference
from graftboost.updaters.hist.cpu.loop import take_part
from graftboost.updaters.split_rules import rule_of
from graftboost.updaters.tree_parameters import GrowthParameters

# Work is counted in cells of the table or of a histogram. The budget lasts a few seconds.
_BUDGET = 60_000_000
_CELLS_PER_SCAN = 2500  # The overhead of searching one group of features
_FEWEST_TREES = 20  # If the budget would not last for these, the engine is needed anyway.
# Beyond these, the engine may round gradients to 18 bits: see cpu/quantisation.py.
_MOST_ROWS, _MOST_FEATURES = 9999, 199
_LARGEST_LAMBDA = 1e50  # Far above this, the two overflow in different places.

stand_in = StandIn(take_part, _BUDGET)


def grow_without_compiling(
    bins: BinnedData, growth: GrowthParameters, request: TreeRequest
) -> FittedTree | None:
    """Return the tree that the CPU engine would grow, or None if that is to grow it."""

    def suits_numpy() -> bool:
        is_small = _work(bins, growth, 2 * bins.num_rows) * _FEWEST_TREES <= _BUDGET
        return is_small and _gives_the_same_bits(bins, growth, request)

    if not stand_in.takes(suits_numpy):
        return None
    with np.errstate(all="ignore"):  # As in compiled code
        fitted = reference.grow_tree(bins.mappers, growth, request)
    stand_in.charge(_work(bins, growth, fitted.tree.num_nodes))
    return fitted


def _gives_the_same_bits(bins: BinnedData, growth: GrowthParameters, request: TreeRequest) -> bool:
    return (
        bins.shard.is_whole
        and bins.num_rows <= _MOST_ROWS
        and request.data.num_features <= _MOST_FEATURES
        and len(request.gradients) == 1
        and rule_of(growth) is None
        and not reference.settings_left_out(growth)
        and growth.leaf.reg_lambda <= _LARGEST_LAMBDA
    )


def _work(bins: BinnedData, growth: GrowthParameters, nodes: int) -> int:
    """Estimate the work of a tree that has at most that many nodes."""
    mappers, rows = bins.mappers, bins.num_rows
    depth = min(growth.size.max_depth or rows, 2 * rows.bit_length())
    searches = min(2**depth, 2 * growth.max_leaves or nodes, nodes)
    scans = 5 if mappers.is_categorical.any() else 2
    per_search = len(mappers.sizes) * int(mappers.sizes.max()) + _CELLS_PER_SCAN * scans
    return int(rows * len(mappers.sizes) * depth // 2 + searches * per_search)
