"""Saving and loading a Dataset: values or bin indices, fields, schema and bin edges.

The training matrix is rebuilt after loading, so its layout may change without a new file version.
"""

import os
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.atomic import replacing
from graftboost.core.base.errors import DataError, blaming
from graftboost.core.base.routing import Router
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.parameters import MOST_BINS, BinParameters
from graftboost.core.bins.rounding import BinIndexFeatures, RoundedFeatures
from graftboost.core.data.buckets import Buckets
from graftboost.core.data.features import DenseFeatures, Features, SparseFeatures, is_rounded
from graftboost.core.data.named_fields import flattened, nested
from graftboost.core.data.schema import Levels, Schema
from graftboost.core.data.target_input import fields_of, read_feature_weights, targets_from
from graftboost.core.io import array_file
from graftboost.core.io.array_file import Blocks
from graftboost.core.io.contents import Contents

# For each array of BinMappers, its key in the file and its dtype.
_MAPPER_ARRAYS = {
    "starts": ("bins/starts", "i8"),
    "limits": ("bins/limits", "f4"),
    "default_values": ("bins/usual_values", "f4"),
    "default_shares": ("bins/usual_shares", "f8"),
}


def save(path: str | os.PathLike[str], saved: Contents) -> None:
    """Write the file atomically."""
    schema, mappers, values = saved.schema, saved.mappers, saved.features.at_bin_precision()
    fields = flattened(fields_of(saved.targets))
    arrays = {f"field/{name}": Blocks.of(array) for name, array in fields.items()}
    if saved.feature_weights is not None:
        arrays["feature_weights"] = Blocks.of(saved.feature_weights)
    if mappers is not None:
        arrays |= {
            key: Blocks.of(getattr(mappers, name)) for name, (key, _) in _MAPPER_ARRAYS.items()
        }
        arrays |= {f"buckets/{at}": Blocks.of(it) for at, it in mappers.buckets.edges.items()}
    if isinstance(values, SparseFeatures):
        matrix, dtype = values.wide_matrix, np.float64 if values.has_wide_values else np.float32
        arrays["csr/data"] = Blocks.of(matrix.data)._replace(dtype=dtype)
        arrays |= {"csr/indices": Blocks.of(matrix.indices), "csr/indptr": Blocks.of(matrix.indptr)}
    elif isinstance(values, BinIndexFeatures):
        arrays["codes"] = Blocks.of(values.bin_indices)
    else:
        step, shape = values.block_rows, (values.num_rows, values.num_columns)
        blocks = [slice(start, start + step) for start in range(0, values.num_rows, step)]
        is_wide = values.has_wide_values and any(
            is_rounded(values.read_wide(rows).ravel(), values.read(rows).ravel()) for rows in blocks
        )
        dtype, read = (np.float64, values.read_wide) if is_wide else (np.float32, values.read)
        arrays["values"] = Blocks(dtype, shape, lambda: map(read, blocks))
    for feature, levels in schema.levels.items():
        if not all(isinstance(name, str | int | float) for name in levels.names or ()):
            raise DataError(
                f"To save it, the categories of {schema.describe(feature)} "
                "must be strings or numbers."
            )
    content = {
        "features": schema.num_features,
        "names": schema.names,
        "types": schema.types,
        "levels": [[at, levels.count, levels.names] for at, levels in schema.levels.items()],
        **schema.reading_notes(),
        "is_frame": saved.is_frame,
        "missing": repr(saved.missing),
        "is_rounded": values is not saved.features,
        "absent_is_missing": isinstance(values, SparseFeatures) and bool(np.isnan(values.absent)),
        "bin_parameters": mappers and attrs.asdict(mappers.parameters),
    }
    with replacing(path) as file:
        array_file.write(file, content, arrays)


def load(path: str | os.PathLike[str], folder: Path | None) -> Contents:
    """Memory-map a private copy of a file. Validate it fully, since kernels check no bounds."""
    with blaming(f"file {os.fspath(path)!r}"):
        try:
            return _restore(*array_file.read(path, folder), folder)
        except DataError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise DataError(f"Its content is malformed: {error!r}") from error


