"""Inline IR for `min`, `max`, `int` and `in` on numbers, for which numba compiles functions."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.cpython.builtins import do_minmax


def _are_numbers(kinds: Any) -> bool:
    return all(isinstance(kind, types.Integer | types.Float) for kind in kinds)


def scalar_signature(context: Any, operation: Any, arguments: Any) -> Any:
    """Return the signature that numba would give such a call, or None for any other call."""
    if operation in (min, max) and len(arguments) > 1 and _are_numbers(arguments):
        kinds = [types.unliteral(kind) for kind in arguments]
        return context.unify_types(*kinds)(*kinds)
    if operation is int and len(arguments) == 1 and _are_numbers(arguments):
        kind = types.unliteral(arguments[0])
        return (kind if isinstance(kind, types.Integer) else types.intp)(kind)
    return None


def scalar_emitter(operation: Any, call: Any) -> Callable[..., Any] | None:
    """Return the IR emitter for such a call, or None for any other call."""
    if operation in (min, max) and len(call.args) > 1 and _are_numbers(call.args):
        return functools.partial(_extreme, operator.lt if operation is min else operator.gt)
    if operation is int and len(call.args) == 1 and _are_numbers(call.args):
        return _convert
    if operation is operator.contains and isinstance(call.args[0], types.UniTuple):
        kinds = {types.unliteral(call.args[0].dtype), types.unliteral(call.args[1])}
        return _contains if kinds == {types.int64} else None
    return None


def _extreme(beats: Any, context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    return do_minmax(context, builder, call.args, arguments, beats)


def _convert(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    return context.cast(builder, arguments[0], call.args[0], call.return_type)


def _contains(context: Any, call: Any, builder: Any, arguments: Any) -> Any:
    items = [builder.extract_value(arguments[0], place) for place in range(len(call.args[0]))]
    matches = [builder.icmp_signed("==", item, arguments[1]) for item in items]
    return functools.reduce(builder.or_, matches, context.get_constant(types.boolean, False))
