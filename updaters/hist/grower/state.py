"""The arrays in which a tree grows.

The grower's steps are compiled functions over these arrays, so that the CPU's compiled loop and the
GPU's loop in Python can both drive them. They work on a *batch* of nodes at a time:

    init_root
    repeat: plan_histograms
            (the engine builds the histograms of `builds`, and scores the columns of `searched`)
            choose_best_split for each node of `searched`, then queue_splits
            stop unless wants_splits; else expand_next_leaves
            (the engine partitions the rows of `splitting`, and counts them in the children)
    number_nodes

Histograms live in a pool, and a node's place there is its *slot*. The leaves that wait to be split
are the *frontier*.

Gradient and hessian sums are quantised to integers, which add up alike in any order. They come in
*channels*, one for each output of the tree, and `step_sizes` says what 1 is worth in each. A
split rule's own sums come next. If counts of rows are needed, they are the last channel's hessians.
"""

from typing import NamedTuple

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import TreeRequest
from graftboost.core.data import storage
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import BinnedData
from graftboost.updaters.constraints import interaction_groups, monotone_directions
from graftboost.updaters.feature_choice import new_sampling_weights
from graftboost.updaters.hist.grower.missing import zero_bins
from graftboost.updaters.scoring import least_gain, weight_range
from graftboost.updaters.split_rules import rule_of
from graftboost.updaters.tree_parameters import GrowthParameters

NONE = -1
GRADIENT, HESSIAN = 0, 1
NO_LIMIT = 2**31
# A child whose hessian is below this share of min_child_weight is too light, even after rounding.
ROUNDING_ALLOWANCE = 0.999

# The order in which leaves are split: depth-first, depth-wise (level by level), or leaf-wise (by
# gain). Without `max_leaves` the order cannot change the tree, so then depth-first is used, which
# keeps the fewest histograms waiting.
NEWEST_FIRST, OLDEST_FIRST, BEST_FIRST = range(3)

# A split rule's addresses, and whether it has failed. See rule_calls.py.
_RULE_CALLS = ("rule_scan", "rule_order", "rule_leaf", "rule_subset", "rule_state", "rule_failed")
# The parameters, as a record that kernels can read. `with_rules` fills it in.
RULES = np.dtype(
    [
        ("reg_lambda", "f8"),
        ("reg_alpha", "f8"),
        ("max_leaf_weight", "f8"),  # max_delta_step, or infinity
        ("gamma", "f8"),
        ("least_gain", "f8"),
        ("least_hessian", "f8"),  # min_child_weight, but above 0
        ("colsample_bytree", "f8"),
        ("colsample_bylevel", "f8"),
        ("colsample_bynode", "f8"),
        ("cat_smooth", "f8"),
        ("cat_l2", "f8"),
        ("max_cat_to_onehot", "i8"),
        ("max_cat_threshold", "i8"),
        ("min_data_per_group", "i8"),
        ("min_data_in_leaf", "i8"),
        ("max_depth", "i8"),
        ("max_leaves", "i8"),
        ("order", "i8"),
        ("numbers_by_gain", "i8"),  # Whether nodes are numbered in leaf-wise order
        ("is_monotone", "i8"),  # Whether any feature has a direction
        ("allows_all", "i8"),  # Whether every node may split on every feature
        ("sample_weight_ratio", "f8"),  # Of the heaviest row to the lightest
        ("key", "i8"),  # Seeds the tree's random draws.
        ("has_small_sums", "i8"),  # Set by the engine if no quantised sum can reach 2**51
        ("fewest_rows_kept", "i8"),  # A smaller node's histogram may be partial, so is not kept.
        ("free_splits", "i8"),  # So many splits take a batch no longer than one, on idle threads.
        ("has_own_sums", "i8"),  # Whether a split rule fills the second channel
        *((name, "i8") for name in _RULE_CALLS),
    ]
)
# How much of each of the Grower's arrays is in use, and how many leaves the tree is sure to have.
_IN_USE = ("nodes", "frontier", "cached", "numbered", "pending", "free_slots")
COUNTS = np.dtype(
    [(name, "i8") for name in (*_IN_USE, "splitting", "builds", "batch_size", "leaves")]
)
NODE = np.dtype(
    [
        ("parent", "i8"),
        ("left", "i8"),  # NONE for a leaf; the right child is the next node.
        ("depth", "i8"),
        ("rows", "i8"),
        ("key", "i8"),  # A hash of the path from the root, which seeds its column sampling
        ("slot", "i8"),  # Where its histogram is, or NONE
        ("batch_index", "i8"),  # Its place in `Batch.searched`, or NONE
        ("number", "i8"),  # Its index in the finished tree, or NONE so far.
        ("priority", "f8"),  # On the frontier
        ("score", "f8"),  # As a leaf; see `leaf_score`.
        ("gain", "f8"),  # From here on, its best split; the gain is 0 if there is none.
        ("column", "i8"),
        ("last_left_bin", "i8"),  # Of a numeric split
        ("default_left", "i8"),  # Whether missing values go left; see missing.py.
        ("child_lambda", "f8"),  # The L2 penalty on its children's weights
    ]
)
# The histogram of `node` is built from its rows. That of `sibling`, if any, comes from histogram
# subtraction, in place, in the parent's slot.
BUILD = np.dtype([("node", "i8"), ("sibling", "i8")])
# The best split in a tile; see split_scoring.py.
CANDIDATE = np.dtype([("split_key", "i8"), ("column", "i8")])
# One bin of a histogram. A record has a constant stride, unlike an axis of 2, so loops can be SIMD.
SUMS = np.dtype([("gradient", "i8"), ("hessian", "i8")], align=True)
HEAP_ITEM = np.dtype([("priority", "f8"), ("item", "i8")])