def _restore(content: Any, arrays: dict[str, Array], folder: Path | None) -> Contents:
    levels = {
        at: Levels(count, names if names is None else tuple(names))
        for at, count, names in content["levels"]
    }
    schema = Schema(num_features=content["features"], levels=levels)
    schema = schema.renamed(content["names"]).retyped(content["types"]).with_reading_notes(content)
    mappers = None if content["bin_parameters"] is None else _mappers(content, arrays, schema)

    features: Features
    if "codes" in arrays:
        codes = arrays["codes"]
        _require(mappers is not None and codes.dtype.kind == "u", "codes")
        assert mappers is not None
        _require((codes.max(axis=0, initial=0) < mappers.sizes).all(), "codes")
        features = BinIndexFeatures(codes, mappers, folder)
    elif "values" in arrays:
        features = DenseFeatures(arrays["values"])
    else:
        parts = [arrays[f"csr/{name}"] for name in ("data", "indices", "indptr")]
        absent = np.nan if content["absent_is_missing"] else 0.0
        features = SparseFeatures.of(parts[0], parts[1], parts[2], schema.num_features, absent)
    _require(features.num_columns == schema.num_features, "columns")
    step = features.block_rows
    for start in range(0, features.num_rows if levels else 0, step):
        codes = features.read(slice(start, start + step), np.array(list(levels)))
        counts = np.array([known.count for known in levels.values()])
        _require(not ((codes < 0) | (codes >= counts)).any(), "categories")
    features.folder = folder
    if content["is_rounded"] and mappers is not None:
        features = RoundedFeatures(features, mappers)
    return Contents(
        features=features,
        schema=schema,
        targets=targets_from(features.num_rows, nested(_section(arrays, "field/"))),
        is_frame=bool(content["is_frame"]),
        missing=float(content["missing"]),
        mappers=mappers,
        feature_weights=read_feature_weights(arrays.get("feature_weights"), schema.num_features),
    )


def _mappers(content: Any, arrays: dict[str, Array], schema: Schema) -> BinMappers:
    mappers = BinMappers(
        parameters=Router({}, content["bin_parameters"]).build(BinParameters),
        buckets=_buckets(arrays, schema),
        is_categorical=np.isin(np.arange(schema.num_features), list(schema.levels)),
        **{name: arrays[key].astype(dtype) for name, (key, dtype) in _MAPPER_ARRAYS.items()},
    )
    sizes, per_feature = mappers.sizes, (schema.num_features,)
    _require(
        sizes.shape == mappers.default_values.shape == mappers.default_shares.shape == per_feature
        and mappers.starts[0] == 0
        and mappers.limits.shape == (mappers.starts[-1],)
        and ((sizes >= 2) & (sizes <= MOST_BINS + 1)).all()
        and np.count_nonzero(~(np.diff(mappers.limits) > 0)) == schema.num_features - 1
        and all(sizes[at] == max(2, levels.count + 1) for at, levels in schema.levels.items()),
        "bins",
    )
    for feature in mappers.buckets.edges:
        edges = mappers.edges(feature)
        _require(np.isfinite(edges).all() and (np.diff(edges) > 0).all(), "bins")
    return mappers


def _buckets(arrays: dict[str, Array], schema: Schema) -> Buckets:
    stored = {int(at): edges for at, edges in _section(arrays, "buckets/").items()}
    buckets = Buckets.at({at: edges.astype(np.float64) for at, edges in stored.items()})
    _require(
        all(
            at in range(schema.num_features)
            and at not in schema.levels
            and np.array_equal(edges, stored[at])  # So they are finite, rise, and enclose zero.
            for at, edges in buckets.edges.items()
        ),
        "buckets",
    )
    return buckets


def _section(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    return {name.removeprefix(prefix): it for name, it in arrays.items() if name.startswith(prefix)}


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise DataError(f"Its {part} do not fit the rest.")
