"""Histogram subtraction and the split search, a tile at a time, while the tile is in the cache.

Each tile reports its best column, and the grower's `choose_best_split` takes the best of those.

Most columns are numeric and have no constraint or L1 penalty. For them a SIMD scan finds the
highest gain proxy, but not the threshold that has it. `choose_best_split` looks for the threshold
in the winning column alone. Other columns go through the grower's general `search_column`.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.bins.parameters import BINS_PER_BYTE
from graftboost.core.compute import simd
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import atomic_add, bits_of_float64, clear, prefetch
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.matrix.layout import ALL_STORED
from graftboost.updaters.hist.cpu.packed_slots import (
    WHOLE,
    add_tile,
    packed_tiles,
    screen_tile,
    search_screened,
)
from graftboost.updaters.hist.cpu.short_columns import list_short_columns
from graftboost.updaters.hist.cpu.small_nodes import fill_best_column
from graftboost.updaters.hist.cpu.state import Buffers, Plan, Rows
from graftboost.updaters.hist.grower.search import (
    beats,
    best_tile,
    choose_best_split,
    node_stats_of,
    recover_default_bin,
    search_column,
)
from graftboost.updaters.hist.grower.split_scoring import (
    UNPLACED,
    ProxyTerms,
    Scratch,
    gain_proxy,
    is_l2_only,
    key_of_proxy,
    proxy_terms,
)
from graftboost.updaters.hist.grower.state import (
    GRADIENT,
    HESSIAN,
    NONE,
    ROUNDING_ALLOWANCE,
    Grower,
)

# How far ahead to prefetch: about one panel's bins, which are built and searched next.
_BINS_AHEAD = 8192


@inlined
def are_last_tiles(plan: Plan, build_index: int, searched: int) -> bool:
    """Count some tiles of a build as searched, and return whether they were its last.

    The thread that gets True must call `choose_best_splits`.
    """
    return bool(atomic_add(plan.tiles_left, build_index, -searched) == searched)


def plain_tiles(grower: Grower, tiles: Array) -> Array:
    """Return which tiles are *plain*: numeric columns of a one-byte group each, with an L2 gain."""
    rules, columns = grower.rules[0], grower.columns
    # This must imply `split_scoring.is_l2_only` for every node.
    is_free = rules["reg_alpha"] == 0 and rules["max_leaf_weight"] == np.inf
    is_free = is_free and not rules["rule_scan"] and not rules["is_monotone"]
    is_plain = (columns["default_bin"] == ALL_STORED) & (columns["is_categorical"] == 0)
    is_plain &= (columns["size"] <= BINS_PER_BYTE) & (is_free and len(grower.step_sizes) == 1)
    return np.asarray(np.logical_and.reduceat(is_plain, tiles["first_column"]))


@bookkeeping
def choose_best_splits(
    grower: Grower,
    rows: Rows,
    plan: Plan,
    build_index: int,
    compacted_rows: int,
    buffers: Buffers,
    scratch: Scratch,
) -> None:
    """Choose the splits of a build's node and its sibling, once all their tiles are searched.

    `compacted_rows` is the node's rows if it is small, and else 0.
    """
    build = grower.batch.builds[build_index]
    for index in (build.node, build.sibling):
        node = grower.nodes.records[index]
        if index == NONE or node.batch_index == NONE:
            continue
        slot = node.slot
        if plan.is_packed[slot]:
            search_screened(grower, plan, index, buffers, scratch)
        if compacted_rows and index == build.node:
            fill_best_column(grower, rows, plan, index, compacted_rows, buffers)
        tile_index = best_tile(grower, node.batch_index)
        best = grower.batch.candidates[node.batch_index, tile_index]
        if best.split_key and grower.columns[best.column].is_categorical:
            order = plan.orders[node.batch_index, tile_index]
            for place in range(order.count):
                scratch.bin_indices[place] = order.bin_indices[place]
            scratch.presorted[0] = order.count
        choose_best_split(grower, node.batch_index, scratch)
        node.slot, scratch.presorted[0] = slot, NONE


@subroutine
def search_tile(
    grower: Grower,
    plan: Plan,
    build_index: int,
    tile_index: int,
    compacted_rows: int,
    buffers: Buffers,
    scratch: Scratch,
) -> None:
    """Search a finished tile of a build, and get the sibling's by histogram subtraction.

    The sibling's slot holds the parent's histogram, so subtracting in place leaves the sibling's
    own, which is then searched too. With `compacted_rows` above 0, the built tile is in
    `buffers.compacted_bins`, and the subtraction is already done.
    """
    build, records = grower.batch.builds[build_index], grower.nodes.records
    if records[build.node].batch_index != NONE:
        _search_columns(grower, plan, build.node, tile_index, compacted_rows, buffers, scratch)
    if build.sibling != NONE:
        if not compacted_rows:
            slots = records[build.sibling].slot, records[build.node].slot
            add_tile(grower, plan, slots[0], slots[1], tile_index, WHOLE, True)
        _search_columns(grower, plan, build.sibling, tile_index, 0, buffers, scratch)


@subroutine
def _search_columns(
    grower: Grower,
    plan: Plan,
    index: int,
    tile_index: int,
    compacted_rows: int,
    buffers: Buffers,
    scratch: Scratch,
) -> None:
    """Write a node's best column in a tile, with its split key, to `grower.batch.candidates`."""
    rules, node, tile = grower.rules[0], grower.nodes.records[index], grower.tiles[tile_index]
    histogram = grower.histograms[node.slot]
    best = grower.batch.candidates[node.batch_index, tile_index]
    best.split_key, best.column = 0, tile.first_column
    if tile_index < packed_tiles(plan, node.slot):
        if not compacted_rows:
            screen_tile(grower, plan, index, tile)
            return
        clear(plan.estimates[node.batch_index, tile.first_column :][: tile.column_count])
    node_stats = node_stats_of(grower.nodes, index, grower.step_sizes, rules.reg_lambda, 0)
    terms, may_be_quick = proxy_terms(node_stats, rules), is_l2_only(node_stats, rules)
    ahead = _BINS_AHEAD * (tile.offset + tile.size + _BINS_AHEAD <= histogram.shape[1])
    ahead *= compacted_rows == 0
    has_steps = plan.steps.starts[tile_index, 0] < plan.steps.starts[tile_index + 1, 0]
    if has_steps and may_be_quick and rules.has_small_sums and not rules.is_monotone:
        given = (terms, plan.best_proxies[node.batch_index], buffers.sides, buffers.columns)
        count = list_short_columns(grower, node, plan.steps, tile_index, *given)
    else:
        count = list_columns(grower, node, tile, buffers)
    for place in buffers.columns[:count]:
        column = grower.columns[place]
        if column.default_bin != ALL_STORED:
            recover_default_bin(histogram, column, node_stats.sums)
        is_constrained = rules.is_monotone and grower.directions[unsigned(column.feature)]
        if may_be_quick and not (column.is_categorical or is_constrained):
            bins, size = histogram[0, column.offset :], signed(column.size)
            if compacted_rows:
                bins, size = buffers.compacted_bins[place - tile.first_column], compacted_rows + 1
            proxy = _best_proxy(bins, size, terms, rules.has_small_sums != 0, ahead)
            split_key = key_of_proxy(proxy, terms, True, 0, UNPLACED)
            if has_steps and proxy > plan.best_proxies[node.batch_index]:
                plan.best_proxies[node.batch_index] = proxy  # A race only makes it rule out less.
        else:
            split_key = search_column(grower, index, column, scratch)
        if beats(split_key, place, best, grower.columns):
            best.split_key, best.column = split_key, place
            if column.is_categorical:
                _keep_order(scratch, plan.orders[node.batch_index, tile_index])


