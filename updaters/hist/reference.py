"""The histogram method in plain NumPy: the `reference` updater. Read this file first.

It is the specification of `hist`, whose compiled engine is tested to grow the same trees. It also
grows the first small trees in the engine's place (`first_trees.py`), so the two must round alike:
keep the order of floating-point operations.

The stages come in the order in which a tree uses them, and `grow_tree` puts them together:

    bin_features         values -> bin indices
    quantise_gradients   gradients and hessians -> integers
    build_histogram      a node's rows -> their sums in each bin of each feature
    subtract_histogram   the parent's histogram and one child's -> the other child's
    find_best_split      a histogram -> the split that gains most, and the side for missing values
    partition_rows       a node's rows and its split -> its children's rows

docs/how-it-works.md runs them one by one, and says what the engine does differently.
"""

import heapq
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError, blaming
from graftboost.core.bins.mappers import MISSING_BIN, BinMappers
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.compute.draws import child_key, uniform
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.data.features import SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import binned
from graftboost.core.model.tree import LEAF, Tree, out_of_buckets
from graftboost.updaters import feature_choice, scoring
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.constraints import interaction_groups, monotone_directions
from graftboost.updaters.hist.grower.split_scoring import PLACE_MASK, TAG_MASK
from graftboost.updaters.split_rules import describe_rule, row_fields, rule_of, sets_values
from graftboost.updaters.tree_parameters import GrowthParameters, LeafParameters

# The last axis of every array of sums: gradients, hessians, and the number of rows. If a split rule
# has sums of its own, they come before COUNT.
G, H, COUNT = 0, 1, -1
GRADIENT_BITS = 50
_LEAST_EXPONENT = -109  # Smaller gradients get no finer steps.


class Feature(NamedTuple):
    """What the split search knows of a feature. Its bin 0 holds the missing values."""

    upper_edges: Array  # (bins,) where each bin's values end. Category c has bin c + 1.
    is_categorical: bool
    as_missing: Array  # (bins,) bool: bin 0, and the categories that no training row has
    zero_bin: int | None  # The bin of zero, if the feature is never missing in training


class Rules(NamedTuple):
    """All that decides a split, besides the node and its histogram."""

    growth: GrowthParameters
    features: list[Feature]
    step_sizes: Array  # (3,) what the integer 1 is worth in G, H and COUNT
    directions: Array  # (features,) monotone constraints: 1 rising, -1 falling, 0 free
    least_gain: float
    split_rule: SplitRule | None = None


class Split(NamedTuple):
    gain: float
    feature: int
    goes_left: Array  # (bins,) bool. Entry 0 is the default direction, for missing values.


@attrs.define(eq=False)
class Node:
    rows: Array
    sums: Array  # (3,) int64
    bounds: tuple[float, float]  # On the leaf weights of the node and all below it
    key: int = 0  # Seeds its sample of features.
    path: tuple[int, ...] = ()  # The features split on above it
    parent_value: float = 0.0  # For a split rule
    split: Split | None = None
    left: int = LEAF  # The index of its left child; the right child is the next node.


def bin_features(data: Dataset, mappers: BinMappers) -> tuple[Array, list[Feature]]:
    """Return the (rows, features) bin indices, and a description of each feature."""
    source, policy = data.features.at_bin_precision(), mappers.parameters
    table = mappers.buckets.applied_to(source).read(slice(None))  # See core/data/buckets.py.
    has_weight = slice(None) if data.weight is None else data.weight > 0
    is_mostly_zero = (mappers.default_values == 0) & (mappers.default_shares > 0.75)
    bins, features = np.empty(table.shape, np.uint16), []
    for index, upper_edges in enumerate(np.split(mappers.limits, mappers.starts[1:-1])):
        values, is_categorical = table[:, index], bool(mappers.is_categorical[index])
        if policy.zero_as_missing and not is_categorical:
            values = np.where(values == 0, np.nan, values)
        if not policy.use_missing and not is_categorical:
            values = np.nan_to_num(values)
        found = np.searchsorted(upper_edges, values, side="right")
        bins[:, index] = np.where(np.isnan(values), MISSING_BIN, found)

        is_seen = np.isin(np.arange(len(upper_edges)), bins[has_weight, index])
        as_missing = ~is_seen & is_categorical
        as_missing[MISSING_BIN] = True
        # Category 0 is a zero only in sparse data, which leaves it out.
        has_zero = not is_categorical or is_mostly_zero[index] or isinstance(source, SparseFeatures)
        zero_bin = int(np.sum(upper_edges <= 0)) if has_zero and not is_seen[MISSING_BIN] else None
        features.append(Feature(upper_edges, is_categorical, as_missing, zero_bin))
    return bins, features


