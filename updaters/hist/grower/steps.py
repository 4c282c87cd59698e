"""The grower's steps: which leaves to split, and which histograms that needs. See `state.py`."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import child_key
from graftboost.core.compute.jit import bookkeeping, inlined
from graftboost.updaters.constraints import LOWER, UPPER, restrict_to_interactions, separate_bounds
from graftboost.updaters.feature_choice import choose_for_node, choose_for_tree
from graftboost.updaters.hist.grower.heap import pop, push
from graftboost.updaters.hist.grower.numbering import number_nodes
from graftboost.updaters.hist.grower.rule_calls import call_rule
from graftboost.updaters.hist.grower.state import (
    BEST_FIRST,
    GRADIENT,
    HESSIAN,
    NEWEST_FIRST,
    NONE,
    Grower,
    Nodes,
)
from graftboost.updaters.scoring import leaf_score, leaf_weight, tied_weight

# Leaves left under max_leaves for each speculative split (see numbering.py). With fewer, more
# splits are wasted; with more, batches are smaller.
_LEAVES_PER_SPECULATION = 3


@bookkeeping
def init_root(grower: Grower) -> None:
    """Begin a tree. The engine has set `step_sizes`, and the root's sums and rows."""
    rules, counts, nodes = grower.rules[0], grower.counts[0], grower.nodes
    counts.nodes = counts.leaves = 1
    counts.frontier = counts.cached = counts.splitting = counts.numbered = counts.pending = 0
    counts.free_slots = len(grower.free_slots)
    for index in range(counts.free_slots):
        grower.free_slots[index] = index  # The last is used first, next to the engine's own slots.
    choose_for_tree(
        grower.tree_features, grower.sampling_weights, rules.colsample_bytree, rules.key
    )
    for output in range(nodes.weights.shape[1]):
        nodes.bounds[0, output, LOWER] = -rules.max_leaf_weight
        nodes.bounds[0, output, UPPER] = rules.max_leaf_weight
    _make_leaf(nodes, 0, NONE, 0, rules.key, rules.reg_lambda, rules, grower.step_sizes)


@bookkeeping
def plan_histograms(grower: Grower) -> None:
    """Add the splittable new leaves to the batch, and plan their histograms.

    If the parent's histogram is still held, build the smaller child and get its sibling by
    histogram subtraction.
    """
    rules, counts, records = grower.rules[0], grower.counts[0], grower.nodes.records
    counts.batch_size = counts.builds = 0
    first_new = counts.nodes - max(1, 2 * counts.splitting)
    for index in range(first_new, counts.nodes):
        if _may_split(grower.nodes, index, rules, counts, grower.step_sizes):
            _add_to_batch(grower, index)

    for index in range(first_new, counts.nodes):
        node, sibling = records[index], NONE
        if index > 0 and records[node.parent].slot != NONE:
            other = 2 * records[node.parent].left + 1 - index
            if (node.rows, index) > (records[other].rows, other):
                if node.batch_index != NONE:
                    continue  # The larger child: its sibling's build provides for it.
            elif records[other].batch_index != NONE:
                sibling = other
                records[sibling].slot = records[node.parent].slot
        if node.batch_index != NONE or sibling != NONE:
            counts.free_slots -= 1
            node.slot = grower.free_slots[counts.free_slots]
            build = grower.batch.builds[counts.builds]
            build.node, build.sibling = index, sibling
            counts.builds += 1

    for index in range(counts.splitting):
        parent = records[grower.batch.splitting[index]]
        if parent.slot not in (records[parent.left].slot, records[parent.left + 1].slot):
            _release(parent, counts, grower.free_slots)


