"""Arrays in a GPU's memory."""

import functools
import math
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array


class DeviceArray:
    """A strided view of device memory, which `owner` keeps alive.

    It has the small part of NumPy's interface that boosters use on margins. `np.asarray` copies it
    to the host. NumPy's other functions refuse it, so that nothing copies it by accident.

    `address` is that of its first item on `device`. `shape`, `dtype` and `strides` are as in NumPy.
    """

    def __init__(
        self,
        device: Any,  # The Device that allocated it. That module imports this one.
        owner: object,
        address: int,
        shape: tuple[int, ...],
        dtype: Any,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self.device, self.owner, self.address = device, owner, address
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        dense = tuple(
            self.dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)
        )
        self.is_contiguous = (
            strides is None
            or self.size == 0
            or all(n == 1 or a == b for n, a, b in zip(self.shape, strides, dense, strict=True))
        )
        self.strides = dense if strides is None or self.is_contiguous else tuple(strides)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray({self.shape}, {self.dtype}, cuda:{self.device.ordinal})"

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "DeviceArray":
        parts = index if isinstance(index, tuple) else (index,)
        parts += (slice(None),) * (self.ndim - len(parts))
        address, shape, strides = self.address, [], []
        for part, length, stride in zip(parts, self.shape, self.strides, strict=True):
            taken = range(length)[part]
            if isinstance(taken, range):
                shape.append(len(taken))
                strides.append(stride * taken.step)
            address += stride * (taken.start if isinstance(taken, range) else taken)
        return DeviceArray(self.device, self.owner, address, (*shape,), self.dtype, (*strides,))

    def __setitem__(self, index: int | slice | tuple[int | slice, ...], values: Any) -> None:
        """Copy from the host or the device into a contiguous part."""
        target = self[index]._dense()
        if not isinstance(values, DeviceArray):
            host = np.ascontiguousarray(np.broadcast_to(values, target.shape), target.dtype)
            self.device.driver.upload(target.address, host)
        elif (values.shape, values.dtype) == (target.shape, target.dtype):
            self.device.driver.copy(target.address, values._dense().address, target.nbytes)
        else:
            raise ValueError(f"Cannot copy {values!r} to {target!r}.")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        source, host = self, np.empty(self.shape, self.dtype)
        if not self.is_contiguous:
            table = self if self.ndim > 1 else self._view((*self.shape, 1), (*self.strides, 0))
            source = self.device.contiguous_copy(table)
        self.device.driver.download(host, source.address)
        return host if dtype is None else host.astype(dtype, copy=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Add or subtract two tables into `out`."""
        if ufunc not in (np.add, np.subtract) or method != "__call__" or "out" not in options:
            return NotImplemented
        self.device.combine(*inputs, sign=1.0 if ufunc is np.add else -1.0, out=options["out"][0])
        return options["out"][0]

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.zeros:  # With `like=`
            return self.device.zeros(arguments[0], options.get("dtype", np.float64))
        if function not in (np.zeros_like, np.empty_like):
            return NotImplemented
        allocate = self.device.zeros if function is np.zeros_like else self.device.empty
        return allocate(options.get("shape", self.shape), options.get("dtype", self.dtype))

    def __iadd__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.add, "__call__", self, other, out=(self,))

    def __isub__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.subtract, "__call__", self, other, out=(self,))

    def reinterpreted(self, shape: tuple[int, ...], dtype: Any = None) -> "DeviceArray":
        """Return the same bytes in another shape, and perhaps as another type."""
        dtype = self.dtype if dtype is None else dtype
        view = DeviceArray(self.device, self.owner, self._dense().address, shape, dtype)
        if view.nbytes != self.nbytes:
            raise ValueError(f"{self!r} is not as large as {view!r}.")
        return view

    def broadcast_to(self, shape: tuple[int, ...]) -> "DeviceArray":
        """Return a view in which the axes of length 1 are repeated."""
        axes = zip(self.shape, self.strides, strict=True)
        return self._view(shape, tuple(stride * (length > 1) for length, stride in axes))

    @functools.cached_property
    def words(self) -> list[int]:
        """numba's array struct, as 64-bit kernel parameters. A GPU ignores the first two."""
        return [0, 0, self.size, self.dtype.itemsize, self.address, *self.shape, *self.strides]

    def _view(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> "DeviceArray":
        return DeviceArray(self.device, self.owner, self.address, shape, self.dtype, strides)

    def _dense(self) -> "DeviceArray":
        if not self.is_contiguous:
            raise ValueError(f"{self!r} is not contiguous.")
        return self


def on_host(array: Any) -> Any:
    """Return a copy of a DeviceArray in the host's memory, and anything else as it is."""
    return np.asarray(array) if isinstance(array, DeviceArray) else array
