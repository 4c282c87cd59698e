"""SHAP values in the form that `Learner.explain` returns: a NumPy array, or else a sparse one."""

import contextlib
import math
import mmap
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.base.machine import usable_memory
from graftboost.core.contracts.booster import Background, Explains, ExplainsSparsely, SparseRows
from graftboost.core.data.features import SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.snapshot import Snapshot, squeezed

# A sparse matrix with more SHAP values than this is explained without computing their zeros.
MANY_VALUES = 2**24
# The share of memory that a dense result may take, leaving some for the rest of the program.
_MOST_OF_MEMORY = 0.8


def background_of(data: Dataset, players: Any) -> Background:
    """Check the arguments of interventional values. `data` is as the model reads it."""
    weight = np.ones(data.num_rows) if data.weight is None else data.weight.astype(np.float64)
    if not weight.sum() > 0:
        raise DataError("The background needs at least one row with a weight above zero.")
    features = np.arange(data.num_features)
    players = features if players is None else np.asarray(players)
    is_valid = players.dtype.kind in "iu" and players.shape == features.shape
    if not is_valid or not np.isin(players, features).all():
        raise ParameterError(
            f"'players' must have a feature's index for each of the {len(features)} features."
        )
    return Background(data, weight / weight.sum(), players)


@attrs.frozen(eq=False)
class Explanation:
    """Some rounds of a model, and the rows that they are to explain."""

    booster: Explains
    snapshot: Snapshot
    rounds: range
    data: Dataset
    context: Context
    background: Background | None = None

    def result(self, approximate: bool, interactions: bool, sparse: bool | None) -> Any:
        if self.background is not None and (approximate or interactions):
            raise ParameterError("With 'background', leave out 'approximate' and 'interactions'.")
        if approximate and interactions:
            raise ParameterError("Interactions are always exact; leave out 'approximate'.")
        if sparse and interactions:
            raise ParameterError("Interactions are always dense; leave out 'sparse'.")
        places = self.data.num_features + 1
        shape = (self.data.num_rows, self.snapshot.num_outputs, *[places] * (1 + interactions))
        has_many_zeros = (
            isinstance(self.data.features, SparseFeatures)
            and isinstance(self.booster, ExplainsSparsely)
            and self.background is None
            and math.prod(shape) > MANY_VALUES
        )
        try:
            if sparse or (has_many_zeros and not interactions):
                return self._from_rows(self._sparse_rows(approximate), shape, sparse)
            return self._with_bias(self._values(shape, approximate, interactions))
        except MemoryError as error:
            raise DataError(_too_large(shape, sparse, error)) from None

    @property
    def _dtype(self) -> np.dtype[Any]:
        """The margins' dtype, or float64 if a linear model's terms far exceed their sum."""
        model = self.snapshot.model
        is_wide = isinstance(model, LinearModel) and model.is_wide
        return np.dtype(np.float64) if is_wide else self.snapshot.intercept.dtype

    @property
    def _arguments(self) -> tuple[Any, range, Dataset, Context]:
        return self.snapshot.model, self.rounds, self.data, self.context

    def _values(self, shape: tuple[int, ...], approximate: bool, interactions: bool) -> Array:
        _require_memory(math.prod(shape) * self._dtype.itemsize)
        booster: Any = self.booster
        takes_dtype = self._dtype != np.float32 and isinstance(booster, ExplainsSparsely)
        options = {"dtype": self._dtype} if takes_dtype else {}
        if self.background is not None:
            arguments = (*self._arguments, self.background, self._dtype)
            values = booster.interventional_contributions(*arguments)
        elif interactions:
            values = booster.interactions(*self._arguments, **options)
        else:
            values = booster.contributions(*self._arguments, approximate, **options)
        return np.asarray(values, self._dtype)

    def _with_bias(self, values: Array) -> Array:
        """Add the intercept or the base margins to the bias, which is last on each feature axis."""
        bias = values[..., -1, -1] if values.ndim == 4 else values[..., -1]
        bias += self.snapshot.starting_margin(self.data.targets)
        return squeezed(values)

    def _sparse_rows(self, approximate: bool) -> SparseRows:
        if isinstance(self.booster, ExplainsSparsely) and self.background is None:
            return self.booster.sparse_contributions(*self._arguments, approximate, self._dtype)
        shape = (self.data.num_rows, self.snapshot.num_outputs, self.data.num_features + 1)
        values = self._values(shape, approximate, interactions=False)
        block = SparseRows.block_of(values, np.arange(shape[-1]))
        return SparseRows(len(block[0]), [block])

    def _from_rows(self, rows: SparseRows, shape: tuple[int, ...], sparse: bool | None) -> Any:
        """Unless the caller has chosen, return a NumPy array wherever there is room for one."""
        dense_size = math.prod(shape) * self._dtype.itemsize
        # A stored value takes one index in CSR, and with several outputs four on the way to COO.
        sparse_size = rows.most_stored * (self._dtype.itemsize + (4 if shape[1] == 1 else 16))
        room = max(sparse_size, _MOST_OF_MEMORY * usable_memory())
        if sparse is False or (sparse is None and dense_size <= room):
            try:
                zeros = _untouched_zeros(shape, self._dtype)
            except MemoryError:  # The process may have a lower limit than the machine.
                if sparse is False:
                    raise
            else:
                return self._fill_dense(rows, zeros)
        _require_memory(sparse_size)
        return self._as_sparse(rows, shape)

    def _fill_dense(self, rows: SparseRows, zeros: Array) -> Array:
        table, start = zeros.reshape(-1, zeros.shape[-1]), 0
        for values, places, counts in rows.blocks:
            table[np.repeat(np.arange(start, start + len(counts)), counts), places] = values
            start += len(counts)
        return self._with_bias(zeros)

    def _as_sparse(self, rows: SparseRows, shape: tuple[int, ...]) -> Any:
        import scipy.sparse

        index = np.int32 if max(rows.most_stored, *shape) < 2**31 else np.int64
        # Filled in place, since joining the blocks would take twice the memory.
        values, places = np.empty(rows.most_stored, self._dtype), np.empty(rows.most_stored, index)
        counts, stored = [np.zeros(1, index)], 0
        for own_values, own_places, own_counts in rows.blocks:
            span = slice(stored, stored := stored + len(own_values))
            values[span], places[span] = own_values, own_places
            counts.append(own_counts)
        starts: Array = np.cumsum(np.concatenate(counts), dtype=index)
        values[starts[1:] - 1] += self.snapshot.starting_margin(self.data.targets).ravel()
        parts = (values[:stored], places[:stored], starts)
        matrix = scipy.sparse.csr_array(parts, shape=(shape[0] * shape[1], shape[2]))
        if shape[1] == 1:
            return matrix
        row, output = np.divmod(matrix.tocoo(copy=False).row, shape[1])
        return scipy.sparse.coo_array((matrix.data, (row, output, matrix.indices)), shape=shape)


def _untouched_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return zeros that take memory only in the pages that are written to.

    NumPy would ask for huge pages, and then one value in each row would commit the whole array.
    """
    _require_memory(size := math.prod(shape) * dtype.itemsize)
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"The system refused {size / 1e9:,.1f} GB") from error
    with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)


def _require_memory(size: int) -> None:
    """Raise MemoryError early: the system may overcommit memory, and then kill the process."""
    if size > usable_memory():
        raise MemoryError(f"They need {size / 1e9:,.1f} GB of {usable_memory() / 1e9:,.1f}")


def _too_large(shape: tuple[int, ...], sparse: bool | None, error: MemoryError) -> str:
    interactions = len(shape) == 4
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
