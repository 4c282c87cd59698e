"""Copies of numba's typing and target contexts that memoise their results and emit shorter IR.

They are copies so that other libraries' compilations are not affected.
"""

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types

from graftboost.core.compute.numba_patches.indexing import index_emitter
from graftboost.core.compute.numba_patches.ranges import range_emitter
from graftboost.core.compute.numba_patches.scalars import scalar_emitter, scalar_signature

_resolved: dict[Any, Any] = {}
_sizes: dict[str, int] = {}


def _memoised(find: Callable[[], Any], function: Any, arguments: Any, keywords: Any) -> Any:
    # A constant index arrives as a value, not a type, and a slice has no hash before Python 3.12.
    if keywords or not all(isinstance(argument, types.Type) for argument in arguments):
        return find()
    key = (function, *arguments)
    if _resolved.get(key) is None:
        _resolved[key] = find()
    return _resolved[key]


def quick_typing(context: Any) -> Any:
    """Return a typing context that resolves each function and argument types only once."""
    own, find = copy.copy(context), type(context).resolve_function_type

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        operation = getattr(function, "typing_key", None)
        if not keywords and (known := scalar_signature(context, operation, arguments)):
            return known
        call = (function, arguments, keywords)
        return _memoised(lambda: find(context, *call), *call)

    own.resolve_function_type = resolve
    return own


class _Operator(types.Function):  # type: ignore[misc]
    """An operator's type, memoised too: lowering resolves operators without the typing context."""

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        find = functools.partial(super().get_call_type, context, arguments, keywords)
        return _memoised(find, self, arguments, keywords)


@functools.cache
def _operator_like(kind: Any) -> _Operator:
    own = _Operator(kind.templates)
    own._impl_keys = kind._impl_keys  # The implementation chosen for each signature
    return own


def quick_target(context: Any) -> Any:
    """Return a target context, for compiling one function, that uses our emitters of LLVM IR."""
    own, usual, typing = context.subtarget(), type(context), context.typing_context

    def resolve_value_type(value: Any) -> Any:
        kind = typing.resolve_value_type(value)
        is_operator = getattr(value, "__module__", None) == operator.add.__module__
        return _operator_like(kind) if is_operator else kind

    def get_function(function: Any, call: Any, *more: Any, **options: Any) -> Any:
        operation = getattr(function, "typing_key", function)
        emitters = (index_emitter, range_emitter, scalar_emitter)
        emit = next(filter(None, (emitter(operation, call) for emitter in emitters)), None)
        if emit is None:
            return usual.get_function(own, function, call, *more, **options)
        return lambda builder, values, location=None: emit(own, call, builder, values)

    def get_abi_sizeof(kind: Any) -> int:
        if str(kind) not in _sizes:  # numba parses a whole LLVM module for each answer.
            _sizes[str(kind)] = usual.get_abi_sizeof(own, kind)
        return _sizes[str(kind)]

    own.typing_context = copy.copy(typing)
    own.typing_context.resolve_value_type = resolve_value_type
    own.get_function, own.get_abi_sizeof = get_function, get_abi_sizeof
    own.pair_first = lambda builder, pair, kind: builder.extract_value(pair, 0)
    own.pair_second = lambda builder, pair, kind: builder.extract_value(pair, 1)
    return own