_FIRST_NODE_CAPACITY = 4096
_BATCH_BYTES_PER_THREAD, _LARGE_SLOT_BYTES = 1 << 20, 1 << 17
_COSTLY_BATCH_BYTES = 32 << 20
_POOL_BYTES = 512 << 20


class Nodes(NamedTuple):
    """The arrays with an entry for each node."""

    records: Array  # NODE
    sums: Array  # (nodes, channels, 2) int64
    left_sums: Array  # The same, of the left side of its best split
    weights: Array  # (nodes, outputs)
    bounds: Array  # (nodes, outputs, 2): LOWER and UPPER for the weights of it and below it
    goes_right: Array  # (nodes, words) uint32: a bit for each bin of a categorical split
    path: Array  # Scratch for the features above a node
    frontier: Array  # HEAP_ITEM: the leaves that have a split worth making
    cached: Array  # HEAP_ITEM: those that keep a histogram, negated, so the least urgent is first
    numbered: Array  # The node that has each number in the finished tree
    pending: Array  # HEAP_ITEM: the numbers of split nodes whose children are yet to be numbered


class Batch(NamedTuple):
    """The arrays for the nodes being worked on."""

    splitting: Array  # The nodes whose rows are to be partitioned
    builds: Array  # BUILD
    searched: Array  # The nodes whose best splits are to be found, by batch index
    allowed: Array  # (batch size, features) bool: what each may split on
    candidates: Array  # (batch size, tiles) CANDIDATE


class Grower(NamedTuple):
    """All of a growing tree's state."""

    rules: Array  # One RULES
    counts: Array  # One COUNTS
    step_sizes: Array  # (channels, 2)
    columns: Array  # See core/matrix/layout.py for these two.
    tiles: Array
    is_seen: Array  # (bins,) bool: the categories that some training row has
    zero_bins: Array  # (features,) for missing values; see missing.py
    directions: Array  # (features,) monotone constraints
    interaction_groups: Array  # (groups, features) bool
    tree_features: Array  # (features,) bool: the sample of colsample_bytree
    sampling_weights: Array  # See feature_choice.py
    histograms: Array  # (slots, channels, bins) SUMS; the engine may own further slots
    free_slots: Array
    nodes: Nodes
    batch: Batch


