"""The inner loops of histogram building, over feature groups.

A chunk's gradients are first *gathered*: copied next to each other, and quantised. Then each row's
pair is added to one bin of each feature group, in one of two ways:

- Packed. At the 18-bit scale a row is one int64, `(hessian << 32) + gradient`, so an update is one
  addition, into a histogram of half the size. The sums are unpacked after each chunk, before they
  can overflow; but see `packed_slots.py`.
- As pairs. Otherwise an update is one SIMD addition of two int64s.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.bits import count_bits, lowest_bit
from graftboost.core.compute.intrinsics import clear, prefetch, prefetch_address
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.core.compute.simd import add_pair, load_pair
from graftboost.updaters.hist.cpu.quantisation import quantise
from graftboost.updaters.hist.cpu.state import GROUP_STRIDE, PREFETCH_DISTANCE, Buffers
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN

# With fewer rows, unpacking the sums takes longer than packing them saves.
LEAST_ROWS_FOR_PACKING = 768
_GROUPS_PER_PASS, _BINS_PER_PASS = 16, 3700  # So many packed bins fit in the first-level cache.
_LEAST_WANTED_SHARE = 0.6
_NEAR_ROWS = 3  # The processor itself prefetches rows that are on average no further apart.
# Adding this to a float32 of up to 18 bits rounds it, and leaves the integer in the lowest bits.
_ROUNDER = np.float32(1.5 * 2**23)
_ROUNDERS_BITS = int(np.full(2, _ROUNDER).view(np.int64)[0])


class Upcoming(NamedTuple):
    """The rows that are to be added next, and the addresses of row 0's word and gradients.

    A deep node's rows are far apart, so they are prefetched while the ones before them are added.
    A stride is the bytes from one row to the next, or 0 to prefetch nothing.
    """

    rows: Array
    words: int
    words_stride: int
    gradients: int
    gradients_stride: int


@inlined
def upcoming_rows(rows: Any, tile: int, listed: Array, count: int, ungathered: Array) -> Upcoming:
    """Describe the first `count` of `listed`, for a tile, and for any `ungathered` gradients."""
    width, is_scattered = rows.words.shape[2], _are_scattered(listed, count)
    word = tile // width * rows.words.shape[1] * width + tile % width
    words, gradients = signed(rows.words.ctypes.data) + 8 * word, signed(ungathered.ctypes.data)
    gradients_stride = 8 * (is_scattered and len(ungathered) > 0)
    return Upcoming(listed, words, 8 * width * is_scattered, gradients, gradients_stride)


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
def add_listed_rows(
    rows: Any,
    first: int,
    tiles: Array,
    wanted: int,
    listed: Array,
    gradients: Array,
    upcoming: Upcoming,
    buffers: Buffers,
    histogram: Array,
) -> None:
    """Add up to GATHER_ROWS rows to the packed histogram, for some `tiles` of one panel.

    `first` is the first tile's index. Unless the rows are consecutive, their words are copied next
    to each other first: an addition is quicker if its address does not wait for a row's number.
    """
    width, count = rows.words.shape[2], len(listed)
    panel, word = first // width, first % width
    cells = rows.flat_byte_pairs[panel, 4 * (signed(listed[0]) * width + word) :]
    if signed(listed[count - 1] - listed[0]) >= count:
        given = (rows.words[panel], word, listed, buffers.gathered_words)
        if len(tiles) > 2:
            _gather_words(4, *given) if len(tiles) == 4 else _gather_words(3, *given)
        else:
            _gather_words(2, *given) if len(tiles) == 2 else _gather_words(1, *given)
        cells, width = buffers.gathered_byte_pairs, len(tiles)
    bins = tiles[-1].offset + tiles[-1].size - tiles[0].offset
    add_packed(cells, 4 * width, bins, wanted, gradients, upcoming, histogram)


@inlined
def _gather_words(words: int, panel: Array, first: int, listed: Array, target: Array) -> None:
    width = unsigned(panel.shape[1])
    for place in range(len(listed)):
        later = listed[min(place + PREFETCH_DISTANCE, len(listed) - 1)]
        prefetch(panel, later * width + unsigned(first))
        source = listed[place] * width + unsigned(first)
        for word in range(0, words - 1, 2):
            simd.store_pair(target, words * place + word, load_pair(panel, source + unsigned(word)))
        if words % 2:
            target[words * place + words - 1] = panel[listed[place], unsigned(first + words - 1)]


@subroutine
def add_packed(
    cells: Array,
    width: int,
    bins: int,
    wanted: int,
    gradients: Array,
    upcoming: Upcoming,
    histogram: Array,
) -> None:
    """Add consecutive rows to the feature groups that have a bit in `wanted`.

    `cells` is uint16, two bin indices to an item, and a row has `width` items. The groups are
    filled in equal passes, so that each one's share of the `bins` stays in the first-level cache.
    """
    groups = 0
    while wanted >> groups:
        groups += 1
    passes = max(-(-groups // _GROUPS_PER_PASS), -(-bins // _BINS_PER_PASS))
    step = -(-groups // (2 * passes)) * 2
    for first in range(0, groups, step):
        count, sums = min(step, groups - first), histogram[first * GROUP_STRIDE :]
        # The first pass prefetches gradients, and the last words.
        is_last = first + step >= groups
        strides = (upcoming.words_stride * is_last, upcoming.gradients_stride * (first == 0))
        given = (cells[first // 2 :], width, gradients, upcoming, strides, sums)
        # Each call with constants is compiled to its own unrolled loop. Those are so much quicker
        # that they add the groups that are not wanted too, unless these are many.
        mask = wanted >> first & (1 << count) - 1
        if count_bits(mask) < _LEAST_WANTED_SHARE * count:
            _add_rows(0, mask, *given)
        elif count > 8:
            _add_few(12, count, given) if count > 12 else _add_few(8, count, given)
        else:
            _add_few(4, count, given) if count > 4 else _add_few(0, count, given)


@inlined
def _add_few(least: int, groups: int, given: Any) -> None:
    """Call `_add_rows` with a constant, for `groups` from `least` + 1 to `least` + 4."""
    if groups == least + 1:
        _add_rows(least + 1, 0, *given)
    elif groups == least + 2:
        _add_rows(least + 2, 0, *given)
    elif groups == least + 3:
        _add_rows(least + 3, 0, *given)
    else:
        _add_rows(least + 4, 0, *given)


@inlined
def _add_rows(
    groups: int,
    mask: int,
    cells: Array,
    width: int,
    gradients: Array,
    upcoming: Upcoming,
    strides: tuple[int, int],
    sums: Array,
) -> None:
    """Add rows to the first `groups` feature groups, and to those that have a bit in `mask`.

    Loading two bin indices at a time takes fewer instructions than shifting each out of a word.
    """
    single_bytes = cells.view(np.uint8)
    for place in range(len(gradients)):
        if strides[0] | strides[1]:
            later = signed(upcoming.rows[place])
            prefetch_address(upcoming.words + later * strides[0])
            prefetch_address(upcoming.gradients + later * strides[1])
        packed, both = gradients[place], unsigned(0)
        for group in range(groups):
            if group % 2 == 0:
                both = unsigned(cells[unsigned(place * width + group // 2)])
            bin_index = both >> unsigned(8) if group % 2 else both & unsigned(0xFF)
            sums[unsigned(group * GROUP_STRIDE) + bin_index] += packed
        row, rest = unsigned(2 * place * width), mask
        while rest:
            own, rest = unsigned(lowest_bit(rest)), rest & rest - 1
            sums[own * unsigned(GROUP_STRIDE) + single_bytes[row + own]] += packed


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
