"""A real GPU, through the CUDA driver API.

numba-cuda would type and convert a grower's two dozen arrays anew for each launch, which takes
longer than most of the kernels. Here a launch's parameters are laid out once. All work goes to the
default stream of the primary context, which CuPy and PyTorch share.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from cuda.bindings import driver as api
from cuda.bindings import nvrtc

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DeviceError
from graftboost.core.cuda.compiling import binary_of
from graftboost.core.cuda.driver import Driver
from graftboost.core.cuda.kernel import Kernel, flatten

_DEFAULT_STREAM = 0
_RESERVED_SHARED_BYTES = 1024  # Newer GPUs reserve this much of each block's shared memory.


def ordinal_at(address: int) -> int:
    """Return the GPU whose memory an address is in."""
    _checked(api.cuInit(0))
    wanted = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(_checked(api.cuPointerGetAttribute(wanted, address))[0])


class Hardware(Driver):
    def __init__(self, ordinal: int) -> None:
        _checked(api.cuInit(0))
        (device,) = _checked(api.cuDeviceGet(ordinal))

        def attribute(name: str) -> int:
            wanted = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(api.cuDeviceGetAttribute(wanted, device))[0])

        self.processors = attribute("MULTIPROCESSOR_COUNT")
        self.most_threads = attribute("MAX_THREADS_PER_BLOCK")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - _RESERVED_SHARED_BYTES
        self._capability = (
            attribute("COMPUTE_CAPABILITY_MAJOR"),
            attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        _refuse_if_too_old(ordinal, self._capability)
        (self._context,) = _checked(api.cuDevicePrimaryCtxRetain(device))
        self._functions: dict[tuple[Kernel, Hashable], Any] = {}

    def allocate(self, size: int) -> int | None:
        result = self._in_context(api.cuMemAlloc, size)
        is_short = result[0] == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        return None if is_short else int(_checked(result)[0])

    def free(self, address: int) -> None:
        self._call(api.cuMemFree, address)

    def memory(self) -> tuple[int, int]:
        free, total = self._call(api.cuMemGetInfo)
        return int(free), int(total)

    def upload(self, address: int, source: Array) -> None:
        if source.nbytes:
            self._call(api.cuMemcpyHtoD, address, source.ctypes.data, source.nbytes)

    def download(self, target: Array, address: int) -> None:
        if target.nbytes:
            self._call(api.cuMemcpyDtoH, target.ctypes.data, address, target.nbytes)

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            self._call(api.cuMemcpyDtoD, target, source, size)

    def clear(self, address: int, size: int) -> None:
        if size:
            self._call(api.cuMemsetD8, address, 0, size)

    def synchronize(self) -> None:
        self._call(api.cuCtxSynchronize)

    def bind(
        self, kernel: Kernel, blocks: int, threads: int, shared: int, arguments: tuple[Any, ...]
    ) -> Callable[[], None]:
        words: list[int] = []
        key = (kernel, flatten(arguments, words))
        if key not in self._functions:
            self._functions[key] = self._load(*key)
        values = np.array(words, np.int64)
        places = values.ctypes.data + values.itemsize * np.arange(len(values), dtype=np.int64)
        shape = (blocks, 1, 1, threads, 1, 1, shared)
        call = (self._functions[key], *shape, _DEFAULT_STREAM, places.ctypes.data, 0)
        return functools.partial(self._launch, call, (arguments, values, places))

    def _launch(self, call: tuple[Any, ...], kept_alive: object) -> None:
        self._call(api.cuLaunchKernel, *call)

    def _load(self, kernel: Kernel, kinds: Hashable) -> Any:
        binary = binary_of(kernel, kinds, self._capability)
        (module,) = self._call(api.cuModuleLoadData, binary.cubin)
        (function,) = self._call(api.cuModuleGetFunction, module, binary.entry.encode())
        limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._call(api.cuFuncSetAttribute, function, limit, self.shared_bytes)
        return function

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _checked(self._in_context(function, *arguments))

    def _in_context(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the driver in this GPU's context, and then restore the thread's own context."""
        _checked(api.cuCtxPushCurrent(self._context))
        try:
            return function(*arguments)
        finally:
            api.cuCtxPopCurrent()


def _refuse_if_too_old(ordinal: int, capability: tuple[int, ...]) -> None:
    """Raise unless the driver and the GPU can run what the installed CUDA compiler makes."""
    (driver,) = _checked(api.cuDriverGetVersion())  # 12040 is CUDA 12.4.
    _, compiler, _ = nvrtc.nvrtcVersion()
    if driver // 1000 < compiler:  # Machine code runs on any driver of the same major version.
        raise DeviceError(
            f"The NVIDIA driver is too old: it supports CUDA {driver // 1000}."
            f"{driver % 1000 // 10}, and the installed compiler is for CUDA {compiler}. "
            "Update the driver, or use device='cpu'."
        )
    oldest = divmod(min(nvrtc.nvrtcGetSupportedArchs()[1]), 10)
    if capability < oldest:
        raise DeviceError(
            f"The GPU cuda:{ordinal} is too old: its compute capability is "
            f"{capability[0]}.{capability[1]}, and CUDA {compiler} needs {oldest[0]}.{oldest[1]}. "
            "Use another GPU, or device='cpu'."
        )


def _checked(result: Any) -> Any:
    if result[0] != api.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"The CUDA driver reports {result[0].name}.")
    return result[1:]
