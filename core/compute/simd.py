"""Explicit 256-bit SIMD vectors, for loops that LLVM does not vectorise by itself.

They take the usual operators, with a vector or a scalar on either side. Each lane is rounded just
as a scalar would be. On a machine with narrower registers, LLVM uses several for one vector.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from graftboost.core.compute.intrinsics import (
    address_of,
    call_llvm,
    has_avx2,
    intrinsic,
    reinterpret,
)
from graftboost.core.compute.jit import inlined

_BITS = 256
_INT32 = ir.IntType(32)
# LLVM's names for each operator, on floats and on integers. Right shifts are logical.
_ARITHMETIC = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", None),
    operator.and_: (None, "and_"),
    operator.xor: (None, "xor"),
    operator.rshift: (None, "lshr"),
}


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any, count: int | None = None) -> None:
        self.item, self.count = item, count or _BITS // item.bitwidth
        super().__init__(f"Vector_{self.count}_{item}")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        item = manager.lookup(kind.item).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.count))


_PAIR = _Vector(types.int64, 2)
_BYTES = _Vector(types.int8, 256)  # Several registers, whose operations overlap


@functools.cache
def register_bytes() -> int:
    """Return the size of this processor's widest SIMD registers for bytes."""
    features = binding.get_host_cpu_features()
    return 64 if features.get("avx512bw") else 32 if features.get("avx2") else 16


def _joined(builder: Any, items: list[Any]) -> Any:
    vector = ir.VectorType(items[0].type, len(items))(ir.Undefined)
    for place, item in enumerate(items):
        vector = builder.insert_element(vector, item, _INT32(place))
    return vector


def _define(operation: Any, emit: Callable[..., Any], gives_flags: bool = False) -> None:
    """Define an operator on vectors, as `emit(builder, are_floats, left, right)`."""

    @infer_global(operation)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            kind = next((kind for kind in given if isinstance(kind, _Vector)), None)
            if kind is None:
                return None
            result = _Vector(types.boolean, kind.count) if gives_flags else kind
            return signature(result, *(kind if own == kind else kind.item for own in given))

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        kind = next(kind for kind in call.args if isinstance(kind, _Vector))
        operands = [
            value if own == kind else _joined(builder, [value] * kind.count)
            for own, value in zip(call.args, arguments, strict=True)
        ]
        return emit(builder, isinstance(kind.item, types.Float), *operands)

    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *kinds)(generate)


def _instruction(names: tuple[str | None, ...]) -> Callable[..., Any]:
    return lambda builder, are_floats, *pair: getattr(builder, str(names[not are_floats]))(*pair)


for _operation, _names in _ARITHMETIC.items():
    _define(_operation, _instruction(_names))
_define(operator.ge, lambda builder, _, *pair: builder.fcmp_ordered(">=", *pair), gives_flags=True)
_define(operator.gt, lambda builder, _, *pair: builder.icmp_signed(">", *pair), gives_flags=True)


def _vector_of(array: Any) -> _Vector:
    """Return the vector type for an array's items. A record's fields must all have one type."""
    item = array.dtype
    return _Vector(item.members[0][1] if isinstance(item, types.Record) else item)


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, value: Any, index: Any) -> Any:
    """Emit the address of a vector of that kind. Under bounds checks, its end is checked too."""
    item_bytes = context.get_abi_sizeof(context.get_data_type(array.dtype))
    items = kind.count * kind.item.bitwidth // 8 // item_bytes
    address_of(context, builder, array, value, builder.add(index, index.type(items - 1)))
    address = address_of(context, builder, array, value, index)
    return builder.bitcast(address, context.get_value_type(kind).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load the 32 bytes that begin at `array[index]`, as a vector."""
    return _loader(_vector_of(array), array)


@intrinsic
def load_bytes(_: Any, array: Any, index: Any) -> Any:
    """Load the 256 int8 items that begin at `array[index]`, as a vector."""
    return _loader(_BYTES, array)


def _loader(kind: _Vector, array: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.load(_vector_at(context, builder, kind, array, *arguments), align=1)

    return kind(array, types.uint64), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store a vector in the items that begin at `array[index]`."""
    kind = _BYTES if vector == _BYTES else _vector_of(array)

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        address = _vector_at(context, builder, kind, array, *arguments[:2])
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.uint64, kind), generate


