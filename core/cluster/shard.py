"""A shard, which is one worker's rows of a data set, and reductions over all workers' rows.

On a single machine the shard is the whole data set. No result depends on how the rows are divided,
except for the rounding of floats in `add`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.cluster.communicator import Alone, Communicator

Span = tuple[int, int]

# Floats are summed in blocks of this many rows, counted from the whole data set's first row, so
# that the order of additions is the same however the rows are sharded.
SUM_BLOCK_ROWS = 1024


@attrs.frozen
class Shard:
    """`spans[rank]` lists a worker's rows, as ascending (start, stop) ranges of global indices."""

    spans: Sequence[Sequence[Span]]
    communicator: Communicator = attrs.Factory(Alone)

    @classmethod
    def whole(cls, rows: int) -> "Shard":
        return cls([[(0, rows)]])

    @property
    def is_whole(self) -> bool:
        return self.communicator.size == 1

    @property
    def is_first(self) -> bool:
        return self.communicator.rank == 0

    @property
    def total_rows(self) -> int:
        return max(spans[-1][1] for spans in self.spans if spans)

    def runs(self, rank: int | None = None) -> Iterator[tuple[slice, int]]:
        """For each span of a worker, yield its slice of the local rows and its global start."""
        place = 0
        for start, stop in self.spans[self.communicator.rank if rank is None else rank]:
            yield slice(place, place + stop - start), start
            place += stop - start

    def numbers(self) -> Array:
        """Return the global index of each of this worker's rows."""
        return np.concatenate([np.arange(*span) for span in self.spans[self.communicator.rank]])

    def narrowed(self, places: Array) -> "Shard":
        """Return the shard that is left when each worker keeps its ascending local `places`."""
        counts = [
            int(np.diff(np.searchsorted(places, (at.start, at.stop)))[0]) for at, _ in self.runs()
        ]
        sized = sorted(
            (span, rank, count)
            for rank, theirs in enumerate(self.communicator.all_gather(counts))
            for span, count in zip(self.spans[rank], theirs, strict=True)
        )
        spans: list[list[Span]] = [[] for _ in self.spans]
        start = 0
        for _, rank, count in sized:
            spans[rank].append((start, start + count))
            start += count
        return Shard(spans, self.communicator)

    def maximum(self, value: Any) -> Any:
        """Return the elementwise maximum of each worker's number or array."""
        return np.max(self.communicator.all_gather(value), axis=0)

    def add(self, value: Any) -> Any:
        """Return the sum of each worker's number or array."""
        return np.sum(self.communicator.all_gather(value), axis=0)

    def total(self, values: Array) -> Array:
        """Return the float64 sum over all rows of (rows,) or (rows, columns) values."""
        table = np.ascontiguousarray(np.atleast_2d(values.T), np.float64)
        sums = np.zeros((len(table), -(-self.total_rows // SUM_BLOCK_ROWS)))
        rests: dict[int, Array] = {}
        pieces = [_cut_at_blocks(table[:, at], first) for at, first in self.runs()]
        for theirs in self.communicator.all_gather(pieces):
            for first_block, block_sums, ends in theirs:
                sums[:, first_block : first_block + block_sums.shape[1]] = block_sums
                for first, cells in ends:
                    block, place = divmod(first, SUM_BLOCK_ROWS)
                    joined = rests.setdefault(block, np.zeros((len(table), SUM_BLOCK_ROWS)))
                    joined[:, place : place + cells.shape[1]] = cells
        for block, cells in rests.items():
            sums[:, block] = cells.sum(axis=1)
        return np.asarray(sums.sum(axis=1).reshape(values.shape[1:]))

    def mean(self, values: Array, weight: Array | None = None) -> Array:
        """Return the weighted mean over all rows of (rows,) or (rows, columns) values."""
        if weight is None:
            return np.asarray(self.total(values) / self.total_rows)
        weight = weight.astype(np.float64)
        return np.asarray(self.total((values.T * weight).T) / self.total(weight))

    def totals_by(self, groups: Array, values: Array, count: int) -> Array:
        """Sum (rows,) values by group, in fixed point, so that the order does not matter."""
        largest = self.maximum(np.abs(values).max(initial=0))
        shift = 52 - self.total_rows.bit_length() - int(np.frexp(largest)[1])
        scaled = np.rint(np.ldexp(values.astype(np.float64), shift))
        return np.asarray(np.ldexp(self.add(np.bincount(groups, scaled, count)), -shift))

    def in_order(self, parts: Sequence[Any]) -> list[Any]:
        """Cut each worker's array or CSR matrix into its spans, and sort those globally."""
        runs = [(first, rank, at) for rank in range(len(parts)) for at, first in self.runs(rank)]
        return [parts[rank][at] for _, rank, at in sorted(runs, key=lambda run: run[0])]

    def collect(self, values: Any) -> Any:
        """Gather the values of all rows to rank 0. The other workers get None."""
        if self.is_whole:
            return values

        def join(parts: list[Any]) -> list[Any]:
            return [_stacked(self.in_order(parts))] + [None] * (len(parts) - 1)

        return self.communicator.ask_first(values, join)

    def deal(self, values: Array | None) -> Array:
        """Scatter rank 0's values of all rows, so that each worker gets its own rows'."""

        def cut(_: list[None]) -> list[Array]:
            assert values is not None
            return [np.concatenate([values[slice(*span)] for span in own]) for own in self.spans]

        return self.communicator.ask_first(None, cut)


def _cut_at_blocks(table: Array, first: int) -> tuple[int, Array, list[tuple[int, Array]]]:
    """Sum a span's whole blocks, for a (columns, rows) table whose global start is `first`.

    Return the first whole block's index, the (columns, blocks) sums, and the leftover rows at
    either end, each with its global start.
    """
    columns, rows = table.shape
    head = min(-first % SUM_BLOCK_ROWS, rows)
    blocks = (rows - head) // SUM_BLOCK_ROWS
    tail = head + blocks * SUM_BLOCK_ROWS
    sums = table[:, head:tail].reshape(columns, blocks, SUM_BLOCK_ROWS).sum(axis=2)
    ends = [(first, table[:, :head]), (first + tail, table[:, tail:])]
    return (
        (first + head) // SUM_BLOCK_ROWS,
        sums,
        [(at, end.copy()) for at, end in ends if end.size],
    )


def _stacked(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import scipy.sparse

    return scipy.sparse.vstack(parts, format="csr")
