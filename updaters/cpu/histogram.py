"""Adding up a node's gradients by bin."""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import add_pair, prefetch
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.updaters.cpu.partition import copy_rows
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
def list_rows(rows: Rows, node: int, skipped: int, block: Array) -> None:
    """Fill `block` with a node's sampled rows, leaving out the first `skipped`."""
    for shard in range(len(rows.runs)):
        run = rows.runs[shard, node, SAMPLED]
        source = rows.order[signed(run[BEGIN]) + skipped : run[END]]
        skipped = max(0, skipped - signed(run[END] - run[BEGIN]))
        copy_rows(source, block[: len(source)])
        block = block[len(source) :]


@subroutine
def gather_gradients(
    gradients: Array, scales: Array, count: int, is_packed: bool, buffers: Buffers
) -> None:
    """Put the (rows, 2) gradients of the first `count` listed rows in order, in integer units."""
    block, ahead = buffers.rows, buffers.rows[PREFETCH_DISTANCE:]
    gradient_scale, hessian_scale = scales[GRADIENT], scales[HESSIAN]
    for place in range(count):
        prefetch(gradients, unsigned(ahead[place]) * unsigned(2))
        gradient = to_units(gradients[block[place], GRADIENT], gradient_scale)
        hessian = to_units(gradients[block[place], HESSIAN], hessian_scale)
        if is_packed:
            buffers.packed[place] = (gradient << 32) + hessian
        else:
            buffers.pairs[place, GRADIENT], buffers.pairs[place, HESSIAN] = gradient, hessian


@subroutine
def add_block(
    words: Array,
    tile: Any,
    columns: Array,
    lanes: int,
    count: int,
    is_packed: bool,
    buffers: Buffers,
    histogram: Array,
) -> None:
    """Add the gathered rows to one tile of a (bins, 2) histogram.

    `words` and `columns` are the tile's own. `lanes` has a bit set for each column that is wanted.
    The calls with constants get loops of their own, free of tests.
    """
    if is_packed:
        if lanes == 0xFF:
            _add_packed(words, 0xFF, count, buffers)
        elif lanes == 0x0F:
            _add_packed(words, 0x0F, count, buffers)
        else:
            _add_packed(words, lanes, count, buffers)
        _unpack(buffers.packed_histogram, columns, histogram)
    elif tile.lane_bits == 16:
        _add_pairs(words, columns, 16, lanes, count, buffers, histogram)
    elif lanes == 0xFF:
        _add_pairs(words, columns, 8, 0xFF, count, buffers, histogram)
    else:
        _add_pairs(words, columns, 8, lanes, count, buffers, histogram)


@inlined
def _add_packed(words: Array, lanes: int, count: int, buffers: Buffers) -> None:
    block, ahead, sums = buffers.rows, buffers.rows[PREFETCH_DISTANCE:], buffers.packed_histogram
    for place in range(count):
        prefetch(words, ahead[place])
        word, packed = words[block[place]], buffers.packed[place]
        for lane in range(8):
            if lanes >> lane == 0:
                break
            if lanes >> lane & 1:
                code = (word >> unsigned(8 * lane)) & unsigned(0xFF)
                sums[unsigned(lane * LANE_STRIDE) + code] += packed


@inlined
def _unpack(packed_histogram: Array, columns: Array, histogram: Array) -> None:
    """Move packed sums to the histogram. A negative hessian sum has borrowed from the gradient."""
    for lane in range(len(columns)):
        sums, bins = packed_histogram[lane * LANE_STRIDE :], histogram[columns[lane].offset :]
        for code in range(columns[lane].size):
            hessian = (sums[code] << 32) >> 32
            bins[code, GRADIENT] += (sums[code] - hessian) >> 32
            bins[code, HESSIAN] += hessian
            sums[code] = 0


@inlined
def _add_pairs(
    words: Array,
    columns: Array,
    lane_bits: int,
    lanes: int,
    count: int,
    buffers: Buffers,
    histogram: Array,
) -> None:
    block, ahead = buffers.rows, buffers.rows[PREFETCH_DISTANCE:]
    for place in range(count):
        prefetch(words, ahead[place])
        word = words[block[place]]
        for lane in range(64 // lane_bits):
            if lanes >> lane == 0:
                break
            if lanes >> lane & 1:
                code = (word >> unsigned(lane_bits * lane)) & unsigned((1 << lane_bits) - 1)
                add_pair(histogram, unsigned(columns[lane].offset) + code, buffers.pairs, place)
