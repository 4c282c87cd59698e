"""Reads other libraries' GPU arrays, without a copy, through `__cuda_array_interface__`."""

from typing import Any

import numpy as np

from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import device_at, open_device


def is_foreign(values: Any) -> bool:
    return hasattr(values, "__cuda_array_interface__")


def adopted(values: Any, name: str) -> DeviceArray:
    """Return a view of a vector or table, once the work queued on its GPU has written it."""
    interface = values.__cuda_array_interface__
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype.kind not in "biuf" or not dtype.isnative:
        raise DataTypeError(f"{name} must hold real numbers, but its dtype is {dtype}.")
    if interface.get("mask") is not None:
        raise DataError(f"{name} is on a GPU and has a mask. Use NaN for a missing value.")
    if len(shape) not in (1, 2):
        raise DataError(f"{name} must have one or two dimensions; its shape is {shape}.")
    address = interface["data"][0]
    device = device_at(address) if all(shape) else open_device(0)
    device.driver.synchronize()
    dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    return DeviceArray(device, values, address, shape, dtype, interface.get("strides"))
