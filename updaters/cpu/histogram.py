"""Adding up a node's gradients by bin.

A block of the node's rows is first gathered into a thread's buffers, in loops that do little but
wait for memory, many cache lines at once. The adding then runs on the buffers alone.
"""

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import add_pair, prefetch
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.updaters.cpu.partition import copy_rows, first_at_least
from graftboost.updaters.cpu.state import (
    BEGIN,
    END,
    LANE_STRIDE,
    PREFETCH_DISTANCE,
    SAMPLED,
    Buffers,
    Rows,
)
from graftboost.updaters.cpu.units import to_units
from graftboost.updaters.grower.state import GRADIENT, HESSIAN

# With fewer rows, unpacking the sums takes longer than packing them saves.
LEAST_ROWS_FOR_PACKING = 768


@subroutine
def list_rows(order: Array, runs: Array, node: int, skipped: int, block: Array) -> None:
    """Fill `block` with a node's sampled rows, leaving out the first `skipped`."""
    for shard in range(len(runs)):
        run = runs[shard, node, SAMPLED]
        source = order[signed(run[BEGIN]) + skipped : run[END]]
        skipped = max(0, skipped - signed(run[END] - run[BEGIN]))
        copy_rows(source, block[: len(source)])
        block = block[len(source) :]


@subroutine
def gather_words(panel: Array, first: int, stop: int, count: int, buffers: Buffers) -> None:
    """Copy words `first` to `stop` of the first `count` listed rows from a (rows, words) panel."""
    # The calls with constants get loops of their own, free of tests.
    if first == 0 and stop == 4:
        _copy_words(panel, 0, 4, count, buffers)
    elif first == 0 and stop == 3:
        _copy_words(panel, 0, 3, count, buffers)
    elif first == 0 and stop == 2:
        _copy_words(panel, 0, 2, count, buffers)
    else:
        for word in range(first, stop):
            _copy_words(panel, word, 1, count, buffers)


@inlined
def _copy_words(panel: Array, first: int, words: int, count: int, buffers: Buffers) -> None:
    block, ahead, width = buffers.rows, buffers.rows[PREFETCH_DISTANCE:], unsigned(panel.shape[1])
    for place in range(count):
        prefetch(panel, ahead[place] * width)
        row = panel[block[place]]
        for word in range(words):
            buffers.words[unsigned(first + word), place] = row[unsigned(first + word)]


@subroutine
def gather_gradients(
    gradients: Array, scales: Array, count: int, is_packed: bool, buffers: Buffers
) -> None:
    """Copy the gradients of the first `count` listed rows, in integer units."""
    block, ahead = buffers.rows, buffers.rows[PREFETCH_DISTANCE:]
    gradient_scale, hessian_scale = scales[GRADIENT], scales[HESSIAN]
    for place in range(count):
        prefetch(gradients, ahead[place])
        gradient = to_units(gradients[block[place]].gradient, gradient_scale)
        hessian = to_units(gradients[block[place]].hessian, hessian_scale)
        if is_packed:
            buffers.packed[place] = (gradient << 32) + hessian
        else:
            buffers.pairs[place].gradient, buffers.pairs[place].hessian = gradient, hessian


@subroutine
def add_block(
    words: Array, lanes: Array, wanted: int, is_packed: bool, buffers: Buffers, histogram: Array
) -> None:
    """Add the gathered rows to one tile of a histogram.

    `words` and `lanes` are the tile's own. `wanted` has a bit set for each lane that is wanted.
    """
    if is_packed:
        if wanted == 0xFF:
            _add_packed(words, 0xFF, buffers.packed, buffers.packed_histogram)
        elif wanted == 0x0F:
            _add_packed(words, 0x0F, buffers.packed, buffers.packed_histogram)
        else:
            _add_packed(words, wanted, buffers.packed, buffers.packed_histogram)
        _unpack(buffers.packed_histogram, lanes, histogram)
    elif lanes[0].mask != 0xFF:
        _add_pairs(words, lanes, 16, wanted, buffers.pairs, histogram)
    elif wanted == 0xFF:
        _add_pairs(words, lanes, 8, 0xFF, buffers.pairs, histogram)
    else:
        _add_pairs(words, lanes, 8, wanted, buffers.pairs, histogram)


@subroutine
def add_entries(
    rows: Rows,
    first_bin: int,
    stop_bin: int,
    count: int,
    is_packed: bool,
    buffers: Buffers,
    histogram: Array,
) -> None:
    """Add the listed rows' entries that lie in a range of bins."""
    starts, block, ahead = rows.entry_starts, buffers.rows, buffers.rows[PREFETCH_DISTANCE // 4 :]
    for place in range(count):
        prefetch(starts, block[place + PREFETCH_DISTANCE])
        prefetch(rows.entries, starts[ahead[place]])
        entries = rows.entries[starts[block[place]] : starts[block[place] + 1]]
        if len(entries) == 0:
            continue
        if is_packed:
            pair = buffers.pairs[place]
            pair.gradient, pair.hessian = _halves(buffers.packed[place])
        if entries[0] < first_bin:
            entries = entries[first_at_least(entries, first_bin) :]
        for entry in entries:
            if entry >= stop_bin:
                break
            add_pair(histogram, entry, buffers.pairs, place)


@inlined
def _add_packed(words: Array, wanted: int, gradients: Array, sums: Array) -> None:
    for place in range(len(words)):
        word, packed = words[place], gradients[place]
        for lane in range(8):
            if wanted >> lane == 0:
                break
            if wanted >> lane & 1:
                code = (word >> unsigned(8 * lane)) & unsigned(0xFF)
                sums[unsigned(lane * LANE_STRIDE) + code] += packed


@inlined
def _halves(packed: int) -> tuple[int, int]:
    """Return a gradient and a hessian. A negative hessian has borrowed from the gradient."""
    hessian = (packed << 32) >> 32
    return (packed - hessian) >> 32, hessian


@inlined
def _unpack(packed_histogram: Array, lanes: Array, histogram: Array) -> None:
    """Move packed sums to the histogram."""
    for lane in range(len(lanes)):
        sums, bins = packed_histogram[lane * LANE_STRIDE :], histogram[lanes[lane].offset :]
        for code in range(lanes[lane].size):
            gradient, hessian = _halves(sums[code])
            bins[code].gradient += gradient
            bins[code].hessian += hessian
            sums[code] = 0


@inlined
def _add_pairs(
    words: Array, lanes: Array, lane_bits: int, wanted: int, gradients: Array, histogram: Array
) -> None:
    for place in range(len(words)):
        word = words[place]
        for lane in range(64 // lane_bits):
            if wanted >> lane == 0:
                break
            if wanted >> lane & 1:
                code = (word >> unsigned(lane_bits * lane)) & unsigned((1 << lane_bits) - 1)
                add_pair(histogram, unsigned(lanes[lane].offset) + code, gradients, place)
