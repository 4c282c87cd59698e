"""Compiling kernels to machine code with numba-cuda, and keeping the result on disk.

`cuda.jit` always fuses multiplications with additions, which changes the last bit of a gain and so
now and then a split. Turning that off takes a private part of numba-cuda; the tests guard it.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Hashable, Iterator
from importlib import metadata
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import platformdirs
from numba import cuda
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.cuda import compiler, dispatcher, libdevice, types
from numba.cuda.descriptor import cuda_target
from numba.cuda.np.numpy_support import from_dtype

from graftboost.core.base.atomic import replacing
from graftboost.core.compute import intrinsics
from graftboost.core.compute.cache import _announce_compiling
from graftboost.core.compute.fingerprint import fingerprint
from graftboost.core.cuda import primitives
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.kernel import Kernel
from graftboost.core.cuda.porting import Porter

Capability = tuple[int, int]

_SCALARS = {int: types.int64, float: types.float64, type(None): types.none}
_DIGEST_SIZE = hashlib.sha256().digest_size


def _as_device_function(function: Any) -> Any:
    # A function that is called may return no array but its arguments, so those are pasted in.
    inline = "always" if function.__module__ == primitives.__name__ else "never"
    return cuda.jit(function, device=True, forceinline=True, inline=inline)


# numba-cuda has no code for these two of NumPy's functions.
_numpy = ModuleType(np.__name__)
vars(_numpy).update(vars(np), rint=libdevice.rint, floor=libdevice.floor)

_porter = Porter(
    _as_device_function,
    {
        np: _numpy,
        intrinsics.bits_of_float64: libdevice.double_as_longlong,
        intrinsics.float64_of_bits: libdevice.longlong_as_double,
        intrinsics.bits_of_float32: libdevice.float_as_int,
        intrinsics.float32_of_bits: libdevice.int_as_float,
    },
)


class Binary(NamedTuple):
    cubin: bytes
    entry: str


def binary_of(kernel: Kernel, kinds: Hashable, capability: Capability) -> Binary:
    """Return a kernel's code for arguments of those kinds. Any trouble on disk means compiling."""
    path = _cache_path(kernel, kinds, capability)
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if content[:_DIGEST_SIZE] == hashlib.sha256(content[_DIGEST_SIZE:]).digest():
            return Binary(*pickle.loads(content[_DIGEST_SIZE:]))
    _announce_compiling()
    library = compile_kernel(kernel, kinds, capability)
    binary = Binary(bytes(library.get_cubin(capability).code), library._entry_name)
    payload = pickle.dumps(tuple(binary))
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(hashlib.sha256(payload).digest() + payload)
    return binary


def compile_kernel(kernel: Kernel, kinds: Hashable, capability: Capability) -> Any:
    """Return numba-cuda's code library, from which come PTX and machine code."""
    with _compiler_for(capability):
        library, _ = compiler._compile_pyfunc_with_fixup(
            _porter.copy(kernel.function),
            tuple(_numba_type(kinds)),
            device=False,
            abi="numba",
            cc=capability,
            launch_bounds=kernel.threads,
        )
    library._nvvm_options["fma"] = False
    return library


@contextlib.contextmanager
def _compiler_for(capability: Capability) -> Iterator[None]:
    """Work around two things in numba-cuda 0.30.

    It asks the current GPU what device functions are to be compiled for, which may be another GPU
    or none. And as it loads, it registers `np.row_stack`, which NumPy 2.5 has dropped.
    """
    target = SimpleNamespace(compute_capability=capability)
    asking_us = mock.patch.object(dispatcher, "get_current_device", return_value=target)
    with global_compiler_lock, asking_us:
        with mock.patch.object(np, "row_stack", lambda arrays: np.vstack(arrays), create=True):
            cuda_target.typing_context.refresh()
            cuda_target.target_context.refresh()
        yield


def _numba_type(kind: Any) -> Any:
    if not isinstance(kind, tuple):
        return _SCALARS[kind]
    if kind[0] is DeviceArray:
        _, dtype, dimensions, is_contiguous = kind
        return types.Array(from_dtype(_aligned(dtype)), dimensions, "C" if is_contiguous else "A")
    return types.BaseTuple.from_types([_numba_type(item) for item in kind[1:]], kind[0])


def _aligned(dtype: Any) -> Any:
    """Declare records aligned where they are, or else their fields are read byte by byte."""
    aligned = np.dtype([(name, dtype[name]) for name in dtype.names or ()], align=True)
    return aligned if aligned == dtype else dtype


def _described(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return [_described(item) for item in kind]
    return getattr(kind, "_fields", kind)


def _cache_path(kernel: Kernel, kinds: Hashable, capability: Capability) -> Path:
    variant = repr((_described(kinds), kernel.threads, capability, _toolchain())).encode()
    digest = hashlib.sha256(fingerprint(kernel.function) + variant).hexdigest()[:32]
    folder = Path(config.CACHE_DIR, "graftboost") if config.CACHE_DIR else None
    folder = folder or platformdirs.user_cache_path("graftboost")
    return folder / "cuda" / f"{kernel.function.__name__}-{digest}.kernel"


@functools.cache
def _toolchain() -> tuple[object, ...]:
    versions = [metadata.version(name) for name in ("numba-cuda", "cuda-bindings", "numba")]
    sources = [
        Path(__file__).with_name(name).read_bytes() for name in ("compiling.py", "porting.py")
    ]
    return versions, sys.version_info[:2], hashlib.sha256(b"".join(sources)).hexdigest()
