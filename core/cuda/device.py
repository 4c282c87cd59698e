"""One GPU: its memory, and launching kernels on it."""

import collections
import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graftboost.core.base import machine
from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DeviceError, DeviceMemoryError
from graftboost.core.base.extras import require_extra
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.driver import Driver
from graftboost.core.cuda.kernel import Kernel, map_leaves

_ALIGNMENT = 256
_THREADS_PER_PROCESSOR = 1024
# Freeing memory synchronises with the GPU, so up to this much is kept for the next tree.
_SPARE_BYTES = 512 << 20
_LARGEST_PACKED_BYTES = 1 << 20


class _Allocation:
    """A handle for device memory, which is released when this is garbage collected."""


class Device:
    """Allocates DeviceArrays, from a pool of released memory, and launches kernels."""

    def __init__(self, ordinal: int, driver: Driver) -> None:
        self.ordinal, self.driver = ordinal, driver
        self._released: collections.deque[tuple[int, int]] = collections.deque()
        self._spare: list[tuple[int, int]] = []  # Sizes and addresses, the oldest first
        self._lock = threading.Lock()

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        """Return a new DeviceArray. It is typed Any, to fit the Array fields of kernels' tuples."""
        shape = shape if isinstance(shape, tuple) else (shape,)
        size = _padded(DeviceArray(self, None, 0, shape, dtype).nbytes)
        owner, address = _Allocation(), self._allocate(size)
        weakref.finalize(owner, self._release, size, address).atexit = False
        return DeviceArray(self, owner, address, shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        array = self.empty(shape, dtype)
        self.driver.clear(array.address, array.nbytes)
        return array

    def upload(self, value: Any) -> Any:
        """Copy a host array, or all those in nested tuples. Small ones share one transfer."""
        parts: list[Any] = []
        map_leaves(parts.append, value)
        if not any(map(_is_host, parts)):
            return value
        sizes = [_padded(part.nbytes) * _is_small(part) if _is_host(part) else 0 for part in parts]
        starts = list(itertools.accumulate(sizes, initial=0))
        packed = np.empty(starts[-1], np.uint8)
        shared = self.empty(len(packed), np.uint8)

        def place(part: Any, start: int) -> Any:
            if not _is_host(part):
                return part
            if _is_small(part):
                packed[start : start + part.nbytes] = np.frombuffer(part.tobytes(), np.uint8)
                return DeviceArray(
                    self, shared.owner, shared.address + start, part.shape, part.dtype
                )
            alone = self.empty(part.shape, part.dtype)
            alone[:] = part
            return alone

        placed = iter(list(map(place, parts, starts)))
        shared[:] = packed
        return map_leaves(lambda _: next(placed), value)

    def download(self, arrays: Sequence[DeviceArray]) -> list[Array]:
        """Copy contiguous arrays to the host in one transfer, since each transfer waits."""
        sizes = (-(-array.nbytes // 8) * 8 for array in arrays)  # So that each stays aligned
        starts = list(itertools.accumulate(sizes, initial=0))
        shared = self.empty(starts[-1], np.uint8)
        for array, start in zip(arrays, starts, strict=False):
            shared[start : start + array.nbytes] = array.reinterpreted((array.nbytes,), np.uint8)
        packed = np.asarray(shared)
        return [
            np.ndarray(array.shape, array.dtype, packed, start)
            for array, start in zip(arrays, starts, strict=False)
        ]

    def require(self, size: int, purpose: str) -> None:
        """Raise DeviceMemoryError unless `size` more bytes can be allocated."""
        with self._lock:
            if size > self.driver.memory()[0]:
                self._trim(0)
                if size > self.driver.memory()[0]:
                    raise self._shortage(size, purpose)

    def threads_of(self, kernel: Kernel) -> int:
        return min(kernel.threads, self.driver.most_threads)

    def blocks_for(self, kernel: Kernel, items: int) -> int:
        """Return enough blocks to give each item a thread, or else to fill the GPU."""
        resident = max(1, min(_THREADS_PER_PROCESSOR // kernel.threads, self.driver.most_threads))
        return max(1, min(-(-items // self.threads_of(kernel)), self.driver.processors * resident))

    def bind(
        self, kernel: Kernel, blocks: int, *arguments: Any, shared: int = 0
    ) -> Callable[[], None]:
        """Return a function that launches a kernel, with `shared` bytes for each block."""
        return self.driver.bind(kernel, int(blocks), self.threads_of(kernel), shared, arguments)

    def launch(self, kernel: Kernel, items: int, *arguments: Any) -> None:
        """Launch a kernel that covers `items` items with a grid-stride loop."""
        self.bind(kernel, self.blocks_for(kernel, items), *arguments)()

    def contiguous_copy(self, table: DeviceArray) -> DeviceArray:
        from graftboost.core.cuda import tables  # Loads numba-cuda.

        return tables.gathered(table, slice(None), slice(None))

    def combine(self, *operands: Any, sign: float, out: DeviceArray) -> None:
        """Write the first table, plus `sign` times the second, to `out`."""
        from graftboost.core.cuda import tables

        tables.combine(*operands, sign=sign, out=out)

    def _allocate(self, size: int) -> int:
        with self._lock:
            self._trim(_SPARE_BYTES)
            for place, (spare_size, address) in enumerate(self._spare):
                if spare_size == size:
                    del self._spare[place]
                    return address
            if (fresh := self.driver.allocate(size)) is None:
                self._trim(0)
                if (fresh := self.driver.allocate(size)) is None:
                    raise self._shortage(size, "An array")
            return fresh

    def _release(self, size: int, address: int) -> None:
        """The garbage collector may call this at any point, even while this thread has the lock."""
        self._released.append((size, address))
        if self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(DeviceError):  # Its cause has been raised already.
                    self._trim(_SPARE_BYTES)
            finally:
                self._lock.release()

    def _trim(self, limit: int) -> None:
        while self._released:
            self._spare.append(self._released.popleft())
        excess = sum(size for size, _ in self._spare) - limit
        while excess > 0:
            size, address = self._spare.pop(0)
            self.driver.free(address)
            excess -= size

    def _shortage(self, size: int, purpose: str) -> DeviceMemoryError:
        free, total = self.driver.memory()
        return DeviceMemoryError(
            f"{purpose} needs {size / 2**20:,.1f} MiB more on cuda:{self.ordinal}, which has "
            f"{free / 2**20:,.1f} of {total / 2**20:,.1f} MiB free. Use less data, or device='cpu'."
        )


def device_of(context: Context) -> Device | None:
    """Return the GPU that a Context names, or None for the CPU."""
    return None if context.device == "cpu" else open_device(int(context.device.partition(":")[2]))


def device_at(address: int) -> Device:
    """Return the GPU that holds another library's array."""
    if machine.simulates_gpu():
        return open_device(0)
    _require_extra()
    from graftboost.core.cuda.hardware import ordinal_at

    return open_device(ordinal_at(address))


@functools.cache
def open_device(ordinal: int) -> Device:
    _require_extra()
    if machine.simulates_gpu():
        from graftboost.core.cuda.simulator import Simulator

        return Device(ordinal, Simulator())
    from graftboost.core.cuda.hardware import Hardware

    return Device(ordinal, Hardware(ordinal))


def _require_extra() -> None:
    require_extra("numba_cuda", "cuda", "Using a GPU")


def _padded(size: int) -> int:
    """Round up by at most an eighth, so that released memory can often be reused."""
    step = max(_ALIGNMENT, min(1 << max(0, size.bit_length() - 4), 2 << 20))
    return max(step, -(-size // step) * step)


def _is_host(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _is_small(array: Any) -> bool:
    return bool(array.nbytes <= _LARGEST_PACKED_BYTES)
