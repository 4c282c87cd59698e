"""Splitting rows for validation: groups stay whole, and a table in time is judged on its future."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.base.keys import derive_key
from graftboost.core.dataset import Dataset
from graftboost.core.learner import structure

_GOLDEN_RATIO = 0.6180339887498949
_MOST_FUTURE = 0.6  # The largest share of a table in time that all splits together hold out
_SHARED_FUTURE = 1 / 3  # The share that is the future, where each split takes some groups' part


@attrs.frozen(eq=False)
class Split:
    """Two masks of rows. Some rows may be in neither, such as those later than `valid`."""

    train: Array
    valid: Array


@attrs.frozen(eq=False, kw_only=True)
class Splitter:
    """Makes every split of one table. `description` says what it keeps apart, for the user."""

    groups: Array  # (rows,) group numbers from 0. An independent row is a group of its own.
    time: Array | None  # (rows,) numbers that rise with time
    label: Array  # (rows,) values to stratify by
    has_classes: bool
    seed: int
    group_column: int | None = None  # The column that the user named as the groups
    time_column: int | None = None
    description: dict[str, str | None]

    @classmethod
    def of(
        cls,
        data: Dataset,
        *,
        groups: Any = None,
        time: Any = None,
        seed: int = 0,
        has_classes: bool = False,
    ) -> "Splitter":
        """Take `groups` and `time` as arrays or columns' names.

        None looks for them in the data, and False says that there are none.
        """
        label = structure.label_of(data.targets)
        grouping, order = structure.of(data, groups, time, has_classes)
        return cls(
            groups=np.arange(data.num_rows) if grouping is None else grouping.values,
            time=None if order is None else order.values,
            label=label,
            has_classes=has_classes and data.targets.num_columns == 1,
            seed=seed,
            group_column=None if grouping is None else grouping.column,
            time_column=None if order is None else order.column,
            description={
                "groups": None if grouping is None else grouping.source,
                "time": None if order is None else order.source,
            },
        )

    @property
    def num_groups(self) -> int:
        return int(self.groups.max()) + 1

    def take(self, rows: Array) -> "Splitter":
        """Return the Splitter of some rows."""
        return attrs.evolve(
            self,
            groups=np.unique(self.groups[rows], return_inverse=True)[1],
            time=None if self.time is None else self.time[rows],
            label=self.label[rows],
        )

    def splits(self, fraction: float, most: int, purpose: str = "validation") -> list[Split]:
        """Return up to `most` splits that each hold out about that fraction, and no row twice.

        Each class keeps some rows to train on. Another `purpose` gives another shuffle.
        """
        count = min(most, int(1 / fraction + 1e-9))
        found = []
        for split in self._splits(fraction, count, purpose):
            train, valid = split.train, split.valid
            if self.has_classes:
                unseen = valid & ~np.isin(self.label, self.label[train])
                moved = valid & np.isin(self.groups, self.groups[unseen])
                train, valid = train | moved, valid & ~moved
            if train.any() and valid.any():
                found.append(Split(train, valid))
        return found

    def folds(self, count: int) -> list[Split]:
        """Return just so many splits for cross-validation; in time, the earliest comes first."""
        splits = self.splits(1 / count, min(count, len(self.groups)), "cv")
        if len(splits) < count:
            raise DataError(
                f"The data has too few rows, groups, times or members of a class for {count} "
                f"folds. Its {len(self.groups)} rows form {self.num_groups} groups. Ask for fewer."
            )
        return splits if self.time is None else splits[::-1]

    def cover(self, count: int, purpose: str = "statistics") -> list[Split]:
        """Return splits that hold out every row once, but for the earliest of a table in time."""
        parts = [np.ones(len(self.groups), bool)]
        if self.time is None or self._groups_span_time():
            parts = list(self._parts(1 / count, count, purpose))
        if self.time is None:
            return [Split(~part, part) for part in parts if part.any()]
        blocks = (self._elapsed() * count).astype(np.intp)
        found = [
            self._purged(blocks < block, (blocks == block) & part)
            for block in range(1, count)
            for part in parts
        ]
        return [split for split in found if split.valid.any()]

    def _splits(self, fraction: float, count: int, purpose: str) -> Iterator[Split]:
        if self.time is None:
            for part in self._parts(fraction, count, purpose):
                yield Split(~part, part)
            return
        elapsed = self._elapsed()
        if self._groups_span_time():  # Hold out the future of some groups, and drop their past.
            is_past = elapsed < min(1 - _SHARED_FUTURE, elapsed.max())
            for part in self._parts(fraction, count, purpose):
                yield self._purged(is_past, part & ~is_past)
            return
        width, end = fraction if count == 1 else min(fraction, _MOST_FUTURE / count), np.inf
        for block in range(1, count + 1):
            if not (is_left := elapsed < end).any():
                return
            start = min(1 - block * width - 1e-12, elapsed[is_left].max())
            yield self._purged(elapsed < start, is_left & (elapsed >= start))
            end = start

    def _purged(self, train: Array, valid: Array) -> Split:
        """Drop the training rows of the groups that are held out."""
        is_held_out = np.zeros(self.num_groups, bool)
        is_held_out[self.groups[valid]] = True
        return Split(train & ~is_held_out[self.groups], valid)

    def _elapsed(self) -> Array:
        """Return, for each row, the share of the rows that are earlier."""
        assert self.time is not None
        _, moments, counts = np.unique(self.time, return_inverse=True, return_counts=True)
        return np.asarray((counts.cumsum() - counts)[moments] / len(moments))

    def _groups_span_time(self) -> bool:
        """Whether dropping the past of the latest rows' groups would leave little to train on."""
        is_past = self._elapsed() < 1 - _SHARED_FUTURE
        return bool(self._purged(is_past, ~is_past).train.sum() < is_past.sum() / 2)

    def _parts(self, fraction: float, count: int, purpose: str) -> Iterator[Array]:
        """Yield disjoint masks of whole groups, each a stratified sample of that fraction."""
        from graftboost.core.compute.draws import fill_uniform  # Loads numba.

        sizes = np.bincount(self.groups)
        random = np.empty(len(sizes))
        fill_uniform(random, derive_key(self.seed, purpose))
        by_label = np.lexsort((random, np.bincount(self.groups, self.label) / sizes))
        # Multiples of the golden ratio, modulo 1, spread any run of similar labels evenly.
        order = by_label[np.argsort((random[0] + np.arange(len(sizes)) * _GOLDEN_RATIO) % 1)]
        # No group counts for more than half a part, so that a huge one leaves no part empty.
        shares = np.minimum(sizes, max(1, fraction * len(self.groups) / 2))[order]
        parts = np.empty(len(sizes), np.intp)
        parts[order] = (shares.cumsum() - shares / 2) / shares.sum() / fraction
        if len(sizes) * fraction < 2:  # So few groups are dealt out by number, whatever their size.
            parts[order] = np.arange(len(sizes)) / max(1, len(sizes) * fraction) + 1e-9
        for part in range(count):
            yield parts[self.groups] == part