def with_row_sums(pairs: Array, rule: SplitRule, data: Dataset) -> Array:
    """Return the (rows, 2) gradients and hessians with a column for each of a split rule's sums."""
    weight = np.ones(data.num_rows) if data.weight is None else data.weight
    table = np.column_stack([pairs, weight, *row_fields(rule, data)]).astype(np.float64)
    rule.check_data(data)
    names, own = (
        ("gradient", "hessian", "weight", *rule.fields),
        np.zeros((len(pairs), len(rule.sums))),
    )
    for row in np.flatnonzero(weight):
        own[row] = rule.row_sums(SimpleNamespace(**dict(zip(names, table[row], strict=True))))
    return np.column_stack([pairs, own.astype(np.float32)])


def quantise_gradients(pairs: Array, counted: Array) -> tuple[Array, Array]:
    """Gradient quantisation: round (rows, 2) gradients and hessians to integers.

    Integer sums are exact, so neither the order of rows nor histogram subtraction changes them.
    Return int64 (rows, 3), with `counted` as the COUNT, and the (3,) step sizes: what 1 is worth.
    """
    if not np.isfinite(pairs).all():
        raise gradients_not_finite()
    # The largest value gets this many bits: fewer with many rows, so that no sum overflows.
    bits = min(GRADIENT_BITS, 62 - int(pairs.any(axis=1).sum()).bit_length())
    _, exponents = np.frexp(np.abs(pairs).max(axis=0))
    step_sizes = np.append(2.0 ** (np.maximum(exponents, _LEAST_EXPONENT) - bits), 1)
    return np.rint(np.column_stack([pairs, counted]) / step_sizes).astype(np.int64), step_sizes


def build_histogram(bins: Array, quantised: Array, rows: Array, num_bins: int) -> Array:
    """Add up those rows in each bin of each feature. Return int64 (features, bins, 3)."""
    histogram = np.zeros((bins.shape[1], num_bins, quantised.shape[1]), np.int64)
    cells = (bins[rows] + num_bins * np.arange(bins.shape[1])).ravel()
    for sums, values in zip(histogram.reshape(-1, quantised.shape[1]).T, quantised.T, strict=True):
        np.add.at(sums, cells, values[rows].repeat(bins.shape[1]))
    return histogram


def subtract_histogram(parent: Array, child: Array) -> Array:
    """Histogram subtraction: the parent's rows that are not in one child are in the other."""
    return np.asarray(parent - child)


def leaf_weight(sums: Array, bounds: tuple[float, float], leaf: LeafParameters) -> Array:
    """Return -G / (H + lambda) within the bounds, with G shrunk by alpha, for (..., 3) sums."""
    gradient, hessian = sums[..., G], sums[..., H]
    shrunk = gradient - np.clip(gradient, -leaf.reg_alpha, leaf.reg_alpha)
    divisor = np.where(hessian > 0, hessian + leaf.reg_lambda, np.inf)
    return np.asarray(np.clip(-shrunk / divisor, *bounds))


def leaf_score(sums: Array, weight: Any, leaf: LeafParameters) -> Any:
    """Return twice the fall in the loss from that leaf weight: plainly, G² / (H + lambda)."""
    quadratic = weight * (2 * sums[..., G] + (sums[..., H] + leaf.reg_lambda) * weight)
    return -quadratic - 2 * leaf.reg_alpha * np.abs(weight)


