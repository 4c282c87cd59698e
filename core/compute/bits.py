"""Intrinsics for bitsets: counting bits, finding the lowest, and testing 32 bytes at once."""

from typing import Any

from llvmlite import ir
from numba import types

from graftboost.core.compute.intrinsics import call_llvm, has_avx2, intrinsic

WORD_BITS = 64

_BYTES = ir.VectorType(ir.IntType(8), 32)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if there is none."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(False))

    return types.int64(types.int64), generate


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, _INT32), _INT64)


@intrinsic
def nonzero_bits(_: Any, vector: Any) -> Any:
    """Return a mask whose bit `i` says whether byte `i` of a SIMD vector is nonzero."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return _as_bits(builder, builder.icmp_unsigned("!=", arguments[0], _BYTES(None)))

    return types.int64(vector), generate


@intrinsic
def members_of(_: Any, members: Any, vector: Any) -> Any:
    """Return a mask whose bit `i` says whether byte `i` of `vector` is in the bitset `members`.

    Both are 256-bit SIMD vectors. It traps without AVX2. AVX2's byte shuffle looks up a table of
    only 16 bytes, so each half of the bitset is looked up in turn.
    """

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        if not has_avx2(context):
            call_llvm(builder, "llvm.trap", ir.VoidType())
            return _INT64(0)
        table, values = builder.bitcast(arguments[0], _BYTES), arguments[1]

        def look_up(choices: Any, places: Any) -> Any:
            return call_llvm(builder, "llvm.x86.avx2.pshuf.b", _BYTES, choices, places)

        def half(first: int) -> Any:
            order = ir.VectorType(_INT32, 32)([first + place % 16 for place in range(32)])
            return builder.shuffle_vector(table, table, order)

        places = builder.lshr(values, _BYTES(3))
        is_upper = builder.icmp_signed("<", values, _BYTES(None))
        held = builder.select(is_upper, look_up(half(16), places), look_up(half(0), places))
        powers = _BYTES([1 << place % 8 for place in range(32)])
        wanted = look_up(powers, builder.and_(values, _BYTES(7)))
        return _as_bits(builder, builder.icmp_unsigned("==", builder.and_(held, wanted), wanted))

    return types.int64(members, vector), generate


@intrinsic
def add_where_set(_: Any, vector: Any, bits: Any, value: Any) -> Any:
    """Add `value` to the lanes whose bits are set. This avoids masked stores, slow on AMD."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        kind, lowest = arguments[0].type, builder.trunc(arguments[1], ir.IntType(vector.count))
        flags = builder.bitcast(lowest, ir.VectorType(ir.IntType(1), vector.count))
        first = builder.insert_element(kind(None), arguments[2], _INT32(0))
        values = builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))
        return builder.add(arguments[0], builder.select(flags, values, kind(None)))

    return vector(vector, types.int64, vector.item), generate
