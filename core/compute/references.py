"""Passing named tuples of arrays, and kernels, to compiled code by reference, as single pointers.

numba unboxes every array at each call from Python, and passes each as seven or more values from one
subroutine to the next. For the tree grower's state that is hundreds of values, which are slow to
compile and slow to run. This is an extension type, made with numba's low-level extension API, and
works with or without `numba_patches`.
"""

import hashlib
import itertools
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import intrinsic

Fields = TypeVar("Fields", bound=tuple[Any, ...])

FAILED = -1

# The struct in which numba holds an array. The first two fields serve reference counting.
_ARRAY_FIELDS = ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")

_types: dict[tuple[Any, ...], "_Reference"] = {}


class Pinned(Generic[Fields]):
    """Holds a named tuple of arrays, or of more such tuples. A kernel sees the tuple's fields.

    The arrays' structs are laid out once, at `address`. (This is not CUDA's pinned memory.)
    """

    def __init__(self, value: Fields) -> None:
        self.value, self._kind = value, _kind_of(value)
        if self._kind not in _types:  # `typeof` takes longer than growing a small tree.
            _types[self._kind] = _Reference(numba.typeof(value))
        self._numba_type_ = _types[self._kind]  # A dispatcher reads this before `typeof_impl`.
        fields = [_words_of(field) for field in value]
        self._starts = [0, *itertools.accumulate(map(len, fields))]
        self._words = np.array([word for field in fields for word in field], np.intp)
        self.address = self._words.ctypes.data

    def replace(self, name: str, array: Array) -> None:
        """Put another array in a field. No kernel may be running on the tuple meanwhile."""
        fields: Any = self.value
        place = fields._fields.index(name)
        if array is fields[place]:
            return
        self.value = fields._make((*fields[:place], array, *fields[place + 1 :]))
        if _kind_of(array) == self._kind[1 + place]:
            self._words[self._starts[place] : self._starts[place + 1]] = _words_of(array)
        else:
            Pinned.__init__(self, self.value)


def _kind_of(value: Any) -> tuple[Any, ...]:
    """Return a hashable key that determines the value's numba type."""
    if isinstance(value, tuple):
        return (type(value), *map(_kind_of, value))
    flags = value.flags
    return value.dtype, value.ndim, flags.c_contiguous or -flags.f_contiguous, flags.writeable


def _words_of(value: Any) -> list[int]:
    """Lay each array out as `_ARRAY_FIELDS`. With a null `meminfo`, numba counts no references."""
    if isinstance(value, tuple):
        return [word for field in value for word in _words_of(field)]
    return [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]


class _Reference(types.Type):  # type: ignore[misc]
    """The numba type of a pointer to the named tuple `target`. Nested tuples are references too."""

    def __init__(self, target: Any) -> None:
        self.target = target
        # Short, since it becomes part of the name of each function that takes it.
        digest = hashlib.sha256(str(target).encode()).hexdigest()[:16]
        super().__init__(f"{target.instance_class.__name__}_{digest}")

    def field_type(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


typeof_impl.register(Pinned, lambda pinned, _: pinned._numba_type_)


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        array = manager.lookup(types.float64[::1])
        if [*map(array.get_field_position, _ARRAY_FIELDS)] != [*range(array.field_count)]:
            raise ImportError(f"graftboost cannot read the arrays of numba {numba.__version__}.")
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@unbox(_Reference)  # type: ignore[untyped-decorator]
def _from_python(kind: _Reference, pinned: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(pinned, "address")
    pointer = call.pyapi.long_as_voidptr(address)
    call.pyapi.decref(address)
    return NativeValue(call.builder.bitcast(pointer, call.context.get_value_type(kind)))


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.field_type(name) if name in kind.target.fields else None


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name))
    if isinstance(kind.target[kind.target.fields.index(name)], types.BaseNamedTuple):
        return address
    field = builder.load(address)
    # Tell LLVM that the field is constant, or a loop would reload it after each store to an array.
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


def kernel_address(function: Any, arguments: tuple[Any, ...]) -> int:
    """Compile a kernel that returns an int64 for those numba types, and return its address.

    A caller that goes through `call_at` need not be compiled again for each kernel that it calls.
    """
    function.compile(arguments)
    compiled = function.overloads[arguments]
    assert compiled.signature.return_type == types.int64
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(_: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at a `kernel_address`, with a Pinned as its address; FAILED if it raises."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, list(arguments)
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        given = [builder.extract_value(values[1], place) for place in range(len(kinds))]
        status, result = convention.call_function(
            builder, builder.inttoptr(values[0], pointer), types.int64, kinds, given
        )
        return builder.select(status.is_error, result.type(FAILED), result)

    return types.int64(types.int64, arguments), generate