def value_of(
    node: Node, rules: Rules, weight_of: Callable[..., float] = scoring.leaf_weight
) -> Any:
    """Return a node's value as a leaf, before the learning rate."""
    if rules.split_rule is not None:
        return seen_by_rule(node, rules).value
    sums, leaf = node.sums * rules.step_sizes, rules.growth.leaf
    return weight_of(sums[G], sums[H], leaf.reg_lambda, leaf.reg_alpha, *node.bounds)


def seen_by_rule(node: Node, rules: Rules) -> Any:
    """Return a node with the fields that SplitRule lists, among them its `value`."""
    rule, leaf, sums = (
        rules.split_rule or SplitRule(),
        rules.growth.leaf,
        node.sums * rules.step_sizes,
    )
    seen = SimpleNamespace(
        **dict(zip(("gradient", "hessian", *rule.sums), sums[:COUNT], strict=True)),
        **({"rows": sums[COUNT]} if rule.counts_rows else {}),
        depth=len(node.path),
        parent_value=node.parent_value,
        reg_lambda=leaf.reg_lambda,
        reg_alpha=leaf.reg_alpha,
        newton_step=leaf_weight(sums, (-leaf.max_leaf_weight, leaf.max_leaf_weight), leaf)[()],
    )
    with np.errstate(all="ignore"):
        seen.value = np.clip(rule.leaf_value(seen) if seen.hessian > 0 else 0.0, *node.bounds)
        seen.score = leaf_score(sums, seen.value, leaf)
    return seen


def describe_feature(index: int, sums: Array, count: int, node: Node, rules: Rules) -> Any:
    """Return a feature with the fields that SplitRule lists. A scan of it has `count` places."""
    is_categorical, start, stop = rules.features[index].is_categorical, 0, count
    if not is_categorical:  # The last place splits the missing values from all others.
        filled, has_missing = np.flatnonzero(sums[1:, H]), sums[MISSING_BIN, :COUNT].any()
        start, last = map(int, filled[[0, -1]]) if len(filled) else (count - 1, count - 1)
        count, stop = count - 1 + int(has_missing), last + int(has_missing)
    with np.errstate(over="ignore"):  # The hash wraps around.
        draw = uniform(child_key(node.key, feature_choice.RULE_DRAWS), index)
    kind = {"is_categorical": is_categorical, "direction": int(rules.directions[index])}
    return SimpleNamespace(index=index, **kind, draw=draw, count=count, start=start, stop=stop)


def ask_rule(
    left_sums: Array, places: Array, node: Node, feature: Any, rules: Rules
) -> tuple[Array, Array]:
    """Return a split rule's (2, candidates) leaf values and its gains, which may be 0."""
    assert rules.split_rule is not None
    weights, gains = np.zeros((2, len(places))), np.zeros(len(places))
    parent, path = seen_by_rule(node, rules), (*node.path, feature.index)
    for at, (sums, place) in enumerate(zip(left_sums, places, strict=True)):
        if 0 < sums[H] < node.sums[H] and rules.split_rule.is_candidate(place, feature):
            left, right = (
                seen_by_rule(Node(node.rows, own, node.bounds, 0, path, parent.value), rules)
                for own in (sums, node.sums - sums)
            )
            weights[:, at] = left.value, right.value
            with np.errstate(all="ignore"):
                gains[at] = rules.split_rule.gain(left, right, parent, feature)
    return weights, np.where(np.isfinite(gains), gains, 0)


class Scan(NamedTuple):
    """A series of candidate splits on each of some features. A candidate picks one side's bins."""

    features: Array
    sums: Array  # (features, candidates, 3) of the picked bins
    picked: Callable[[int, int], Any]  # From a row and a column of `sums` to those bins
    to_left: bool  # Their side. All other bins are on the other one.
    with_missing: bool  # Whether missing values join them
    places: Array  # (candidates,) what a split rule calls each
    is_candidate: Array  # (features, candidates): a feature of fewer bins has fewer.


