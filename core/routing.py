"""Handing each of the user's flat parameters to the components that declare it."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import attrs

from graftboost.core.errors import ParameterError
from graftboost.core.parameters import Parameter, fields_of, parameters_of
from graftboost.plugins.errors import PluginError, suggest
from graftboost.plugins.registry import Registry

Component = TypeVar("Component")

_XGBOOST_INTERNALS = (
    "debug_synchronize",
    "max_cached_hist_node",
    "max_row_perbatch",
    "sparse_threshold",
    "use_cuda_async_pool",
    "use_rmm",
)
_ADVICE = {
    **dict.fromkeys(
        ["n_estimators", "num_boost_round", "num_round", "num_rounds"], " Pass num_rounds to fit."
    ),
    "early_stopping_rounds": " Pass it to fit.",
    "num_leaves": " Use 'max_leaves', with grow_policy='lossguide' and max_depth=0.",
}


class Router:
    """Builds components from earlier parameters and changes to them, recording what is claimed."""

    def __init__(self, earlier: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        self._given = {**earlier, **changes}
        self._changes = changes
        self._claimed: set[str] = set()
        self._reserved: dict[str, str] = {}
        self._implied: dict[str, Any] = {}

    @property
    def given(self) -> dict[str, Any]:
        """The parameters in force. None stands for "the default", so it is left out."""
        return {name: value for name, value in self._given.items() if value is not None}

    def reserve(self, names: Iterable[str], owner: str) -> None:
        """Refuse to let later components take the user's values for those names too."""
        self._reserved = dict.fromkeys(names, owner)

    def imply(self, defaults: Mapping[str, Any]) -> None:
        """Replace defaults of the components yet to be built."""
        self._implied.update({name: value for name, value in defaults.items() if value is not None})

    def build(
        self, component: type[Component], fixed: Mapping[str, Any] | None = None
    ) -> Component:
        """Make a component. Values in `fixed` beat the user's."""
        arguments = {}
        for field in fields_of(component):
            if field.is_group:
                arguments[field.name] = self.build(field.type, fixed)
            elif fixed and field.name in fixed:
                arguments[field.name] = field.structure(field.name, fixed[field.name])
            elif (spelling := self._claim(field)) is not None:
                arguments[field.name] = field.structure(spelling, self._given[spelling])
            elif field.name in self._implied:
                arguments[field.name] = field.structure(field.name, self._implied[field.name])
            elif field.default is attrs.NOTHING:
                raise ParameterError(f"{component.__name__} needs the parameter {field.name!r}.")
        return component(**arguments)

    @property
    def unclaimed(self) -> frozenset[str]:
        return frozenset(self.given) - self._claimed

    def explain_leftovers(
        self, registries: Iterable[Registry[Any]], explained: frozenset[str]
    ) -> tuple[list[str], list[str]]:
        """Describe what nothing claimed: the unknown, and the inactive. Nothing is said twice."""
        leftovers = sorted(self.unclaimed - (explained - set(self._changes)))
        owners = _owners(registries) if leftovers else {}
        unknown = [
            f"Unknown parameter {name!r}."
            f"{_ADVICE.get(name) or suggest(name, [*self._claimed, *owners])}"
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

    def _claim(self, field: Parameter) -> str | None:
        """Return the spelling under which the user set a field, if any."""
        self._claimed.update(field.spellings)
        if any(name in self._changes for name in field.spellings):
            for outdated in set(field.spellings) - set(self._changes):
                self._given.pop(outdated, None)
        used = [name for name in field.spellings if self._given.get(name) is not None]
        for name in self._reserved.keys() & used:
            others = "".join(f" or {other!r}" for other in field.spellings if other != name)
            raise ParameterError(
                f"Parameter {name!r} is ambiguous: {self._reserved[name]} and the booster both "
                f"have it. Pass the objective as an instance, "
                f"and set the booster's as {name!r}{others}."
            )
        for other in used[1:]:
            values = [field.structure(name, self._given[name]) for name in (used[0], other)]
            if values[0] != values[1]:
                raise ParameterError(
                    f"{used[0]!r} and {other!r} are one parameter, but were given as "
                    f"{values[0]!r} and {values[1]!r}."
                )
        return used[0] if used else None


def _owners(registries: Iterable[Registry[Any]]) -> dict[str, list[str]]:
    """Map each spelling of each installed component's parameters to the components' names."""
    owners = {name: ["XGBoost's own engines"] for name in _XGBOOST_INTERNALS}
    for registry in registries:
        for name in registry.names():
            try:
                component = registry.get(name)
            except PluginError:
                continue  # A broken plugin is reported when it is asked for.
            for field in parameters_of(component):
                for spelling in field.spellings:
                    owners.setdefault(spelling, []).append(name)
    return owners
