"""Gathering batches of rows into files, for data larger than memory."""

import collections
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, blaming
from graftboost.core.data.alignment import align
from graftboost.core.data.feature_input import is_frame, read_features, require_paired
from graftboost.core.data.features import DenseFeatures, Features, SparseFeatures, is_rounded
from graftboost.core.data.identity import merged_names
from graftboost.core.data.named_fields import PREFIX, describe_key, flattened, nested
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema
from graftboost.core.data.storage import Spool
from graftboost.core.data.target_input import FIELDS, read_groups, read_numbers

_FEATURE_ARGUMENTS = ("data", "feature_names", "feature_types", "missing")


def gather(batches: Iterable[Any], folder: Path) -> tuple[Features, Schema, dict[str, Any], float]:
    """Read the batches once. Return the features, their schema, the other fields, and `missing`."""
    table: _Table | None = None
    fields: dict[str, list[Array]] = collections.defaultdict(list)
    if not isinstance(batches, Iterable):
        raise DataTypeError(f"batches must be an iterable; got {type(batches).__name__}.")
    for index, batch in enumerate(batches):
        with blaming(f"batch {index}"):
            given = _arguments(batch)
            require_paired(given["data"], map(given.get, FIELDS))
            features, schema = read_features(
                given["data"],
                given.get("feature_names"),
                given.get("feature_types"),
                given.get("missing", np.nan),
                check_precision=True,
            )
            own = _fields(given, features.num_rows)
            if table is not None and set(own) != set(fields):
                raise DataError(f"It has {sorted(own)}, but earlier batches {sorted(fields)}.")
            for name, values in own.items():
                if fields[name] and values.shape[1:] != fields[name][0].shape[1:]:
                    raise DataError(
                        f"Its {describe_key(name)} has another shape than in earlier batches."
                    )
                fields[name].append(values)
            table = table or _Table(features, schema, folder)
            table.append(features, schema, is_frame(given["data"]))
    if table is None:
        raise DataError("There are no batches.")
    joined = {name: np.concatenate(fields.pop(name)) for name in list(fields)}
    return *table.finish(), nested(joined), float(given.get("missing", np.nan))


def _arguments(batch: Any) -> dict[str, Any]:
    if isinstance(batch, tuple) and len(batch) == 2:
        batch = {"data": batch[0], "label": batch[1]}
    if not isinstance(batch, Mapping) or "data" not in batch:
        raise DataTypeError("A batch must be (data, label), or a dict of Dataset's arguments.")
    if unknown := set(batch) - {*_FEATURE_ARGUMENTS, *FIELDS}:
        raise DataError(f"Dataset has no argument {sorted(unknown)[0]!r}.")
    return {name: value for name, value in batch.items() if value is not None}


def _fields(given: Mapping[str, Any], rows: int) -> dict[str, Array]:
    """Copy a batch's fields, since an iterator may refill its buffers."""
    fields = {}
    for name, values in flattened({name: given[name] for name in FIELDS & given.keys()}).items():
        if name in ("qid", "group"):
            fields[name] = np.array(values)
        elif name.startswith(PREFIX):
            if values is not None:
                fields[name] = read_numbers(values, describe_key(name)).copy()
        else:  # Whether float32 will do for a label is known only once all are read.
            values = read_numbers(values, name)
            rounded = as_float32(values, copy=True)
            is_wide = name != "weight" and is_rounded(values.ravel(), rounded.ravel())
            fields[name] = values.astype(np.float64) if is_wide else rounded
    groups, weight = read_groups(rows, fields.get("qid"), fields.get("group")), fields.get("weight")
    if groups is not None and weight is not None and weight.shape == (len(groups) - 1,):
        fields["weight"] = np.repeat(weight, np.diff(groups))
    for name in fields.keys() - {"group"}:
        covered = len(np.atleast_1d(fields[name]))
        if covered != rows:
            raise DataError(
                f"Its {describe_key(name)} covers {covered} rows, but its data has {rows}."
            )
    return fields


