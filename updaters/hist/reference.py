"""The histogram method in plain NumPy: the `reference` updater. Read this file first.

It is the specification of `hist`, whose compiled engine is tested to grow the same trees. The
stages come in the order in which a tree uses them, and `grow_tree` puts them together:

    bin_features         values -> bin indices
    quantise_gradients   gradients and hessians -> integers
    build_histogram      a node's rows -> their sums in each bin of each feature
    subtract_histogram   the parent's histogram and one child's -> the other child's
    find_best_split      a histogram -> the split that gains most, and the side for missing values
    partition_rows       a node's rows and its split -> its children's rows

docs/how-it-works.md runs them one by one, and says what the engine does differently.
"""

import heapq
from collections.abc import Iterator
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
from graftboost.updaters import feature_choice
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.constraints import interaction_groups, monotone_directions
from graftboost.updaters.scoring import ROUNDING_NOISE, least_gain
from graftboost.updaters.split_rules import describe_rule, row_fields, rule_of, sets_values
from graftboost.updaters.tree_parameters import GrowthParameters, LeafParameters

# The last axis of every array of sums: gradients, hessians, and the number of rows. If a split rule
# has sums of its own, they come before COUNT.
G, H, COUNT = 0, 1, -1
GRADIENT_BITS = 50
_TIE = 1e-10  # Gains within this share of each other are equal, and the first one found wins.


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
    step_sizes = np.append(2.0 ** (exponents - bits), 1)
    return np.rint(np.column_stack([pairs, counted]) / step_sizes).astype(np.int64), step_sizes


def build_histogram(bins: Array, quantised: Array, rows: Array, num_bins: int) -> Array:
    """Add up those rows in each bin of each feature. Return int64 (features, bins, 3)."""
    histogram = np.zeros((bins.shape[1], num_bins, quantised.shape[1]), np.int64)
    for feature in range(bins.shape[1]):
        np.add.at(histogram[feature], bins[rows, feature], quantised[rows])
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


def leaf_score(sums: Array, weight: Array, leaf: LeafParameters) -> Array:
    """Return twice the fall in the loss from that leaf weight: plainly, G² / (H + lambda)."""
    quadratic = weight * (2 * sums[..., G] + (sums[..., H] + leaf.reg_lambda) * weight)
    return np.asarray(-quadratic - 2 * leaf.reg_alpha * np.abs(weight))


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
        seen.score = leaf_score(sums, seen.value, leaf)[()]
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


def split_gains(
    left_sums: Array, node: Node, direction: int, rules: Rules, by_rule: tuple[Array, Array] | None
) -> Array:
    """Return the gain of each (candidates, 3) left side, or 0 where the split is not allowed."""
    leaf, search = rules.growth.leaf, rules.growth.search
    parent = node.sums * rules.step_sizes
    children = np.stack([left_sums, node.sums - left_sums]) * rules.step_sizes
    weights = leaf_weight(children, node.bounds, leaf)
    parent_score = leaf_score(parent, leaf_weight(parent, node.bounds, leaf), leaf)
    gains = leaf_score(children, weights, leaf).sum(axis=0) - parent_score
    weights, gains = by_rule or (weights, gains)

    lighter = children.min(axis=0)
    is_allowed = (lighter[:, H] > 0) & (lighter[:, H] >= search.min_child_weight)
    is_allowed &= lighter[:, COUNT] >= search.min_data_in_leaf
    is_allowed &= (direction == 0) | (direction * (weights[1] - weights[0]) >= 0)
    is_allowed &= gains > max(rules.least_gain, ROUNDING_NOISE * abs(parent_score))
    return np.where(is_allowed & (gains >= rules.growth.size.gamma), gains, 0)


class Scan(NamedTuple):
    """A series of candidate splits: each moves one more bin of `order` to the same side."""

    order: Array
    to_left: bool  # All other bins are on the other side.
    places: Array  # What a split rule calls each candidate
    total: int  # Of the places in all of the feature's scans


def scans(sums: Array, feature: Feature, rules: Rules) -> Iterator[Scan]:
    """List a feature's candidates from its (bins, 3) sums, with missing values on either side."""
    present, limits = np.arange(1, len(sums)), rules.growth.categories
    size = len(present)
    if not feature.is_categorical:
        yield Scan(present, True, present - 1, size)  # Upwards, so missing values stay right.
        if sums[MISSING_BIN, :COUNT].any():  # Downwards, so they stay left.
            yield Scan(present[::-1], False, (present[::-1] - 2) % size, size)
    elif size < limits.max_cat_to_onehot:  # One category against the rest
        for others in ([], [MISSING_BIN]):
            for one in present:
                yield Scan(np.array([*others, one]), False, np.array([one - 1]), size)
    else:  # The best partition is a cut in the order of the categories' weights (Fisher, 1958).
        leaf, most = rules.growth.leaf, min(limits.max_cat_threshold, size) - 1
        bounds = (-leaf.max_leaf_weight, leaf.max_leaf_weight)
        weights = leaf_weight(sums[present] * rules.step_sizes, bounds, leaf)
        if rules.split_rule is not None:
            alone = (Node(np.empty(0), own, bounds) for own in sums[present])
            weights = np.nan_to_num([seen_by_rule(node, rules).value for node in alone])
        order = present[np.argsort(weights, kind="stable")]
        yield Scan(order[:most], False, np.arange(most), most)
        yield Scan(order[::-1][:most], True, np.arange(most), most)