@inlined
def _keep_order(scratch: Scratch, order: Any) -> None:
    """Keep the categories as the latest search has sorted them, in case that column wins."""
    count = scratch.presorted[1]
    order.count = count if count <= len(order.bin_indices) else NONE
    for place in range(order.count):
        order.bin_indices[place] = scratch.bin_indices[place]


@inlined
def _best_proxy(bins: Array, size: int, terms: ProxyTerms, are_small: bool, ahead: int) -> float:
    """Return the highest gain proxy of a column's thresholds, missing values going either way."""
    missing, best = bins[MISSING_BIN], 0.0
    for adds_missing in range(1 + (missing.gradient | missing.hessian != 0)):
        extra = (float(missing.gradient * adds_missing), float(missing.hessian * adds_missing))
        if adds_missing:
            best = _higher(best, extra[GRADIENT], extra[HESSIAN], terms)
        # The last bin can go left only if there are missing values, and they go right.
        stop = size - (adds_missing or missing.gradient | missing.hessian == 0)
        bin_index, gradient, hessian = 1 + (stop - 1) // 4 * 4, 0, 0
        if bin_index > 1 and are_small:
            best, gradient, hessian = _best_by_fours(
                best, bins, bin_index, extra, terms, True, ahead
            )
        elif bin_index > 1:
            best, gradient, hessian = _best_by_fours(
                best, bins, bin_index, extra, terms, False, ahead
            )
        for last_left in range(bin_index, stop):
            gradient += bins[unsigned(last_left)].gradient
            hessian += bins[unsigned(last_left)].hessian
            best = _higher(best, gradient + extra[GRADIENT], hessian + extra[HESSIAN], terms)
    return best


