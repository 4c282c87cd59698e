"""Finding rows that repeat, exactly or nearly.

Copies are rows that are far closer to each other than to any other row. The search is
single-linkage clustering over candidate pairs from locality-sensitive hashing, and keeps the
clusters that stay unchanged over a wide range of distances.
"""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.dependence.numbering import RowKey, joined, numbered

_SAMPLE_ROWS = 12_000
_MOST_COLUMNS = 24
_ORDERINGS = 8
_HASH_BITS = 48
_LEVELS = 32  # Of distance, from equal rows to unrelated ones
# Among independent rows, a gap of g after a row's nearest neighbour has a chance of about exp(-g).
_CLEAR_GAP, _LIKELY_GAP = 4.0, 2.0
_LEAST_SHARE, _LEAST_EXACT_SHARE = 0.15, 0.03  # Of the rows, in clusters with a clear gap
_LEAST_CLUSTERS = 10
# Values count as equal within so many standard deviations. The first finds rows with a few cells
# changed, and the second those with a little noise in all.
_TOLERANCES = (0.0, 0.1)


def find(data: Dataset, label: Array) -> RowKey | None:
    """Return groups of copies, if there are enough to mislead. `label` is (rows, columns)."""
    rows = _dense_region(data.features)
    misleading = []
    for tolerance in _TOLERANCES:
        columns = _ranked(data, rows, tolerance)
        if not any(column.is_continuous if tolerance else column.varies for column in columns):
            continue
        clusters = _Clusters.of(columns)
        if clusters.would_mislead(label[rows], is_exact=not tolerance):
            misleading.append((clusters.has_copies.sum(), tolerance, clusters.shared_columns()))
    if not misleading:
        return None
    _, tolerance, shared = max(misleading)
    columns = _ranked(data, np.arange(data.num_rows), tolerance)
    return RowKey(numbered(_Clusters.of([columns[at] for at in shared]).groups()), "repeated rows")


