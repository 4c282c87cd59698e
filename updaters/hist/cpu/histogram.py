"""Adding up the gradients of a block of a node's rows by their lanes' codes."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import prefetch, prefetch_address
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.core.compute.simd import add_pair, load_pair
from graftboost.updaters.hist.cpu.quantisation import to_units
from graftboost.updaters.hist.cpu.state import CHUNK_ROWS, LANE_STRIDE, PREFETCH_DISTANCE, Buffers
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN

# With fewer rows, unpacking the sums takes longer than packing them saves.
LEAST_ROWS_FOR_PACKING = 768
_BINS_PER_PASS = 4200
_NEAR_ROWS = 3  # Listed rows that are on average no further apart are fetched unasked.
# Coarse units fit in a float32, whose lowest bits hold them once this is added.
_ROUNDER = np.float32(1.5 * 2**23)
_ROUNDERS_BITS = int(np.full(2, _ROUNDER).view(np.int64)[0])


@inlined
def _are_scattered(block: Array, count: int) -> bool:
    return bool(signed(block[count - 1] - block[0]) > _NEAR_ROWS * count)


@subroutine
def gather_gradients(
    gradients: Array, scales: Array, start: int, stop: int, is_packed: bool, buffers: Buffers
) -> None:
    """Copy the gradients of some listed rows, in integer units."""
    block, count = buffers.rows[start:], stop - start
    packed, pairs = buffers.packed[start:], buffers.pairs[start:]
    gathered = gradients[block[0] :]
    if signed(block[count - 1] - block[0]) >= count:  # The rows rise, so else they have no gaps.
        copies, is_scattered = buffers.gradients, _are_scattered(block, count)
        for place in range(count):
            if is_scattered:
                prefetch(gradients, block[place + PREFETCH_DISTANCE])
            copies[place] = gradients[block[place]]
        gathered = copies
    gradient_scale, hessian_scale = scales[GRADIENT], scales[HESSIAN]
    done = count // 4 * 4 * is_packed
    both = (np.float32(gradient_scale), np.float32(hessian_scale))
    four_rows_scales = simd.vector_of(both + both + both + both)
    for place in range(0, done, 4):
        rounded = simd.load(gathered, place) * four_rows_scales + _ROUNDER
        simd.store(packed, place, simd.words_of_bits(rounded) - _ROUNDERS_BITS)
    for place in range(done, count if is_packed else 0):
        hessian = to_units(gathered[place].hessian, hessian_scale)
        packed[place] = (hessian << 32) + to_units(gathered[place].gradient, gradient_scale)
    for place in range(0 if is_packed else count):
        pairs[place].gradient = to_units(gathered[place].gradient, gradient_scale)
        pairs[place].hessian = to_units(gathered[place].hessian, hessian_scale)


@subroutine
def add_packed(
    cells: Array,
    width: int,
    tiles: Array,
    wanted: int,
    block: Array,
    gradients: Array,
    ungathered: Array,
    histogram: Array,
) -> None:
    """Add a chunk of rows to the packed histogram, for neighbouring tiles of one panel.

    `cells` has two codes in each item, and a row's for these tiles begin at `cells[row * width]`.
    `wanted` has a bit for each that is to count. If the sums outgrow the first-level cache they
    take two passes.

    A deep node's rows are far apart, so the passes fetch for the next chunk while they add: first
    its `ungathered` gradients, unless that is empty, and then its words.
    """
    bins = tiles[-1].offset + tiles[-1].size - tiles[0].offset
    step = len(tiles) if bins <= _BINS_PER_PASS else 2
    is_scattered = _are_scattered(block, len(gradients))
    for first in range(0, len(tiles), step):
        words = min(step, len(tiles) - first)
        own = wanted >> 8 * first & (1 << 8 * words) - 1
        sums, lanes = histogram[8 * first * LANE_STRIDE :], 0
        while own >> lanes & 1:
            lanes += 1
        upcoming = (cells.ctypes.data, unsigned(2 * width * is_scattered))
        if first == 0 and len(ungathered):
            upcoming = (ungathered.ctypes.data, unsigned(8 * is_scattered))
        # The calls with constants get loops of their own, with few tests.
        given = (cells[4 * first :], width, block, gradients, sums, upcoming)
        if own >> lanes or lanes > 24:
            _add_rows(0, 0, words, own, *given)
        elif lanes >= 16:
            _add_rows(2, lanes - 16, 0, 0, *given)
        elif lanes >= 8:
            _add_rows(1, lanes - 8, 0, 0, *given)
        else:
            _add_rows(0, lanes, 0, 0, *given)


@inlined
def _add_rows(
    whole_words: int,
    further_lanes: int,
    masked_words: int,
    mask: int,
    cells: Array,
    width: int,
    block: Array,
    gradients: Array,
    sums: Array,
    upcoming: tuple[int, int],
) -> None:
    """Add to the first lanes, or else to those in `mask`.

    `upcoming` is an address and a stride, which is 0 if nothing needs fetching.
    """
    for place in range(len(gradients)):
        if upcoming[1]:
            prefetch_address(upcoming[0] + block[place + CHUNK_ROWS] * upcoming[1])
            soon = block[place + PREFETCH_DISTANCE // 2] * unsigned(width)
            prefetch(cells, soon)
            if whole_words == 2 and further_lanes:  # Rows of three words can span two lines.
                prefetch(cells, soon + unsigned(8))
        row, packed = block[place] * unsigned(width), gradients[place]
        for word in range(whole_words):
            _add_word(cells, row, word, 8, 0xFF, packed, sums)
        if further_lanes:
            _add_word(cells, row, whole_words, further_lanes, 0xFF, packed, sums)
        for word in range(masked_words):
            if mask >> 8 * word & 0xFF == 0xFF:
                _add_word(cells, row, word, 8, 0xFF, packed, sums)
            else:
                _add_word(cells, row, word, 8, mask >> 8 * word, packed, sums)


@inlined
def _add_word(
    cells: Array, row: int, word: int, lanes: int, mask: int, packed: int, sums: Array
) -> None:
    """Add to those of a word's first `lanes` that are in `mask`.

    Reading two codes at a time takes fewer instructions than shifting each out of the word.
    """
    at = row + unsigned(4 * word)
    couples = (cells[at], cells[at + unsigned(1)], cells[at + unsigned(2)], cells[at + unsigned(3)])
    for lane in range(8):
        if lane == lanes:
            break
        if mask >> lane & 1:
            code = couples[lane // 2] >> unsigned(8 * (lane % 2)) & unsigned(0xFF)
            sums[unsigned((8 * word + lane) * LANE_STRIDE) + code] += packed


@inlined
def halves(packed: int) -> tuple[int, int]:
    """Return a gradient and a hessian. A negative gradient has borrowed from the hessian."""
    gradient = (packed << 32) >> 32
    return gradient, (packed - gradient) >> 32


@subroutine
def unpack(lanes: Array, buffers: Buffers, histogram: Array) -> None:
    """Move the packed sums of some lanes to the histogram."""
    for place in range(len(lanes)):
        lane = lanes[place]
        sums = buffers.packed_histogram[place * LANE_STRIDE :]
        bins = histogram[lane.offset :]
        for code in range(lane.size):
            gradient, hessian = halves(sums[code])
            bins[code].gradient += gradient
            bins[code].hessian += hessian
            sums[code] = 0


@subroutine
def unpack_gradients(count: int, buffers: Buffers) -> None:
    """Write the first `count` packed gradients as pairs."""
    for place in range(count):
        pair = buffers.pairs[place]
        pair.gradient, pair.hessian = halves(buffers.packed[place])


@subroutine
def add_pairs(
    panel: Array, lanes: Array, wanted: int, count: int, buffers: Buffers, histogram: Array
) -> None:
    """Add the listed rows to the lanes of one tile; `wanted` has a bit for each."""
    if lanes[0].mask != 0xFF:
        _add_pairs(panel, lanes, 16, wanted, count, buffers, histogram)
    elif wanted == 0xFF:
        _add_pairs(panel, lanes, 8, 0xFF, count, buffers, histogram)
    else:
        _add_pairs(panel, lanes, 8, wanted, count, buffers, histogram)


@inlined
def _add_pairs(
    panel: Array,
    lanes: Array,
    lane_bits: int,
    wanted: int,
    count: int,
    buffers: Buffers,
    histogram: Array,
) -> None:
    block, word, width = buffers.rows, unsigned(lanes[0].word), unsigned(panel.shape[1])
    places = _first_bins(lanes)
    for place in range(count):
        prefetch(panel, block[place + PREFETCH_DISTANCE // 2] * width)
        codes, pair = panel[block[place], word], load_pair(buffers.pairs, place)
        for lane in range(64 // lane_bits):
            if wanted >> lane == 0:
                break
            if wanted >> lane & 1:
                code = (codes >> unsigned(lane_bits * lane)) & unsigned((1 << lane_bits) - 1)
                add_pair(histogram, unsigned(places[lane]) + code, pair)


@inlined
def _first_bins(lanes: Array) -> tuple[int, ...]:
    """Return a tile's eight offsets as a tuple, which writes to a histogram cannot change."""
    last = len(lanes) - 1
    return (
        lanes[0].offset,
        lanes[min(1, last)].offset,
        lanes[min(2, last)].offset,
        lanes[min(3, last)].offset,
        lanes[min(4, last)].offset,
        lanes[min(5, last)].offset,
        lanes[min(6, last)].offset,
        lanes[min(7, last)].offset,
    )