def threshold_scans(features: Array, sums: Array, sizes: Array, rules: Rules) -> Iterator[Scan]:
    """Scan numeric features upwards with missing values right, then downwards with them left."""
    missing, up = sums[:, MISSING_BIN], np.arange(sizes.max())
    left, is_bin = np.cumsum(sums, axis=1) - missing[:, None], up < sizes
    yield Scan(features, left[:, 1:], lambda _, at: slice(1, at + 2), True, False, up, is_bin)

    counts_rows = rules.growth.search.min_data_in_leaf > 0
    if (own := missing[:, : None if counts_rows else COUNT].any(axis=1)).any():
        left, places, is_bin = left[own, -2::-1], (up[::-1] - 1) % len(up), is_bin[own, ::-1]
        yield Scan(
            features[own], left, lambda _, at: slice(1, len(up) - at), True, True, places, is_bin
        )


def one_hot_scans(features: Array, sums: Array, sizes: Array, rules: Rules) -> Iterator[Scan]:
    """Send one category right: first alone, then with the missing values."""
    places = np.arange(sizes.max())
    for with_missing in (False, True):
        yield Scan(
            features, sums[:, 1:], lambda _, at: at + 1, False, with_missing, places, places < sizes
        )


def partition_scans(features: Array, sums: Array, sizes: Array, rules: Rules) -> Iterator[Scan]:
    """Cut the order of the categories' weights, which gives the best partition (Fisher, 1958)."""
    leaf, most = rules.growth.leaf, rules.growth.categories.max_cat_threshold
    bounds = (-leaf.max_leaf_weight, leaf.max_leaf_weight)
    weights = leaf_weight(sums[:, 1:] * rules.step_sizes, bounds, leaf)
    if rules.split_rule is not None:
        alone = (Node(np.empty(0), own, bounds) for own in sums[0, 1:])
        weights = np.nan_to_num([[value_of(node, rules) for node in alone]])
    weights = np.where(np.arange(sizes.max()) < sizes, without_bits(weights, PLACE_MASK), np.inf)
    order, rows = 1 + np.argsort(weights, kind="stable"), np.arange(len(features))[:, None]
    places = np.arange(min(most, sizes.max()) - 1)

    def scan(taken: Array, to_left: bool) -> Scan:
        moved, is_cut = np.cumsum(sums[rows, taken], axis=1), places < sizes - 1
        return Scan(
            features, moved, lambda row, at: taken[row, : at + 1], to_left, False, places, is_cut
        )

    yield scan(order[rows, places], to_left=False)
    yield scan(order[rows, sizes - 1 - places], to_left=True)


def scans(histogram: Array, allowed: Array, rules: Rules) -> Iterator[Scan]:
    """List all candidates. For speed, features of the same kind and constraint go together.

    Each kind is given its features' (features, bins, 3) `sums`, and their (features, 1) `sizes`,
    which leave out the missing bin.
    """
    groups: dict[tuple[Callable[..., Iterator[Scan]], int], list[tuple[int, int]]] = {}
    for index in allowed:
        feature = rules.features[index]
        size = len(feature.upper_edges) - 1
        kind = (
            one_hot_scans if size < rules.growth.categories.max_cat_to_onehot else partition_scans
        )
        group = rules.directions[index] if rules.split_rule is None else index
        key = (kind if feature.is_categorical else threshold_scans, group)
        groups.setdefault(key, []).append((index, size))
    for (scan, _), members in groups.items():
        features, sizes = np.transpose(members)
        yield from scan(features, histogram[features, : sizes.max() + 1], sizes[:, None], rules)


def without_bits(values: Array, mask: int) -> Array:
    """Clear the last bits of float64 values, so that those that differ by rounding alone tie."""
    return np.asarray(values.view(np.int64) & ~mask).view(np.float64)


