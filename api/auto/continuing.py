"""Adding rounds to a model from `fit`, which keeps its classes and its encoding."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.auto import rows, uncertainty
from graftboost.auto.cleaning import UnseenCategories, row_numbers
from graftboost.auto.constraints import extended_to_derived, monotone_columns
from graftboost.auto.encoding import aligned, with_columns
from graftboost.auto.model import AutoModel
from graftboost.auto.plan import Plan
from graftboost.auto.record import ATTRIBUTE
from graftboost.core.base.errors import ParameterError
from graftboost.core.contracts.callback import Callback
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.callbacks import EarlyStopping
from graftboost.core.learner.splitting import Splitter

_PATIENCE, _MOST_ROUNDS, _FRACTION = 20, 2000, 0.2


def continued(
    model: AutoModel,
    data: Any,
    *,
    params: Mapping[str, Any],
    num_rounds: int | None = None,
    early_stopping_rounds: int | None = None,
    validation_fraction: float | None = _FRACTION,
    evals: Mapping[str, Mapping[str, Any]] | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool | None = None,
    time_limit: float | None = None,
    groups: Any = None,
    time: Any = None,
    **fields: Any,
) -> AutoModel:
    """Return the model with more rounds, `num_rounds` in all. The arguments are those of `fit`.

    The earlier rounds may have seen these rows, so only `evals` give scores and intervals.
    """
    plan = Plan(
        num_rounds=num_rounds,
        patience=early_stopping_rounds,
        fraction=validation_fraction or None,
        callbacks=tuple(callbacks),
        progress=progress,
        effort="default",
        time_limit=time_limit,
    )
    rounds = _MOST_ROUNDS if num_rounds is None else num_rounds - model.num_rounds
    if rounds < 0:
        raise ParameterError(
            f"Under warm_start, n_estimators counts the model's {model.num_rounds} rounds too, "
            f"so it cannot be {num_rounds}."
        )
    if rounds == 0:
        return model
    encoding, learner = model.record.encoding, copy.copy(model.learner)
    learner.set_params(extended_to_derived(params, encoding)).forget_best_round()
    if model.classes is not None and len(model.classes) > 2:  # These rows may lack some.
        learner.set_params(num_class=len(model.classes))
    raw = model.read(data, **fields)
    splitter = Splitter.of(raw, groups=groups, time=time, seed=learner.context.seed)
    known = _as_known(raw, model, splitter, learner)
    gradient = rows.first_gradient(learner.components, raw, model.task, None)
    train = encoding.for_training(known, gradient, splitter)
    raw_sets = {name: model.read(**arguments) for name, arguments in (evals or {}).items()}
    sets = {name: encoding.apply(each) for name, each in raw_sets.items()}

    stoppers = plan.callbacks_of(EarlyStopping)
    others = [each for each in plan.callbacks if not isinstance(each, EarlyStopping)]
    if plan.stops_early and not stoppers:
        stoppers = [EarlyStopping(plan.patience or _PATIENCE)]
    if stoppers and not sets:
        rounds, stoppers = _rounds_that_help(learner, train, splitter, plan, rounds, stoppers), []
    watching = [*stoppers, *others, plan.deadline(0.9)]
    learner.fit(train, rounds, evals=sets, callbacks=watching, progress=progress)
    _average_unseen_in_new_rounds(learner, known, model)

    scores = [*learner.evaluate(sets).values()][-1] if sets else {}
    record = attrs.evolve(model.record, scores=scores)
    learner.attributes[ATTRIBUTE] = record.to_text()
    longer = AutoModel(learner.reset(), record, learner.history)
    if not sets:
        return uncertainty.finished(longer, splitter, None, None)
    valid = [*raw_sets.values()][-1]
    margin = longer.predict(valid, output="margin").reshape(valid.num_rows, -1)
    return uncertainty.finished(longer, None, valid, margin, calibrates=False)


def _as_known(raw: Dataset, model: AutoModel, splitter: Splitter, learner: Learner) -> Dataset:
    """Give rows the model's own categories, and blank the columns that `fit` would."""
    data = aligned(raw.read_as(model.schema), model.schema)
    blank = row_numbers(data) - monotone_columns(learner.params, learner.snapshot().schema)
    blank = blank if len(blank) < data.num_features else set()
    if (column := splitter.group_column) is not None:
        places = model.schema.locate_in(raw.schema)
        blank.add(column if places is None else places.index(column))
    if not blank:
        return data
    return data.replace(features=with_columns(data.features, blank, lambda _: np.zeros(1)))


def _rounds_that_help(
    learner: Learner,
    train: Dataset,
    splitter: Splitter,
    plan: Plan,
    most: int,
    stoppers: Sequence[Callback],
) -> int:
    fraction = _FRACTION if isinstance(plan.fraction, str) else plan.fraction
    if not (splits := splitter.splits(fraction, 1) if fraction else []):
        raise ParameterError("Under warm_start with no rows to hold out, raise n_estimators.")
    part, evals = train.subset(splits[0].train), {"validation": train.subset(splits[0].valid)}
    callbacks = [*stoppers, plan.deadline(0.4)]
    trial = copy.copy(learner).fit(part, most, evals=evals, callbacks=callbacks, progress=False)
    return trial.num_rounds - learner.num_rounds


def _average_unseen_in_new_rounds(learner: Learner, known: Dataset, earlier: AutoModel) -> None:
    """The earlier rounds stay as they are: they know categories that these rows may lack."""
    if not earlier.has_trees:
        return
    UnseenCategories.of(known).make_average(learner)
    snapshot, old = learner.snapshot(), earlier.learner.snapshot().model.rounds
    forest = attrs.evolve(snapshot.model, rounds=old + snapshot.model.rounds[len(old) :])
    learner.restore(attrs.evolve(snapshot, model=forest))
