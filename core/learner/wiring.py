"""Building a Learner's components from its parameters."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from graftboost.core.base.context import Context, ContextParameters
from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import (
    Declaration,
    Parameter,
    fields_of,
    parameter,
    values_of,
    with_weight_unit,
)
from graftboost.core.base.routing import BOOSTER, METRIC, OBJECTIVE, Router
from graftboost.core.contracts.booster import Booster
from graftboost.core.contracts.metric import OWN_LOSS, Metric
from graftboost.core.contracts.objective import Objective
from graftboost.core.contracts.sampler import ColumnSampler, RowSampler
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.contracts.updater import LinearUpdater, TreeUpdater
from graftboost.core.data.targets import MAX_CLASSES
from graftboost.core.learner import lightgbm_aliases, registries, scorers
from graftboost.core.model.snapshot import Snapshot
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import Registry

_METRIC_NAME = re.compile(r"(?P<name>.*?)(?P<suffix>@.*|-|)", re.DOTALL)
_MONOTONE = "monotone_constraints"
_DIRECTIONS = Parameter(_MONOTONE, tuple[int, ...], (), Declaration())


@attrs.frozen(kw_only=True)
class LearnerParameters:
    """Which components to use, and the model's shape and intercept."""

    booster: Any = parameter("gbtree", "A booster's name, or an instance.")
    objective: Any = parameter(
        None,
        "An objective's name, or an instance. Unset, it is `reg:squarederror`, "
        "or `multi:softmax` if `num_class` is above 1.",
    )
    eval_metric: Any = parameter(
        None, "A metric's name or instance, or a list of them. Unset, it is the objective's own."
    )
    disable_default_eval_metric: bool = parameter(False, "Do not use the objective's own metric.")
    base_score: tuple[float, ...] | None = parameter(
        None, "The prediction before any round: one value, or one for each output."
    )
    boost_from_average: bool = parameter(
        True, "Estimate an unset `base_score` from the labels. Otherwise it is 0.5."
    )
    num_class: int = parameter(
        0,
        "Classes of a multi-class objective; 0 counts them in the labels.",
        at_least=0,
        at_most=MAX_CLASSES,
    )
    num_target: int | None = parameter(
        None, "Label columns to expect. Unset, they are counted.", at_least=1, at_most=2**20
    )
    double_hessian: bool = parameter(
        True, "Let the softmax and LambdaMART losses double their hessians. No other loss does."
    )
    validate_parameters: bool = parameter(
        True, "Raise for an unknown parameter. Otherwise it gets a warning."
    )


@attrs.frozen(kw_only=True)
class RowSamplerChoice:
    """Which sampler chooses the rows of a tree."""

    row_sampler: Any = parameter(
        "uniform", "A row sampler's name, or an instance.", aliases=["sampling_method"]
    )


@attrs.frozen(kw_only=True)
class ColumnSamplerChoice:
    """Which sampler chooses the features of a tree."""

    column_sampler: Any = parameter("colsample", "A column sampler's name, or an instance.")


@attrs.frozen(kw_only=True)
class _SplitRuleChoice:
    split_rule: Any = None


# For the warning when one of them is set in vain
_CHOICES = {"tree boosters": RowSamplerChoice, "updaters that sample features": ColumnSamplerChoice}


@attrs.frozen(eq=False, kw_only=True)
class Components:
    """All that a Learner delegates to, and the parameters that it was built from."""

    given: Mapping[str, Any]
    unused: frozenset[str]
    settings: LearnerParameters
    context_parameters: ContextParameters
    context: Context
    objective: Objective
    objective_name: str
    booster: Booster[Any]
    booster_name: str
    updaters: tuple[Any, ...]
    samplers: Mapping[str, tuple[str, Any]]  # Name and instance by role
    metrics: Mapping[str, Metric]

    def by_role(self) -> dict[str, tuple[str, Any]]:
        """Return the name and instance of each component that can have a learnt state."""
        updaters = zip(self.booster.updater_names(), self.updaters, strict=True)
        return {
            "objective": (self.objective_name, self.objective),
            "booster": (self.booster_name, self.booster),
            **self.samplers,
            **{f"updater {index}": named for index, named in enumerate(updaters)},
        }

    def class_of(self, role: str) -> type:
        return type(self.by_role().get(role, ("", None))[1])

    def describe(self, role: str) -> str:
        """Name the component of a role for an error, as in "updater 'hist'"."""
        return f"{role.partition(' ')[0].replace('_', ' ')} {self.by_role()[role][0]!r}"

    def having_learnt(self, snapshot: Snapshot) -> "Components":
        """Return the components to predict and score with: the objective knows its state."""
        if not (state := snapshot.objective_state) or not hasattr(self.objective, "with_state"):
            return self
        return attrs.evolve(self, objective=self.objective.with_state(state))