def _dense_region(features: Features) -> Array:
    """Return a bounded number of rows that are alike, since a random sample would part copies."""
    rows = np.arange(features.num_rows)
    for column in np.tile(np.arange(_MOST_COLUMNS), 3):
        if len(rows) <= _SAMPLE_ROWS:
            break
        values = _read(features, rows, column)[:, 0]
        is_low = values <= np.sort(values[:: len(rows) // 999])[499]
        if 0.1 < (share := is_low.mean()) < 0.9:
            rows = rows[is_low if share >= 0.5 else ~is_low]
    return rows[:_SAMPLE_ROWS]


def _read(features: Features, rows: Array, only: int | None = None) -> Array:
    """Return up to _MOST_COLUMNS columns that stand for the table, or `only` one of them."""
    width = features.num_columns
    if isinstance(features, SparseFeatures) and width > _MOST_COLUMNS:
        # Any few columns would be mostly empty, so add all up in a few, with arbitrary factors.
        cells = features.matrix[rows]
        mixed = (cells.indices.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15) >> 32
        terms = np.nan_to_num(cells.data, nan=1, posinf=1, neginf=1) * (1 + mixed % 1009)
        places = np.repeat(np.arange(len(rows)), np.diff(cells.indptr)) * _MOST_COLUMNS
        places += (mixed % _MOST_COLUMNS).astype(np.intp)
        sums = np.bincount(places, terms, len(rows) * _MOST_COLUMNS).reshape(len(rows), -1)
        return sums if only is None else sums[:, [only]]
    columns = _columns(width)
    return features.read_wide(rows, columns if only is None else columns[[only % len(columns)]])


def _columns(width: int) -> Array:
    return np.linspace(0, width - 1, min(width, _MOST_COLUMNS)).astype(np.intp)


@attrs.frozen(eq=False)
class _Column:
    """A column as ranks: each row's value covers the range from `low` to `high`, within 0 to 1."""

    low: Array
    high: Array
    is_categorical: bool
    is_continuous: bool  # Whether it takes only a few of the values that its precision allows

    @classmethod
    def of(cls, values: Array, is_categorical: bool, tolerance: float) -> "_Column":
        distinct, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
        is_known = np.isfinite(distinct) & (not is_categorical)
        steps, reach = np.diff(distinct[is_known]), 0.0
        if is_continuous := bool(len(steps) > 50 and steps.mean() > 4 * steps.min()):
            reach = tolerance * values.clip(-1e150, 1e150)[is_known[numbers]].std()
        shares = (np.append(0, counts.cumsum()) / len(values)).astype(np.float32)
        low = shares[np.searchsorted(distinct, distinct - reach)]
        high = shares[np.searchsorted(distinct, distinct + reach, side="right")]
        return cls(low[numbers], high[numbers], is_categorical, is_continuous)

    @property
    def varies(self) -> bool:
        return bool(self.low.any())

    def distances(self, first: Array, second: Array) -> Array:
        """Return the log of how many more rows lie between two values than on them.

        So to agree on a rare value, or to nearly agree, counts for as much as it is unlikely.
        """
        low, high = (self.low[first], self.low[second]), (self.high[first], self.high[second])
        between = np.maximum(*high) - np.minimum(*low)
        if self.is_categorical:
            between[low[0] != low[1]] = 1
        return np.asarray(np.log(between**2 / ((high[0] - low[0]) * (high[1] - low[1]))) / 2)


def _ranked(data: Dataset, rows: Array, tolerance: float) -> list[_Column]:
    places = _columns(data.num_features)
    is_mixed = isinstance(data.features, SparseFeatures) and data.num_features > len(places)
    return [
        _Column.of(values, place in data.schema.levels and not is_mixed, tolerance)
        for place, values in zip(places, _read(data.features, rows).T, strict=True)
    ]


@attrs.frozen(eq=False)
class _Clusters:
    """The clusters of rows at each level of distance. A cluster is known by its lowest row."""

    columns: list[_Column]
    pairs: Array  # (pairs, 2) neighbouring rows, nearest first
    ends: Array  # (levels,) how many pairs are within each level of distance
    clear: Array  # (rows,) each row's largest cluster that a clear gap sets apart
    likely: Array  # The same for a smaller gap
    formed: Array  # (rows,) the level at which the clear cluster formed

    @classmethod
    def of(cls, columns: list[_Column]) -> "_Clusters":
        def distances(first: Array, second: Array) -> Array:
            return np.asarray(sum(column.distances(first, second) for column in columns))

        random, every = np.random.default_rng(0), np.arange(len(columns[0].low))
        first, second = _neighbours([column for column in columns if column.varies], random)
        far = np.mean([distances(every, random.permutation(every)) for _ in range(3)], axis=0)
        near = 2 * distances(first, second) / (far[first] + far[second] + 1e-6)
        order = np.argsort(near, kind="stable")
        pairs = np.column_stack([first, second])[order]
        ends = np.searchsorted(near[order], np.arange(_LEVELS) / _LEVELS + 1e-6)
        return cls(columns, pairs, ends, *_set_apart(len(every), pairs, ends))

    @property
    def has_copies(self) -> Array:
        return np.asarray(np.bincount(self.clear)[self.clear] > 1)

    def would_mislead(self, label: Array, is_exact: bool) -> bool:
        """Whether many rows have copies, which tell their label as other neighbours do not."""
        sizes, has_copies = np.bincount(self.clear), self.has_copies
        exact_share = np.mean(has_copies & (self.formed == 0)) if is_exact else 0
        are_many = has_copies.mean() >= _LEAST_SHARE or exact_share >= _LEAST_EXACT_SHARE
        if not are_many or np.sum(sizes > 1) < _LEAST_CLUSTERS:
            return False
        first, second = self.pairs.ravel(), self.pairs[:, ::-1].ravel()
        leaving = np.flatnonzero(has_copies[first] & (self.likely[first] != self.likely[second]))
        nearest = leaving[np.unique(self.clear[first[leaving]], return_index=True)[1]]
        if not len(nearest) or self._fill_a_grid(first[nearest], second[nearest]):
            return False
        differences = np.square(label[first] - label[second]).sum(axis=1)
        inside = differences[self.clear[first] == self.clear[second]].mean()
        weights = sizes[self.clear[first[nearest]]] / sizes[self.clear[first[nearest]]].sum()
        outside = differences[nearest] @ weights
        error = np.linalg.norm((differences[nearest] - outside) * weights)  # Large for a rare label
        return bool(inside < max(outside - 2 * error, outside / 10) / 2)

    def shared_columns(self) -> list[int]:
        """Return the columns on which copies agree. The others, such as a row number, hide them."""
        shares = self._disagreement()
        varies = np.array([column.varies for column in self.columns])
        return np.flatnonzero(shares <= max(0.3, 2 * np.median(shares[varies]))).tolist()

    def groups(self) -> Array:
        """Return clusters that err towards joining, since one copy left out still misleads.

        Rows join at up to the distances of clear copies, into clusters of a few times their size.
        """
        sizes = np.bincount(self.clear)[self.clear]
        if sizes.max() == 1:
            return self.likely
        largest, reach = 4 * np.median(sizes[sizes > 1]), np.quantile(self.formed[sizes > 1], 0.9)
        groups = np.arange(len(sizes))
        for roots in _grown(len(sizes), self.pairs, self.ends[: int(1.5 * reach) + 2]):
            np.copyto(groups, roots, where=np.bincount(roots)[roots] <= largest)
        return joined(groups, np.arange(len(groups)), self.likely)

    def _disagreement(self) -> Array:
        """Return each column's distance within clusters, as a share of that between any rows."""
        rows = np.flatnonzero(self.clear != np.arange(len(self.clear)))
        copies, others = self.clear[rows], np.random.default_rng(0).permutation(rows)
        return np.array(
            [
                column.distances(rows, copies).sum() / (column.distances(rows, others).sum() + 1e-6)
                for column in self.columns
            ]
        )

    def _fill_a_grid(self, first: Array, second: Array) -> bool:
        """Whether rows repeat by chance, as new ones will too: their few values leave no room.

        Then the next cluster differs in one discrete column, or in two of a one-hot encoding.
        Columns that differ within the clusters too do not count.
        """
        differing = sum(
            (column.low[first] != column.low[second]) * (3 if column.is_continuous else 1)
            for column, share in zip(self.columns, self._disagreement(), strict=True)
            if share < 0.5
        )
        return bool(np.median(differing) <= 2)


def _neighbours(columns: list[_Column], random: np.random.Generator) -> tuple[Array, Array]:
    """Return the pairs of rows that are adjacent in some ordering by random yes-or-no questions."""
    ranks = [column.low + column.high for column in columns]
    count, pairs = len(ranks[0]), []
    # The last bits of each hash, which put equal rows next to each other
    exact = sum(each.view(np.int32) * random.integers(2**27, size=1) for each in ranks) % 32749
    for _ in range(_ORDERINGS):
        hashes = np.zeros(count, np.int64)
        for place in random.integers(len(ranks), size=_HASH_BITS):
            hashes <<= 1
            hashes |= ranks[place] > random.uniform(ranks[place].min(), ranks[place].max())
        order = np.argsort(hashes << 15 | exact, kind="stable")
        pairs.append(np.minimum(order[:-1], order[1:]) * count + np.maximum(order[:-1], order[1:]))
    ordered = np.sort(np.concatenate(pairs))
    return np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], count)


