"""Declaring parameters as attrs fields, and converting and validating users' values.

To add a parameter:

1. Add a field to the attrs class that uses it. There is no central list to extend:

       max_delta_step: float = parameter(0.0, "One line of help.", aliases=[...], at_least=0)

   The class is the objective, metric, booster or updater itself, or a *group*: a class of
   parameters that components hold as a field. Tree parameters are in the groups of
   `updaters/tree_parameters.py`, and binning's in `core/bins/parameters.py`. The Learner's own are
   `LearnerParameters`, and seed, threads and device are `ContextParameters`.
2. Read it as an attribute. Compiled code cannot, so if the histogram grower needs it, add it to
   `RULES` in `updaters/hist/grower/state.py`, and set it in `with_rules` there. Make the same
   change to the algorithm in `updaters/hist/reference.py`, against which the grower is tested.
   A penalty also changes the formulas: `updaters/scoring.py` lists the places.
3. Run `make docs`, which regenerates `docs/parameters.md`.

`routing.py` delivers the user's value. Validation, error messages and saved configurations follow
from the declaration.
"""

import functools
import json
import math
import numbers
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import cattrs
import numpy as np

from graftboost.core.base.errors import ParameterError
from graftboost.plugins.errors import PluginError, suggest

_DECLARATION = "graftboost"


@attrs.frozen(kw_only=True)
class Declaration:
    """The help, aliases and allowed values that were passed to `parameter`."""

    help: str = ""
    aliases: tuple[str, ...] = ()
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    choices: tuple[Any, ...] = ()

    @property
    def range(self) -> str:
        """The allowed values in words; empty if any will do."""
        if self.choices:
            return "one of " + ", ".join(map(repr, self.choices))
        bounds = {">=": self.at_least, ">": self.above, "<=": self.at_most, "<": self.below}
        return " and ".join(f"{sign} {at}" for sign, at in bounds.items() if at is not None)

    def allows(self, value: Any) -> bool:
        """Whether a value, or each item of a sequence, is in range."""
        if value is None:
            return True
        if isinstance(value, tuple | list):
            return all(map(self.allows, value))
        if self.choices:
            return value in self.choices
        return not isinstance(value, numbers.Real) or (
            -math.inf < float(value) < math.inf
            and (self.at_least is None or value >= self.at_least)  # type: ignore[operator]
            and (self.above is None or value > self.above)  # type: ignore[operator]
            and (self.at_most is None or value <= self.at_most)
            and (self.below is None or value < self.below)
        )


class PerWeight(float):
    """Marks a default that scales with the rows' weights: see `with_weight_unit`.

    A value that the user sets is a plain float, and is never scaled.
    """


class DefaultsForNewFields:
    """An instance that was pickled before its class gained a parameter has that one's default.

    Unlike a `__setstate__`, which attrs replaces in each subclass, this holds for plugins too.
    """

    __slots__ = ()

    if not typing.TYPE_CHECKING:  # Type checkers would take any attribute to exist.

        def __getattr__(self, name: str) -> Any:
            for field in getattr(type(self), "__attrs_attrs__", ()):
                is_parameter = field.name == name and _DECLARATION in field.metadata
                if is_parameter and field.default is not attrs.NOTHING:
                    return field.default
            return object.__getattribute__(self, name)  # Raises the usual error.


def parameter(
    default: Any = attrs.NOTHING,
    help: str = "",
    *,
    aliases: Sequence[str] = (),
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    choices: Sequence[Any] = (),
) -> Any:
    """Declare a field of a component as a parameter with a range, aliases and a line of help.

    Args:
        default: The value while it is unset.
        help: One line, for `graftboost plugins show`.
        aliases: Other names for it.
        at_least: The lowest value allowed.
        above: A bound that the value must exceed.
        at_most: The highest value allowed.
        below: A bound that the value must stay under.
        choices: The only values allowed.

    Examples:
        >>> import attrs, graftboost as gb
        >>> @attrs.frozen
        ... class Pinball:
        ...     level: float = gb.parameter(0.5, "The quantile to aim at.", above=0, below=1)
        >>> Pinball().level
        0.5
    """
    declaration = Declaration(
        help=help,
        aliases=tuple(aliases),
        at_least=at_least,
        above=above,
        at_most=at_most,
        below=below,
        choices=tuple(choices),
    )
    return attrs.field(default=default, validator=_validate, metadata={_DECLARATION: declaration})


@attrs.frozen
class Parameter:
    """One attrs field of a component, as the Router and the docs see it."""

    name: str
    type: Any
    default: Any
    declaration: Declaration

    @functools.cached_property
    def spellings(self) -> tuple[str, ...]:
        """The name and its aliases."""
        return (self.name, *self.declaration.aliases)

    @functools.cached_property
    def is_group(self) -> bool:
        """Whether the field holds a group: an attrs class whose parameters users set directly."""
        return isinstance(self.type, type) and attrs.has(self.type)

    def structure(self, spelling: str, value: Any) -> Any:
        """Convert a user's value to the field's type, or raise a ParameterError."""
        try:
            converted = _converter.structure(value, self.type)
        except (ValueError, TypeError, OverflowError, cattrs.BaseValidationError):
            raise _invalid_value(spelling, self.type, self.declaration, value) from None
        if not self.declaration.allows(converted):
            raise _invalid_value(spelling, self.type, self.declaration, value)
        return converted


