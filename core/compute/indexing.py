"""Shorter code for indexing arrays, which is most of what there is to compile in a kernel.

At each use of an array numba copies all its fields to the stack, and leaves LLVM to undo that. Here
they are read where they are. Addresses, and bounds checks, are still worked out by numba.
"""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core import cgutils
from numba.np import arrayobj

from graftboost.core.compute.ranges import range_emitter


def with_short_indexing(context: Any) -> Any:
    """Return a copy of a target context. Code that others compile is not affected."""
    own, find_usual = context.subtarget(), type(context).get_function

    def get_function(function: Any, call: Any, *more: Any, **options: Any) -> Any:
        operation = getattr(function, "typing_key", function)
        emit = _emitter(operation, call) or range_emitter(operation, call)
        if emit is None:
            return find_usual(own, function, call, *more, **options)
        return lambda builder, arguments, location=None: emit(own, call, builder, arguments)

    own.get_function = get_function
    own.pair_first = lambda builder, pair, kind: builder.extract_value(pair, 0)
    own.pair_second = lambda builder, pair, kind: builder.extract_value(pair, 1)
    return own


def _emitter(operation: Any, call: Any) -> Callable[..., Any] | None:
    if not call.args or type(call.args[0]) is not types.Array or call.args[0].ndim == 0:
        return None
    if operation is len:
        return _length
    if operation is not operator.getitem and operation is not operator.setitem:
        return None
    array, index = call.args[:2]
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    if not all(isinstance(kind, types.Integer | types.SliceType) for kind in indices):
        return None
    if operation is operator.getitem:
        return _get_item
    is_one_item = sum(isinstance(kind, types.Integer) for kind in indices) == array.ndim
    return _set_item if is_one_item else None


def _length(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    model = context.data_model_manager[call.args[0]]
    return builder.extract_value(arguments[0], [model.get_field_position("shape"), 0])


def _locate(context: Any, call: Any, builder: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """Return the address of what is indexed, its shape and its strides."""
    (array, index), model = call.args[:2], context.data_model_manager[call.args[0]]
    fields = {name: model.get(builder, arguments[0], name) for name in ("data", "shape", "strides")}
    kinds, indices = [index], [arguments[1]]
    if isinstance(index, types.BaseTuple):
        kinds, indices = list(index), cgutils.unpack_tuple(builder, arguments[1], len(index))
    kinds, indices = arrayobj.normalize_indices(context, builder, kinds, indices)
    found: tuple[Any, Any, Any] = arrayobj.basic_indexing(
        context,
        builder,
        array,
        SimpleNamespace(**fields),
        kinds,
        indices,
        context.enable_boundscheck,
    )
    return found


def _get_item(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    address, shape, strides = _locate(context, call, builder, arguments)
    if not shape:
        return arrayobj.load_item(context, builder, call.args[0], address)
    count = shape[0]
    for length in shape[1:]:
        count = builder.mul(count, length)
    fields = {
        "nitems": count,
        "itemsize": count.type(arrayobj.get_itemsize(context, call.return_type)),
        "data": address,
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model = context.data_model_manager[call.return_type]
    view = model.get_value_type()(None)  # It has no owner, since references are not counted.
    for name, value in fields.items():
        view = model.set(builder, view, value, name)
    return view


def _set_item(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    array, address = call.args[0], _locate(context, call, builder, arguments)[0]
    value = context.cast(builder, arguments[2], call.args[2], array.dtype)
    arrayobj.store_item(context, builder, array, value, address)
    return context.get_dummy_value()
