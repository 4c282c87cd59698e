"""LLVM operations that numba does not offer: prefetching, bit casts, atomics and spin waits."""

import platform
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic as numba_intrinsic

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic

_INT32 = ir.IntType(32)


def address_of(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, may_overrun: bool = False
) -> Any:
    """Emit the address of an element of a contiguous array, by its flat index."""
    fields = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK and not may_overrun:
        cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [index])


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def has_avx2(context: Any) -> bool:
    return "+avx2" in context.codegen().magic_tuple()[2].split(",")


def _emit_prefetch(builder: Any, pointer: Any, cache_level: int = 1) -> None:
    for_reading, locality, is_data = _INT32(0), _INT32(4 - cache_level), _INT32(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, locality, is_data)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the L1 cache. The index may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, array, arguments[0], arguments[1], may_overrun=True)
        _emit_prefetch(builder, builder.bitcast(address, cgutils.voidptr_t))

    return types.void(array, types.uint64), generate


@intrinsic
def prefetch_address(_: Any, address: Any) -> Any:
    """Prefetch into the L2 cache, for data needed much later. The address need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _emit_prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t), cache_level=2)

    return types.void(types.uint64), generate


@intrinsic
def clear(_: Any, array: Any) -> Any:
    """Zero a contiguous array with `memset`, which unlike a loop need not read the memory first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        fields = context.make_array(array)(context, builder, arguments[0])
        cgutils.memset(builder, fields.data, builder.mul(fields.nitems, fields.itemsize), 0)

    return (types.void(array), generate) if array.is_contig else None


def reinterpret(source: Any, target: Any) -> Any:
    """Return the signature and the generator of an intrinsic that casts bits between two types."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(source), generate


@intrinsic
def bits_of_float64(_: Any, value: Any) -> Any:
    return reinterpret(types.float64, types.int64)


@intrinsic
def float64_of_bits(_: Any, bits: Any) -> Any:
    return reinterpret(types.int64, types.float64)


@intrinsic
def bits_of_float32(_: Any, value: Any) -> Any:
    return reinterpret(types.float32, types.int32)


@intrinsic
def float32_of_bits(_: Any, bits: Any) -> Any:
    return reinterpret(types.int32, types.float32)


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    """Read an int64 with acquire ordering, so that its writer's earlier writes are visible too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, array, *arguments), "acquire", 8)

    return types.int64(array, types.intp), generate


def _atomic_update(operation: str, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, array, *arguments[:2])
        return builder.atomic_rmw(operation, address, arguments[2], "acq_rel")

    return types.int64(array, types.intp, types.int64), generate


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an int64 and return its former value."""
    return _atomic_update("add", array)


@intrinsic
def atomic_swap(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Overwrite an int64 and return its former value."""
    return _atomic_update("xchg", array)


@intrinsic
def spin_hint(_: Any) -> Any:
    """Emit x86's `pause` in a spin wait, so that the core's other hyperthread runs faster."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), generate


@intrinsic
def yield_core(_: Any) -> Any:
    """Let the system run another thread on this core."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        call_llvm(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", _INT32)

    return types.void(), generate
