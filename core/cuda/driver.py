"""What a Device needs of a GPU, real or simulated."""

import abc
from collections.abc import Callable
from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.cuda.kernel import Kernel


class Driver(abc.ABC):
    """One stream: work runs in the order of submission, and host transfers wait for it."""

    processors: int  # Streaming multiprocessors
    most_threads: int  # Per block
    shared_bytes: int  # The most shared memory per block

    @abc.abstractmethod
    def allocate(self, size: int) -> int | None:
        """Return the address of new memory, or None if there is not enough."""

    @abc.abstractmethod
    def free(self, address: int) -> None: ...

    @abc.abstractmethod
    def memory(self) -> tuple[int, int]:
        """Return the free and the total bytes."""

    @abc.abstractmethod
    def upload(self, address: int, source: Array) -> None:
        """Copy from a contiguous array, which may change once this returns."""

    @abc.abstractmethod
    def download(self, target: Array, address: int) -> None: ...

    @abc.abstractmethod
    def copy(self, target: int, source: int, size: int) -> None: ...

    @abc.abstractmethod
    def clear(self, address: int, size: int) -> None: ...

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait for all work on the GPU, that of other libraries too."""

    @abc.abstractmethod
    def bind(
        self, kernel: Kernel, blocks: int, threads: int, shared: int, arguments: tuple[Any, ...]
    ) -> Callable[[], None]:
        """Return a function that launches the kernel, and keeps its arguments alive."""
