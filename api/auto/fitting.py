"""Training on a raw table."""

import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from graftboost.auto import labels, rows, rules, uncertainty
from graftboost.auto.candidates import VALIDATION
from graftboost.auto.cleaning import cleaned
from graftboost.auto.constraints import monotone_columns
from graftboost.auto.model import AutoModel
from graftboost.auto.plan import Plan
from graftboost.auto.recipes import Recipe
from graftboost.auto.record import Record, Task
from graftboost.auto.search import Search
from graftboost.auto.statistics import PseudoResiduals
from graftboost.core.base.errors import ParameterError, blaming
from graftboost.core.contracts.callback import Callback
from graftboost.core.dataset import Dataset
from graftboost.core.learner.lightgbm_aliases import with_our_names
from graftboost.core.learner.training import named_sets
from graftboost.core.learner.wiring import wire


def fit(
    data: Any,
    label: Any = None,
    *,
    task: Task,
    params: Mapping[str, Any] | None = None,
    num_rounds: int | None = None,
    early_stopping_rounds: int | None = None,
    validation_fraction: float | Literal["auto"] | None = "auto",
    evals: Mapping[str, Mapping[str, Any]] | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool | None = None,
    effort: rules.Effort | None = None,
    time_limit: float | None = None,
    groups: Any = None,
    time: Any = None,
    **fields: Any,
) -> AutoModel:
    """Train a model, choosing whatever `params` and `num_rounds` leave unset or None.

    `fields` are a Dataset's other arguments, such as `weight`, `qid` and `base_margin`. Each of
    `evals` is a dict of a Dataset's arguments, `data` and `label` included.

    Candidates are judged on the last of `evals`, or else on folds that each hold out a
    `validation_fraction` of the rows; None holds nothing out. `effort` says how many are tried,
    within `time_limit` seconds. `num_rounds` fixes the rounds, unless `early_stopping_rounds` or an
    EarlyStopping makes it a limit. With `num_rounds`, `evals` or `callbacks`, the model is one
    final run, which the callbacks see. Otherwise it is an average of the best candidates.
    """
    if task not in typing.get_args(Task):
        raise ParameterError(f"The task must be one of {typing.get_args(Task)}; got {task!r}.")
    plan = Plan(
        num_rounds=num_rounds,
        patience=early_stopping_rounds,
        fraction=validation_fraction or None,
        callbacks=tuple(callbacks),
        progress=progress,
        effort="default" if effort is None else effort,
        time_limit=time_limit,
    )
    given = {name: value for name, value in (params or {}).items() if value is not None}
    given = with_our_names(given, {})
    raw, classes, splitter = rows.read_rows_and_splitter(
        {"data": data, "label": label, **fields}, task, groups=groups, time=time
    )
    given.setdefault("objective", rows.default_objective(task, classes, given))
    components = wire({**given, "verbosity": 0})  # The final Learner gives the warnings.
    tree_settings = rules.TreeSettings.of(components)
    splitter = attrs.evolve(splitter, seed=components.context.seed)
    gradient = rows.first_gradient(components, raw, task, classes)
    residuals = PseudoResiduals.of(gradient, raw.targets)
    # A column of text may yet turn out to hold numbers. If not, the Recipe refuses to order it.
    monotone = monotone_columns(given, attrs.evolve(raw.schema, levels={}, types=None))
    data = cleaned(raw, residuals, splitter, monotone)
    recipe = Recipe.of(data, residuals, splitter, given, tree_settings)
    sets = {}
    named: Mapping[str, Any] = named_sets(evals or {})
    for name, arguments in named.items():
        with blaming(f"evaluation set {name!r}"):
            arguments = labels.with_class_numbers({"missing": raw.missing, **arguments}, classes)
            sets[name] = Dataset(**arguments)
            recipe.encoding.apply(sets[name])  # Refuses now what would not fit later.
    size = rules.TableSize.of(
        data, len(recipe.encoding.derived_columns()), residuals.values.shape[1]
    )
    search = Search(
        recipe=recipe,
        given=given,
        tree_settings=tree_settings,
        size=size,
        plan=plan,
        record=Record(task=task, encoding=recipe.encoding, classes=classes),
        sets=sets,
        splits=plan.splits(splitter, size) if plan.stops_early and not sets else [],
        label_weight=getattr(components.objective, "scale_pos_weight", 1.0),
    )
    return _model_from(search, raw)


def _model_from(search: Search, raw: Dataset) -> AutoModel:
    """Run the search, and tell `uncertainty` the margins of the rows that were held out."""
    margin, history, sets = None, None, search.sets
    if search.splits or (sets and search.plan.stops_early):
        learner, blend, pilot = search.validated()
        if not sets:
            margin = np.full((raw.num_rows, len(learner.intercept)), np.nan)
            for split, held_out in zip(search.splits, blend.margins, strict=True):
                margin[split.valid] = held_out
            history = {VALIDATION: pilot.curves}
    else:
        learner = search.unvalidated()
    record = attrs.evolve(AutoModel.of(learner).record, classes=search.record.classes)
    model = AutoModel(learner, record, history or learner.history)
    if sets:
        raw = [*sets.values()][-1]
        margin = model.predict(raw, output="margin").reshape(raw.num_rows, -1)
    elif margin is None and search.plan.fraction:
        train = attrs.evolve(search.recipe, encoding=record.encoding).all_rows()
        margin = uncertainty.trial_margin(
            model, train, search.recipe.splitter, search.plan.deadline(1).moment
        )
    raw = rows.with_label_weight(raw, search.label_weight)
    splitter = None if sets else search.recipe.splitter
    # Where the user fixes the rounds, or watches them on their own set, the model stays as it is.
    calibrates = bool(search.splits) or (
        bool(sets) and not search.plan.needs_one_run and not search.plan.asks_to_stop
    )
    return uncertainty.finished(model, splitter, raw, margin, calibrates)
