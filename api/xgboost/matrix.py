"""The DMatrix."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from graftboost.core.base import machine
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.data.feature_input import Table
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset
from graftboost.xgboost import config, fields, tables
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.categories import Categories
from graftboost.xgboost.iterators import DataIter, read_batches
from graftboost.xgboost.uris import read_uri


class DMatrix:
    """A copy of rows to train on, evaluate or predict. `dataset` is the native Dataset.

    `data` is an array, a frame, a sparse matrix, a path or a DataIter. NaN, `missing` and a sparse
    matrix's absent cells are missing. With `group` or `qid`, `weight` is for each query.
    `fields`, which XGBoost lacks, are a Dataset's named fields.

    `label`, `base_margin`, `label_lower_bound`, `label_upper_bound`, `feature_names`,
    `feature_types` and `feature_weights` are as for a Dataset, and a `field` is the name of one of
    them. `enable_categorical` allows categorical columns. `nthread` is the threads for its own
    work, `silent` changes nothing, and `data_split_mode` must be 0.
    """

    _dataset: Dataset
    _fields: dict[str, Any]
    _stale: frozenset[str]  # Fields that were set since `_dataset` was last built
    bin_parameters: dict[str, Any]  # Of the latest training, for get_quantile_cut

    @keywords_preferred
    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | Categories | None = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
        fields: Any = None,
    ) -> None:
        if data_split_mode != 0:
            raise ParameterError("Column-wise data split is not offered; leave data_split_mode 0.")
        self.missing = tables.marker(missing)
        self.nthread, self.silent = -1 if nthread is None else nthread, silent
        given = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "feature_weights": feature_weights,
        }
        described = {"feature_names": feature_names, "feature_types": feature_types}
        if isinstance(data, DataIter):
            if any(value is not None for value in (*given.values(), *described.values(), fields)):
                raise ParameterError("With a data iterator, pass all fields to its `input_data`.")
            dataset, given["feature_weights"] = read_batches(data, missing, enable_categorical)
            self._hold(dataset)
        elif isinstance(data, str | os.PathLike):
            self._read_file(data)
            given |= described
        else:
            table = tables.read_table(
                data,
                missing,
                feature_names,
                feature_types,
                enable_categorical=enable_categorical,
                check_precision=True,
            )
            self._hold(Dataset(self._kept(table), missing=self.missing))
        if fields is not None:
            self._dataset = self._dataset.with_fields(fields=fields)
        self.set_info(**given)

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Wrap a native Dataset, without copying it."""
        matrix: Self = cls.__new__(cls)
        matrix.missing, matrix.nthread, matrix.silent = dataset.missing, -1, False
        matrix._hold(dataset)
        return matrix

    @property
    def dataset(self) -> Dataset:
        """The rows and all fields as a native Dataset. A setter replaces it by another."""
        if self._stale:
            changes = {name: self._fields.get(name) for name in self._stale}
            self._dataset, self._stale = self._dataset.with_fields(**changes), frozenset()
            self._fields = fields.shared_with(self._dataset, self._fields)
        return self._dataset

    @keywords_preferred
    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | Categories | None = None,
        feature_weights: Any = None,
    ) -> None:
        """Set the fields that are not None. An empty array removes one."""
        if group is not None and qid is not None:
            raise DataError("Either one of `group` or `qid` may be given, but not both.")
        floats = (label, weight, base_margin, label_lower_bound, label_upper_bound, feature_weights)
        given = {**dict(zip(fields.FLOAT_FIELDS, floats, strict=True)), "group": group, "qid": qid}
        for name, values in given.items():
            if values is not None:
                self.set_float_info(name, values)
        if feature_names is not None:
            self.feature_names = feature_names
        if feature_types is not None:
            self.feature_types = feature_types

    def set_float_info(self, field: str, data: Any) -> None:
        """Set a field by its name."""
        name, values = fields.read_field(field, data, self.num_row() if self.num_col() else 0)
        others = {key: kept for key, kept in self._fields.items() if key != name}
        self._fields = others if values is None else {**others, name: values}
        # Weights may be per query, and then new groups change each row's weight.
        self._stale |= {name, "weight"} if name == "group" and "weight" in others else {name}

    set_float_info_npy2d = set_uint_info = set_float_info

    def get_float_info(self, field: str) -> Array:
        """Return a copy of a field, empty if it is unset: float32, unless labels need float64."""
        if field == "group_ptr":
            sizes = self._fields.get("group")
            return np.array([] if sizes is None else np.append(0, np.cumsum(sizes)), np.uint32)
        if field not in fields.FLOAT_FIELDS:
            raise DataError(f"A DMatrix has no field {field!r}.")
        values, dtype = self._fields.get(field, np.empty(0, np.float32)), np.dtype(np.float32)
        if values.dtype == np.float64:
            dtype = values.dtype
            with contextlib.suppress(DataError):  # The fields may not be complete yet.
                dtype = self.dataset.targets.margin_dtype
        return np.array(values, dtype)

    get_uint_info = get_float_info

    def set_label(self, label: Any) -> None:
        """Set each row's `label`."""
        self.set_info(label=label)

    def set_weight(self, weight: Any) -> None:
        """Set the `weight` of each row, or of each query."""
        self.set_info(weight=weight)

    def set_base_margin(self, margin: Any) -> None:
        """Set each row's starting `margin`."""
        self.set_info(base_margin=margin)

    def set_group(self, group: Any) -> None:
        """Set `group`, the size of each query."""
        self.set_info(group=group)

    def get_label(self) -> Array:
        """Return a copy of the labels."""
        return self.get_float_info("label")

    def get_weight(self) -> Array:
        """Return a copy of the weights."""
        return self.get_float_info("weight")

    def get_base_margin(self) -> Array:
        """Return a copy of the starting margins."""
        return self.get_float_info("base_margin")

    def get_group(self) -> Array:
        """Return the size of each query."""
        return np.diff(self.get_uint_info("group_ptr"))

    def get_data(self) -> Any:
        """Return the values that are not missing, as CSR. A bin stands for one of its values."""
        return tables.present_cells(self._dataset.features)

    def get_quantile_cut(self) -> tuple[Array, Array]:
        """Return where each feature's cuts start, and the cuts: bin limits or category codes."""
        data = self.dataset
        mappers = data.mappers or data.mappers_for(self.bin_parameters)
        cuts = np.split(mappers.wide_limits(), mappers.starts[1:-1])
        for feature, levels in data.schema.levels.items():
            cuts[feature] = np.arange(levels.count, dtype=np.float32)
        return np.cumsum([0, *map(len, cuts)], dtype=np.uint64), np.concatenate(cuts)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """Return each feature's categories; with `export_to_arrow`, they can be read as Arrow."""
        return Categories(self.schema, export_to_arrow)

    def num_row(self) -> int:
        """Return the number of rows."""
        return self._dataset.num_rows

    def num_col(self) -> int:
        """Return the number of columns."""
        return self._dataset.num_features

    def num_nonmissing(self) -> int:
        """Return the number of cells that have a value."""
        return tables.count_present(self._dataset.features)

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """Return the rows in `rindex`. Groups are refused, or with `allow_groups` left out."""
        if "group" in self._fields and not allow_groups:
            raise DataError("slice does not support groups. Pass allow_groups=True to drop them.")
        rows = np.asarray(rindex, None if np.size(rindex) else np.intp)
        if rows.ndim != 1 or rows.dtype.kind not in "iu":
            raise DataTypeError(f"rindex must be a list of integers; got {rindex!r}.")
        if ((rows < 0) | (rows >= self.num_row())).any():
            raise DataError(f"rindex must lie within the {self.num_row()} rows.")
        whole = self.dataset
        if whole.mappers is None:
            has_names = not self.get_categories().empty()
            table = Table(whole.features.take(rows.copy()), whole.schema, has_names)
            named = {name: values[rows] for name, values in whole.fields.items()}
            part = DMatrix.from_dataset(Dataset(table, fields=named, missing=whole.missing))
        else:
            part = DMatrix.from_dataset(whole.with_fields(group=None).subset(rows))
        part.missing, part.nthread, part.silent = self.missing, self.nthread, self.silent
        part.set_info(**fields.of_rows(self._fields, rows))
        return part

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Write the file `fname`, which DMatrix and Dataset.load can read."""
        try:
            self.dataset.save(os.path.expanduser(fname))
        except OSError as error:
            raise DataError(f"Cannot write {os.fspath(fname)!r}: {error}") from error

    @property
    def schema(self) -> Schema:
        """The features' names, types and categories."""
        return self._dataset.schema

    @property
    def feature_names(self) -> Any:
        """The features' names, or None."""
        return self.schema.names and list(self.schema.names)

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        schema = tables.with_names(self.schema.renamed(None), names)
        self._dataset = self._dataset.replace(schema=schema)

    @property
    def feature_types(self) -> Any:
        """The features' types, or None."""
        return self.schema.types and list(self.schema.types)

    @feature_types.setter
    def feature_types(self, types: Any) -> None:
        data = self._dataset
        table = tables.with_types(Table(data.features, data.schema), types)
        if data.mappers is not None and table.schema.levels != data.schema.levels:
            raise DataError("The categories cannot change once the bins are made.")
        self._dataset = data.replace(features=table.features, schema=table.schema)

    @property
    def _threads(self) -> int:
        return machine.usable_threads(max(0, self.nthread) or config.get_config()["nthread"])

    def _kept(self, table: Table) -> Table:
        """Return the table to store: a copy, so that edits to the user's data change nothing."""
        return tables.owned(table, self._threads)

    def _hold(self, dataset: Dataset) -> None:
        self._dataset, self._fields = dataset, fields.fields_in(dataset)
        self._stale, self.bin_parameters = frozenset(), {}

    def _read_file(self, uri: str | os.PathLike[str]) -> None:
        content = read_uri(uri)
        if isinstance(content, Dataset):
            self._hold(content.with_missing(self.missing))
            return
        table = tables.read_table(content.pop("data"), self.missing, check_precision=True)
        self._hold(Dataset(self._kept(table), missing=self.missing))
        self.set_info(**content)
