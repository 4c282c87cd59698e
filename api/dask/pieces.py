"""On a worker: reading its pieces of a table, and making one Dataset of them.

A piece is a Dask partition, or a part of one where a query spans two partitions.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import keeping_warnings
from graftboost.core.cluster.shard import Shard
from graftboost.core.data.alignment import align
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.named_fields import describe_key, nested
from graftboost.core.data.schema import Schema
from graftboost.core.data.target_input import read_numbers, read_runs, targets_from
from graftboost.core.dataset import Dataset
from graftboost.core.io.contents import Contents

# Makes an unlabelled Dataset of a partition's features.
Reader = Callable[[Any], Dataset]
# (partition, start, stop): a range of a partition's rows.
RowSlice = tuple[Any, int, int]

_ROWS_IN_DIGEST = 16


class Piece(NamedTuple):
    """Consecutive rows of one partition, with their fields, such as labels and weights."""

    contents: Contents
    fields: dict[str, Array]
    warnings: list[Warning]


class Summary(NamedTuple):
    """What the client learns of a piece."""

    schema: Schema
    form: str  # Dense or sparse, and the fields' widths, which all pieces must share
    digest: bytes  # Of some rows and all fields, to check a piece that Dask has recomputed
    warnings: list[Warning]


def count_rows(partition: Any) -> int:
    return int(partition.shape[0])


def find_queries(partition: Any) -> tuple[Array, Array]:
    """Return where each run of one qid begins, and its qid."""
    return read_runs(count_rows(partition), partition)


def join_slices(slices: Sequence[RowSlice], name: str) -> Array | None:
    """Return those rows of a field, or None if there are none."""
    return (
        np.concatenate([read_numbers(_rows_of(*rows), name) for rows in slices]) if slices else None
    )


def read_piece(reader: Reader, data: RowSlice, fields: Mapping[str, Sequence[RowSlice]]) -> Piece:
    with keeping_warnings() as warnings:
        contents = reader(_rows_of(*data)).contents
    values = {name: join_slices(slices, describe_key(name)) for name, slices in fields.items()}
    return Piece(contents, {name: it for name, it in values.items() if it is not None}, warnings)


def summarise(piece: Piece) -> Summary:
    features = piece.contents.features
    some = features.read_wide(slice(0, None, 1 + features.num_rows // _ROWS_IN_DIGEST))
    digest = hashlib.sha256(some.tobytes())
    for values in piece.fields.values():
        digest.update(np.ascontiguousarray(values, np.float64))
    form = "sparse" if isinstance(features, SparseFeatures) else "dense"
    for name, values in piece.fields.items():
        form += f", {describe_key(name)} of {int(np.prod(values.shape[1:]))} columns"
    return Summary(piece.contents.schema, form, digest.digest(), piece.warnings)


def assemble(
    pieces: Sequence[Piece], schema: Schema, shard: Shard, query_starts: Array | None
) -> Dataset:
    """Join a worker's pieces. `query_starts` are row numbers in the whole table."""
    features = _joined([_aligned_to(schema, piece.contents) for piece in pieces])
    fields = {
        name: np.concatenate([piece.fields[name] for piece in pieces]) for name in pieces[0].fields
    }
    if query_starts is not None:
        fields["qid"] = np.searchsorted(query_starts, shard.numbers(), side="right")
    targets = targets_from(features.num_rows, nested(fields), shard)
    return Dataset.from_contents(
        pieces[0].contents._replace(features=features, schema=schema, targets=targets)
    )


def _rows_of(partition: Any, start: int, stop: int) -> Any:
    if stop - start == count_rows(partition):
        return partition
    rows = (
        partition.tocsr() if hasattr(partition, "tocsr") else getattr(partition, "iloc", partition)
    )
    return rows[start:stop]


def _aligned_to(schema: Schema, own: Contents) -> Features:
    if schema.names == own.schema.names and not any(it.names for it in schema.levels.values()):
        return own.features  # Category codes without names mean the same in every piece.
    return align(own.features, own.schema, schema, own.is_frame)


def _joined(parts: Sequence[Features]) -> Features:
    if len(parts) == 1:
        return parts[0]
    if sparse := [part for part in parts if isinstance(part, SparseFeatures)]:
        import scipy.sparse

        matrix = scipy.sparse.vstack([part.wide_matrix for part in sparse], format="csr")
        return SparseFeatures(matrix, sparse[0].absent)
    return _StackedFeatures(parts)


class _StackedFeatures(Features):
    """The rows of several tables as one table, without a copy."""

    def __init__(self, parts: Sequence[Features]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *(part.num_rows for part in parts)])
        self.num_rows, self.num_columns = int(self._starts[-1]), parts[0].num_columns
        self.has_wide_values = any(part.has_wide_values for part in parts)

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(self._stacked([part.read for part in self._parts], rows, columns))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._stacked([part.read_wide for part in self._parts], rows, columns)

    def _stacked(
        self, readers: Sequence[Callable[..., Array]], rows: slice | Array, columns: slice | Array
    ) -> Array:
        """Gather cells with one reader for each part."""
        if isinstance(rows, slice):
            start, stop, step = rows.indices(self.num_rows)
            if step == 1 and start < stop:
                blocks = [
                    read(slice(max(0, start - first), stop - first), columns)
                    for read, (first, last) in zip(
                        readers, pairwise(self._starts.tolist()), strict=True
                    )
                    if first < stop and start < last
                ]
                return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
            rows = np.arange(start, stop, step)
        no_rows = readers[0](slice(0, 0), columns)
        block = np.empty((len(rows), no_rows.shape[1]), no_rows.dtype)
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        for owner in np.unique(owners):
            own = owners == owner
            block[own] = readers[owner](rows[own] - self._starts[owner], columns)
        return block