def wire(
    changes: Mapping[str, Any],
    earlier: Components | None = None,
    *,
    saved: Mapping[str, Any] | None = None,
    optional: frozenset[str] = frozenset(),
) -> Components:
    """Build components from parameters, or from changes to those of `earlier` or to `saved` ones.

    Saved parameters among `optional` need not apply to any of the components.
    """
    given = dict(earlier.given if earlier else saved or {})
    changes = lightgbm_aliases.with_our_names(changes, given)
    if "device" in changes or "gpu_id" in changes:  # A change to either replaces both.
        given.update(device=None, gpu_id=None)
    if "eval_metric" in changes:
        changes = {**changes, "eval_metric": scorers.as_metrics(changes["eval_metric"])}
    router = Router(given, changes)

    context_parameters = router.build(ContextParameters)
    if earlier and earlier.context_parameters == context_parameters:
        context = earlier.context
    else:
        context = Context.resolve(context_parameters)

    settings = router.build(LearnerParameters)
    choice = settings.objective
    if choice is None:
        choice = "multi:softmax" if settings.num_class > 1 else "reg:squarederror"
    objective_name, objective = _build(router, registries.objectives, OBJECTIVE, choice)
    router.imply(objective.implied_parameters())
    router.reserve(OBJECTIVE, shared=objective.implied_parameters())
    instances = _updater_instances(router)
    choice = settings.booster
    if isinstance(choice, str):
        choice = registries.boosters.get(choice).stand_in(router.given) or choice
    booster_name, booster = _build(router, registries.boosters, BOOSTER, choice)
    router.imply(booster.implied_parameters())
    updaters = _build_updaters(router, booster, booster_name, instances)
    samplers = _build_samplers(router, updaters)
    if getattr(objective, "normalises_weights", False):
        updaters = tuple(with_weight_unit(updater, 1.0) for updater in updaters)
    router.reserve(BOOSTER, shared=objective.implied_parameters())
    # A metric such as `quantile` must measure what the objective aims at, even if that was given
    # as an instance.
    router.imply(values_of(objective))
    metrics = _build_metrics(router, settings, objective, objective_name)

    unknown, inactive = router.explain_leftovers(
        registries.ALL, earlier.unused if earlier else optional, _CHOICES, lightgbm_aliases.ADVICE
    )
    if unknown and settings.validate_parameters:
        raise ParameterError(" ".join(unknown))
    if booster.updater_contract is LinearUpdater and _MONOTONE in router.unclaimed & set(changes):
        _refuse_directions(changes[_MONOTONE])
    if changes.get("refit_leaves") and "refit_leaves" not in objective.implied_parameters():
        inactive.append("Parameter 'refit_leaves' has no effect: the objective is no formula.")
    cautions = objective.cautions(router.given)
    warned = (
        earlier.objective.cautions(earlier.given) if earlier else cautions * (saved is not None)
    )
    for message in unknown + inactive + [caution for caution in cautions if caution not in warned]:
        context.warn(message)

    dropped = router.unclaimed & optional - set(changes)
    return Components(
        given={name: value for name, value in router.given.items() if name not in dropped},
        unused=router.unclaimed - dropped,
        settings=settings,
        context_parameters=context_parameters,
        context=context,
        objective=objective,
        objective_name=objective_name,
        booster=booster,
        booster_name=booster_name,
        updaters=updaters,
        samplers=samplers,
        metrics=metrics,
    )


def metric_name(choice: str) -> str:
    """Return the registered name within one such as "error@0.7"."""
    parts = _METRIC_NAME.fullmatch(choice)
    return parts["name"] if parts else choice


def _refuse_directions(constraints: Any) -> None:
    """Refuse monotone constraints on a linear model, which would silently not keep them."""
    given = list(constraints.values()) if isinstance(constraints, Mapping) else constraints
    if str(given) and any(
        _DIRECTIONS.structure(_MONOTONE, given)
    ):  # Zeros and "" constrain nothing.
        raise ParameterError(f"A linear model cannot keep {_MONOTONE!r}. Use trees, or unset it.")


def _build(router: Router, registry: Registry[Any], role: str, choice: Any) -> tuple[str, Any]:
    """Return the name and instance of a component that was given by name or as an instance."""
    if isinstance(choice, str):
        return choice, router.build(registry.get(choice), role=role)
    if not isinstance(choice, registry.contracts):
        argument = "eval_metric" if role == METRIC else role
        raise ParameterError(
            f"Parameter {argument!r} must be a name or an instance of "
            f"{registry.contracts[0].__name__}; got {choice!r}."
        )
    return type(choice).__name__, choice