@bookkeeping
def queue_splits(grower: Grower) -> None:
    """Put the searched nodes that have a split on the frontier, and free the others' slots."""
    order, counts, records = grower.rules[0].order, grower.counts[0], grower.nodes.records
    new_nodes = range(counts.nodes - max(1, 2 * counts.splitting), counts.nodes)
    if order == BEST_FIRST:
        number_nodes(grower.nodes, grower.rules[0], counts)
    for index in new_nodes:
        node = records[index]
        if node.gain > 0:
            node.priority = index if order == NEWEST_FIRST else 0
            if order == BEST_FIRST:  # A speculative node cannot be split before its parent.
                is_next = node.number != NONE
                node.priority = (
                    node.gain if is_next else min(node.gain, records[node.parent].priority)
                )
            push(grower.nodes.frontier, counts.frontier, node.priority, index)
            counts.frontier += 1
        if node.gain <= 0 or node.rows < grower.rules[0].fewest_rows_kept:
            _release(node, counts, grower.free_slots)
        elif order != NEWEST_FIRST:
            push(grower.nodes.cached, counts.cached, -node.priority, -index)
            counts.cached += 1
    # Only `room` more leaves can be split, so free the histograms of those with the least priority.
    room = grower.rules[0].max_leaves - counts.leaves
    while counts.cached > 0 and len(grower.free_slots) - counts.free_slots > room:
        last = records[-pop(grower.nodes.cached, counts.cached)]
        counts.cached -= 1
        if last.left == NONE:  # Else a child has its slot.
            _release(last, counts, grower.free_slots)
    # Free slots if the next batch could run short. Those nodes' children then need two builds.
    for index in new_nodes:
        if counts.free_slots < len(grower.batch.builds):
            _release(records[index], counts, grower.free_slots)


@bookkeeping
def wants_splits(rules: Any, counts: Any) -> bool:
    """Whether the tree is unfinished."""
    return bool(counts.frontier > 0 and counts.leaves < rules.max_leaves)


