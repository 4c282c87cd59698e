"""DMatrices whose rows are on a cluster."""

import asyncio
import functools
from collections.abc import Generator
from typing import Any, Self

from distributed import Client

from graftboost.core.base.errors import ParameterError
from graftboost.core.data.named_fields import flattened
from graftboost.core.dataset import Dataset
from graftboost.dask.clients import chosen_client
from graftboost.dask.tables import Source, Table, persisted
from graftboost.xgboost import tables

_NOT_PASSED_ON = ("self", "__class__", "max_bin", "ref", "max_quantile_batches")


class DaskDMatrix:
    """Dask arrays or frames, computed and kept on their workers. The arguments are a DMatrix's.

    `weight` has a value for each row, with `qid` too. With an asynchronous client, await it.
    """

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        fields: Any = None,
    ) -> None:
        if group is not None:
            raise NotImplementedError("On a cluster, give each row's `qid` in place of `group`.")
        self.missing, self.enable_categorical = tables.marker(missing), enable_categorical
        self.feature_names, self.feature_types = feature_names, feature_types
        given = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "fields": fields,
        }
        described = (self.missing, feature_names, feature_types, enable_categorical)
        reader = functools.partial(_read, *described, feature_weights)
        self.source = Source(
            data, {name: it for name, it in flattened(given).items() if it is not None}, reader
        )
        self._client = chosen_client(client)
        self._table: Table | None = None
        if not self._client.asynchronous:
            self.table()

    def __await__(self) -> Generator[Any, None, Self]:
        yield from asyncio.to_thread(self.table).__await__()
        return self

    def table(self) -> Table:
        """Return the pieces on the workers."""
        if self._table is None:
            self._table = Table.load(self._client, *persisted(self._client, [self.source]))
        return self._table

    def num_col(self) -> int:
        return self.table().schema.num_features


class DaskQuantileDMatrix(DaskDMatrix):
    """A DaskDMatrix that is for one `max_bin`. Bins are made when it is trained on."""

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        fields: Any = None,
    ) -> None:
        # `ref` is not needed: evaluation reads values, and training samples all partitions.
        arguments = {name: it for name, it in locals().items() if name not in _NOT_PASSED_ON}
        super().__init__(**arguments)
        self.max_bin = max_bin

    def check_bins(self, max_bin: Any) -> None:
        if self.max_bin is not None and self.max_bin != int(max_bin):
            raise ParameterError(
                f"Inconsistent `max_bin`: the DaskQuantileDMatrix has {self.max_bin}, "
                f"and the parameters {max_bin}."
            )


def _read(
    missing: float, names: Any, types: Any, enable_categorical: bool, weights: Any, data: Any
) -> Dataset:
    table = tables.read_table(
        data, missing, names, types, enable_categorical=enable_categorical, check_precision=True
    )
    tables.refuse_infinity(table.features)
    return Dataset(table, missing=missing, feature_weights=weights)
