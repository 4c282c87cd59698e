"""The Dataset: features, targets, and what training derives from them."""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from graftboost.core.arrays import Array
from graftboost.core.data.features import DenseFeatures, Features, ReorderedFeatures
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets, read_targets
from graftboost.core.errors import DataError, DataTypeError

Derived = TypeVar("Derived")

_MAX_ROWS = 2**32 - 1


class Dataset:
    """Rows to train on, evaluate or predict.

    `data` is a 2-D array of any real dtype and layout, in which NaN and `missing` mark missing
    values. It is not copied, so it must stay as it is while the Dataset is in use. `base_margin`
    takes the place of the model's intercept for these rows.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        missing: float = math.nan,
    ) -> None:
        if hasattr(data, "tocsr"):
            raise DataTypeError("Sparse matrices are not supported. Pass data.toarray().")
        if feature_names is None and hasattr(data, "columns"):
            feature_names = [str(name) for name in data.columns]
        values = as_numbers(data, "data")
        if values.ndim != 2 or values.shape[1] == 0:
            raise DataError(
                f"data must have rows and at least one column; its shape is {values.shape}."
            )
        if len(values) > _MAX_ROWS:
            raise DataError(f"data has {len(values)} rows; the limit is {_MAX_ROWS}.")
        self._features: Features = DenseFeatures(values, missing)
        self._targets = read_targets(len(values), label, weight, base_margin)
        self._schema = (
            Schema(num_features=values.shape[1]).renamed(feature_names).retyped(feature_types)
        )
        self._derived: dict[str, tuple[Hashable, Any]] = {}

    @property
    def features(self) -> Features:
        return self._features

    @property
    def targets(self) -> Targets:
        return self._targets

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def num_rows(self) -> int:
        return self._features.num_rows

    @property
    def num_features(self) -> int:
        return self._features.num_columns

    @property
    def label(self) -> Array | None:
        return self._targets.optional_label

    @property
    def weight(self) -> Array | None:
        return self._targets.weight

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._schema.names

    @property
    def feature_types(self) -> tuple[str, ...] | None:
        return self._schema.types

    def derived(self, name: str, settings: Hashable, build: Callable[[], Derived]) -> Derived:
        """Return something computed from the data, such as its bins, for all Learners to share.

        Only the result for the latest `settings` is kept under each name.
        """
        kept = self._derived.get(name)
        if kept is None or kept[0] != settings:
            kept = self._derived[name] = (settings, build())
        result: Derived = kept[1]
        return result

    def aligned_to(self, schema: Schema) -> "Dataset":
        """Return these rows with their columns as a model knows them."""
        self._features.check_unchanged()
        order = None if schema is self._schema else schema.locate_in(self._schema)
        if order is None:
            return self

        def reorder() -> Dataset:
            aligned = copy.copy(self)
            aligned._features = ReorderedFeatures(self._features, order)
            aligned._schema, aligned._derived = schema, {}
            return aligned

        return self.derived("aligned", schema, reorder)

    def __repr__(self) -> str:
        return f"Dataset(rows={self.num_rows}, features={self.num_features})"
