"""Shorter LLVM IR for array indexing, which is most of what there is to compile in a kernel.

At each use of an array numba copies all its fields to the stack, and leaves LLVM to undo that. Here
the fields are read in place. Slices with a step are left to numba.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.np import arrayobj

from graftboost.core.compute.numba_patches.ranges import struct_of


def index_emitter(operation: Any, call: Any) -> Callable[..., Any] | None:
    """Return the IR emitter for `slice`, or an array's `len`, get or set; None for other calls."""
    if operation is slice and call.return_type == types.slice2_type and len(call.args) == 2:
        return _make_slice
    if not call.args or type(call.args[0]) is not types.Array or call.args[0].ndim == 0:
        return None
    if operation is len:
        return _length
    if operation is not operator.getitem and operation is not operator.setitem:
        return None
    array, index = call.args[:2]
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    if not all(isinstance(kind, types.Integer) or kind == types.slice2_type for kind in indices):
        return None
    if operation is operator.getitem:
        return _get_item
    is_one_item = sum(isinstance(kind, types.Integer) for kind in indices) == array.ndim
    return _set_item if is_one_item else None


def _make_slice(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    number = context.get_value_type(types.intp)
    start, stop = (
        number(default) if kind is types.none else value
        for kind, value, default in zip(call.args, arguments, (0, sys.maxsize), strict=True)
    )
    return struct_of(context, call, builder, start=start, stop=stop, step=number(1))


def _length(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    model = context.data_model_manager[call.args[0]]
    return builder.extract_value(arguments[0], [model.get_field_position("shape"), 0])


def _locate(context: Any, call: Any, builder: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """Return the address of what is indexed, its shape and its strides."""
    (array, index), model = call.args[:2], context.data_model_manager[call.args[0]]
    data = model.get(builder, arguments[0], "data")
    shape, strides = (
        cgutils.unpack_tuple(builder, model.get(builder, arguments[0], name), array.ndim)
        for name in ("shape", "strides")
    )
    kinds, indices = [index], [arguments[1]]
    if isinstance(index, types.BaseTuple):
        kinds, indices = list(index), cgutils.unpack_tuple(builder, arguments[1], len(index))
    places, lengths = [shape[0].type(0)] * array.ndim, dict(enumerate(shape))
    for axis, (kind, value) in enumerate(zip(kinds, indices, strict=True)):
        if isinstance(kind, types.SliceType):
            places[axis], lengths[axis] = _start_and_length(builder, value, shape[axis])
            continue
        place = context.cast(builder, value, kind, types.intp if kind.signed else types.uintp)
        places[axis] = _wrap_negative(builder, place, shape[axis]) if kind.signed else place
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, places[axis], shape[axis], axis)
        del lengths[axis]
    address = cgutils.get_item_pointer2(
        context, builder, data, shape, strides, array.layout, places
    )
    return address, list(lengths.values()), [strides[axis] for axis in lengths]


def _wrap_negative(builder: Any, place: Any, length: Any) -> Any:
    is_negative = builder.icmp_signed("<", place, place.type(0))
    return builder.select(is_negative, builder.add(place, length), place)


def _start_and_length(builder: Any, bounds: Any, length: Any) -> tuple[Any, Any]:
    """Clip a slice to an axis of that length, as Python does."""

    def clipped(field: int, least: Any) -> Any:
        end = _wrap_negative(builder, builder.extract_value(bounds, field), length)
        end = builder.select(builder.icmp_signed("<", end, least), least, end)
        return builder.select(builder.icmp_signed(">", end, length), length, end)

    start = clipped(0, length.type(0))
    return start, builder.sub(clipped(1, start), start, flags=["nsw", "nuw"])


def _get_item(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    address, shape, strides = _locate(context, call, builder, arguments)
    if not shape:
        return arrayobj.load_item(context, builder, call.args[0], address)
    count = shape[0]
    for length in shape[1:]:
        count = builder.mul(count, length)
    # The view's `meminfo` and `parent` stay null, since reference counting is off.
    return struct_of(
        context,
        call,
        builder,
        nitems=count,
        itemsize=count.type(arrayobj.get_itemsize(context, call.return_type)),
        data=address,
        shape=cgutils.pack_array(builder, shape),
        strides=cgutils.pack_array(builder, strides),
    )


def _set_item(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    array, address = call.args[0], _locate(context, call, builder, arguments)[0]
    value = context.cast(builder, arguments[2], call.args[2], array.dtype)
    arrayobj.store_item(context, builder, array, value, address)
    return context.get_dummy_value()
