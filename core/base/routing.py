"""Routes the user's flat dictionary of parameters to the components that declare them.

Nothing here changes when a parameter is added: see `parameters.py`. `core/learner/wiring.py` builds
each component with `Router.build`, which *claims* the names of the component's fields. A name that
no component claims is reported, as unknown or as having no effect.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import Parameter, PerWeight, fields_of, parameters_of
from graftboost.plugins.errors import PluginError, suggest
from graftboost.plugins.registry import Registry

Component = TypeVar("Component")

# A role as a prefix, as in "objective_gamma", sends a parameter to that kind of component alone.
OBJECTIVE, BOOSTER, METRIC = _ROLES = ("objective", "booster", "metric")

# XGBoost's parameters that mean nothing here. They get a warning, not an error.
XGBOOST_INTERNALS = (
    "debug_synchronize",
    "max_cached_hist_node",
    "max_row_perbatch",
    "sparse_threshold",
    "use_cuda_async_pool",
    "use_rmm",
)


class Router:
    """Builds components from the `earlier` parameters, updated with the `changes` of one call."""

    def __init__(self, earlier: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        self._given = {**earlier, **changes}
        self._changes = changes
        self._claimed: set[str] = set()  # Names that a built component declares
        self._reserved: dict[str, str] = {}  # Name -> the role that it is reserved for
        self._declared: dict[str, set[str]] = {}  # Role -> the names that it declares
        self._overruled: dict[str, str] = {}  # Name -> the prefixed name that overrides it
        self._substitutes: dict[str, Any] = {}  # See `read_as`
        self._implied: dict[str, Any] = {}  # See `imply`

    @property
    def given(self) -> dict[str, Any]:
        """The parameters in force. None stands for "the default", so it is left out."""
        return {name: value for name, value in self._given.items() if value is not None}

    def reserve(self, role: str, shared: Iterable[str] = ()) -> None:
        """Reserve a role's names, except `shared` ones, in place of any earlier reservation.

        If the user sets one that a later component declares too, building that raises: the name
        is ambiguous, and needs a role as a prefix.
        """
        self._reserved = dict.fromkeys(self._declared.get(role, set()) - set(shared), role)

    def read_as(self, name: str, value: Any) -> None:
        """Pass components `value` in place of the user's. `given` still has the user's."""
        self._substitutes[name] = value

    def imply(self, defaults: Mapping[str, Any]) -> None:
        """Override the defaults of components built from now on. The user's values still win."""
        self._implied.update({name: value for name, value in defaults.items() if value is not None})

    def build(
        self, component: type[Component], fixed: Mapping[str, Any] | None = None, role: str = ""
    ) -> Component:
        """Make a component, from values in `fixed`, else the user's, else implied or defaults."""
        arguments = {}
        for field in fields_of(component):
            if field.is_group:
                arguments[field.name] = self.build(field.type, fixed, role)
            elif fixed and field.name in fixed:
                arguments[field.name] = field.structure(field.name, fixed[field.name])
            elif (spelling := self._claim(field, role)) is not None:
                value = self._substitutes.get(spelling, self._given[spelling])
                arguments[field.name] = field.structure(spelling, value)
            elif field.name in self._implied:
                value = self._implied[field.name]
                plain = field.structure(field.name, value)
                arguments[field.name] = value if isinstance(value, PerWeight) else plain
            elif field.default is attrs.NOTHING:
                raise ParameterError(f"{component.__name__} needs the parameter {field.name!r}.")
        return component(**arguments)

    @property
    def unclaimed(self) -> frozenset[str]:
        return frozenset(self.given) - self._claimed

    def explain_leftovers(
        self,
        registries: Iterable[Registry[Any]],
        explained: frozenset[str],
        groups: Mapping[str, type] | None = None,
        advice: Mapping[str, str] | None = None,
    ) -> tuple[list[str], list[str]]:
        """Return messages for unclaimed names: the unknown ones, and those of unused components.

        `groups` are further classes of parameters, by who uses them. `advice` says what to do about
        names that are often passed by mistake.
        Names in `explained` were reported earlier, and are skipped unless they are set again.
        """
        for name in sorted(self._overruled.keys() & self.unclaimed):
            if name in self._changes:
                raise ParameterError(
                    f"{name!r} has no effect while {self._overruled[name]!r} is set."
                )
            del self._given[name]
        leftovers = sorted(self.unclaimed - (explained - set(self._changes)))
        owners = _owners(registries, groups or {}) if leftovers else {}
        for name in leftovers:
            role, _, plain = name.partition("_")
            if role in _ROLES and plain in owners:
                owners[name] = owners[plain]
        hints = {name: f" {text}" for name, text in (advice or {}).items() if name in leftovers}
        unknown = [
            f"Unknown parameter {name!r}."
            f"{hints.get(name) or suggest(name, [*self._claimed, *owners])}"
            for name in leftovers
            if name not in owners
        ]
        inactive = [
            f"Parameter {name!r} has no effect: it belongs to {', '.join(owners[name])}, "
            "which this Learner does not use."
            for name in leftovers
            if name in owners
        ]
        return unknown, inactive

    def _claim(self, field: Parameter, role: str) -> str | None:
        """Claim a field's names. Return the one under which the user set it, if any."""
        self._declared.setdefault(role, set()).update(field.spellings)
        for name in filter(self._reserved.__contains__, field.spellings):
            if self._given.get(name) is not None:
                others = "".join(f" or {other!r}" for other in field.spellings if other != name)
                raise ParameterError(
                    f"Parameter {name!r} is ambiguous. Write '{self._reserved[name]}_{name}' for "
                    f"the {self._reserved[name]}'s, and '{role}_{name}'{others} for the {role}'s."
                )
        qualified = [f"{role}_{name}" for name in field.spellings if role]
        if (spelling := self._choose(field, qualified)) is not None:
            self._claimed.add(spelling)
            self._overruled.update(dict.fromkeys(field.spellings, spelling))
            return spelling
        self._claimed.update(field.spellings)
        return self._choose(field, field.spellings)

    def _choose(self, field: Parameter, spellings: Sequence[str]) -> str | None:
        """Return the alias that is set. New ones replace earlier ones, and must all agree."""
        if any(name in self._changes for name in spellings):
            for outdated in set(spellings) - set(self._changes):
                self._given.pop(outdated, None)
        used = [name for name in spellings if self._given.get(name) is not None]
        for other in used[1:]:
            values = [field.structure(name, self._given[name]) for name in (used[0], other)]
            if values[0] != values[1]:
                raise ParameterError(
                    f"{used[0]!r} and {other!r} are one parameter, but were given as "
                    f"{values[0]!r} and {values[1]!r}."
                )
        return used[0] if used else None


def _owners(
    registries: Iterable[Registry[Any]], groups: Mapping[str, type]
) -> dict[str, list[str]]:
    """Map each spelling of each installed component's parameters to the components' names."""
    owners = {name: ["XGBoost's own engines"] for name in XGBOOST_INTERNALS}
    for users, group in groups.items():
        owners.update({name: [users] for it in parameters_of(group) for name in it.spellings})
    for registry in registries:
        for name in registry.names():
            try:
                fields = parameters_of(registry.get(name))
            except PluginError:
                continue  # A broken plugin is reported when it is asked for.
            for field in fields:
                for spelling in field.spellings:
                    owners.setdefault(spelling, []).append(name)
    return owners