class _Table:
    """Appends batches of features to temporary files, in the first batch's column order."""

    def __init__(self, features: Features, schema: Schema, folder: Path) -> None:
        self._schema, self._folder, self._rows = schema, folder, 0
        self._absent = features.absent if isinstance(features, SparseFeatures) else None
        self._values, self._indices = Spool(np.float32, folder), Spool(np.int32, folder)
        self._row_lengths = [np.zeros(1, np.int64)]
        self._has_values = np.zeros(schema.num_features, np.bool_)
        self._is_merged: set[int] = set()  # The features that gained categories in a later batch

    def append(self, features: Features, schema: Schema, from_frame: bool) -> None:
        order = self._schema.locate_in(schema)
        self._schema = self._schema.with_kinds_of(schema)
        for place, levels in schema.levels.items():
            self._learn(place if order is None else order.index(place), levels)
        self._rows += features.num_rows
        absent = features.absent if isinstance(features, SparseFeatures) else None
        if repr(absent) != repr(self._absent):
            raise DataError("Batches must all be dense, or all sparse with the same `missing`.")
        if isinstance(features, SparseFeatures):
            matrix = (features if order is None else features.reordered(order)).wide_matrix
            self._values.append_unrounded(matrix.data)
            self._indices.append(matrix.indices)
            self._row_lengths.append(np.diff(matrix.indptr))
            return
        features = align(features, schema, self._schema, from_frame)
        read = features.read_wide if features.has_wide_values else features.read
        for start in range(0, features.num_rows, features.block_rows):
            block = read(slice(start, start + features.block_rows))
            self._values.append_unrounded(block)
            if not self._has_values.all():
                self._has_values |= ~np.isnan(block).all(axis=0)

    def finish(self) -> tuple[Features, Schema]:
        values, indices, schema = self._values.finish(), self._indices.finish(), self._schema
        features: Features
        if self._absent is None:
            values = values.reshape(self._rows, schema.num_features)
            schema = self._sort_categories(values)
            features = DenseFeatures(values)
        else:
            starts = np.cumsum(np.concatenate(self._row_lengths))
            features = SparseFeatures.of(values, indices, starts, schema.num_features, self._absent)
        features.folder = self._folder
        return features, schema

    def _learn(self, feature: int, levels: Levels) -> None:
        """Add a batch's new categories after the known ones."""
        schema = self._schema
        known = schema.levels.get(feature)
        if levels == known or (known is None and self._has_values[feature]):
            return  # If numbers became categories, `align` raises the error.
        if known is None or not known.count:
            merged = levels
        elif known.names is None or levels.names is None:
            merged = Levels(max(known.count, levels.count)) if known.names is None else known
        else:
            names = merged_names(known.names, levels.names)
            merged = Levels(len(names), names)
            if len(names) > known.count:
                self._is_merged.add(feature)
        types = list(schema.types or ("float",) * schema.num_features)
        types[feature] = CATEGORICAL
        self._schema = attrs.evolve(
            schema, types=tuple(types), levels={**schema.levels, feature: merged}
        )

    def _sort_categories(self, values: Array) -> Schema:
        """Give merged categories the codes that they would have had in one table."""
        levels, tables = dict(self._schema.levels), {}
        for feature in self._is_merged:
            names = levels[feature].names or ()
            try:
                order = sorted(range(len(names)), key=names.__getitem__)
            except TypeError:
                subject = self._schema.describe(feature)
                raise DataError(f"The categories of {subject} are of mixed types.") from None
            levels[feature] = Levels(len(names), tuple(names[code] for code in order))
            tables[feature] = np.append(np.argsort(order), np.nan)
        step = DenseFeatures(values).block_rows
        for start in range(0, len(values) if tables else 0, step):
            for feature, table in tables.items():
                codes = values[start : start + step, feature]
                codes[:] = table[np.nan_to_num(codes, nan=-1).astype(np.intp)]
        return attrs.evolve(self._schema, levels=levels)
