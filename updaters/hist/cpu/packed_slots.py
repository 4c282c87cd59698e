"""Histograms that stay packed, for nodes of up to CHUNK_ROWS rows at the 18-bit scale.

Most nodes are that small, and for them clearing, subtracting and searching the bins takes longer
than adding the rows. Their sums fit in 32 bits, so the first tiles of their slot keep the layout of
`histogram.py`'s packed histogram: half the bytes, and nothing to unpack. In those tiles each column
has a feature group to itself, so the two have the same index.

The search *screens* these columns: it estimates each one's best gain in float32, eight thresholds
at a time. Only a column that could win, given the estimate's largest possible error, is unpacked
and searched exactly. So the estimates never decide a split.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import clear, prefetch
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.updaters.hist.cpu.histogram import add_unpacked
from graftboost.updaters.hist.cpu.state import GROUP_STRIDE, Buffers, Plan
from graftboost.updaters.hist.grower.search import beats, best_tile, node_stats_of, search_column
from graftboost.updaters.hist.grower.split_scoring import Scratch, gain_of, proxy_terms
from graftboost.updaters.hist.grower.state import HESSIAN, Grower

PADDING = 8  # The zeros before each group's bins, which the prefix sums read
# A child's hessian plus lambda must be in this range of quantised steps. Below it, the estimates
# would be too rough to rule a column out; above it, float32 could overflow.
_LEAST_DIVISOR, _MOST_DIVISOR = 2.0**12, 2.0**40
_FLOAT32_ERROR = 2.0**-22  # Of a few operations, relative to the largest number in them
_WORDS_AHEAD = 4096  # How far ahead to prefetch

Piece = tuple[int, int]  # One of so many equal pieces
WHOLE = (0, 1)


class _Terms(NamedTuple):
    """A node's constants for screening, in quantised steps.

    With a child's gradient L, and the children's hessians plus lambda a and b, the estimate is of
    (L - slope * a)² / (ab). That is the gain proxy over (a + b)².
    """

    slope: float
    reg_lambda: float
    divisors: float  # a + b
    least_product: float  # Of a and b, for a split that is allowed
    error: float  # The most by which float32's a or b is wrong
    relative_error: float


def count_packable_tiles(tiles: Array, is_plain: Array) -> int:
    """Return how many of the first tiles can be packed: plain ones, in the room of their bins."""
    words = GROUP_STRIDE * (tiles["first_group"] + tiles["group_count"])
    fits = np.logical_and.accumulate(is_plain) & (words <= 2 * (tiles["offset"] + tiles["size"]))
    return int(np.flatnonzero(fits).max(initial=-1)) + 1


@inlined
def may_pack(grower: Grower, plan: Plan) -> bool:
    """Whether this tree's small nodes get packed slots."""
    rules, schedule = grower.rules[0], plan.schedule[0]
    divisor = (rules.least_hessian + rules.reg_lambda) / grower.step_sizes[0, HESSIAN]
    is_packable = schedule.is_18_bit and schedule.packable_tiles
    return bool(is_packable and _LEAST_DIVISOR <= divisor <= _MOST_DIVISOR)


@inlined
def packed_tiles(plan: Plan, slot: int) -> int:
    """Return how many of a slot's first tiles are packed."""
    return int(plan.schedule[0].packable_tiles * plan.is_packed[slot])


@inlined
def packed_span(first: Any, last: Any) -> slice:
    """Return where a slot has the packed tiles from one to another, with each group's padding."""
    stop = last.first_group + last.group_count
    return slice(first.first_group * GROUP_STRIDE, stop * GROUP_STRIDE)


