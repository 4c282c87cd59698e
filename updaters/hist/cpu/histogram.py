"""The inner loops of histogram building, over feature groups.

A chunk's gradients are first *gathered*: copied next to each other, and quantised. Then each row's
pair is added to one bin of each feature group, in one of two ways:

- Packed. At the 18-bit scale a row is one int64, `(hessian << 32) + gradient`, so an update is one
  addition, into a histogram of half the size. The sums are unpacked after each chunk, before they
  can overflow.
- As pairs. Otherwise an update is one SIMD addition of two int64s.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import clear, prefetch, prefetch_address
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.core.compute.simd import add_pair, load_pair
from graftboost.updaters.hist.cpu.quantisation import quantise
from graftboost.updaters.hist.cpu.state import GATHER_ROWS, GROUP_STRIDE, PREFETCH_DISTANCE, Buffers
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN

# With fewer rows, unpacking the sums takes longer than packing them saves.
LEAST_ROWS_FOR_PACKING = 768
_BINS_PER_PASS = 4200  # The packed bins that fit in the first-level cache
_NEAR_ROWS = 3  # The processor itself prefetches rows that are on average no further apart.
# Adding this to a float32 of up to 18 bits rounds it, and leaves the integer in the lowest bits.
_ROUNDER = np.float32(1.5 * 2**23)
_ROUNDERS_BITS = int(np.full(2, _ROUNDER).view(np.int64)[0])


@inlined
def is_group_used(group: Any, columns: Array, tree_features: Array) -> bool:
    """Whether a feature group needs a histogram: it is a bundle, or the tree has its feature."""
    return bool(group.column_count > 1 or tree_features[columns[group.first_column].feature])


@inlined
def wanted_groups(grower: Any, rows: Any, first: int, stop: int) -> tuple[Array, int]:
    """Return the feature groups of some tiles, and eight bits for each tile that mark the used."""
    tiles, width = grower.tiles[first:stop], rows.words.shape[2]
    group_count = tiles[-1].first_group + tiles[-1].group_count - tiles[0].first_group
    groups, wanted = rows.groups[tiles[0].first_group :][:group_count], 0
    for group in groups:
        if is_group_used(group, grower.columns, grower.tree_features):
            place = group.shift // (8 if group.mask == 0xFF else 16)
            wanted |= 1 << 8 * (group.word - first % width) + place
    return groups, wanted


@inlined
def _are_scattered(chunk: Array, count: int) -> bool:
    return bool(signed(chunk[count - 1] - chunk[0]) > _NEAR_ROWS * count)


@subroutine
def gather_gradients(
    gradients: Array, scales: Array, start: int, stop: int, is_packed: bool, buffers: Buffers
) -> None:
    """Quantise the gradients of `buffers.rows[start:stop]` into `buffers.packed` or `.pairs`."""
    chunk, count = buffers.rows[start:], stop - start
    packed, pairs = buffers.packed[start:], buffers.pairs[start:]
    gathered = gradients[chunk[0] :]
    if signed(chunk[count - 1] - chunk[0]) >= count:  # Else they are consecutive, and need no copy.
        copies, is_scattered = buffers.gradients, _are_scattered(chunk, count)
        for place in range(count):
            if is_scattered:
                prefetch(gradients, chunk[place + PREFETCH_DISTANCE])
            copies[place] = gradients[chunk[place]]
        gathered = copies
    gradient_scale, hessian_scale = scales[GRADIENT], scales[HESSIAN]
    done = count // 4 * 4 * is_packed
    both = (np.float32(gradient_scale), np.float32(hessian_scale))
    four_rows_scales = simd.vector_of(both + both + both + both)
    for place in range(0, done, 4):
        rounded = simd.load(gathered, place) * four_rows_scales + _ROUNDER
        simd.store(packed, place, simd.words_of_bits(rounded) - _ROUNDERS_BITS)
    for place in range(done, count if is_packed else 0):
        hessian = quantise(gathered[place].hessian, hessian_scale)
        packed[place] = (hessian << 32) + quantise(gathered[place].gradient, gradient_scale)
    for place in range(0 if is_packed else count):
        pairs[place].gradient = quantise(gathered[place].gradient, gradient_scale)
        pairs[place].hessian = quantise(gathered[place].hessian, hessian_scale)


@subroutine
def add_packed(
    cells: Array,
    width: int,
    tiles: Array,
    wanted: int,
    chunk: Array,
    gradients: Array,
    ungathered: Array,
    histogram: Array,
) -> None:
    """Add some rows to the packed histogram, for neighbouring tiles of one panel.

    `cells` is the panel as uint16, two bin indices to an item; a row's begin at `cells[row *
    width]`. `wanted` has a bit for each feature group to fill. If the bins outgrow the first-level
    cache, they are filled in two passes.

    A deep node's rows are far apart, so the passes prefetch for the next call while they add: first
    its `ungathered` gradients, unless that is empty, and then its words.
    """
    bins = tiles[-1].offset + tiles[-1].size - tiles[0].offset
    step = len(tiles) if bins <= _BINS_PER_PASS else 2
    is_scattered = _are_scattered(chunk, len(gradients))
    for first in range(0, len(tiles), step):
        words = min(step, len(tiles) - first)
        own = wanted >> 8 * first & (1 << 8 * words) - 1
        sums, groups = histogram[8 * first * GROUP_STRIDE :], 0
        while own >> groups & 1:
            groups += 1
        upcoming = (cells.ctypes.data, unsigned(2 * width * is_scattered))
        if first == 0 and len(ungathered):
            upcoming = (ungathered.ctypes.data, unsigned(8 * is_scattered))
        # Each call with constants is compiled to its own unrolled loop, with few branches.
        given = (cells[4 * first :], width, chunk, gradients, sums, upcoming)
        if own >> groups or groups > 24:
            _add_rows(0, 0, words, own, *given)
        elif groups >= 16:
            _add_rows(2, groups - 16, 0, 0, *given)
        elif groups >= 8:
            _add_rows(1, groups - 8, 0, 0, *given)
        else:
            _add_rows(0, groups, 0, 0, *given)


@inlined
def _add_rows(
    whole_words: int,
    further_groups: int,
    masked_words: int,
    mask: int,
    cells: Array,
    width: int,
    chunk: Array,
    gradients: Array,
    sums: Array,
    upcoming: tuple[int, int],
) -> None:
    """Add rows to the first `8 * whole_words + further_groups` groups, or to those in `mask`.

    `upcoming` is an address and a stride to prefetch from. The stride is 0 for no prefetching.
    """
    for place in range(len(gradients)):
        if upcoming[1]:
            prefetch_address(upcoming[0] + chunk[place + GATHER_ROWS] * upcoming[1])
            soon = chunk[place + PREFETCH_DISTANCE // 2] * unsigned(width)
            prefetch(cells, soon)
            if whole_words == 2 and further_groups:  # Rows of three words can span cache lines.
                prefetch(cells, soon + unsigned(8))
        row, packed = chunk[place] * unsigned(width), gradients[place]
        for word in range(whole_words):
            _add_word(cells, row, word, 8, 0xFF, packed, sums)
        if further_groups:
            _add_word(cells, row, whole_words, further_groups, 0xFF, packed, sums)
        for word in range(masked_words):
            if mask >> 8 * word & 0xFF == 0xFF:
                _add_word(cells, row, word, 8, 0xFF, packed, sums)
            else:
                _add_word(cells, row, word, 8, mask >> 8 * word, packed, sums)


@inlined
def _add_word(
    cells: Array, row: int, word: int, groups: int, mask: int, packed: int, sums: Array
) -> None:
    """Add one row to those of a word's first `groups` feature groups that are in `mask`.

    Loading two bin indices at a time takes fewer instructions than shifting each out of the word.
    """
    at = row + unsigned(4 * word)
    byte_pairs = (
        cells[at],
        cells[at + unsigned(1)],
        cells[at + unsigned(2)],
        cells[at + unsigned(3)],
    )
    for group in range(8):
        if group == groups:
            break
        if mask >> group & 1:
            bin_index = byte_pairs[group // 2] >> unsigned(8 * (group % 2)) & unsigned(0xFF)
            sums[unsigned((8 * word + group) * GROUP_STRIDE) + bin_index] += packed


@inlined
def halves(packed: int) -> tuple[int, int]:
    """Unpack a gradient and a hessian. A negative gradient has borrowed 1 from the upper half."""
    gradient = (packed << 32) >> 32
    return gradient, (packed - gradient) >> 32


@subroutine
def unpack(groups: Array, packed: Array, histogram: Array) -> None:
    """Add some feature groups' packed sums to the histogram, and clear them."""
    for place in range(len(groups)):
        group = groups[place]
        sums = packed[place * GROUP_STRIDE :][: group.size]
        add_unpacked(sums, False, histogram[group.offset :][: group.size])
        clear(sums)


@subroutine
def add_unpacked(packed: Array, subtracts: bool, bins: Array) -> None:
    """Add packed sums to all of some bins, or subtract them."""
    vectorised, sign = len(bins) // 4 * 4, -1 if subtracts else 0
    for place in range(0, vectorised, 4):
        words = (simd.load(packed, place) ^ sign) - sign
        # Adding 2**31 gives back what a negative gradient has borrowed, and the xor restores it.
        first, second = simd.widen(simd.halves_of_words(words + 2**31 ^ 2**31))
        simd.store(bins, place, simd.load(bins, place) + first)
        simd.store(bins, place + 2, simd.load(bins, place + 2) + second)
    for place in range(vectorised, len(bins)):
        add_pair(bins, place, simd.vector_of(halves((packed[place] ^ sign) - sign)))


@subroutine
def unpack_gradients(count: int, buffers: Buffers) -> None:
    """Write the first `count` packed gradients as pairs."""
    for place in range(count):
        pair = buffers.pairs[place]
        pair.gradient, pair.hessian = halves(buffers.packed[place])


@subroutine
def add_pairs(
    panel: Array, groups: Array, wanted: int, count: int, buffers: Buffers, histogram: Array
) -> None:
    """Add a chunk's rows to the feature groups of one tile; `wanted` has a bit for each group."""
    if groups[0].mask != 0xFF:
        _add_pairs(panel, groups, 16, wanted, count, buffers, histogram)
    elif wanted == 0xFF:
        _add_pairs(panel, groups, 8, 0xFF, count, buffers, histogram)
    else:
        _add_pairs(panel, groups, 8, wanted, count, buffers, histogram)


@inlined
def _add_pairs(
    panel: Array,
    groups: Array,
    group_bits: int,
    wanted: int,
    count: int,
    buffers: Buffers,
    histogram: Array,
) -> None:
    chunk, word, width = buffers.rows, unsigned(groups[0].word), unsigned(panel.shape[1])
    places = _first_bins(groups)
    for place in range(count):
        prefetch(panel, chunk[place + PREFETCH_DISTANCE // 2] * width)
        bin_indices, pair = panel[chunk[place], word], load_pair(buffers.pairs, place)
        for group in range(64 // group_bits):
            if wanted >> group == 0:
                break
            if wanted >> group & 1:
                bin_index = (bin_indices >> unsigned(group_bits * group)) & unsigned(
                    (1 << group_bits) - 1
                )
                add_pair(histogram, unsigned(places[group]) + bin_index, pair)


@inlined
def _first_bins(groups: Array) -> tuple[int, ...]:
    """Return the histogram offsets of a tile's eight groups, as a tuple that stays in registers.

    From an array they would be loaded again after every write to the histogram.
    """
    last = len(groups) - 1
    return (
        groups[0].offset,
        groups[min(1, last)].offset,
        groups[min(2, last)].offset,
        groups[min(3, last)].offset,
        groups[min(4, last)].offset,
        groups[min(5, last)].offset,
        groups[min(6, last)].offset,
        groups[min(7, last)].offset,
    )