def _updater_instances(router: Router) -> dict[str, Any]:
    """Return the instances that `updater` lists, by the names that the booster will see."""
    choices, names = router.given.get("updater"), []
    instances: dict[str, Any] = {}
    if isinstance(choices, str | None):
        return instances
    for choice in choices if isinstance(choices, list | tuple) else [choices]:
        if isinstance(choice, str):
            names.append(choice)
            continue
        own_name, _ = _build(router, registries.updaters, "updater", choice)
        names.append(registries.updaters.name_of(type(choice)) or own_name)
        if names[-1] in instances and instances[names[-1]] != choice:
            raise ParameterError(f"Two different updaters are both named {names[-1]!r}.")
        instances[names[-1]] = choice
    router.read_as("updater", ",".join(names))
    return instances


def _build_updaters(
    router: Router, booster: Booster[Any], booster_name: str, instances: Mapping[str, Any]
) -> tuple[Any, ...]:
    updaters: list[Any] = []
    rule, fixed = router.build(_SplitRuleChoice, role=BOOSTER).split_rule, {}
    if not isinstance(rule, str | SplitRule | None):
        raise ParameterError(f"'split_rule' must be a name or a SplitRule instance; got {rule!r}.")
    if rule is not None:
        rule_name, fixed["split_rule"] = _build(router, registries.split_rules, BOOSTER, rule)
    for name in booster.updater_names():
        kind = type(instances[name]) if name in instances else registries.updaters.get(name)
        if not issubclass(kind, booster.updater_contract):
            raise ParameterError(f"The booster {booster_name!r} cannot use the updater {name!r}.")
        if name in instances:
            updaters.append(instances[name])
        elif updaters and getattr(kind, "follows_grower", False):
            updaters.append(Router({}, {}).build(kind, values_of(updaters[0])))
        else:
            updaters.append(router.build(kind, fixed, BOOSTER))
    booster.check_updaters(updaters)
    if fixed and not any(values_of(it).get("split_rule") is fixed["split_rule"] for it in updaters):
        raise ParameterError(
            f"The split rule {rule_name!r} would be ignored: it needs the updater 'hist' or "
            "'approx', given by name. Use one of those, or set split_rule=None."
        )
    return tuple(updaters)


def _build_samplers(router: Router, updaters: tuple[Any, ...]) -> dict[str, tuple[str, Any]]:
    """Build the samplers that the updaters will heed. Parameters of any other get a warning."""
    if not updaters or not isinstance(updaters[0], TreeUpdater):
        return {}
    choices = [("row_sampler", RowSamplerChoice, RowSampler)]
    if _samples_columns(type(updaters[0])):
        choices.append(("column_sampler", ColumnSamplerChoice, ColumnSampler))  # type: ignore[arg-type]
    samplers = {}
    for role, group, contract in choices:
        choice = getattr(router.build(group, role=BOOSTER), role)
        kind = registries.samplers.get(choice) if isinstance(choice, str) else type(choice)
        if not issubclass(kind, contract):
            raise ParameterError(
                f"Parameter {role!r} must be the name or an instance of a {contract.__name__}; "
                f"got {choice!r}."
            )
        samplers[role] = _build(router, registries.samplers, BOOSTER, choice)
    return samplers


def _samples_columns(updater: type) -> bool:
    """Whether an updater heeds a column sample, or holds one that does, to which it delegates."""
    groups = (field.type for field in fields_of(updater) if field.is_group)
    return getattr(updater, "samples_columns", False) or any(map(_samples_columns, groups))


def _build_metrics(
    router: Router, settings: LearnerParameters, objective: Objective, objective_name: str
) -> dict[str, Metric]:
    choices = settings.eval_metric
    if not isinstance(choices, list | tuple):
        choices = [] if choices is None else [choices]
    if not choices and not settings.disable_default_eval_metric:
        if not hasattr(objective, "default_metric"):
            raise PluginError(
                f"The objective {objective_name!r} declares no default_metric. "
                "Declare one, or pass eval_metric."
            )
        choices = [objective.default_metric]

    metrics: dict[str, Metric] = {}
    for choice in choices:
        parts = _METRIC_NAME.fullmatch(choice) if isinstance(choice, str) else None
        if choice == OWN_LOSS and (own := objective.loss_metric()) is not None:
            name, metric = OWN_LOSS, own
        elif scorer := scorers.metric_for(choice, objective_name, objective):
            name, metric = scorer.reported_name, scorer
        elif parts and parts["suffix"]:
            kind = registries.metrics.get(parts["name"])
            name, metric = choice, router.build(kind, kind.parse_suffix(parts["suffix"]), METRIC)
        else:
            name, metric = _build(router, registries.metrics, METRIC, choice)
            name = getattr(metric, "reported_name", name)
        if not isinstance(getattr(metric, "higher_is_better", None), bool):
            raise PluginError(f"The metric {name!r} must declare higher_is_better.")
        if name in metrics and metrics[name] != metric:
            raise ParameterError(f"Two different metrics are both named {name!r}.")
        metrics[name] = metric
    return metrics
