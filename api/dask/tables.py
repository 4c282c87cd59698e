"""On the client: dividing Dask collections into pieces, each on the worker with its features."""

import functools
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import attrs
import dask
import numpy as np
from dask.base import tokenize
from distributed import Client, Future

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, warn
from graftboost.core.cluster.shard import Span
from graftboost.core.data.named_fields import describe_key, flattened
from graftboost.core.data.schema import Schema
from graftboost.core.data.target_input import FIELDS, read_groups
from graftboost.core.dataset import Dataset
from graftboost.dask import pieces, schemas
from graftboost.plugins.errors import suggest

_FIELDS = FIELDS - {"group"}
_OPTIONS = ("feature_names", "feature_types", "feature_weights", "missing")


@attrs.frozen(eq=False)
class Source:
    """Collections with the same rows, and how to read a partition of the features."""

    data: Any
    fields: Mapping[str, Any]
    reader: pieces.Reader

    @classmethod
    def of(cls, given: Any, inherited: Mapping[str, Any]) -> "Source":
        """Take `(data, label)` or a dict of Dataset's arguments."""
        if isinstance(given, tuple) and len(given) == 2:
            given = {"data": given[0], "label": given[1]}
        if not isinstance(given, Mapping) or "data" not in given:
            raise DataTypeError("Expected (data, label), or a dict of Dataset's arguments.")
        known = {"data", *_FIELDS, *_OPTIONS}
        for name in given.keys() - known:
            raise DataError(f"On a cluster there is no argument {name!r}.{suggest(name, known)}")
        merged = {**inherited, **given}
        options = {name: merged[name] for name in _OPTIONS if name in merged}
        flat = flattened({name: given.get(name) for name in _FIELDS})
        fields = {name: flat[name] for name in sorted(flat) if flat[name] is not None}
        return cls(given["data"], fields, functools.partial(_read, options))

    def has_rows_of(self, other: "Source") -> bool:
        """Whether both are made of the very same collections, read in the same way."""
        return (
            self.data is other.data
            and self.fields.keys() == other.fields.keys()
            and all(self.fields[name] is other.fields[name] for name in self.fields)
            and tokenize(self.reader) == tokenize(other.reader)
        )


@attrs.frozen(eq=False, kw_only=True)
class Table:
    """A Source as read on the workers. The sequences have an entry for each piece, in row order.

    A piece that `continues_query` must go to the same worker as the piece before it.
    """

    futures: Sequence[Future]
    spans: Sequence[Span]
    holders_at_load: Sequence[Sequence[str]]  # The workers that held its partition
    continues_query: Sequence[bool]
    digests: Sequence[bytes]
    schema: Schema
    query_starts: Array | None

    @classmethod
    def load(cls, client: Client, source: Source) -> "Table":
        """Read a `persisted` Source on the workers."""
        data = _Partitions(client, source.data)
        fields = {name: _Partitions(client, it) for name, it in source.fields.items()}
        for future in data.futures:  # Dask's own `wait` needs a default client.
            future.exception()
        # Asked now, because an idle worker may take over any of the small tasks that follow.
        holders = client.who_has(data.futures)
        if data.rows == 0:
            raise DataError("The data has no rows.")
        for name, field in fields.items():
            if field.rows != data.rows:
                raise DataError(
                    f"The length of {describe_key(name)} is {field.rows}, "
                    f"but the data has {data.rows} rows."
                )
        query_starts = _query_starts(client, fields.pop("qid")) if "qid" in fields else None

        spans, futures, holders_at_load = [], [], []
        for partition, (first, last) in zip(data.futures, pairwise(data.starts), strict=True):
            for start, stop in _split_at_first_query(first, last, query_starts):
                slices = {
                    name: slices_of(field.futures, field.starts, start, stop)
                    for name, field in fields.items()
                }
                own = (partition, start - first, stop - first)
                spans.append((start, stop))
                holders_at_load.append(holders[partition.key])
                futures.append(
                    client.submit(pieces.read_piece, source.reader, own, slices, pure=False)
                )
        summaries = client.gather(client.map(pieces.summarise, futures, pure=False))
        schema = schemas.merged(
            [it.schema for it in summaries], [stop - start for start, stop in spans]
        )
        kept = [place for place, (start, stop) in enumerate(spans) if start < stop]
        if len(forms := sorted({summaries[place].form for place in kept})) > 1:
            raise DataError(f"Some partitions are {forms[0]}, and others {forms[1]}.")
        for message, kind in {
            str(it): type(it) for own in summaries for it in own.warnings
        }.items():
            warn(message, kind)
        starts = [spans[place][0] for place in kept]
        return cls(
            futures=[futures[place] for place in kept],
            spans=[spans[place] for place in kept],
            holders_at_load=[holders_at_load[place] for place in kept],
            continues_query=(
                ~np.isin(starts, starts if query_starts is None else query_starts)
            ).tolist(),
            digests=[summaries[place].digest for place in kept],
            schema=schema,
            query_starts=query_starts,
        )


