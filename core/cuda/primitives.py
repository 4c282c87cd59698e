"""Thread indices, barriers, atomics and shared memory, for GPU kernels.

Grids and blocks have one dimension. There are no warp operations, since the simulator lacks them.
"""

from typing import Any

from numba import cuda
from numba.cuda import types

from graftboost.core.base.arrays import Array


def thread() -> int:
    return int(cuda.threadIdx.x)


def threads() -> int:
    """Return the number of threads in a block."""
    return int(cuda.blockDim.x)


def block() -> int:
    return int(cuda.blockIdx.x)


def blocks() -> int:
    return int(cuda.gridDim.x)


def grid_thread() -> int:
    return block() * threads() + thread()


def grid_threads() -> int:
    return blocks() * threads()


def barrier() -> None:
    """Wait for all threads of the block, and see what they wrote. All must reach the same call."""
    cuda.syncthreads()


def atomic_add(array: Array, index: Any, amount: int) -> int:
    """Add to an integer, which wraps around, and return its former value."""
    return int(cuda.atomic.add(array, index, amount))


def shared_int32() -> Array:
    """Return the block's shared memory, of the size that the launch gave. It is not cleared."""
    memory: Array = cuda.shared.array(0, types.int32)
    return memory


def shared_int64() -> Array:
    memory: Array = cuda.shared.array(0, types.int64)
    return memory


def shared_float64() -> Array:
    memory: Array = cuda.shared.array(0, types.float64)
    return memory
