"""Reading a command's data files as `Rows`: the keyword arguments of a Dataset."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from graftboost.auto import AutoModel
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ModelFileError, ParameterError
from graftboost.core.data.named_fields import flattened, nested
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset
from graftboost.core.io.files.layout import TARGETS
from graftboost.core.io.files.options import Dialect, LibsvmOptions, RawColumns
from graftboost.core.io.files.reading import format_of, read
from graftboost.core.io.files.reference import AS_IN_TRAINING, Notation
from graftboost.core.io.files.source import take_rows

Rows = dict[str, Any]

SPLIT_BY = ("groups", "time")
_ATTRIBUTE = "graftboost.cli"  # The model attribute that names the columns of labels, weights, ...
_VERSION = 1
_ROLES = (*TARGETS, "fields")
# Some stored models have these options in that attribute, and not in their schema.
_ONCE_REMEMBERED = ("na_values", "date_format", "first_index")
_OPTIONS = {
    "libsvm": {*attrs.fields_dict(LibsvmOptions)},
    "parquet": {*attrs.fields_dict(RawColumns)},
}
_TEXT_OPTIONS = {*attrs.fields_dict(RawColumns), *attrs.fields_dict(Dialect)}
_ADVISED = "|".join([*attrs.fields_dict(Dialect), "format", "categorical", "num_features"])


def read_labelled(path: Path, options: Mapping[str, Any], **split_by: str | None) -> Rows:
    """Read a file to train on. `split_by` names the columns of `auto.fit`'s groups and time."""
    if "keep" in options:
        raise ParameterError("'keep' is for predict only.")
    stated: Rows = {role: name for role, name in split_by.items() if name is not None}
    # A column that the table leaves out is passed by its values.
    ignored = {role: name for role, name in stated.items() if name in options.get("ignore", ())}
    rows = _read(path, {**options, "keep": list(ignored.values())} if ignored else options)
    kept = rows.pop("keep", None)
    return _labelled(rows | stated | {role: _plain(kept[name]) for role, name in ignored.items()})


def read_alike(path: Path, train: Rows, options: Mapping[str, Any]) -> Rows:
    """Read a second file, with the training file's columns."""
    schema = Dataset(train["data"]).schema
    # The schema implies these options, and unlike them it yields to a file in another notation.
    settled = ("ignore", "categorical", "decimal", "date_format")
    own = {name: value for name, value in options.items() if name not in settled}
    if "label" in train and isinstance(train["label"].flat[0], str):
        own["categorical"] = options["label"]
    always: Rows = {name: own.pop(name) for name in ("format", "missing") if name in own}
    return _labelled(_read_as(schema, path, always, own))


def read_for(model: AutoModel, path: Path, options: Mapping[str, Any], is_labelled: bool) -> Rows:
    """Read the columns that a model needs. Options that are not given are those of its training."""
    unwanted = () if is_labelled else set(_ROLES) - {"base_margin"}
    known = {name: value for name, value in remembered(model).items() if name not in unwanted}
    label = options.get("label", known.get("label"))
    if label and model.classes is not None and isinstance(model.classes[0], str):
        known["categorical"] = label
    rows = _read_as(model.schema, path, options, known)
    if is_labelled:
        rows = _labelled(rows)
    if model.learner.snapshot().absent_is_missing and hasattr(rows["data"], "tocsr"):
        # As in XGBoost, absent cells are missing. Zero marks them, so nudge written zeros.
        cells = rows["data"].data
        cells[cells == 0] = np.finfo(np.float32).tiny
        rows.setdefault("missing", 0)
    return rows


def remember(model: AutoModel, rows: Rows, options: Mapping[str, Any]) -> None:
    """Save in a model which columns were its targets, and a LIBSVM file's `first_index`."""
    learner = model.learner
    if hasattr(rows["data"], "tocsr"):
        snapshot, notation = learner.snapshot(), Notation(first_index=options.get("first_index", 0))
        schema = attrs.evolve(snapshot.schema, file_options=notation.as_json())
        learner.restore(attrs.evolve(snapshot, schema=schema))
    kept = {name: options[name] for name in _ROLES if name in options}
    learner.attributes[_ATTRIBUTE] = json.dumps({"version": _VERSION, "options": kept})


def remembered(model: AutoModel) -> dict[str, Any]:
    """Return the reader's options that `remember` saved."""
    if (text := model.learner.attributes.get(_ATTRIBUTE)) is None:
        return {}
    try:
        note = json.loads(text)
    except (ValueError, RecursionError):
        note = None
    match note:
        case {"version": int(version), "options": dict(options)} if version <= _VERSION:
            names = (*_ROLES, *_ONCE_REMEMBERED)
            return {name: options[name] for name in names if name in options}
    raise ModelFileError(f"The attribute {_ATTRIBUTE!r} is damaged, or needs a newer graftboost.")


def take(rows: Rows, which: Array) -> Rows:
    """Return some of the rows, by a mask or by their places."""
    places = np.flatnonzero(which) if which.dtype == bool else which
    flat = flattened(rows).items()
    return nested({name: it if np.isscalar(it) else take_rows(it, places) for name, it in flat})


def _read_as(
    schema: Schema, path: Path, given: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Rows:
    """Read a file by a model's schema. Of the `defaults`, use those that its format has."""
    known = _OPTIONS.get(given.get("format") or format_of(path) or "", _TEXT_OPTIONS)
    fitting = {name: defaults[name] for name in known & defaults.keys()}
    return _read(path, {**fitting, **given, "reference": schema})


def _read(path: Path, options: Mapping[str, Any]) -> Rows:
    """Read a file, and reword the advice in errors for the command line."""
    options = dict(options)
    marker = {"missing": options.pop("missing")} if "missing" in options else {}
    if "classes" in options:
        raise ParameterError("'classes' is not needed here: class labels are kept as they are.")
    try:
        rows = read(path, options, RawColumns).arguments
    except (DataError, ParameterError) as error:
        hint = " Give such options as --read NAME=VALUE."
        advises = re.search(rf"(?i)\bpass\b.*\b({_ADVISED})\b", str(error))
        # Each command that has a model passes it already.
        cause = str(error).replace(AS_IN_TRAINING, "")
        source = "" if path.name in str(error) else f"{path.name}: "
        raise type(error)(f"{source}{cause}{hint if advises else ''}") from None
    if "label" in rows:
        rows["label"] = _as_array(rows["label"])
    return {**rows, **marker}


def _as_array(label: Any) -> Array:
    """Return labels as they were written: whole numbers become integers again."""
    if hasattr(label, "columns"):
        label = np.column_stack([_plain(column) for column in label.columns])
        label = label[:, 0] if label.shape[1] == 1 else label
    if label.dtype.kind == "f" and (np.abs(label) < 2**53).all() and not (label % 1).any():
        label = label.astype(np.int64)
    return np.asarray(label)


def _plain(column: Any) -> Array:
    """Return an Arrow column's values, decoding a dictionary."""
    kind = getattr(column.type, "value_type", None) if hasattr(column.type, "ordered") else None
    return np.asarray((column if kind is None else column.cast(kind)).to_numpy())


def _labelled(rows: Rows) -> Rows:
    """Require labels, and bring the rows of each query together."""
    if "label" not in rows and "label_lower_bound" not in rows:
        raise ParameterError("Name the column of labels with --label.")
    if "qid" not in rows:
        return rows
    _, firsts, queries = np.unique(rows["qid"], return_index=True, return_inverse=True)
    starts = firsts[queries]
    return take(rows, np.argsort(starts, kind="stable")) if (np.diff(starts) < 0).any() else rows
