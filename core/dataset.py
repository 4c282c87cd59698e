"""The Dataset: features, targets, and what training derives from them."""

import math
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from graftboost.core.base import machine
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.rounding import RoundedFeatures, round_to_bins
from graftboost.core.data.alignment import align
from graftboost.core.data.derived import HasDerived
from graftboost.core.data.feature_input import is_frame, read_features, require_paired
from graftboost.core.data.features import Features
from graftboost.core.data.joining import join_features, join_schemas
from graftboost.core.data.marking import with_missing
from graftboost.core.data.named_fields import flattened, nested
from graftboost.core.data.schema import Schema
from graftboost.core.data.target_input import fields_of, read_feature_weights, targets_from
from graftboost.core.data.targets import Targets
from graftboost.core.io import batches as batch_input
from graftboost.core.io import saving
from graftboost.core.io.contents import Contents

PathLike = str | os.PathLike[str]


class Dataset(HasDerived):
    """Rows to train on, evaluate or predict. It keeps its bins, so reuse it between Learners.

    Args:
        data: A 2-D array of any real dtype and layout, a frame, or a SciPy sparse matrix, whose
            absent cells are zeros. A frame's string and category columns are categorical. An array
            or a CSR matrix is not copied, so using the Dataset after an edit to it is an error.
        label: Finite numbers, (rows,) or (rows, targets).
        weight: One for each row, or for each query; not negative. A row of weight zero has no
            influence.
        base_margin: In the shape of the margin. It takes the intercept's place for these rows.
        qid: Each row's query, for ranking. A query's rows must be next to each other.
        group: The size of each query, in place of `qid`.
        label_lower_bound: The earliest that a censored time can be, for "survival:aft".
        label_upper_bound: The latest that it can be.
        fields: Further numbers for each row, by name, such as a treatment that a plugin reads. They
            are no features.
        feature_names: Distinct strings. When both the model and the data have names, columns are
            matched by name.
        feature_types: "c" marks a column of category codes 0, 1, 2, ...; "q", "float", "int" and
            "i" (indicator) are numeric.
        feature_weights: Each feature's odds of being sampled. A feature of weight zero is never
            split on, with or without sampling. Other unequal weights are an error unless one of the
            `colsample_by*` is below 1.
        missing: A value that means missing, beside NaN. The model remembers it for plain arrays
            given to `predict`.

    Examples:
        >>> import graftboost as gb
        >>> gb.Dataset([[1.0, 7.0], [2.0, 5.0], [3.0, 6.0]], [0, 1, 1], weight=[1, 1, 2])
        Dataset(rows=3, features=2)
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
        fields: Any = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
        missing: float = math.nan,
    ) -> None:
        by_row = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "qid": qid,
            "group": group,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "fields": fields,
        }
        require_paired(data, by_row.values())
        is_labelled = label is not None or label_lower_bound is not None
        features, schema = read_features(
            data, feature_names, feature_types, missing, check_precision=is_labelled
        )
        targets = targets_from(features.num_rows, by_row)
        weights = read_feature_weights(feature_weights, features.num_columns)
        self.contents = Contents(
            features, schema, targets, is_frame(data), float(missing), None, weights
        )

    @classmethod
    def from_file(
        cls, path: PathLike, label: Any = None, *, missing: float = math.nan, **options: Any
    ) -> Self:
        r"""Read a CSV, TSV, Parquet or LIBSVM file. docs/files.md says how cells are understood.

        Args:
            path: A local file. A text file may also end in .gz, .bz2, .xz, .zst or .zstd.
            label: One column or a list. Give any column by name, or by its place from 0; -1 is the
                last. For a target, counting from the end skips a saved index and an empty column
                with no name.
            missing: A further value that means missing.
            **options: Those below. One that the format does not have is an error.

        For all formats:

        - `format`: "csv", "tsv", "parquet" or "libsvm". By default it follows the ending: .csv,
          .txt, .dat, .data or .prn; .tsv or .tab; .parquet or .pq; .libsvm, .svm or .svmlight.
        - `reference`: A model, or its training Dataset, to read the file as that one's was.
        - `encoding`: That of a text file; "utf-8" by default.

        For the columns of CSV, TSV and Parquet:

        - `weight`, `qid`, `label_lower_bound`, `label_upper_bound`: One column each.
        - `base_margin`: One column or a list.
        - `fields`: Columns that become named fields: a list, or a dict by each field's name.
        - `ignore`: Columns to leave out.
        - `features`: The only columns to use as features; by default, all that have no other part.
        - `categorical`: Features to read as categories, whatever they hold. Their names are text: 7
          and 7.0 are both "7".
        - `classes`: The labels that become 0, 1, 2, ... Text labels need it, so that they get the
          same numbers in every file.

        For CSV and TSV, with their defaults:

        - `delimiter`: Tab, `;`, `,`, `|` or runs of blanks (`r"\s+"`), whichever fits; tab for TSV.
        - `quote`: `"`. An empty string turns quoting off.
        - `decimal`: "." or ",", whichever the file's numbers need. The other mark, spaces and
          apostrophes may group thousands.
        - `header`: The file has one, unless its first row is words that all recur in their columns.
          Without one, columns are f0, f1, ...
        - `names`: The header's names; a list replaces them.
        - `skip_rows`: The lines of a title: rows above the one that names the label, or that fill
          at most half of the columns.
        - `na_values`: `NA`, `N/A`, `n/a`, `NaN`, `nan`, `NULL`, `null`, `<NA>`, `#N/A`, `NaT`,
          `\N`; except among categories also `none`, `nil`, `missing`, `n.a.`, `?`, `-`, `--`, `.`.
          A list replaces them all, and its numbers match by value: -9 covers -9.0. An empty cell is
          always missing.
        - `date_format`: ISO 8601 (a zone may also be " UTC" or " +0100"), months such as 1964-01 or
          Jan 1964, and dates such as 25/01/2024 or May 3, 2024 whose year has four digits. A
          `strptime` format makes a date of each column that fits it.

        For LIBSVM:

        - `first_index`: With 0, the default, index i is column i, as in XGBoost, so a one-based
          file has an empty column 0. With 1, it is column i - 1. It is never guessed.
        - `num_features`: By default, enough for the largest index. Over 2²⁰ and over ten times the
          number of values, an index is taken for a mistake unless this is given.

        These faults of a CSV file are errors, and have these remedies:

        - A column that is half or more numbers, with a cell such as `about 18`, `#DIV/0!`, `$5` or
          `5%`; or over 20 values with units, such as `5 kg`: Mend it, or use `na_values` or
          `categorical`.
        - `1,500`, or `1.500` between semicolons, and no number that settles the mark: `decimal`.
        - Dates such as `01/02/2024` and none that settles the order, or years of two digits:
          `date_format`.
        - A first row that may be data: it has a number, one of the `classes` or a word that recurs
          below, and none of the names asked for: `header`.
        - A quote that never closes, or two that join lines which look like rows: `quote=""`; or
          `quote='"'` if that is one cell.
        - A row with too few or too many cells: Mend it.
        - A last row of totals, in a labelled file. It is known by its sums, under any name or none:
          Remove it, or move it up if it is data.
        - Any other column with values and no name, such as a saved index of dates: `ignore` or
          `names`.
        """
        from graftboost.core.io.files.source import Source

        source, reading = Source.read(
            path, options if label is None else {"label": label, **options}
        )
        data = cls(**reading.arguments, missing=missing)
        schema = attrs.evolve(data.schema, file_options=reading.notation.as_json())
        return cls.from_contents(data.contents._replace(schema=schema, source=source))

    @classmethod
    def from_parquet(
        cls, paths: Any, label: Any = None, *, folder: PathLike | None = None, **options: Any
    ) -> Self:
        """Read one or many Parquet files a batch at a time, as `from_batches` does.

        Args:
            paths: One file, or a list.
            label: The label's column, or a list of them.
            folder: Where to keep the features and bins.
            **options: The column options of `from_file`, `reference`, `missing` and `batch_rows`.
        """
        from graftboost.core.io.files import parquet_batches

        missing = options.pop("missing", math.nan)
        batches = parquet_batches(paths, label, **options)
        return cls.from_batches(({**batch, "missing": missing} for batch in batches), folder=folder)

    @classmethod
    def from_batches(cls, batches: Iterable[Any], *, folder: PathLike | None = None) -> Self:
        """Read `batches` once, and keep their features and bins in files under `folder`.

        A batch is `(data, label)`, or a dict of Dataset's arguments. Categories are merged by name,
        and a query may span batches.

        The files have no names, and go with the Dataset. By default they are in the system's
        temporary folder. A cell takes 4 bytes, or 8 if float32 would round any, and 1 or 2 for its
        bin. `hist` reads the bins page by page: twice for each level of a depth-wise tree, or for
        each batch of a leaf-wise one's splits.
        """
        features, schema, fields, missing = batch_input.gather(
            batches, Path(folder or tempfile.gettempdir())
        )
        has_names = any(levels.names is not None for levels in schema.levels.values())
        targets = targets_from(features.num_rows, fields)
        return cls.from_contents(Contents(features, schema, targets, has_names, missing))

    @classmethod
    def load(cls, path: PathLike, *, folder: PathLike | None = None) -> Self:
        """Read the file at `path`, which `save` wrote.

        It verifies checksums and maps a nameless copy, so the file may then be changed or removed.
        The copy is in the system's temporary folder, or in `folder`, which keeps the bins on disk
        too.
        """
        return cls.from_contents(saving.load(path, None if folder is None else Path(folder)))

    def save(self, path: PathLike) -> None:
        """Write a file at `path`, from which `load` makes a Dataset that trains to the same model.

        It holds the fields, names and categories, and the features: as float32, as float64 if that
        would round any, or as bin indices and edges if the Dataset is `binned`. It is replaced
        atomically, holds no pickle, and is versioned. core/io/array_file.py describes the layout.
        """
        self.check_unchanged(machine.usable_threads(0))
        saving.save(path, self.contents)

    def subset(self, rows: Any) -> "Dataset":
        """Return some `rows`, by indices (repeats are allowed), a mask or a slice.

        It gets bins of its own, unless `binned` has fixed this Dataset's.
        """
        if not isinstance(rows, slice):
            rows = np.asarray(rows, None if np.size(rows) else np.intp)
        try:
            indices = np.arange(self.num_rows)[rows]
        except IndexError as error:
            raise DataError(f"Cannot take those rows of {self!r}: {error}") from None
        if indices.ndim != 1:
            raise DataError(f"Rows must be a list, but these have the shape {indices.shape}.")
        targets = targets_from(len(indices), fields_of(self.targets, indices))
        source = self.contents.source and self.contents.source.take(indices)
        return self.replace(features=self.features.take(indices), targets=targets, source=source)

    def with_fields(self, **fields: Any) -> "Dataset":
        """Return the same features with other `fields`, such as label, weight or feature_weights.

        None removes a field. `fields={...}` changes those named fields, and keeps the others.
        The bins are shared, unless the weights change.
        """
        given = fields.pop("feature_weights", self.feature_weights)
        if fields.get("fields", ...) is None:
            fields["fields"] = dict.fromkeys(self.fields)
        changes = ({"group": None} if "qid" in fields else {}) | flattened(fields)
        targets = targets_from(self.num_rows, self._fields_with(changes))
        weights = read_feature_weights(given, self.num_features)
        source = self.contents.source and self.contents.source.without(changes)
        result = self.replace(targets=targets, feature_weights=weights, source=source)
        if "weight" not in fields:
            result.share_derived("bins", self)
        return result

    def add_features_from(self, other: "Dataset") -> Self:
        """Append the `other` Dataset's features to this one's, and return this one.

        A name that is taken gets the prefix "D2_". Labels and the other fields stay.
        """
        if repr(_dataset(other).missing) != repr(self.missing):
            raise DataError(
                f"The Datasets differ in `missing` ({self.missing} and {other.missing}), and a "
                "model can remember only one marker. Mark both alike."
            )
        if other.num_rows != self.num_rows:
            raise DataError(f"Cannot add the features of {other!r} to {self!r}: rows differ.")
        parts, own, theirs = (self.features, other.features), self.mappers, other.mappers
        values = join_features(*(part.at_bin_precision() for part in parts))
        mappers = None
        if own and theirs and own.parameters == theirs.parameters:
            mappers = own.joined_with(theirs)
            if any(isinstance(part, RoundedFeatures) for part in parts):
                values = RoundedFeatures(values, mappers)
        elif own or theirs:
            raise DataError("Both Datasets must be binned with the same parameters, or neither.")
        weights = None
        if self.feature_weights is not None or other.feature_weights is not None:
            if self.feature_weights is None or other.feature_weights is None:
                raise DataError("Both Datasets must have feature_weights, or neither.")
            weights = np.append(self.feature_weights, other.feature_weights)
        schema = join_schemas(self.schema, other.schema)
        is_frame = self.contents.is_frame or other.contents.is_frame
        self.contents = Contents(
            values, schema, self.targets, is_frame, self.missing, mappers, weights
        )
        self._cache().clear()
        return self

    def binned(
        self, reference: "Dataset | None" = None, *, keep_raw: bool = False, **params: Any
    ) -> "Dataset":
        """Return a Dataset whose bins are fixed: its own, or those of a `reference` training set.

        `params` are the bin parameters, such as `max_bin`. Unless `keep_raw` is set, only the
        bin indices are kept, which serve for `hist` and for trees grown on the same bins.
        """
        reference = self if reference is None else _dataset(reference)
        for used in dict.fromkeys((self, reference)):
            used.check_unchanged(machine.usable_threads(0))
        data = self.aligned_to(reference.schema)
        mappers, features = reference.mappers_for(params), data.features
        if keep_raw or data.mappers is not mappers:
            features.read(slice(0, 0))  # Refuses if the values are gone already.
        if not keep_raw and not isinstance(features, RoundedFeatures):
            if mappers.parameters.zero_as_missing or not mappers.parameters.use_missing:
                raise ParameterError("'zero_as_missing' and 'use_missing' need keep_raw=True.")
            features = round_to_bins(features, mappers, machine.usable_threads(0))
        return data.replace(features=features, mappers=mappers)

    def dump_bins(self, rows: int = 10, **params: Any) -> str:
        """Describe each feature's bins under those `params`, and the first `rows` as indices."""
        from graftboost.core.bins.fixing import describe_bins

        self.check_unchanged(machine.usable_threads(0))
        return describe_bins(self.features, self.schema, self.mappers_for(params), rows)

    @property
    def num_rows(self) -> int:
        """The number of rows."""
        return self.features.num_rows

    @property
    def num_features(self) -> int:
        """The number of columns."""
        return self.features.num_columns

    @property
    def label(self) -> Array | None:
        """The labels, if there are any."""
        return self.targets.optional_label

    @property
    def weight(self) -> Array | None:
        """The rows' weights, if there are any."""
        return self.targets.weight

    @property
    def base_margin(self) -> Array | None:
        """The rows' starting margins, if there are any."""
        return self.targets.base_margin

    @property
    def group(self) -> Array | None:
        """The size of each query."""
        return fields_of(self.targets).get("group")

    @property
    def fields(self) -> Mapping[str, Array]:
        """The named fields, as read-only float64 arrays."""
        return self.targets.fields

    @property
    def feature_weights(self) -> Array | None:
        """The features' odds of being sampled, if there are any."""
        return self.contents.feature_weights

    @property
    def missing(self) -> float:
        """The value that marks missing cells, beside NaN."""
        return self.contents.missing

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, if they have any."""
        return self.schema.names

    @property
    def feature_types(self) -> tuple[str, ...] | None:
        """The columns' types, if they are known."""
        return self.schema.types

    def __repr__(self) -> str:
        return f"Dataset(rows={self.num_rows}, features={self.num_features})"

    # The rest is for components and the other APIs, as are `contents` and `derived`.

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        """Wrap `contents` that are already validated."""
        data = cls.__new__(cls)
        data.contents = contents
        return data

    def replace(self, **changes: Any) -> Self:
        """Return a Dataset with `changes` to its `contents`, unchecked and with no cache."""
        return self.from_contents(self.contents._replace(**changes))

    @property
    def features(self) -> Features:
        """The cells, however they are stored."""
        return self.contents.features

    @property
    def targets(self) -> Targets:
        """The labels, weights, queries and named fields, as objectives and metrics get them."""
        return self.contents.targets

    @property
    def schema(self) -> Schema:
        """The columns' names, kinds and categories."""
        return self.contents.schema

    @property
    def mappers(self) -> BinMappers | None:
        """The bins that `binned` fixed."""
        return self.contents.mappers

    def mappers_for(self, params: dict[str, Any]) -> BinMappers:
        """Return the bins that training would use under those bin `params`."""
        from graftboost.core.bins.fixing import mappers_for  # Loads numba.

        return mappers_for(self.features, self.schema, self.targets, self.mappers, params)

    def check_unchanged(self, threads: int, only_if_read: bool = False) -> None:
        """Raise if the user has edited the array behind the features, since it was first used.

        The check runs on `threads`. With `only_if_read`, it skips arrays whose values were not read
        since the last one.
        """
        for arrays in self.features.shared:
            if arrays.was_read or not only_if_read:
                arrays.check(threads)

    def read_as(self, schema: Schema) -> "Dataset":
        """Return these rows read again by a model's `schema`, where that gives other values."""
        source = self.contents.source
        if schema is self.schema or not (source or schema.levels or schema.file_options):
            return self

        def from_table() -> Dataset | None:
            from graftboost.core.io.rereading import reread

            if (again := reread(self.features, self.schema, schema, self.missing)) is None:
                return None
            features, own = again
            if own.levels != self.schema.levels:  # Columns were copied, so watch for later edits.
                self.check_unchanged(threads=1)
            return self.replace(features=features, schema=own, mappers=None)

        def from_file() -> Dataset | None:
            if source is None or (again := source.read_as(schema, self.schema)) is None:
                return None
            data = Dataset(**self._fields_with(again), missing=self.missing)
            if self.feature_weights is None:
                return data
            order = data.schema.locate_in(self.schema) or slice(None)
            return data.with_fields(feature_weights=self.feature_weights[order])

        settings = (schema, schema.kinds, schema.file_options)
        return self.derived("read", settings, from_file if source else from_table) or self

    def with_missing(self, missing: float) -> "Dataset":
        """Return these rows with a model's `missing` marker read as missing too."""
        if math.isnan(missing) or missing == self.missing:
            return self

        def build() -> Dataset:
            features = with_missing(self.features, self.schema, missing)
            return self.replace(features=features, missing=missing, source=None)

        return self.derived("marked", missing, build)

    def aligned_to(self, schema: Schema) -> "Dataset":
        """Return these rows with the column order and category codes of a model's `schema`."""
        for arrays in self.features.shared:
            arrays.check_sample()
        if schema is self.schema:
            return self
        if (again := self.read_as(schema)) is not self:
            return again.aligned_to(schema)

        def build() -> Dataset | None:
            features = align(
                self.features, self.schema, schema, self.contents.is_frame, self.missing
            )
            # Constraints may name features, so those names must be the model's too.
            if features is self.features and schema.names in (None, self.schema.names):
                return None
            if features.shared != self.features.shared:  # A copy, which an edit would leave stale
                self.check_unchanged(threads=1)
            order, weights = schema.locate_in(self.schema), self.feature_weights
            return self.replace(
                features=features,
                schema=schema,
                source=None,
                mappers=self.mappers if features is self.features else None,
                feature_weights=weights if weights is None or order is None else weights[order],
            )

        return self.derived("aligned", (schema, schema.kinds), build) or self

    def _fields_with(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the fields as a Dataset's arguments, after changes that are `flattened`."""
        return nested({**flattened(fields_of(self.targets)), **changes})


def _dataset(given: object) -> Dataset:
    if not isinstance(given, Dataset):
        raise DataTypeError(f"Expected another Dataset; got {type(given).__name__}.")
    return given