@inlined
def _higher(best: float, left_gradient: float, left_hessian: float, terms: ProxyTerms) -> float:
    above, below, is_valid = gain_proxy(left_gradient, left_hessian, terms)
    proxy: float = above / below
    return proxy if is_valid & (proxy > best) else best


@inlined
def _best_by_fours(
    best: float,
    bins: Array,
    stop: int,
    extra: tuple[float, float],
    terms: ProxyTerms,
    are_small: bool,
    ahead: int,
) -> tuple[float, int, int]:
    """Raise `best` to the gain proxies of the bins from 1 to `stop`, four thresholds at a time.

    Return it, with those bins' gradient and hessian sums. A SIMD vector holds the prefix sums up to
    two neighbouring bins, and adding two overlapping pairs of bins moves both on by two. Sums below
    2**51 (`are_small`) are kept added to ROUNDER's bits, so they can be read as floats with no
    conversion.

    The loop is software-pipelined: each step uses what the step before it made in the previous
    iteration, so that the core does not stall on the division.
    """
    missing, bias = bins[MISSING_BIN], bits_of_float64(ROUNDER) if are_small else 0
    extra_gradient = extra[GRADIENT] - ROUNDER * are_small
    extra_hessian = extra[HESSIAN] - ROUNDER * are_small
    later = simd.vector_of((bias - missing.gradient, bias - missing.hessian, bias, bias))
    highest = proxies = above = below = gradients = hessians = simd.vector_of((0.0, 0.0, 0.0, 0.0))
    for bin_index in range(1, stop, 4):
        highest, proxies = simd.higher(highest, proxies), above / below
        above, below = _fractions(gradients, hessians, terms)
        prefetch(bins, bin_index + ahead)
        sooner = later + (simd.load(bins, bin_index - 1) + simd.load(bins, bin_index))
        later = sooner + (simd.load(bins, bin_index + 1) + simd.load(bins, bin_index + 2))
        gradient_sums, hessian_sums = simd.unzip(sooner, later)
        gradients = _as_floats(gradient_sums, are_small) + extra_gradient
        hessians = _as_floats(hessian_sums, are_small) + extra_hessian
    highest = simd.higher(simd.higher(highest, proxies), above / below)
    above, below = _fractions(gradients, hessians, terms)
    highest = simd.higher(highest, above / below)
    return (
        max(best, simd.highest(highest)),
        simd.item_of(later, 2) - bias,
        simd.item_of(later, 3) - bias,
    )


@inlined
def _fractions(gradients: Any, hessians: Any, terms: ProxyTerms) -> tuple[Any, Any]:
    above, below, is_valid = gain_proxy(gradients, hessians, terms)
    return simd.zero_unless(is_valid, above), below


@inlined
def _as_floats(sums: Any, are_small: bool) -> Any:
    return simd.floats_of_bits(sums) if are_small else simd.to_floats(sums)


@subroutine
def list_columns(grower: Grower, node: Any, tile: Any, buffers: Buffers) -> int:
    """Write the tile's columns that are worth searching to `buffers.columns`; return how many.

    That leaves out the features that the node may not use, and the columns whose non-default bins
    cannot reach `min_child_weight`. A column near that limit is listed, so that rounding here never
    decides a split.
    """
    columns, listed = grower.columns[tile.first_column :], buffers.columns
    skips_default, rules = tile.column_count > tile.group_count, grower.rules[0]
    for place in range(tile.column_count):
        listed[place] = not skips_default
    for output in range(grower.nodes.weights.shape[1] * skips_default):
        # One side of any split has only non-default bins, and mostly their hessians are too small.
        least = ROUNDING_ALLOWANCE * rules.least_hessian / grower.step_sizes[output, HESSIAN]
        least_steps, offset = max(1, int(min(least, 2.0**62))), tile.offset
        bins, before = grower.histograms[node.slot, output, offset:], buffers.hessians
        before[0] = total = unsigned(0)  # It may overflow, which leaves differences right.
        for place in range(tile.size):
            total += unsigned(max(0, bins[place].hessian))
            before[place + 1] = total
        for place in range(tile.column_count):
            column = columns[place]
            first, default_bin = column.offset - offset, column.default_bin
            default = unsigned(first + max(0, default_bin))
            non_default = before[unsigned(first + column.size)] - before[default + unsigned(1)]
            non_default += before[default] - before[unsigned(first)]
            listed[place] |= (signed(non_default) >= least_steps) | (default_bin == ALL_STORED)
    count, allowed, first_column = 0, grower.batch.allowed[node.batch_index], tile.first_column
    for place in range(0 if rules.allows_all else tile.column_count):
        listed[place] &= allowed[unsigned(columns[place].feature)]
    for place in range(tile.column_count):
        is_listed = listed[place]
        listed[unsigned(count)] = first_column + place
        count += is_listed
    return count