@bookkeeping
def expand_next_leaves(grower: Grower) -> None:
    """Take the next batch of leaves from the frontier, and give each its two children."""
    rules, counts, nodes = grower.rules[0], grower.counts[0], grower.nodes
    counts.splitting, wanted = 0, len(grower.batch.splitting)
    speculates = rules.order == BEST_FIRST  # Then only the first split is sure to stay.
    if speculates:
        spare = (rules.max_leaves - (counts.nodes + 1) // 2) // _LEAVES_PER_SPECULATION
        free = min(rules.free_splits, counts.frontier, rules.max_leaves - counts.leaves)
        wanted = min(wanted, max(1, free, min(spare, (counts.frontier + 1) // 2)))
    while (
        wants_splits(rules, counts)
        and counts.splitting < wanted
        and counts.nodes + 2 <= len(nodes.records)
    ):
        index = nodes.frontier[0].item
        if speculates and counts.splitting == 0:
            index = nodes.numbered[nodes.pending[0].item]
        counts.leaves += not speculates or counts.splitting == 0
        grower.batch.splitting[counts.splitting] = index
        counts.splitting += 1
        parent, left = nodes.records[index], counts.nodes
        parent.left = left
        counts.nodes += 2
        while counts.frontier > 0 and nodes.records[nodes.frontier[0].item].left != NONE:
            pop(nodes.frontier, counts.frontier)
            counts.frontier -= 1
        for channel in range(nodes.sums.shape[1]):
            for part in range(2):
                left_sum = nodes.left_sums[index, channel, part]
                nodes.sums[left, channel, part] = left_sum
                nodes.sums[left + 1, channel, part] = nodes.sums[index, channel, part] - left_sum
        direction = grower.directions[grower.columns[parent.column].feature]
        _bound_children(nodes, index, direction, rules, grower.step_sizes)
        for side in range(2):
            key, depth = child_key(parent.key, side), parent.depth + 1
            _make_leaf(
                nodes, left + side, index, depth, key, parent.child_lambda, rules, grower.step_sizes
            )


@bookkeeping
def _bound_children(
    nodes: Nodes, index: int, direction: int, rules: Any, step_sizes: Array
) -> None:
    """Pass a node's bounds on to its children, narrowed if its feature is monotone."""
    left = nodes.records[index].left
    for output in range(nodes.weights.shape[1]):
        lower, upper = nodes.bounds[index, output, LOWER], nodes.bounds[index, output, UPPER]
        left_bounds, right_bounds = nodes.bounds[left, output], nodes.bounds[left + 1, output]
        left_bounds[LOWER] = right_bounds[LOWER] = lower
        left_bounds[UPPER] = right_bounds[UPPER] = upper
        if direction and not rules.rule_leaf:  # A split rule narrows them as it sets the values.
            terms = (rules.reg_lambda, rules.reg_alpha, lower, upper)
            left_sums = _real_sums(nodes.sums[left], step_sizes, output)
            right_sums = _real_sums(nodes.sums[left + 1], step_sizes, output)
            left_weight = leaf_weight(*(left_sums + terms))
            right_weight = leaf_weight(*(right_sums + terms))
            if direction * (right_weight - left_weight) < 0:
                tied = tied_weight(*(_real_sums(nodes.sums[index], step_sizes, output) + terms))
                left_weight = right_weight = tied
            separate_bounds(direction, left_weight, right_weight, left_bounds, right_bounds)


@inlined
def _real_sums(sums: Array, step_sizes: Array, output: int) -> tuple[float, float]:
    """Convert an output's quantised sums back to a gradient and a hessian."""
    return (
        sums[output, GRADIENT] * step_sizes[output, GRADIENT],
        sums[output, HESSIAN] * step_sizes[output, HESSIAN],
    )


@bookkeeping
def _make_leaf(
    nodes: Nodes,
    index: int,
    parent: int,
    depth: int,
    key: int,
    reg_lambda: float,
    rules: Any,
    step_sizes: Array,
) -> None:
    """Fill in a node whose sums and bounds are set. `reg_lambda` is that of the parent's split."""
    node = nodes.records[index]
    node.parent, node.depth, node.key = parent, depth, key
    node.left = node.slot = node.batch_index = node.number = NONE
    node.score = node.gain = node.column = node.last_left_bin = node.default_left = 0
    for output in range(nodes.weights.shape[1]):
        gradient, hessian = _real_sums(nodes.sums[index], step_sizes, output)
        lower, upper = nodes.bounds[index, output, LOWER], nodes.bounds[index, output, UPPER]
        alpha = rules.reg_alpha
        nodes.weights[index, output] = leaf_weight(
            gradient, hessian, reg_lambda, alpha, lower, upper
        )
        weight_without_cat_l2 = leaf_weight(
            gradient, hessian, rules.reg_lambda, alpha, lower, upper
        )
        node.score += leaf_score(gradient, hessian, rules.reg_lambda, alpha, weight_without_cat_l2)
    if rules.rule_leaf:
        call_rule(rules, rules.rule_leaf, (index,))


@bookkeeping
def _may_split(nodes: Nodes, index: int, rules: Any, counts: Any, step_sizes: Array) -> bool:
    """Whether a leaf is shallow and large enough to be worth searching."""
    node, outputs, hessian = nodes.records[index], nodes.weights.shape[1], 0.0
    for output in range(outputs):
        hessian += _real_sums(nodes.sums[index], step_sizes, output)[HESSIAN]
    return bool(
        node.depth < rules.max_depth
        and counts.leaves < rules.max_leaves
        and node.rows >= 2 * max(1, rules.min_data_in_leaf)
        and hessian >= 2 * rules.least_hessian * outputs
    )


@bookkeeping
def _add_to_batch(grower: Grower, index: int) -> None:
    """Give a node a batch index. An engine that passes no `allowed` calls `choose_features`."""
    counts = grower.counts[0]
    grower.nodes.records[index].batch_index = counts.batch_size
    grower.batch.searched[counts.batch_size] = index
    if len(grower.batch.allowed) and not grower.rules[0].allows_all:
        choose_features(grower, counts.batch_size, grower.nodes.path, grower.sampling_weights)
    counts.batch_size += 1


@bookkeeping
def choose_features(grower: Grower, batch_index: int, path: Array, sampling_weights: Array) -> None:
    """Choose the features that a node of the batch may split on.

    `path` and `sampling_weights` are scratch, and are written to.
    """
    rules, records = grower.rules[0], grower.nodes.records
    index = grower.batch.searched[batch_index]
    node, allowed = records[index], grower.batch.allowed[batch_index]
    level_share, node_share = rules.colsample_bylevel, rules.colsample_bynode
    choose_for_node(
        allowed,
        grower.tree_features,
        sampling_weights,
        level_share,
        node_share,
        rules.key,
        node.depth,
        node.key,
    )
    if len(grower.interaction_groups):
        path = path[: node.depth]
        for place in range(len(path)):
            index = records[index].parent
            path[place] = grower.columns[records[index].column].feature
        restrict_to_interactions(allowed, grower.interaction_groups, path)


@bookkeeping
def _release(node: Any, counts: Any, free_slots: Array) -> None:
    """Return a node's histogram slot to the pool."""
    if node.slot != NONE:
        free_slots[counts.free_slots] = node.slot
        counts.free_slots += 1
        node.slot = NONE
