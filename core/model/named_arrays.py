"""A plugin's model, taken apart into arrays and plain values so that a file can hold it.

A file never names a module, and nothing is imported to read one: a model is rebuilt from the class
that its booster starts with, and the classes that this one leads to.
"""

import dataclasses
import sys
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.tree import Forest, LinearLeaves, Member, Tree
from graftboost.plugins.errors import describe

_COLLECTIONS = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}


@attrs.frozen(eq=False)
class NamedArrays:
    """A model of a plugin's own class, as a file holds it.

    `arrays` are named by their place in the model, as in "shapes/0". `outline` has all else, in
    values that JSON can hold.
    """

    outline: Any
    arrays: Mapping[str, Array]

    @classmethod
    def of(cls, model: Any) -> "NamedArrays":
        """Take `model` apart. Raise a ModelFileError unless it can be put together again."""
        if isinstance(model, cls):
            return model
        arrays: dict[str, Array] = {}
        try:
            parts = cls(_outline(model, "", arrays), arrays)
            parts.build(type(model))
        except (ModelFileError, RecursionError) as error:
            raise ModelFileError(f"The {type(model).__name__} cannot be saved. {error}") from None
        return parts

    def build(self, kind: type) -> Any:
        """Return the model, as an instance of the class `kind`."""
        classes = {known.__qualname__: known for known in _classes_of(kind)}
        try:
            model = self._built(self.outline, classes)
            range(getattr(model, "num_rounds", 0))  # Parts of the wrong types show here at least.
        except Exception as error:  # The plugin's own validators may raise anything.
            raise ModelFileError(
                f"Its parts do not make a {kind.__name__}: {describe(error)}"
            ) from error
        if not isinstance(model, kind):
            raise ModelFileError(f"It holds a {type(model).__name__}, not a {kind.__name__}.")
        return model

    def _built(self, outline: Any, classes: Mapping[str, type]) -> Any:
        match outline:
            case None | str() | int() | float():
                return outline
            case ["array", name]:
                return np.array(self.arrays[name])
            case ["scalar", name]:
                return self.arrays[name][()]
            case ["dict", pairs]:
                return {self._built(k, classes): self._built(v, classes) for k, v in pairs}
            case [collection, items]:
                return _COLLECTIONS[collection](self._built(item, classes) for item in items)
        _, name, fields = outline
        if name not in classes:
            raise TypeError(f"no field of it is annotated with the class {name}")
        values = {key: self._built(value, classes) for key, value in fields.items()}
        return _instance(classes[name], values)


def _outline(value: Any, place: str, arrays: dict[str, Array]) -> Any:
    """Describe a value for JSON, and add its arrays to `arrays`."""

    def inside(key: object, item: Any) -> Any:
        return _outline(item, f"{place}/{key}" if place else str(key), arrays)

    if isinstance(value, Forest):  # A reweighted one only stands for its tuple of rounds.
        value = attrs.evolve(value, rounds=tuple(value.rounds))
    kind: Any = type(value)
    if value is None or kind in (str, bool, int, float):
        return value
    if kind is np.ndarray or isinstance(value, np.generic):
        if value.dtype.kind in "OVT":
            raise ModelFileError(f"Its {place!r} is an array of {value.dtype}, not of numbers.")
        while place in arrays:  # A dict may have both 1 and "1" as keys.
            place += "'"
        arrays[place] = np.asarray(value)
        return ["array" if kind is np.ndarray else "scalar", place]
    if kind is dict:
        return ["dict", [[inside("key", key), inside(key, item)] for key, item in value.items()]]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, [inside(index, item) for index, item in enumerate(value)]]
    names = _field_names(kind)
    # The `__dict__` of a function, or of a subclass of dict or ndarray, is not all that it holds.
    if names is None and kind.__new__ is object.__new__ and not hasattr(kind, "__slots__"):
        names = getattr(value, "__dict__", None)
    if names is None:
        raise ModelFileError(
            f"Its {place or 'whole'!r} is a {kind.__name__}. A file holds arrays, numbers, "
            "strings, trees, and tuples, lists, dicts and attrs classes of those."
        )
    return ["class", kind.__qualname__, {key: inside(key, getattr(value, key)) for key in names}]


def _field_names(kind: type) -> list[str] | None:
    """Return the fields of an attrs class, a dataclass or a named tuple, and else None."""
    if attrs.has(kind):
        return [field.name for field in attrs.fields(kind)]
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def _instance(kind: Any, values: dict[str, Any]) -> Any:
    """Call the constructor of a class with fields, so that its checks and defaults apply."""
    later: dict[str, Any] = values
    if _field_names(kind) is None:
        instance: Any = object.__new__(kind)
    elif issubclass(kind, tuple):
        return kind(**values)
    else:
        fields: Any = attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind)
        aliases = {field.name: getattr(field, "alias", field.name) for field in fields}
        later = {f.name: values.pop(f.name) for f in fields if not f.init and f.name in values}
        instance = kind(**{aliases.get(key, key): value for key, value in values.items()})
    for key, value in later.items():
        object.__setattr__(instance, key, value)
    return instance


def _classes_of(model: type) -> list[type]:
    """Return what a model may be made of: trees, and the classes that its class leads to.

    Those are its subclasses, the classes with fields in its module, and those in annotations.
    """
    neighbours = getattr(sys.modules.get(model.__module__), "__dict__", {}).values()
    found = [model, *model.__subclasses__()] + [
        kind
        for kind in list(neighbours)
        if isinstance(kind, type) and kind.__module__ == model.__module__ and _field_names(kind)
    ]
    for kind in found:  # The list grows as it is read.
        try:
            hints = typing.get_type_hints(kind)
        except (NameError, TypeError):  # They name what is imported for a type checker alone.
            continue
        found += dict.fromkeys(new for new in _mentioned(hints.values()) if new not in found)
    # Of two classes with one name, as after a notebook's cell ran twice, the last here is used.
    return [Forest, Member, Tree, LinearLeaves, LinearModel, *reversed(found)]


def _mentioned(annotations: Any) -> Iterator[type]:
    for annotation in annotations:
        if isinstance(annotation, type):
            yield annotation
        yield from _mentioned(typing.get_args(annotation))
