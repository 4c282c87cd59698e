"""Moved to `serialization`."""

from graftboost.dask.serialization import SerializedModel

Parcel = SerializedModel
