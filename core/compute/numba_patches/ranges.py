"""Shorter LLVM IR for loops over a `range`: numba's logic, without its copies to the stack."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils


def range_emitter(operation: Any, call: Any) -> Callable[..., Any] | None:
    """Return the IR emitter for making, starting or advancing an int64 range; None otherwise."""
    if operation is range and call.return_type == types.range_state64_type:
        return _make
    if operation == "getiter" and call.args[0] == types.range_state64_type:
        return _start
    if operation == "iternext" and call.args[0] == types.range_iter64_type:
        return _advance
    return None


def struct_of(context: Any, call: Any, builder: Any, **fields: Any) -> Any:
    """Build a struct of the call's return type from those fields. Any other field is zero."""
    model = context.data_model_manager[call.return_type]
    value = model.get_value_type()(None)
    for name, field in fields.items():
        value = model.set(builder, value, field, name)
    return value


def _fields(context: Any, call: Any, builder: Any, value: Any, *names: str) -> list[Any]:
    model = context.data_model_manager[call.args[0]]
    return [model.get(builder, value, name) for name in names]


def _make(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    number = arguments[0].type
    start, stop, *steps = (number(0), *arguments) if len(arguments) == 1 else arguments
    step = steps[0] if steps else number(1)
    return struct_of(context, call, builder, start=start, stop=stop, step=step)


def _start(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    start, stop, step = _fields(context, call, builder, arguments[0], "start", "stop", "step")
    zero, one = step.type(0), step.type(1)
    count = builder.sub(stop, start)
    if step != one:
        with cgutils.if_unlikely(builder, builder.icmp_signed("==", step, zero)):
            context.call_conv.return_user_exc(builder, ValueError, ("A range's step is 0.",))
        sign = builder.select(builder.icmp_signed(">", step, zero), one, step.type(-1))
        count = builder.sdiv(builder.add(count, builder.sub(step, sign)), step)
    place, left = (cgutils.alloca_once_value(builder, value) for value in (start, count))
    return struct_of(context, call, builder, iter=place, stop=stop, step=step, count=left)


def _advance(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    place, step, left = _fields(context, call, builder, arguments[0], "iter", "step", "count")
    value, count = builder.load(place), builder.load(left)
    goes_on = builder.icmp_signed(">", count, count.type(0))
    with builder.if_then(goes_on):
        builder.store(builder.sub(count, count.type(1), flags=["nsw"]), left)
        builder.store(builder.add(value, step), place)
    return struct_of(context, call, builder, first=value, second=goes_on)