@attrs.frozen(kw_only=True)
class Capacity:
    """How large a Grower's arrays must be, or can ever need to be."""

    outputs: int
    channels: int
    counts_rows: bool  # In the last channel
    most_nodes: int
    batch_splits: int
    slots: int

    @classmethod
    def of(
        cls, bins: BinnedData, growth: GrowthParameters, outputs: int, threads: int
    ) -> "Capacity":
        categories = growth.categories
        guards_categories = bool(categories.cat_smooth or categories.min_data_per_group)
        rule = rule_of(growth) or SplitRule()
        counts_rows = bool(rule.counts_rows or growth.search.min_data_in_leaf)
        counts_rows |= bool(guards_categories and bins.is_seen.any())
        channels = outputs + (len(rule.sums) + 1) // 2 + counts_rows
        depth = growth.size.max_depth or NO_LIMIT
        leaves = min(growth.max_leaves or NO_LIMIT, 2 ** min(depth, 30), bins.shard.total_rows)
        slot_bytes = histogram_bytes(bins, channels)
        order = split_order(growth)
        # On disk a batch costs a pass over the data, and on a cluster a message. So make it large.
        is_costly = bins.is_on_disk or not bins.shard.is_whole
        # Otherwise it only saves the threads' meetings, which matter little beside large slots.
        usual = _BATCH_BYTES_PER_THREAD * threads // (2 if slot_bytes > _LARGE_SLOT_BYTES else 1)
        affordable = (_COSTLY_BATCH_BYTES if is_costly else usual) // slot_bytes
        batch = max(1, min(affordable, leaves // 2, 256))
        if order == BEST_FIRST and threads == 1 and not is_costly:
            batch = 1  # Further splits would be speculative, and may be wasted.
        waiting = min(leaves, batch * min(depth, 32)) if order == NEWEST_FIRST else leaves
        slots = 2 * batch + min(waiting, max(1, _POOL_BYTES // slot_bytes))
        return cls(
            outputs=outputs,
            channels=channels,
            counts_rows=counts_rows,
            most_nodes=(4 if order == BEST_FIRST else 2) * leaves + 1,
            batch_splits=batch,
            slots=slots,
        )


def count_channel(data: Dataset) -> Array:
    """Return the (rows, 2) channel that counts rows: a hessian of 1 for each that has weight."""
    channel = np.zeros((data.num_rows, 2), np.float32)
    channel[:, HESSIAN] = 1 if data.weight is None else data.weight > 0
    return channel


def histogram_bytes(bins: BinnedData, channels: int) -> int:
    return channels * bins.layout.bins * SUMS.itemsize


def split_order(growth: GrowthParameters) -> int:
    if growth.max_leaves == 0:
        return NEWEST_FIRST
    return BEST_FIRST if growth.grow_policy == "lossguide" else OLDEST_FIRST


def new_grower(bins: BinnedData, capacity: Capacity, spare_slots: int) -> Grower:
    """Allocate a Grower. Slots cost memory only once they are used."""
    channels, features = capacity.channels, len(bins.mappers.sizes)
    batch_size = 2 * capacity.batch_splits
    nodes = min(capacity.most_nodes, _FIRST_NODE_CAPACITY)
    category_bins = (bins.layout.columns["size"] * bins.layout.columns["is_categorical"]).max()
    padded_bins = -(-bins.layout.bins // 4) * 4  # So that each slot begins on a cache line
    return Grower(
        rules=np.zeros(1, RULES),
        counts=np.zeros(1, COUNTS),
        step_sizes=np.zeros((channels, 2)),
        columns=bins.layout.columns,
        tiles=bins.layout.tiles,
        is_seen=bins.is_seen,
        zero_bins=np.empty(0),
        directions=np.empty(0),
        interaction_groups=np.empty(0),
        tree_features=np.zeros(features, np.bool_),
        sampling_weights=np.empty(0),
        histograms=storage.untouched((capacity.slots + spare_slots, channels, padded_bins), SUMS),
        free_slots=np.zeros(capacity.slots, np.int64),
        nodes=Nodes(
            records=np.zeros(nodes, NODE),
            sums=np.zeros((nodes, channels, 2), np.int64),
            left_sums=np.zeros((nodes, channels, 2), np.int64),
            weights=np.zeros((nodes, capacity.outputs)),
            bounds=np.zeros((nodes, capacity.outputs, 2)),
            goes_right=np.zeros((nodes, category_bins // 32 + 2), np.uint32),
            path=np.zeros(nodes, np.int64),
            frontier=np.zeros(nodes, HEAP_ITEM),
            cached=np.zeros(nodes, HEAP_ITEM),
            numbered=np.zeros(nodes, np.int64),
            pending=np.zeros(nodes, HEAP_ITEM),
        ),
        batch=Batch(
            splitting=np.zeros(capacity.batch_splits, np.int64),
            builds=np.zeros(batch_size, BUILD),
            searched=np.zeros(batch_size, np.int64),
            allowed=np.zeros((batch_size, features), np.bool_),
            candidates=np.zeros((batch_size, len(bins.layout.tiles)), CANDIDATE),
        ),
    )


def with_more_nodes(grower: Grower) -> Grower:
    """Return the Grower with room for twice the nodes."""
    doubled = [np.concatenate([array, np.zeros_like(array)]) for array in grower.nodes]
    return grower._replace(nodes=Nodes(*doubled))


def with_rules(
    grower: Grower, growth: GrowthParameters, bins: BinnedData, request: TreeRequest
) -> Grower:
    """Return the Grower set to those parameters. Each tree's key is for the engine to set."""
    search, data = growth.search, request.data
    directions = monotone_directions(search.monotone_constraints, data.schema)
    groups = interaction_groups(search.interaction_constraints, data.schema)
    is_choosing = not request.columns.is_everything or len(groups)
    lightest, heaviest = data.derived("weight range", None, lambda: weight_range(data.targets))
    rules = {
        "reg_lambda": growth.leaf.reg_lambda,
        "reg_alpha": growth.leaf.reg_alpha,
        "max_leaf_weight": growth.leaf.max_leaf_weight,
        "gamma": growth.size.gamma,
        "least_gain": least_gain(request),
        "min_data_in_leaf": search.min_data_in_leaf,
        **attrs.asdict(growth.categories),
        "least_hessian": max(search.min_child_weight, 1e-300),
        "colsample_bytree": request.columns.by_tree,
        "colsample_bylevel": request.columns.by_level,
        "colsample_bynode": request.columns.by_node,
        "max_depth": growth.size.max_depth or NO_LIMIT,
        "max_leaves": growth.max_leaves or NO_LIMIT,
        "order": split_order(growth),
        "numbers_by_gain": growth.grow_policy == "lossguide",
        "is_monotone": directions.any(),
        "allows_all": not is_choosing and data.targets.shard.is_whole,
        "sample_weight_ratio": heaviest / lightest,
        "key": 0,
        "has_small_sums": False,
        "has_own_sums": False,
        "fewest_rows_kept": 0,
        "free_splits": 1,
        **dict.fromkeys(_RULE_CALLS, 0),
    }
    grower.rules[0] = tuple(rules[name] for name in RULES.names or ())
    if rules["allows_all"]:
        grower.batch.allowed[:] = True
    return grower._replace(
        zero_bins=zero_bins(bins, data, request.context.threads),
        sampling_weights=new_sampling_weights(request.columns),
        directions=directions,
        interaction_groups=groups,
    )