@subroutine
def add_tile(
    grower: Grower,
    plan: Plan,
    slot: int,
    other: int,
    tile_index: int,
    piece: Piece,
    subtracts: bool,
) -> None:
    """Add a piece of a tile of the `other` slot to `slot`, or subtract it.

    If `slot` is packed, the other must be too.
    """
    tile, sign = grower.tiles[tile_index], -1 if subtracts else 0
    if tile_index < packed_tiles(plan, other):
        for column in grower.columns[tile.first_column :][_share(piece, tile.column_count)]:
            start = PADDING + column.group * GROUP_STRIDE
            words = plan.words[other, start : start + (column.size + 3) // 4 * 4]
            if plan.is_packed[slot]:
                _add_words(words, sign, plan.words[slot, start:])
            else:
                bins = grower.histograms[slot, 0, column.offset :]
                add_unpacked(words, subtracts, bins[: column.size])
        return
    share = _share(piece, tile.size)
    for channel in range(len(grower.step_sizes)):
        start = 2 * (channel * grower.histograms.shape[2] + tile.offset + share.start)
        words = plan.words[other, start : start + 2 * (share.stop - share.start)]
        _add_words(words, sign, plan.words[slot, start:])


@inlined
def _share(piece: Piece, size: int) -> slice:
    return slice(size * piece[0] // piece[1], size * (piece[0] + 1) // piece[1])


@inlined
def _add_words(words: Array, sign: int, target: Array) -> None:
    """Add an even number of words to `target`, or with a `sign` of -1 subtract them."""
    for place in range(0, len(words) - 3, 4):
        addend = (simd.load(words, place) ^ sign) - sign
        simd.store(target, place, simd.load(target, place) + addend)
    if len(words) % 4:
        simd.add_pair(target, len(words) - 2, (simd.load_pair(words, len(words) - 2) ^ sign) - sign)


@inlined
def _terms_of(grower: Grower, index: int) -> tuple[_Terms, Any]:
    rules = grower.rules[0]
    stats = node_stats_of(grower.nodes, index, grower.step_sizes, rules.reg_lambda, 0)
    exact = proxy_terms(stats, rules)
    least, divisors = exact.least_hessian + exact.reg_lambda, exact.divisors
    error = 1 + _FLOAT32_ERROR * divisors  # A negative gradient borrows 1 from the hessian.
    product, relative = least * max(least, divisors - least), error / least + _FLOAT32_ERROR
    slope = exact.gradient / divisors
    return _Terms(slope, exact.reg_lambda, divisors, product, error, relative), exact


@subroutine
def screen_tile(grower: Grower, plan: Plan, index: int, tile: Any) -> None:
    """Write an estimate for each of a packed tile's columns to `plan.estimates`."""
    node, terms = grower.nodes.records[index], _terms_of(grower, index)[0]
    allowed, estimates = grower.batch.allowed[node.batch_index], plan.estimates[node.batch_index]
    for place in range(tile.first_column, tile.first_column + tile.column_count):
        column, best = grower.columns[unsigned(place)], np.float32(0)
        if grower.rules[0].allows_all or allowed[unsigned(column.feature)]:
            words = plan.words[node.slot, place * GROUP_STRIDE :]
            missing = words[PADDING]
            for adds_missing in range(1 + (missing != 0)):
                start = 0 if adds_missing else -missing
                best = max(best, _best_estimate(words, signed(column.size), start, terms))
        estimates[unsigned(place)] = best


@inlined
def _best_estimate(words: Array, size: int, start: int, terms: _Terms) -> Any:
    """Return the highest estimate among a column's thresholds. Left sums begin at `start`.

    A vector holds the prefix sums up to four neighbouring bins, and adding four overlapping loads
    moves them all on by four. As in `search.py`, the loop is software-pipelined.
    """
    slope, reg_lambda = np.float32(-terms.slope), np.float32(terms.reg_lambda)
    divisors = np.float32(terms.divisors)
    least = np.float32(terms.least_product * (1 - 3 * terms.relative_error))
    later = simd.vector_of((start, start, start, start))
    highest = above = gradients = lefts = simd.to_float32(simd.halves_of_words(later - later))
    below = above + np.float32(1)
    for place in range(PADDING, PADDING + size, 8):
        highest = simd.higher(highest, above / below)
        above, below = _fractions(gradients, lefts, slope, divisors, least)
        prefetch(words, place + _WORDS_AHEAD)
        sooner = later + _sums_of_four(words, place)
        later = sooner + _sums_of_four(words, place + 4)
        lower, upper = simd.unzip(simd.halves_of_words(sooner), simd.halves_of_words(later))
        gradients, lefts = simd.to_float32(lower), simd.to_float32(upper) + reg_lambda
    highest = simd.higher(highest, above / below)
    above, below = _fractions(gradients, lefts, slope, divisors, least)
    return simd.highest(simd.higher(highest, above / below))


@inlined
def _sums_of_four(words: Array, place: int) -> Any:
    own = simd.load(words, place) + simd.load(words, place - 1)
    return own + (simd.load(words, place - 2) + simd.load(words, place - 3))


@inlined
def _fractions(gradients: Any, lefts: Any, slope: Any, divisors: Any, least: Any) -> Any:
    gaps, products = simd.multiply_add(lefts, slope, gradients), lefts * (divisors - lefts)
    return simd.zero_unless(products >= least, gaps * gaps), products


@bookkeeping
def search_screened(
    grower: Grower, plan: Plan, index: int, buffers: Buffers, scratch: Scratch
) -> None:
    """Search the screened columns that could win, and enter them as their tiles' candidates.

    They are unpacked into this thread's own slot. If one of them wins, the node is left with that
    slot, in which `choose_best_split` can read it.
    """
    node, (terms, exact) = grower.nodes.records[index], _terms_of(grower, index)
    tiles, slot = packed_tiles(plan, node.slot), node.slot
    last, candidates = grower.tiles[tiles - 1], grower.batch.candidates[node.batch_index]
    estimates = plan.estimates[node.batch_index, : last.first_column + last.column_count]
    best_key, likeliest = candidates[best_tile(grower, node.batch_index)].split_key, 0
    for place in range(len(estimates)):
        likeliest = place if estimates[place] > estimates[likeliest] else likeliest
    node.slot = buffers.slot[0]
    least = _least_estimate(max(gain_of(best_key), grower.rules[0].least_gain), terms, exact)
    for turn in range(-1, len(estimates)):  # The likeliest comes first, as it rules out the most.
        place = likeliest if turn < 0 else turn
        if estimates[place] <= least:
            continue
        column, estimates[place] = grower.columns[place], 0
        bins = grower.histograms[node.slot, 0, column.offset : column.offset + column.size]
        clear(bins)
        add_unpacked(plan.words[slot, PADDING + place * GROUP_STRIDE :], False, bins)
        split_key, best = search_column(grower, index, column, scratch), candidates[place // 8]
        if beats(split_key, place, best, grower.columns):
            best.split_key, best.column = split_key, place
            least = max(least, _least_estimate(gain_of(split_key), terms, exact))
    if best_tile(grower, node.batch_index) >= tiles:
        node.slot = slot


@inlined
def _least_estimate(gain: float, terms: _Terms, exact: Any) -> float:
    """Return a number below the estimate of every column that has at least that gain."""
    proxy = max(0.0, gain - exact.base_gain) / exact.gain_per_proxy
    slack = 3 * abs(terms.slope) * terms.error / np.sqrt(terms.least_product)
    root = max(0.0, np.sqrt(proxy) / terms.divisors - slack) / (1 + 4 * terms.relative_error)
    return float(root * root)
