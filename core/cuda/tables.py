"""Elementwise operations and gathers on (rows, columns) arrays in a GPU's memory."""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import child_key
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import grid_thread, grid_threads

_CHECKSUM_PARTS = 1 << 14


def combine(*operands: Any, sign: float, out: DeviceArray) -> None:
    """Write the first table, plus `sign` times the second, to `out`."""
    if any(operand.shape != out.shape for operand in operands):
        raise ValueError(f"Cannot combine {operands!r} into {out!r}.")
    out.device.launch(_combine, len(out), *out.device.upload(operands), sign, out)


def repeated(device: Any, row: Array, count: int) -> DeviceArray:
    """Return a table, on a Device, of `count` copies of a row of finite numbers."""
    table: DeviceArray = device.empty((count, len(row)), row.dtype)
    rows = device.upload(row[None]).broadcast_to(table.shape)
    combine(rows, rows, sign=0.0, out=table)
    return table


def gathered(table: DeviceArray, rows: slice | Array, columns: slice | Array) -> DeviceArray:
    """Return a contiguous copy of some cells. Indices must be in range."""
    places = tuple(
        np.arange(*part.indices(length)) if isinstance(part, slice) else np.asarray(part, np.int64)
        for part, length in zip((rows, columns), table.shape, strict=True)
    )
    device, source = table.device, _as_bits(table)
    result: DeviceArray = device.empty(tuple(map(len, places)), source.dtype)
    device.launch(_gather, result.size, source, *device.upload(places), result)
    return result.reinterpreted(result.shape, table.dtype)


def as_float32(table: DeviceArray, missing: float) -> DeviceArray:
    """Return a float32 copy, with NaN for the cells that equal `missing`."""
    result: DeviceArray = table.device.empty(table.shape, np.float32)
    if table.dtype.kind == "f":  # As NumPy does, compare at the table's precision.
        with np.errstate(over="ignore"):
            missing = float(table.dtype.type(missing))
    table.device.launch(_convert, result.size, table, missing, result)
    return result


def checksum(table: DeviceArray) -> bytes:
    """Return bytes that depend on every cell and its position."""
    parts: DeviceArray = table.device.empty(min(table.size, _CHECKSUM_PARTS), np.int64)
    table.device.launch(_hash_cells, len(parts), _as_bits(table), parts)
    return np.asarray(parts).tobytes()


def _as_bits(table: DeviceArray) -> DeviceArray:
    bits = f"u{table.dtype.itemsize}"
    return DeviceArray(table.device, table.owner, table.address, table.shape, bits, table.strides)


@device_kernel(threads=256)
def _hash_cells(table: Array, parts: Array) -> None:
    for part in range(grid_thread(), len(parts), grid_threads()):
        key = 0
        for cell in range(part, len(table) * table.shape[1], len(parts)):
            row, column = divmod(cell, table.shape[1])
            key = child_key(table[row, column], key)
        parts[part] = key


@device_kernel(threads=256)
def _combine(first: Array, second: Array, sign: float, out: Array) -> None:
    """Add in float64. For two float32, rounding that sum gives exactly their float32 sum."""
    for row in range(grid_thread(), len(out), grid_threads()):
        for column in range(out.shape[1]):
            out[row, column] = np.float64(first[row, column]) + sign * second[row, column]


@device_kernel(threads=256)
def _gather(table: Array, rows: Array, columns: Array, out: Array) -> None:
    for cell in range(grid_thread(), len(rows) * len(columns), grid_threads()):
        row, column = divmod(cell, len(columns))
        out[row, column] = table[rows[row], columns[column]]


@device_kernel(threads=256)
def _convert(table: Array, missing: float, out: Array) -> None:
    for cell in range(grid_thread(), len(out) * out.shape[1], grid_threads()):
        row, column = divmod(cell, out.shape[1])
        value = table[row, column]
        out[row, column] = np.float32(np.nan) if np.float64(value) == missing else np.float32(value)
