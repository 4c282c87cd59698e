"""The Dataset: features, targets, and what training derives from them."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graftboost.core.arrays import Array
from graftboost.core.data.alignment import align
from graftboost.core.data.feature_input import is_frame, read_features
from graftboost.core.data.features import Features
from graftboost.core.data.schema import Schema
from graftboost.core.data.target_input import read_groups, read_targets
from graftboost.core.data.targets import Targets

Derived = TypeVar("Derived")


class Dataset:
    """Rows to train on, evaluate or predict.

    `data` is a 2-D array of any real dtype and layout, a frame, or a SciPy sparse matrix, whose
    absent cells are zeros. NaN and `missing` mark missing values. An array is not copied, so it
    must stay as it is while the Dataset is in use. A frame's string and category columns are
    categorical; so are columns of codes 0, 1, 2, ... whose `feature_types` entry is "c".

    `base_margin` takes the place of the model's intercept for these rows. Queries for ranking come
    from each row's `qid`, or from their sizes in `group`; `weight` may then have one value for
    each query. The label bounds are for censored times.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        missing: float = math.nan,
    ) -> None:
        self._features, self._schema = read_features(data, feature_names, feature_types, missing)
        self._is_frame = is_frame(data)
        rows, bounds = self.num_rows, (label_lower_bound, label_upper_bound)
        groups = read_groups(rows, qid, group)
        self._targets = read_targets(rows, label, weight, base_margin, groups, bounds)
        self._derived: dict[str, tuple[object, Any]] = {}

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

    def derived(self, name: str, settings: object, build: Callable[[], Derived]) -> Derived:
        """Return something computed from the data, such as its bins, for all Learners to share.

        Only the result for the latest `settings` is kept under each name.
        """
        kept = self._derived.get(name)
        if kept is None or not (kept[0] is settings or kept[0] == settings):
            kept = self._derived[name] = (settings, build())
        result: Derived = kept[1]
        return result

    def aligned_to(self, schema: Schema) -> "Dataset":
        """Return these rows with their columns as a model knows them."""
        self._features.check_unchanged()
        if schema is self._schema:
            return self

        def build() -> Dataset | None:
            features = align(self._features, self._schema, schema, self._is_frame)
            # Constraints may name features, so those names must be the model's too.
            if features is self._features and schema.names in (None, self._schema.names):
                return None
            aligned = copy.copy(self)
            aligned._features, aligned._schema, aligned._derived = features, schema, {}
            return aligned

        return self.derived("aligned", schema, build) or self

    def __repr__(self) -> str:
        return f"Dataset(rows={self.num_rows}, features={self.num_features})"