def split_gains(scan: Scan, histogram: Array, node: Node, rules: Rules) -> Array:
    """Return the (features, candidates) gains of a scan, or 0 where a split is not allowed."""
    leaf, search, feature = rules.growth.leaf, rules.growth.search, scan.features[0]
    missing = histogram[scan.features, MISSING_BIN, None] * scan.with_missing
    parent, side = node.sums * rules.step_sizes, scan.sums * rules.step_sizes
    if scan.with_missing:
        side += missing * rules.step_sizes
    other, direction = parent - side, rules.directions[feature]
    score = leaf_score(parent, value_of(node, rules._replace(split_rule=None)), leaf)
    is_free = node.bounds == (-np.inf, np.inf) and not (direction or leaf.reg_alpha)

    if rules.split_rule is not None:
        (picked,) = scan.sums + missing
        sums = histogram[feature, : len(rules.features[feature].upper_edges)]
        described = describe_feature(feature, sums, len(picked), node, rules)
        left_sums = picked if scan.to_left else node.sums - picked
        weights, gains = ask_rule(left_sums, scan.places, node, described, rules)
        gains[direction * (weights[1] - weights[0]) < 0] = 0
    elif is_free and not search.min_data_in_leaf:
        # The children's scores as one fraction: see `gain_proxy` in grower/split_scoring.py.
        own, others = side[..., H] + leaf.reg_lambda, other[..., H] + leaf.reg_lambda
        both = parent[H] + 2 * leaf.reg_lambda
        gap = side[..., G] * both - own * parent[G]
        base = parent[G] * parent[G] * (1 / both) - score
        gains = gap * gap / (own * others) * (1 / both) + base
    else:
        children = np.stack([side, other])
        weights = leaf_weight(children, node.bounds, leaf)
        # Children that would break a monotone constraint share a weight, which gains nothing.
        is_against = direction * (weights[1] - weights[0]) < 0
        weights[:, is_against] = value_of(node, rules, scoring.tied_weight)
        gains = leaf_score(children, weights, leaf).sum(axis=0) - score

    gains, lighter = without_bits(gains, TAG_MASK), np.minimum(side, other)
    is_allowed = (lighter[..., H] > 0) & (lighter[..., H] >= search.min_child_weight)
    is_allowed &= (lighter[..., COUNT] >= search.min_data_in_leaf) & scan.is_candidate
    is_allowed &= gains > max(rules.least_gain, scoring.ROUNDING_NOISE * abs(score))
    return np.where(is_allowed & (gains >= rules.growth.size.gamma), gains, 0)


def find_best_split(histogram: Array, node: Node, allowed: Array, rules: Rules) -> Split | None:
    """Return the split that gains most among the `allowed` features, or None if none is worth it.

    Ties go to the lowest feature, then to the first candidate scanned, as in XGBoost.
    """
    best = None
    for scan in scans(histogram, allowed, rules):
        with np.errstate(all="ignore"):  # A side may be empty.
            gains = split_gains(scan, histogram, node, rules)
        if not gains.any():
            continue
        row, candidate = divmod(int(gains.argmax()), gains.shape[1])
        gain, index = float(gains[row, candidate]), int(scan.features[row])
        if best is None or (gain, -index) > (best.gain, -best.feature):
            feature = rules.features[index]
            goes_left = np.full(len(feature.upper_edges), not scan.to_left)
            goes_left[scan.picked(row, candidate)] = scan.to_left
            goes_left[MISSING_BIN] = scan.to_left == scan.with_missing
            goes_left[feature.as_missing] = default_left(goes_left, histogram[index], feature)
            best = Split(gain, index, goes_left)
    return best


def default_left(goes_left: Array, sums: Array, feature: Feature) -> bool:
    """Return whether missing values go left, given the best candidate's side for each bin.

    They stay where the best scan left them. But a feature that is never missing in training has
    taught nothing about them, so they follow zero. XGBoost, which takes the absent cells of a
    sparse matrix for missing, then predicts as we do.
    """
    zero_bin = feature.zero_bin
    if zero_bin is None or feature.as_missing[zero_bin] or sums[MISSING_BIN, :COUNT].any():
        return bool(goes_left[MISSING_BIN])
    return bool(goes_left[zero_bin])


def partition_rows(bins: Array, rows: Array, split: Split) -> tuple[Array, Array]:
    """Return the rows that go left, and those that go right."""
    goes_left = split.goes_left[bins[rows, split.feature]]
    return rows[goes_left], rows[~goes_left]


