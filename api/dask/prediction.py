"""Lazy predictions, a partition at a time."""

import copy
import functools
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import dask
import dask.array
import numpy as np
from distributed import Client

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError, keeping_warnings
from graftboost.core.data.schema import Schema
from graftboost.core.learner import Learner
from graftboost.dask.pieces import count_rows, join_slices
from graftboost.dask.serialization import SerializedModel
from graftboost.dask.tables import by_rows, partitions_of, slices_of

# Takes a model, a partition, and its base margins or None.
Predictor = Callable[[Any, Any, Any], Array]


def predict(
    client: Client, learner: Learner, X: Any, *, base_margin: Any = None, **options: Any
) -> Any:
    """Return what `learner.predict` would, as a lazy collection with the rows of `X`.

    A Dask frame gives a series, or a frame for several outputs, with its index.

    `client` is the cluster's, `base_margin` is a collection too, and `options` are those of
    `Learner.predict`.
    """
    return _lazily(client, learner, "predict", options, X, base_margin)


def explain(
    client: Client, learner: Learner, X: Any, *, base_margin: Any = None, **options: Any
) -> Any:
    """Return what `learner.explain` would, as `predict` does.

    Three axes make an array. So does `sparse=True`, which needs a model of one output.

    `client`, `X` and `base_margin` are as for `predict`, and `options` are those of
    `Learner.explain`.
    """
    options["sparse"] = bool(options.get("sparse"))  # All partitions must come out alike.
    if options["sparse"] and learner.snapshot().num_outputs > 1:
        raise ParameterError("Dask cannot join sparse blocks of three axes; leave out 'sparse'.")
    return _lazily(client, learner, "explain", options, X, base_margin)


def map_rows(
    client: Client,
    predictor: Predictor,
    model: SerializedModel,
    example: Array,
    data: Any,
    margin: Any,
    as_array: bool = False,
) -> Any:
    """Apply a predictor to each partition. `example` is any result of it, for shape and dtype."""
    data = by_rows(data, "data")
    parts = partitions_of(data)
    is_array, margins = hasattr(data, "chunks"), [None] * len(parts)
    if margin is not None:
        margins = _partitioned_like(client, data, by_rows(margin, "base_margin"))
    shared = dask.delayed(model, traverse=False, pure=False)
    results = [
        dask.delayed(_predict, pure=False)(predictor, shared, *own)
        for own in zip(parts, margins, strict=True)
    ]
    if is_array or as_array or example.ndim > 2:
        sizes = data.chunks[0] if is_array else [np.nan] * len(parts)
        blocks = [
            dask.array.from_delayed(result, (size, *example.shape[1:]), meta=example[:0])
            for result, size in zip(results, sizes, strict=True)
        ]
        return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)
    from dask.dataframe import from_delayed
    from dask.dataframe.utils import make_meta

    framed = [dask.delayed(_indexed, pure=False)(*own) for own in zip(results, parts, strict=True)]
    divisions = data.divisions if data.known_divisions else None
    return from_delayed(framed, _indexed(example[:0], make_meta(data)), divisions)


def check_columns(learner: Learner, data: Any, by_name: bool) -> None:
    """Report the wrong columns now, and not when the result is computed."""
    columns = getattr(by_rows(data, "data"), "columns", None)
    if columns is None and data.ndim != 2:
        raise DataError(f"data must have rows and columns; its shape is {data.shape}.")
    names = tuple(map(str, columns)) if by_name and columns is not None else None
    width = data.shape[1] if columns is None else len(columns)
    learner.snapshot().schema.locate_in(Schema(num_features=width, names=names))


def _lazily(
    client: Client, learner: Learner, method: str, options: dict[str, Any], data: Any, margin: Any
) -> Any:
    predictor = functools.partial(_call, method, options)
    model = copy.copy(learner)  # The user may train further before the result is computed.
    if model.components.context_parameters.nthread < 1:
        model.set_params(nthread=1)  # Dask runs a task on each of a worker's threads.
    check_columns(model, data, by_name=True)
    offset = None if margin is None else np.zeros((1, model.snapshot().num_outputs))
    with keeping_warnings():
        example = predictor(model, np.full((1, model.num_features), np.nan), offset)
    serialized, is_sparse = SerializedModel.of(model, model.components), hasattr(example, "tocsr")
    return map_rows(client, predictor, serialized, example, data, margin, as_array=is_sparse)


def _predict(predictor: Predictor, serialized: SerializedModel, data: Any, margin: Any) -> Array:
    return predictor(serialized.model, data, margin)


def _call(method: str, options: dict[str, Any], learner: Learner, data: Any, margin: Any) -> Any:
    return getattr(learner, method)(data, base_margin=margin, **options)


def _partitioned_like(client: Client, data: Any, values: Any) -> list[Any]:
    """Return delayed partitions of `values` with the rows of the data's."""
    sizes = [_sizes(client, collection) for collection in (data, values)]
    if sum(sizes[0]) != sum(sizes[1]):
        raise DataError(
            f"The length of base_margin is {sum(sizes[1])}, but the data has {sum(sizes[0])} rows."
        )
    parts, starts = partitions_of(values), [np.cumsum([0, *own]).tolist() for own in sizes]
    return [
        dask.delayed(join_slices, pure=False)(
            slices_of(parts, starts[1], start, stop), "base_margin"
        )
        for start, stop in pairwise(starts[0])
    ]


def _sizes(client: Client, collection: Any) -> list[int]:
    if hasattr(collection, "chunks") and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    counts = map(dask.delayed(count_rows), partitions_of(collection))
    return list(dask.compute(*counts, scheduler=client))


def _indexed(values: Array, frame: Any) -> Any:
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, frame.index, name="prediction")
    return pd.DataFrame(values, frame.index)