@intrinsic
def zero_bytes(_: Any) -> Any:
    """Return a vector of 256 int8 lanes, all zero."""
    return _BYTES(), lambda context, *_: context.get_value_type(_BYTES)(None)


@intrinsic
def raise_where(_: Any, flags: Any, vector: Any, least: Any) -> Any:
    """Raise the flagged lanes to at least a scalar, comparing them as unsigned integers."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        chosen, own, scalar = arguments
        floor = _joined(builder, [scalar] * vector.count)
        if "+avx512bw" not in context.codegen().magic_tuple()[2]:
            # Without mask registers, a blend is slower than this.
            floor = builder.and_(floor, builder.sext(chosen, own.type))
            return builder.select(builder.icmp_unsigned("<", own, floor), floor, own)
        raised = builder.select(builder.icmp_unsigned("<", own, floor), floor, own)
        return builder.select(chosen, raised, own)

    return vector(flags, vector, vector.item), generate


def _pair_at(context: Any, builder: Any, array: Any, value: Any, index: Any) -> Any:
    address = address_of(context, builder, array, value, index)
    return builder.bitcast(address, context.get_value_type(_PAIR).as_pointer())


@intrinsic
def load_pair(_: Any, array: Any, index: Any) -> Any:
    """Load `array[index]`, a record of two int64 such as a gradient pair, as a two-lane vector."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.load(_pair_at(context, builder, array, *arguments), align=8)

    return _PAIR(array, types.uint64), generate


@intrinsic
def store_pair(_: Any, array: Any, index: Any, pair: Any) -> Any:
    """Do `array[index] = pair`, for a vector from `load_pair`."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pair_at(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.uint64, _PAIR), generate


@intrinsic
def add_pair(_: Any, array: Any, index: Any, pair: Any) -> Any:
    """Do `array[index] += pair`, for a vector from `load_pair`."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        target = _pair_at(context, builder, array, *arguments[:2])
        builder.store(builder.add(builder.load(target, align=8), arguments[2]), target, align=8)

    return types.void(array, types.uint64, _PAIR), generate


@intrinsic
def vector_of(_: Any, items: Any) -> Any:
    """Make a vector with a lane for each item of a tuple."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return _joined(builder, [builder.extract_value(*arguments, at) for at in range(len(items))])

    return _Vector(items.dtype, len(items))(items), generate


@intrinsic
def item_of(_: Any, vector: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return vector.item(vector, types.int64), generate


@intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """Deinterleave two vectors: return their even lanes and their odd lanes, ordered alike."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        # This order moves no lane between the 128-bit halves, which is the cheapest shuffle.
        half = first.count // 2
        starts = (0, first.count, half, first.count + half)
        evens = [start + at for start in starts for at in range(0, half, 2)]
        orders = [ir.VectorType(_INT32, first.count)([at + odd for at in evens]) for odd in (0, 1)]
        halves = [builder.shuffle_vector(*arguments, order) for order in orders]
        return context.make_tuple(builder, call.return_type, halves)

    return types.UniTuple(first, 2)(first, second), generate


@intrinsic
def permute(_: Any, vector: Any, places: Any) -> Any:
    """Return `vector[places]`, of 32-bit integers; see `permutes_quickly`."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        if has_avx2(context):
            return call_llvm(builder, "llvm.x86.avx2.permd", arguments[0].type, *arguments)
        order = [builder.extract_element(arguments[1], _INT32(at)) for at in range(vector.count)]
        return _joined(builder, [builder.extract_element(arguments[0], at) for at in order])

    return vector(vector, places), generate


@intrinsic
def permutes_quickly(_: Any) -> Any:
    """Whether `permute` is one instruction, as with AVX2. This is a compile-time constant."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return ir.IntType(1)(has_avx2(context))

    return types.boolean(), generate