def make_children(
    node: Node, split: Split, bins: Array, quantised: Array, rules: Rules
) -> list[Node]:
    """Return the left and the right child."""
    path, (lower, upper) = (*node.path, split.feature), node.bounds
    value = value_of(node, rules)
    with np.errstate(over="ignore"):  # The hash wraps around.
        keys = child_key(node.key, 0), child_key(node.key, 1)
    left, right = (
        Node(rows, quantised[rows].sum(axis=0), node.bounds, key, path, value)
        for rows, key in zip(partition_rows(bins, node.rows, split), keys, strict=True)
    )
    if direction := rules.directions[split.feature]:
        # A monotone constraint: no leaf below either child may cross the middle of their weights.
        values = value_of(left, rules), value_of(right, rules)
        middle = (values[0] + values[1]) / 2
        if direction * (values[1] - values[0]) < 0:  # Rounding can let such a split gain.
            middle = value_of(node, rules, scoring.tied_weight)
        low, high = (left, right) if direction > 0 else (right, left)
        low.bounds, high.bounds = (lower, middle), (middle, upper)
    return [left, right]


def allowed_features(node: Node, growth: GrowthParameters, request: TreeRequest) -> Array:
    """Return the features that column sampling and interaction constraints leave to a node."""
    search, data = growth.search, request.data
    of_tree, allowed = np.ones((2, data.num_features), np.bool_)
    odds, key = feature_choice.new_sampling_weights(request.columns), request.key
    shares = request.columns.by_level, request.columns.by_node
    with np.errstate(over="ignore"):  # The engine's own draws, which are hashes that wrap around
        feature_choice.choose_for_tree(of_tree, odds, request.columns.by_tree, key)
        feature_choice.choose_for_node(
            allowed, of_tree, odds, *shares, key, len(node.path), node.key
        )
    groups = interaction_groups(search.interaction_constraints, data.schema)
    if len(groups) and node.path:  # Those on the path, or in a group that has the whole path
        may_follow = groups[groups[:, node.path].all(axis=1)].any(axis=0)
        may_follow[list(node.path)] = True
        allowed &= may_follow
    return np.flatnonzero(allowed)


def grow_tree(mappers: BinMappers, growth: GrowthParameters, request: TreeRequest) -> FittedTree:
    """Grow one tree: split leaves in turn, until none gains or the tree is as large as allowed."""
    data, num_bins = request.data, int(mappers.sizes.max())
    bins, features = data.derived("reference bins", mappers, lambda: bin_features(data, mappers))
    counted = np.ones(data.num_rows) if data.weight is None else data.weight > 0
    pairs, rule = request.gradients[0].astype(np.float32), rule_of(growth)
    if rule is not None:
        with blaming(describe_rule(growth)):
            pairs = with_row_sums(pairs, rule, data)
    quantised, step_sizes = quantise_gradients(pairs, counted)
    directions = monotone_directions(growth.search.monotone_constraints, data.schema)
    rules = Rules(growth, features, step_sizes, directions, scoring.least_gain(request), rule)
    nodes: list[Node] = []
    queue: list[tuple[float, int, Split, Array]] = []  # The leaves that have a split worth making

    def add_leaf(node: Node, histogram: Array) -> None:
        nodes.append(node)
        is_light = node.sums[H] * step_sizes[H] < 2 * growth.search.min_child_weight
        if is_light or len(node.rows) < 2 or len(node.path) == growth.size.max_depth > 0:
            return
        if split := find_best_split(
            histogram, node, allowed_features(node, growth, request), rules
        ):
            # Leaf-wise growth takes the highest gain first, and depth-wise growth the oldest leaf.
            priority = -split.gain if growth.grow_policy == "lossguide" else 0
            heapq.heappush(queue, (priority, len(nodes) - 1, split, histogram))

    rows = np.arange(data.num_rows) if request.sampled is None else np.flatnonzero(request.sampled)
    bounds = (-growth.leaf.max_leaf_weight, growth.leaf.max_leaf_weight)
    root = Node(rows, quantised[rows].sum(axis=0), bounds, request.key)
    add_leaf(root, build_histogram(bins, quantised, rows, num_bins))

    while queue and (len(nodes) + 1) // 2 != growth.max_leaves:
        _, index, split, histogram = heapq.heappop(queue)
        parent = nodes[index]
        parent.split, parent.left = split, len(nodes)
        children = make_children(parent, split, bins, quantised, rules)
        smaller = min(children, key=lambda child: len(child.rows))
        built = build_histogram(bins, quantised, smaller.rows, num_bins)
        for child in children:
            add_leaf(child, built if child is smaller else subtract_histogram(histogram, built))

    tree = as_tree(nodes, rules, growth.leaf.eta / request.parallel_trees, mappers.parameters)
    return FittedTree(tree, find_leaves(nodes, bins))


