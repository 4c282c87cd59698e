"""Finding a node's best split in its histogram."""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.jit import inlined, subroutine, unsigned
from graftboost.core.data.binned import MISSING_CODE
from graftboost.updaters.grower.ranking import (
    FIRST_SCAN,
    PLACE_MASK,
    TAG_MASK,
    Scratch,
    Subject,
    best_rank,
    gain_of,
)
from graftboost.updaters.grower.state import GRADIENT, HESSIAN, NONE, Grower, Nodes
from graftboost.updaters.scoring import ROUNDING_NOISE, leaf_score


@subroutine
def search_tile(grower: Grower, build_index: int, tile_index: int, scratch: Scratch) -> None:
    """With one tile of a build's histogram whole, derive its sibling's and rank both's columns."""
    build, tile = grower.batch.builds[build_index], grower.tiles[tile_index]
    rules, records = grower.rules[0], grower.nodes.records
    if build.sibling != NONE:
        for channel in range(len(grower.units)):
            built = grower.histograms[records[build.node].slot, channel, tile.offset :]
            derived = grower.histograms[records[build.sibling].slot, channel, tile.offset :]
            add_multiple(derived, built, -1, tile.size)
    for index in (build.node, build.sibling):
        if index == NONE or records[index].seat == NONE:
            continue
        seat, histogram = records[index].seat, grower.histograms[records[index].slot]
        subject = _subject(grower.nodes, index, rules, grower.units)
        for place in range(tile.first_column, tile.first_column + tile.column_count):
            column, rank = grower.columns[place], 0
            if grower.batch.allowed[seat, column.feature]:
                rank = _rank_thresholds(histogram, column, subject, rules, scratch)
            grower.batch.ranks[seat, place] = rank


@subroutine
def settle_split(grower: Grower, seat: int) -> None:
    """Record the best of a seated node's columns as its split, if it gains enough."""
    index, ranks, columns = grower.batch.seated[seat], grower.batch.ranks[seat], grower.columns
    rules, node = grower.rules[0], grower.nodes.records[index]
    best = 0
    for place in range(1, len(columns)):
        lead = (ranks[place] & ~TAG_MASK) - (ranks[best] & ~TAG_MASK)
        if lead > 0 or (lead == 0 and columns[place].feature < columns[best].feature):
            best = place
    gain = gain_of(ranks[best])
    noise = ROUNDING_NOISE * abs(_subject(grower.nodes, index, rules, grower.units).score)
    if gain <= max(rules.least_gain, noise) or gain < rules.gamma:
        return

    node.gain, node.column = gain, best
    node.default_left = ranks[best] & FIRST_SCAN == 0
    node.last_left_code = 1 + ((ranks[best] if node.default_left else ~ranks[best]) & PLACE_MASK)
    for channel in range(len(grower.units)):
        bins = grower.histograms[node.slot, channel, columns[best].offset :]
        gradient = hessian = 0
        for code in range(1 - node.default_left, node.last_left_code + 1):
            gradient += bins[unsigned(code)].gradient
            hessian += bins[unsigned(code)].hessian
        left_sums = grower.nodes.left_sums[index, channel]
        left_sums[GRADIENT], left_sums[HESSIAN] = gradient, hessian


@inlined
def add_multiple(target: Array, source: Array, factor: int, count: int) -> None:
    """Add `factor` times the first `count` pairs of `source` to those of `target`."""
    for place in range(count):
        target[place].gradient += factor * source[place].gradient
        target[place].hessian += factor * source[place].hessian


@inlined
def _subject(nodes: Nodes, index: int, rules: Any, units: Array) -> Subject:
    score = 0.0
    for output in range(nodes.weights.shape[1]):
        score += leaf_score(
            nodes.sums[index, output, GRADIENT] * units[output, GRADIENT],
            nodes.sums[index, output, HESSIAN] * units[output, HESSIAN],
            rules.reg_lambda,
            rules.reg_alpha,
            nodes.weights[index, output],
        )
    return Subject(nodes.sums[index], nodes.bounds[index], units, score)


@subroutine
def _rank_thresholds(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch
) -> int:
    """Try each threshold with missing values on the right and, if there are any, on the left."""
    count, has_missing = column.size - 1, False
    for channel in range(len(histogram)):
        bins = histogram[channel, column.offset + 1 :]
        gradients, hessians = scratch.sides[channel, GRADIENT], scratch.sides[channel, HESSIAN]
        gradient = hessian = 0
        for place in range(count):
            gradient += bins[place].gradient
            hessian += bins[place].hessian
            gradients[place], hessians[place] = gradient, hessian
        missing = histogram[channel, column.offset + MISSING_CODE]
        has_missing |= (missing.gradient | missing.hessian) != 0
        scratch.extra[channel, GRADIENT] = scratch.extra[channel, HESSIAN] = 0
    rank = best_rank(subject, rules, scratch, count, FIRST_SCAN | PLACE_MASK)
    if has_missing:
        for channel in range(len(histogram)):
            missing = histogram[channel, column.offset + MISSING_CODE]
            scratch.extra[channel, GRADIENT] = missing.gradient
            scratch.extra[channel, HESSIAN] = missing.hessian
        rank = max(rank, best_rank(subject, rules, scratch, count - 1, 0))
    return rank