@intrinsic
def zero_unless(_: Any, flags: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.select(*arguments, arguments[1].type(None))

    return vector(flags, vector), generate


@intrinsic
def choose(_: Any, flags: Any, if_clear: Any, if_set: Any) -> Any:
    """Select, lane by lane, between two vectors or between two scalars of one type."""
    are_vectors = isinstance(if_set, _Vector)

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        sides = [
            it if are_vectors else _joined(builder, [it] * flags.count) for it in arguments[1:]
        ]
        return builder.select(arguments[0], sides[1], sides[0])

    result = if_set if are_vectors else _Vector(if_set, flags.count)
    return result(flags, if_clear, if_set), generate


@intrinsic
def higher(_: Any, best: Any, offered: Any) -> Any:
    """Return the lane-wise maximum of floats. Where `offered` is NaN, `best` is kept."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *reversed(arguments))

    return best(best, offered), generate


@intrinsic
def highest(_: Any, vector: Any) -> Any:
    """Return the highest of some float lanes, none of which is NaN."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        best, distance = arguments[0], vector.count
        while distance := distance // 2:
            places = [place ^ distance for place in range(vector.count)]
            other = builder.shuffle_vector(best, best, ir.VectorType(_INT32, vector.count)(places))
            best = builder.select(builder.fcmp_ordered("<", best, other), other, best)
        return builder.extract_element(best, _INT32(0))

    return vector.item(vector), generate


@intrinsic
def count(_: Any, flags: Any) -> Any:
    """Return how many flags are set."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(flags.count))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(flags), generate


@intrinsic
def count_lower_bytes(_: Any, counts: Any, words: Any, word: Any) -> Any:
    """Add 1 to each byte of `counts` where `word`, broadcast, has a lower byte than `words`."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), _BITS // 8)
        given = (*arguments[:2], _joined(builder, [arguments[2]] * words.count))
        so_far, own, other = (builder.bitcast(value, kind) for value in given)
        is_lower = builder.zext(builder.icmp_unsigned("<", other, own), kind)
        return builder.bitcast(builder.add(so_far, is_lower), arguments[0].type)

    return words(words, words, words.item), generate


@intrinsic
def floats_of_bits(_: Any, bits: Any) -> Any:
    return reinterpret(bits, _Vector(types.float64))


@intrinsic
def words_of_bits(_: Any, vector: Any) -> Any:
    """Reinterpret a vector as four int64 lanes."""
    return reinterpret(vector, _Vector(types.int64))


@intrinsic
def halves_of_words(_: Any, words: Any) -> Any:
    """Reinterpret four int64 lanes as eight int32 lanes, each lower half before its upper one."""
    return reinterpret(words, _Vector(types.int32))


@intrinsic
def widen(_: Any, integers: Any) -> Any:
    """Convert eight int32 lanes to two vectors of int64."""
    kind = _Vector(types.int64)

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        orders = [ir.VectorType(_INT32, 4)(list(range(first, first + 4))) for first in (0, 4)]
        parts = [builder.shuffle_vector(arguments[0], arguments[0], order) for order in orders]
        wide = [builder.sext(part, context.get_value_type(kind)) for part in parts]
        return context.make_tuple(builder, call.return_type, wide)

    return types.UniTuple(kind, 2)(integers), generate


@intrinsic
def to_float32(_: Any, integers: Any) -> Any:
    """Convert int32 lanes to float32."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(call.return_type))

    return _Vector(types.float32)(integers), generate


@intrinsic
def multiply_add(_: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """Return `vector * factor + addend` of float32 lanes. Its last bit depends on the machine."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        factors = _joined(builder, [arguments[1]] * vector.count)
        given = (arguments[0], factors, arguments[2])
        return call_llvm(builder, f"llvm.fmuladd.v{vector.count}f32", factors.type, *given)

    return vector(vector, vector.item, vector), generate


@inlined
def to_floats(integers: Any) -> Any:
    """Convert int64 lanes to float64, correctly rounded.

    AVX2 has no instruction for it, so each 32-bit half is put in the mantissa of a float, whose
    known offset is then subtracted.
    """
    high = floats_of_bits((integers >> 32) ^ ((1023 + 84) << 52 | 1 << 31))
    low = floats_of_bits((integers & 0xFFFFFFFF) ^ ((1023 + 52) << 52))
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low
