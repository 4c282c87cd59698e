"""A data set's per-row fields besides the features: labels, weights, base margins and queries."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.cluster.shard import Shard
from graftboost.core.data.derived import HasDerived
from graftboost.core.data.named_fields import NamedFields
from graftboost.core.data.numbers import require

MAX_CLASSES = 65_535

_BY_ROW = ("optional_label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")


@attrs.frozen(eq=False, kw_only=True, slots=False)
class Targets(HasDerived):
    """What objectives and metrics compare predictions with. Arrays are read-only.

    They are float32. Labels, bounds and base margins are float64 if they need it, like 1.7e9 ± 20.

    `label` and `base_margin` are (rows,) for one column and (rows, columns) for more. Query `i` is
    rows `group_starts[i]` to `group_starts[i + 1]`. The bounds are those of censored labels.
    `fields` has the arrays that the user has named, as float64.
    On a cluster these are one worker's rows, and `shard` places them among all.

    `shard` also combines the workers, with `maximum(value)`, `add(value)`, `total(values)`,
    `mean(values)`, `totals_by(groups, values, count)` and `total_rows`. `derived(name, settings,
    build)` calls `build()` once for these targets and settings, and keeps the result. `weight` and
    `optional_label` may be None.
    """

    max_classes: ClassVar[int] = MAX_CLASSES

    num_rows: int
    optional_label: Array | None = None
    # Large labels as given, if rounded: a subset or a later base margin may need their digits.
    unrounded_label: Array | None = None
    weight: Array | None = None
    base_margin: Array | None = None
    group_starts: Array | None = None
    label_lower_bound: Array | None = None
    label_upper_bound: Array | None = None
    fields: Mapping[str, Array] = attrs.Factory(NamedFields)
    shard: Shard = attrs.Factory(lambda self: Shard.whole(self.num_rows), takes_self=True)

    @property
    def label(self) -> Array:
        """The labels; raises if the data set has none."""
        if self.optional_label is None:
            raise DataError("The Dataset has no label. Pass one, as in Dataset(X, y).")
        return self.optional_label

    @property
    def num_columns(self) -> int:
        """The number of labels in a row."""
        return 1 if self.label.ndim == 1 else int(self.label.shape[1])

    @property
    def margin_dtype(self) -> np.dtype[Any]:
        """float32, or float64 if the labels need it."""
        known = self.label_lower_bound if self.optional_label is None else self.optional_label
        return np.dtype(np.float32) if known is None else known.dtype

    def rows_with_weight(self) -> int:
        """Count the rows of weight above zero, on all workers."""
        shard, weight = self.shard, self.weight
        return shard.total_rows if weight is None else int(shard.add(np.count_nonzero(weight)))

    def label_range(self) -> tuple[Array, Array]:
        """Return the lowest and the highest label of each column over all rows, as float64."""
        label = self.label.reshape(self.num_rows, -1)
        depths, heights = self.shard.maximum((-label.min(axis=0), label.max(axis=0)))
        return -depths.astype(np.float64), heights.astype(np.float64)

    def queries(self) -> tuple[Array, Array]:
        """Return the queries' int64 starts and float64 weights. Ungrouped rows are one query."""
        starts = self.group_starts
        if starts is None and not self.shard.is_whole:
            raise DataError("Ranking on a cluster needs each row's qid.")
        if starts is None:
            starts = read_only(np.array([0, self.num_rows], np.int64))
        if self.weight is None:
            return starts, np.ones(len(starts) - 1)
        weights = self.weight[starts[:-1]]
        is_shared = self.weight == np.repeat(weights, np.diff(starts))
        rule = (
            "For ranking, the number of weights must be equal to the number of query groups, "
            "or else all rows of a query must have one weight"
        )
        require(is_shared, self.weight, rule, self.shard)
        return starts, weights.astype(np.float64)

    def bounds(self) -> tuple[Array, Array]:
        """Return the lower and upper bounds of the labels; raises if the data set has none."""
        if self.label_lower_bound is None or self.label_upper_bound is None:
            raise DataError("The Dataset needs label_lower_bound and label_upper_bound.")
        return self.label_lower_bound, self.label_upper_bound

    def unweighted(self) -> "Targets":
        """Return the same rows, all of weight 1."""
        return attrs.evolve(self, weight=None)

    def mapped(
        self, change: Callable[[Array], Array], num_rows: int, group_starts: Array | None = None
    ) -> "Targets":
        """Return the targets of other rows, by applying `change` to every per-row array.

        `num_rows` and `group_starts` are those of the result.
        """
        arrays = {name: getattr(self, name) for name in _BY_ROW}
        changed: dict[str, Any] = {
            name: read_only(change(values)) for name, values in arrays.items() if values is not None
        }
        named = NamedFields({name: read_only(change(it)) for name, it in self.fields.items()})
        return Targets(num_rows=num_rows, group_starts=group_starts, fields=named, **changed)

    def require(self, condition: Array, values: Array, rule: str) -> None:
        """Raise an error with the `rule`, and the first of `values` to fail `condition`."""
        require(condition, values, rule, self.shard)

    def require_one_column(self) -> None:
        """Raise unless each row has a single label."""
        if self.num_columns != 1:
            raise DataError(
                f"Multi-target labels are not supported; their shape is {self.label.shape}."
            )

    def require_labels(self, condition: Array, expected: str) -> None:
        """Raise an error with what is `expected`, and the first label to fail `condition`."""
        require(condition, self.label, f"Labels must be {expected}", self.shard)

    def classes(self, count: int) -> Array:
        """Return the labels as integers, or raise unless each is one of `count` classes."""
        label = self.label
        if label.ndim != 1:
            raise DataError(f"Class labels must be one column; their shape is {label.shape}.")
        is_class = (label >= 0) & (label < count) & (label == np.floor(label))
        self.require_labels(is_class, f"whole numbers from 0 to {count - 1} (see num_class)")
        return label.astype(np.intp)

    def mean(self, values: Array) -> Array:
        """Return the weighted mean of (rows,) or (rows, columns) `values`, in float64.

        It is over the rows of all workers.
        """
        return self.shard.mean(values, self.weight)
