"""Compiles GPU kernels to machine code with numba-cuda, and caches the result on disk."""

import functools
import hashlib
import pickle
import sys
from collections.abc import Hashable
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import platformdirs
from numba import config, cuda
from numba.cuda import libdevice, types
from numba.cuda.np.numpy_support import from_dtype

from graftboost.core.compute import intrinsics
from graftboost.core.compute.cache import announce_compiling, read_entry, write_entry
from graftboost.core.compute.fingerprint import fingerprint, fingerprint_modules
from graftboost.core.cuda import primitives
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.compat import Capability, compile_without_fma, entry_name
from graftboost.core.cuda.kernel import Kernel
from graftboost.core.cuda.porting import Porter

_SCALARS = {int: types.int64, float: types.float64, type(None): types.none}


def _as_device_function(function: Any) -> Any:
    # A device function may return no array but its arguments. The primitives return shared memory,
    # so numba must inline them.
    inline = "always" if function.__module__ == primitives.__name__ else "never"
    return cuda.jit(function, device=True, forceinline=True, inline=inline)


# numba-cuda does not implement `np.rint` and `np.floor`, so libdevice's take their place.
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
    """Load or compile a kernel's machine code. `kinds` describes its arguments: see `flatten`."""
    path = _cache_path(kernel, kinds, capability)
    if payload := read_entry(path):
        return Binary(*pickle.loads(payload))
    announce_compiling()
    library = compile_kernel(kernel, kinds, capability)
    binary = Binary(bytes(library.get_cubin(capability).code), entry_name(library))
    write_entry(path, pickle.dumps(tuple(binary)))
    return binary


def compile_kernel(kernel: Kernel, kinds: Hashable, capability: Capability) -> Any:
    """Port a kernel's callees to the GPU, and compile it to numba-cuda's code library."""
    function, signature = _porter.copy(kernel.function), tuple(_numba_type(kinds))
    return compile_without_fma(function, signature, capability, kernel.threads)


def _numba_type(kind: Any) -> Any:
    if not isinstance(kind, tuple):
        return _SCALARS[kind]
    if kind[0] is DeviceArray:
        _, dtype, dimensions, is_contiguous = kind
        return types.Array(from_dtype(_aligned(dtype)), dimensions, "C" if is_contiguous else "A")
    return types.BaseTuple.from_types([_numba_type(item) for item in kind[1:]], kind[0])


def _aligned(dtype: Any) -> Any:
    """Mark a record dtype as aligned if it is. Otherwise its fields are read byte by byte."""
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
    folder = folder or platformdirs.user_cache_path("graftboost", appauthor=False)
    return folder / "cuda" / f"{kernel.function.__name__}-{digest}.kernel"


@functools.cache
def _toolchain() -> tuple[object, ...]:
    versions = [metadata.version(name) for name in ("numba-cuda", "cuda-bindings", "numba")]
    modules = (f"graftboost.core.cuda.{name}" for name in ("compat", "compiling", "porting"))
    return versions, sys.version_info[:2], fingerprint_modules(*modules).hex()