def find_best_split(histogram: Array, node: Node, allowed: Array, rules: Rules) -> Split | None:
    """Return the split that gains most among the `allowed` features, or None if none is worth it.

    Ties go to the lowest feature, then to the first candidate scanned, as in XGBoost.
    """
    best = None
    for index in allowed:
        feature = rules.features[index]
        sums = histogram[index, : len(feature.upper_edges)]
        for order, to_left, places, count in scans(sums, feature, rules):
            first = len(order) - len(places)  # The first candidate moves the bins up to this one.
            moved = np.cumsum(sums[order], axis=0)[first:]
            left_sums = moved if to_left else node.sums - moved
            by_rule = None
            if rules.split_rule is not None:
                described = describe_feature(index, sums, count, node, rules)
                by_rule = ask_rule(left_sums, places, node, described, rules)
            gains = split_gains(left_sums, node, rules.directions[index], rules, by_rule)
            if gains.max(initial=0) > (best.gain * (1 + _TIE) if best else 0):
                place = int(np.argmax(gains >= gains.max() * (1 - _TIE)))
                goes_left = np.full(len(sums), not to_left)
                goes_left[order[: first + place + 1]] = to_left
                goes_left[feature.as_missing] = default_left(goes_left, sums, feature)
                best = Split(float(gains[place]), int(index), goes_left)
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
    value = seen_by_rule(node, rules).value
    with np.errstate(over="ignore"):  # The hash wraps around.
        keys = child_key(node.key, 0), child_key(node.key, 1)
    left, right = (
        Node(rows, quantised[rows].sum(axis=0), node.bounds, key, path, value)
        for rows, key in zip(partition_rows(bins, node.rows, split), keys, strict=True)
    )
    if direction := rules.directions[split.feature]:
        # A monotone constraint: no leaf below either child may cross the middle of their weights.
        middle = (seen_by_rule(left, rules).value + seen_by_rule(right, rules).value) / 2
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


def grow_tree(mappers: BinMappers, growth: GrowthParameters, request: TreeRequest) -> Tree:
    """Grow one tree: split leaves in turn, until none gains or the tree is as large as allowed."""
    data, num_bins = request.data, int(mappers.sizes.max())
    bins, features = bin_features(data, mappers)
    counted = np.ones(data.num_rows) if data.weight is None else data.weight > 0
    pairs, rule = request.gradients[0], rule_of(growth)
    if rule is not None:
        with blaming(describe_rule(growth)):
            pairs = with_row_sums(pairs, rule, data)
    quantised, step_sizes = quantise_gradients(pairs, counted)
    directions = monotone_directions(growth.search.monotone_constraints, data.schema)
    rules = Rules(growth, features, step_sizes, directions, least_gain(request), rule)
    nodes: list[Node] = []
    queue: list[tuple[float, int, Split, Array]] = []  # The leaves that have a split worth making

    def add_leaf(node: Node, histogram: Array) -> None:
        nodes.append(node)
        if len(node.path) == growth.size.max_depth > 0:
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
    return out_of_buckets(tree, mappers.buckets)


def as_tree(nodes: list[Node], rules: Rules, learning_rate: float, binning: BinParameters) -> Tree:
    """Write the nodes as a Tree's arrays, with thresholds and categories in place of bins."""
    names = ("feature", "threshold", "default_left", "zero_is_missing", "gain", "cover")
    arrays: dict[str, Any] = {name: np.zeros(len(nodes)) for name in names}
    value, words = np.zeros((len(nodes), 1)), [np.empty(0, np.uint32)] * len(nodes)
    for index, node in enumerate(nodes):
        seen = seen_by_rule(node, rules)
        value[index], arrays["cover"][index] = learning_rate * seen.value, seen.hessian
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
        for name in ("cat_smooth", "cat_l2", "min_data_per_group"):
            if getattr(self.growth.categories, name):
                raise _left_out(repr(name))

    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        if len(request.gradients) > 1:
            raise _left_out("multi_strategy='multi_output_tree'")
        mappers = binned(request.data, self.binning, True, request.context).mappers
        tree = grow_tree(mappers, self.growth, request)
        fitted = FittedTree(tree, request=request, keeps_values=sets_values(rule_of(self.growth)))
        return fitted.at_rate(self.growth.leaf.eta / request.parallel_trees)


def _left_out(setting: str) -> ParameterError:
    return ParameterError(f"The updater 'reference' does not support {setting}. Use 'hist'.")