def _grown(count: int, pairs: Array, ends: Array) -> Iterator[Array]:
    """Yield each row's cluster at each level of distance."""
    roots = np.arange(count)
    for part in np.split(pairs, ends)[:-1]:
        yield (roots := joined(roots, *part.T))


def _set_apart(count: int, pairs: Array, ends: Array) -> tuple[Array, Array, Array]:
    """Return `clear`, `likely` and `formed`: the clusters that stay unchanged for many levels."""
    roots: Array = np.arange(count)
    sizes: Array = np.ones(count)
    since = np.zeros(count)
    clear, likely, formed = roots.copy(), roots.copy(), since.copy()
    for level, grown in enumerate(_grown(count, pairs, ends)):
        new_sizes = np.bincount(grown)[grown]
        has_grown = (new_sizes > sizes) | (level == _LEVELS - 1)
        # Unrelated rows are at the last level, about log(count) typical gaps beyond the nearest.
        gap = (level - since - 1) / (_LEVELS - level + 1) * math.log(count)
        gap *= has_grown & (sizes > 1) & (sizes <= count / _LEAST_CLUSTERS / 2)
        np.copyto(clear, roots, where=gap > _CLEAR_GAP)
        np.copyto(formed, since, where=gap > _CLEAR_GAP)
        np.copyto(likely, roots, where=gap > _LIKELY_GAP)
        roots, sizes, since[has_grown] = grown, new_sizes, level
    return clear, likely, formed