def persisted(client: Client, sources: Sequence[Source]) -> list[Source]:
    """Persist all collections in one graph, so that features and labels share a random split."""
    named = [item for it in sources for item in (("data", it.data), *it.fields.items())]
    given = [by_rows(collection, describe_key(name)) for name, collection in named]
    # Arrays and frames go in separate calls: in one, Dask mixes up their partitions.
    by_kind = {}
    for is_array in {hasattr(it, "chunks") for it in given}:
        own = [it for it in given if hasattr(it, "chunks") == is_array]
        by_kind[is_array] = iter(client.persist(own))
    kept = (next(by_kind[hasattr(it, "chunks")]) for it in given)
    return [
        Source(next(kept), {name: next(kept) for name in it.fields}, it.reader) for it in sources
    ]


def by_rows(collection: Any, name: str) -> Any:
    """Return a Dask array or frame each of whose partitions has whole rows."""
    if not (dask.is_dask_collection(collection) and hasattr(collection, "npartitions")):
        raise DataTypeError(
            f"{name} must be a Dask array or frame; got {type(collection).__name__}."
        )
    if hasattr(collection, "numblocks") and math.prod(collection.numblocks[1:]) > 1:
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return collection


def partitions_of(collection: Any) -> list[Any]:
    """Return delayed partitions. Optimising an array's graph would release its futures."""
    return list(np.ravel(collection.to_delayed(optimize_graph=not hasattr(collection, "chunks"))))


def slices_of(parts: Any, starts: Sequence[int], start: int, stop: int) -> list[pieces.RowSlice]:
    """Return where some rows are, among partitions that begin at `starts`."""
    return [
        (part, max(start, first) - first, min(stop, last) - first)
        for part, (first, last) in zip(parts, pairwise(starts), strict=True)
        if max(start, first) < min(stop, last)
    ]


class _Partitions:
    """A collection's partitions, and the row at which each starts."""

    def __init__(self, client: Client, collection: Any) -> None:
        self._client = client
        self.futures = client.compute(partitions_of(collection))

    @functools.cached_property
    def starts(self) -> list[int]:
        sizes = self._client.gather(self._client.map(pieces.count_rows, self.futures, pure=False))
        return list(np.cumsum([0, *sizes]).tolist())

    @property
    def rows(self) -> int:
        return self.starts[-1]


def _read(options: Mapping[str, Any], data: Any) -> Dataset:
    # A Dataset checks its precision only if it has labels, which here come later.
    return Dataset(data, np.zeros(pieces.count_rows(data), np.bool_), **options)


def _query_starts(client: Client, qid: _Partitions) -> Array:
    """Return the row at which each query starts, and last the number of rows."""
    runs = client.gather(client.map(pieces.find_queries, qid.futures, pure=False))
    starts = [own + first for (own, _), first in zip(runs, qid.starts, strict=False)]
    ids = np.concatenate([ids for _, ids in runs if len(ids)])
    return np.append(np.concatenate(starts), qid.rows)[read_groups(len(ids), ids, None)]


def _split_at_first_query(start: int, stop: int, query_starts: Array | None) -> list[Span]:
    """Split off a partition's first rows if they belong to the previous partition's query."""
    if query_starts is None:
        return [(start, stop)]
    boundary = int(query_starts[np.searchsorted(query_starts, start)])
    return [(start, boundary), (boundary, stop)] if start < boundary < stop else [(start, stop)]
