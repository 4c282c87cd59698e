"""numba's CUDA simulator as a GPU, under NUMBA_ENABLE_CUDASIM=1.

It runs kernels as Python, with one Python thread for each GPU thread. The views here make that
Python compute as compiled code does: records have attributes, loaded numbers are widened, and
integer stores wrap around.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import cuda

from graftboost.core.base.arrays import Array
from graftboost.core.compute import intrinsics, jit
from graftboost.core.cuda import primitives
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.driver import Driver
from graftboost.core.cuda.kernel import Kernel, map_leaves
from graftboost.core.cuda.porting import Porter

_MEMORY_BYTES = 1 << 30
_UNWRITTEN = 0xA5


class Simulator(Driver):
    processors, most_threads, shared_bytes = 2, 2, 64 << 10

    def __init__(self) -> None:
        self._allocations: dict[int, Array] = {}
        self._one_launch = threading.Lock()

    def allocate(self, size: int) -> int | None:
        if size > self.memory()[0]:
            return None
        memory = np.full(size, _UNWRITTEN, np.uint8)
        self._allocations[memory.ctypes.data] = memory
        return int(memory.ctypes.data)

    def free(self, address: int) -> None:
        del self._allocations[address]

    def memory(self) -> tuple[int, int]:
        return _MEMORY_BYTES - sum(map(len, list(self._allocations.values()))), _MEMORY_BYTES

    def upload(self, address: int, source: Array) -> None:
        self.copy(address, source.ctypes.data, source.nbytes)

    def download(self, target: Array, address: int) -> None:
        self.copy(target.ctypes.data, address, target.nbytes)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def synchronize(self) -> None:
        pass

    def bind(
        self, kernel: Kernel, blocks: int, threads: int, shared: int, arguments: tuple[Any, ...]
    ) -> Callable[[], None]:
        function, views = _porter.copy(kernel.function), map_leaves(_view_of, arguments)

        def run() -> None:
            with np.errstate(all="ignore"):
                function(*views)

        def launch(kept_alive: object = arguments) -> None:
            with self._one_launch:
                cuda.jit(run)[blocks, threads, 0, shared]()

        return launch


class _View:
    """An array as a kernel sees it."""

    def __init__(self, array: Array) -> None:
        self._array, self.shape = array, array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return map(_loaded, self._array)

    def __getitem__(self, index: Any) -> Any:
        return _loaded(self._array[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            self._array[index] = value.__dict__["_record"] if type(value) is _Record else value
        except OverflowError:
            self._array[index] = _stored(value, self._array.dtype)

    def view(self, dtype: Any) -> "_View":
        return _View(self._array.view(dtype))


class _Record:
    def __init__(self, record: Any) -> None:
        self.__dict__["_record"] = record

    def __getattr__(self, field: str) -> Any:
        return _loaded(self.__dict__["_record"][field])

    def __setattr__(self, field: str, value: Any) -> None:
        self.__dict__["_record"][field] = value


def _loaded(value: Any) -> Any:
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, np.floating):
        return np.float64(value)  # Unlike Python's floats, it can be divided by zero.
    return _Record(value) if isinstance(value, np.void) else _View(value)


def _view_of(argument: Any) -> Any:
    if not isinstance(argument, DeviceArray):
        return np.float64(argument) if isinstance(argument, float) else argument
    start = (ctypes.c_char * argument.dtype.itemsize).from_address(argument.address)
    first = np.frombuffer(start, argument.dtype)
    return _View(np.lib.stride_tricks.as_strided(first, argument.shape, argument.strides))


def _unsigned(value: Any) -> Any:
    return np.uint64(int(value) % 2**64)


def _signed(value: Any) -> int:
    return (int(value) + 2**63) % 2**64 - 2**63


def _stored(value: Any, dtype: Any) -> Any:
    """Return a value as a NumPy scalar, wrapped around if it is an integer."""
    return (_unsigned(value) if isinstance(value, int | np.integer) else np.float64(value)).astype(
        dtype
    )


def _reinterpreting(source: str, target: str) -> Callable[[Any], Any]:
    return lambda value: _loaded(_stored(value, source).view(target))


def _wrap(function: Any) -> Any:
    if function.__module__ == primitives.__name__ and "cuda" in function.__globals__:
        simulated = cuda.jit(function, device=True)
        return (lambda: _View(simulated())) if "shared" in function.__name__ else simulated
    return function


_porter = Porter(
    _wrap,
    {
        intrinsics.bits_of_float64: _reinterpreting("d", "q"),
        intrinsics.float64_of_bits: _reinterpreting("q", "d"),
        intrinsics.bits_of_float32: _reinterpreting("f", "i"),
        intrinsics.float32_of_bits: _reinterpreting("i", "f"),
        jit.unsigned: _unsigned,
        jit.signed: _signed,
    },
)
