"""Handing named tuples of arrays to compiled code as a single pointer.

numba unpacks every array at each call from Python, and passes each as seven or more values from one
subroutine to the next. For an engine's state that is hundreds of values, which are slow to compile
and slow to run.
"""

import hashlib
import itertools
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox

from graftboost.core.base.arrays import Array

Fields = TypeVar("Fields", bound=tuple[Any, ...])

_types: dict[tuple[Any, ...], "_Reference"] = {}


class Pinned(Generic[Fields]):
    """A named tuple of arrays and of further such tuples. A kernel sees it as the tuple itself."""

    def __init__(self, value: Fields) -> None:
        self.value, self._kind = value, _kind_of(value)
        if self._kind not in _types:  # Asking numba takes longer than growing a small tree.
            _types[self._kind] = _Reference(numba.typeof(value))
        self._numba_type_ = _types[self._kind]
        fields = [_words_of(field) for field in value]
        self._starts = [0, *itertools.accumulate(map(len, fields))]
        self._words = np.array([word for field in fields for word in field], np.intp)
        self.address = self._words.ctypes.data

    def replace(self, name: str, array: Array) -> None:
        """Put another array in a field, while no kernel is reading it."""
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
    """All that a value's type in numba depends on."""
    if isinstance(value, tuple):
        return (type(value), *map(_kind_of, value))
    flags = value.flags
    return value.dtype, value.ndim, flags.c_contiguous or -flags.f_contiguous, flags.writeable


def _words_of(value: Any) -> list[int]:
    """Lay arrays out as numba does. The first two words serve reference counting, which is off."""
    if isinstance(value, tuple):
        return [word for field in value for word in _words_of(field)]
    return [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]


class _Reference(types.Type):  # type: ignore[misc]
    """It has the fields of its `target`, and those that are named tuples are references too."""

    def __init__(self, target: Any) -> None:
        self.target = target
        # Short, since it becomes part of the name of each function that takes it.
        digest = hashlib.sha256(str(target).encode()).hexdigest()[:16]
        super().__init__(f"{target.instance_class.__name__}_{digest}")

    def field_type(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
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
    # So that a loop need not read the field again after each write to an array.
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field
