"""Column-major copies of the one-byte feature groups that trees split on most.

Partitioning reads one feature group, but in a row-major panel that fetches all its neighbours too.
A copy of every group would double the data's size, and a few groups decide most splits.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.bits import WORD_BITS
from graftboost.core.compute.jit import kernel, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data import storage
from graftboost.core.matrix.binned import BinnedData

NOT_COPIED = -1

_LEAST_GROUPS, _AFFORDABLE_BYTES = 18, 6 << 20
_MOST_TREES_BETWEEN_REVIEWS = 32
_ROWS_PER_THREAD, _ROWS_AT_ONCE = 20_000, 1024


class GroupCopies:
    """The copies: `cells[places[group]]` holds a feature group's byte for each row.

    `places` is NOT_COPIED for the other groups. The engine adds to `uses[group]` the rows that it
    partitions by that group.
    """

    def __init__(self, bins: BinnedData, folder: Path | None, threads: int) -> None:
        self._bins, self._threads, self._trees, self._next_review = bins, threads, 0, 1
        groups = int(np.count_nonzero(bins.layout.groups["mask"] == 0xFF))
        count = min(groups, max(_LEAST_GROUPS, _AFFORDABLE_BYTES // bins.num_rows))
        # Padded, since the rows of a mask's last word are all read.
        self.cells = storage.zeros((count, bins.num_rows + WORD_BITS), np.uint8, folder)
        self.places = np.full(len(bins.layout.groups), NOT_COPIED)
        self.uses, self._byte_groups = np.zeros_like(self.places), groups
        self._copy(np.arange(count), np.arange(count))

    def count_trees(self, trees: int) -> None:
        self._trees += trees

    def trees_until_review(self) -> int:
        has_all = len(self.cells) == self._byte_groups
        return sys.maxsize if has_all else max(0, self._next_review - self._trees)

    def review(self) -> None:
        """Call before each tree. At growing intervals it replaces little-used copies by busier."""
        if self.trees_until_review() == 0:
            self._next_review = self._trees + min(self._trees, _MOST_TREES_BETWEEN_REVIEWS)
            is_copied = self.places[: self._byte_groups] != NOT_COPIED
            by_use = np.lexsort((~is_copied, -self.uses[: self._byte_groups]))
            busiest, others = np.split(by_use, [len(self.cells)])
            dropped = others[is_copied[others]]
            places, self.places[dropped] = self.places[dropped], NOT_COPIED
            self._copy(busiest[~is_copied[busiest]], places)
            self.uses //= 2
        self.count_trees(1)

    def _copy(self, groups: Array, places: Array) -> None:
        words, table = self._bins.words, self._bins.layout.groups[groups]
        map_ranges(
            self._threads,
            lambda start, stop: _copy_groups(words, table, places, start, stop, self.cells),
            self._bins.num_rows,
            _ROWS_PER_THREAD,
        )
        self.places[groups] = places


@kernel
def _copy_groups(
    words: Array, groups: Array, places: Array, start: int, stop: int, cells: Array
) -> None:
    """Copy some rows of each feature group to its place in the (places, rows) `cells`."""
    for first in range(start, stop, _ROWS_AT_ONCE):
        for index in range(len(groups)):
            copy_group(
                words, groups[index], first, cells[places[index], first:stop][:_ROWS_AT_ONCE]
            )


@subroutine
def copy_group(words: Array, group: Any, first_row: int, target: Array) -> None:
    """Fill `target` with a one-byte feature group's values from `first_row` on."""
    source = words[group.panel, first_row:]
    word = unsigned(group.word)
    shift = unsigned(group.shift)
    for row in range(len(target)):
        target[row] = source[row, word] >> shift