def _fields_of(component: type) -> tuple[Parameter, ...]:
    """Return a class's fields, without expanding groups. A class that is not attrs has none."""
    if not attrs.has(component):
        return ()
    try:
        attrs.resolve_types(component)
    except Exception as error:
        raise PluginError(f"The annotations of {component.__name__} are faulty: {error}") from error
    return tuple(
        Parameter(
            field.name,
            field.type or Any,
            field.default,
            field.metadata.get(_DECLARATION, Declaration()),
        )
        for field in attrs.fields(component)
        if field.init
    )


fields_of: Callable[[type], tuple[Parameter, ...]] = functools.lru_cache(256)(_fields_of)


def parameters_of(component: type) -> list[Parameter]:
    """Return all parameters of a class, those of its groups included."""
    return [
        found
        for field in fields_of(component)
        for found in (parameters_of(field.type) if field.is_group else [field])
    ]


def values_of(component: Any) -> dict[str, Any]:
    """Return an instance's parameters by name, with groups expanded, except PerWeight defaults."""
    values: dict[str, Any] = {}
    for field in fields_of(type(component)):
        value = getattr(component, field.name)
        values.update(values_of(value) if field.is_group else {field.name: value})
    return {name: value for name, value in values.items() if not isinstance(value, PerWeight)}


def with_weight_unit(component: Any, unit: float) -> Any:
    """Return a copy whose PerWeight defaults are multiplied by `unit`, a typical row's weight."""
    changes = {}
    for field in fields_of(type(component)):
        value = getattr(component, field.name)
        if field.is_group:
            changes[field.name] = with_weight_unit(value, unit)
        elif isinstance(value, PerWeight):
            changes[field.name] = value * unit
    return attrs.evolve(component, **changes) if changes else component


def describe_type(kind: Any) -> str:
    """Name a parameter's type in words."""
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        members = [member for member in typing.get_args(kind) if member is not types.NoneType]
        return " or ".join(map(describe_type, members))
    if typing.get_origin(kind) is tuple:
        return f"a list, each item {describe_type(typing.get_args(kind)[0])}"
    words = {bool: "true or false", int: "an integer", float: "a finite number", str: "a string"}
    return words.get(kind, "a value")


def _validate(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
    declaration = field.metadata[_DECLARATION]
    if not declaration.allows(value):
        raise _invalid_value(field.name, field.type, declaration, value)


def _invalid_value(name: str, kind: Any, declaration: Declaration, value: Any) -> ParameterError:
    expected = f"{describe_type(kind)} {declaration.range}".strip()
    hint = ""
    if declaration.choices and typing.get_origin(kind) is not tuple:
        expected = declaration.range
        hint = suggest(str(value), map(str, declaration.choices))
    return ParameterError(f"Parameter {name!r} must be {expected}; got {value!r}.{hint}")


# XGBoost's configurations hold every value as a string, so strings are read too. cattrs' own
# hooks would take "0" for true, 3.7 for 3, and "(1,-1)" for six characters.


def _to_float(value: Any, _: object = None) -> float:
    if isinstance(value, bool | np.bool_) or not isinstance(value, str | numbers.Real):
        raise TypeError(value)
    if not math.isfinite(number := float(value)):
        raise ValueError(value)
    return number


def _to_int(value: Any, _: object) -> int:
    if not _to_float(value).is_integer():
        raise ValueError(value)
    return int(value) if str(value).lstrip("-").isdigit() else int(float(value))


def _to_bool(value: Any, _: object) -> bool:
    spellings = {"true": True, "1": True, "false": False, "0": False}
    if str(value).lower() not in spellings:
        raise ValueError(value)
    return spellings[str(value).lower()]


def _to_str(value: Any, _: object) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return str(value)


def _to_tuple(value: Any, kind: Any) -> tuple[Any, ...]:
    if isinstance(value, str) and value.lstrip().startswith(("(", "[")):
        value = json.loads(value.replace("(", "[").replace(")", "]").replace(",]", "]"))
    if isinstance(value, Mapping | set):
        raise TypeError(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    items = value if isinstance(value, list | tuple | range) else [value]
    return tuple(_converter.structure(item, typing.get_args(kind)[0]) for item in items)


def _is_list(kind: Any) -> bool:
    return typing.get_origin(kind) is tuple and typing.get_args(kind)[-1] is ...


_converter = cattrs.Converter()
_converter.register_structure_hook(float, _to_float)
_converter.register_structure_hook(int, _to_int)
_converter.register_structure_hook(bool, _to_bool)
_converter.register_structure_hook(str, _to_str)
_converter.register_structure_hook_func(_is_list, _to_tuple)
