"""SHAP values in the form that `Learner.explain` returns: whole, and as small as they can be."""

import math
from typing import Any

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.context import Context
from graftboost.core.contracts.booster import Explains, ExplainsSparsely, SparseRows
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.features import SparseFeatures
from graftboost.core.errors import DataError, ParameterError
from graftboost.core.machine import usable_memory
from graftboost.core.state import Snapshot, squeezed

# Up to this many values, 512 MB of float32, even a sparse matrix's are returned as an array.
MOST_DENSE_VALUES = 2**27


@attrs.frozen(eq=False)
class Explanation:
    """Some rounds of a model, and the rows that they are to explain."""

    booster: Explains
    snapshot: Snapshot
    rounds: range
    data: Dataset
    context: Context

    def result(self, approximate: bool, interactions: bool, sparse: bool | None) -> Any:
        if approximate and interactions:
            raise ParameterError("Interactions are always exact; leave out 'approximate'.")
        if sparse and interactions:
            raise ParameterError("Interactions are always dense; leave out 'sparse'.")
        places = self.data.num_features + 1
        shape = (self.data.num_rows, self.snapshot.num_outputs, *[places] * (1 + interactions))
        is_large = (
            isinstance(self.data.features, SparseFeatures) and math.prod(shape) > MOST_DENSE_VALUES
        )
        try:
            if not interactions and (sparse or (sparse is None and is_large)):
                rows = self._sparse_rows(approximate)
                # A stored value takes an index for each axis but the rows of a CSR matrix.
                size = rows.most_stored * (self._itemsize + (4 if shape[1] == 1 else 16))
                if sparse or 2 * size <= math.prod(shape) * self._itemsize:
                    _require_memory(size)
                    return self._as_sparse(rows, shape)
            _require_memory(math.prod(shape) * self._itemsize)
            return self._as_dense(approximate, interactions)
        except MemoryError as error:
            raise DataError(_too_large(shape, interactions, sparse, error)) from None

    @property
    def _itemsize(self) -> int:
        return self.snapshot.intercept.itemsize

    @property
    def _arguments(self) -> tuple[Any, range, Dataset, Context]:
        return self.snapshot.model, self.rounds, self.data, self.context

    def _values(self, approximate: bool, interactions: bool) -> Array:
        dtype = self.snapshot.intercept.dtype
        is_wide = dtype != np.float32 and isinstance(self.booster, ExplainsSparsely)
        options = {"dtype": dtype} if is_wide else {}
        if interactions:
            values = self.booster.interactions(*self._arguments, **options)
        else:
            values = self.booster.contributions(*self._arguments, approximate, **options)
        return values.astype(dtype, copy=False)

    def _as_dense(self, approximate: bool, interactions: bool) -> Array:
        values = self._values(approximate, interactions)
        bias = values[..., -1, -1] if interactions else values[..., -1]
        bias += self.snapshot.starting_margin(self.data.targets)
        return squeezed(values)

    def _sparse_rows(self, approximate: bool) -> SparseRows:
        if isinstance(self.booster, ExplainsSparsely):
            dtype = self.snapshot.intercept.dtype
            return self.booster.sparse_contributions(*self._arguments, approximate, dtype)
        values = self._values(approximate, interactions=False)
        block = SparseRows.block_of(values, np.arange(values.shape[-1]))
        return SparseRows(len(block[0]), [block])

    def _as_sparse(self, rows: SparseRows, shape: tuple[int, ...]) -> Any:
        import scipy.sparse

        index = np.int32 if max(rows.most_stored, *shape) < 2**31 else np.int64
        # Filled in place, since joining the blocks would take twice the memory.
        values = np.empty(rows.most_stored, self.snapshot.intercept.dtype)
        places, counts, stored = np.empty(rows.most_stored, index), [np.zeros(1, index)], 0
        for own_values, own_places, own_counts in rows.blocks:
            span = slice(stored, stored := stored + len(own_values))
            values[span], places[span] = own_values, own_places
            counts.append(own_counts)
        starts = np.cumsum(np.concatenate(counts), dtype=index)
        values[starts[1:] - 1] += self.snapshot.starting_margin(self.data.targets).ravel()
        parts = (values[:stored], places[:stored], starts)
        matrix = scipy.sparse.csr_array(parts, shape=(shape[0] * shape[1], shape[2]))
        if shape[1] == 1:
            return matrix
        row, output = np.divmod(matrix.tocoo(copy=False).row, shape[1])
        return scipy.sparse.coo_array((matrix.data, (row, output, matrix.indices)), shape=shape)


def _require_memory(size: int) -> None:
    """The system may grant more than it has, and then kill the process that uses it."""
    if size > usable_memory():
        raise MemoryError(f"They need {size / 1e9:,.1f} GB of {usable_memory() / 1e9:,.1f}")


def _too_large(
    shape: tuple[int, ...], interactions: bool, sparse: bool | None, error: MemoryError
) -> str:
    subject = "SHAP interactions" if interactions else "SHAP values"
    advice = "Explain fewer rows at a time"
    if interactions:
        advice += ", or leave out 'interactions': they take features squared for each row"
    elif sparse is False:
        advice += ", or call Learner.explain with sparse=True"
    return (
        f"The {subject} of {shape[0]:,} rows and {shape[-1] - 1:,} features do not fit in memory. "
        f"{error}. {advice}."
    )