def find_leaves(nodes: list[Node], bins: Array) -> Array:
    """Return the leaf of every row, whether it was sampled or not."""
    leaves = np.zeros(len(bins), np.int32)
    for index, node in enumerate(nodes):
        if node.split is not None:
            left, right = partition_rows(bins, np.flatnonzero(leaves == index), node.split)
            leaves[left], leaves[right] = node.left, node.left + 1
    return leaves


def as_tree(nodes: list[Node], rules: Rules, learning_rate: float, binning: BinParameters) -> Tree:
    """Write the nodes as a Tree's arrays, with thresholds and categories in place of bins."""
    names = ("feature", "threshold", "default_left", "zero_is_missing", "gain", "cover")
    arrays: dict[str, Any] = {name: np.zeros(len(nodes)) for name in names}
    value, words = np.zeros((len(nodes), 1)), [np.empty(0, np.uint32)] * len(nodes)
    for index, node in enumerate(nodes):
        value[index] = learning_rate * value_of(node, rules)
        arrays["cover"][index] = node.sums[H] * rules.step_sizes[H]
        if node.split is None:
            continue
        arrays["gain"][index], arrays["feature"][index], goes_left = node.split
        arrays["default_left"][index] = goes_left[MISSING_BIN]
        feature = rules.features[node.split.feature]
        if feature.is_categorical:  # A bit for each category that goes right
            bits = np.pad(~goes_left[1:], (0, -len(goes_left[1:]) % 32))
            words[index] = np.packbits(bits, bitorder="little").view("<u4")
        else:
            arrays["threshold"][index] = feature.upper_edges[goes_left[1:].sum()]
            arrays["zero_is_missing"][index] = binning.zero_as_missing
    left = np.array([node.left for node in nodes])
    return Tree(
        left=left,
        right=np.where(left == LEAF, LEAF, left + 1),
        value=value,
        category_words=np.concatenate(words),
        category_starts=np.cumsum([0, *map(len, words)]),
        **arrays,
    )


@attrs.frozen(kw_only=True)
class Reference(TreeUpdater):
    """Grows the trees of `hist` in plain NumPy, slowly: for reading, and for trying out changes."""

    samples_columns = True

    growth: GrowthParameters = attrs.Factory(GrowthParameters)
    binning: BinParameters = attrs.Factory(BinParameters)

    def __attrs_post_init__(self) -> None:
        for name in settings_left_out(self.growth):
            raise _left_out(repr(name))

    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        if len(request.gradients) > 1:
            raise _left_out("multi_strategy='multi_output_tree'")
        mappers = binned(request.data, self.binning, True, request.context).mappers
        grown, keeps = grow_tree(mappers, self.growth, request), sets_values(rule_of(self.growth))
        tree = out_of_buckets(grown.tree, mappers.buckets)
        fitted = FittedTree(tree, grown.leaf_of_row, request=request, keeps_values=keeps)
        return fitted.at_rate(self.growth.leaf.eta / request.parallel_trees)


def settings_left_out(growth: GrowthParameters) -> list[str]:
    names = ("cat_smooth", "cat_l2", "min_data_per_group")
    return [name for name in names if getattr(growth.categories, name)]


def _left_out(setting: str) -> ParameterError:
    return ParameterError(f"The updater 'reference' does not support {setting}. Use 'hist'.")
