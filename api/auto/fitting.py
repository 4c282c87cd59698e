"""Training on a raw table."""

import math
import numbers
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from graftboost.auto import labels, pilots, recipes, rows, rules, uncertainty
from graftboost.auto.encoding import Encoding, Recipe
from graftboost.auto.model import AutoModel
from graftboost.auto.pilots import Fold, Outcome, Pilot
from graftboost.auto.record import ATTRIBUTE, Record, Task
from graftboost.auto.statistics import PseudoResiduals
from graftboost.core.base.errors import ParameterError, blaming
from graftboost.core.base.machine import has_audience
from graftboost.core.contracts.callback import Callback
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.callbacks import EarlyStopping, LearningRateSchedule, ProgressBar
from graftboost.core.learner.splitting import Split, Splitter
from graftboost.core.learner.training import named_sets
from graftboost.core.learner.wiring import wire

_MOST_ROUNDS = 5000
# With a lower learning rate and more rows, the final run overfits later than its pilot.
_EXTRA_ROUNDS_FACTOR = 1.25


def fit(
    data: Any,
    label: Any = None,
    *,
    task: Task,
    params: Mapping[str, Any] | None = None,
    num_rounds: int | None = None,
    early_stopping_rounds: int | None = None,
    validation_fraction: float | None = 0.2,
    evals: Mapping[str, Mapping[str, Any]] | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool | None = None,
    groups: Any = None,
    time: Any = None,
    **fields: Any,
) -> AutoModel:
    """Train a model, choosing whatever `params` and `num_rounds` leave unset or None.

    `fields` are a Dataset's other arguments, such as `weight`, `qid` and `base_margin`. Each of
    `evals` is a dict of a Dataset's arguments, `data` and `label` included.

    The rounds are chosen on the last of `evals`, or else on a `validation_fraction` of the rows,
    which is then trained on too; None holds nothing out. `num_rounds` fixes them, unless
    `early_stopping_rounds` or an EarlyStopping makes it a limit. `callbacks` see the final run.
    """
    if task not in typing.get_args(Task):
        raise ParameterError(f"The task must be one of {typing.get_args(Task)}; got {task!r}.")
    settings = _RoundSettings(
        num_rounds, early_stopping_rounds, validation_fraction or None, tuple(callbacks), progress
    )
    given = {name: value for name, value in (params or {}).items() if value is not None}
    raw, classes, splitter = rows.read_rows_and_splitter(
        {"data": data, "label": label, **fields}, task, groups=groups, time=time
    )
    given.setdefault("objective", rows.default_objective(task, classes, given))
    components = wire({**given, "verbosity": 0})  # The final Learner gives the warnings.
    tree_settings, context = rules.TreeSettings.of(components), components.context
    splitter = attrs.evolve(splitter, seed=context.seed)
    gradient = rows.first_gradient(components, raw, task, classes)
    residuals = PseudoResiduals.of(gradient, raw.targets, context.seed)
    recipe = recipes.recipe_for(raw, residuals, given, tree_settings)
    encoding, train = Encoding.learn(recipe, raw, residuals)
    sets = {}
    named: Mapping[str, Any] = named_sets(evals or {})
    for name, arguments in named.items():
        with blaming(f"evaluation set {name!r}"):
            arguments = labels.with_class_numbers({"missing": raw.missing, **arguments}, classes)
            sets[name] = encoding.apply(Dataset(**arguments))

    size = rules.TableSize.of(train, outputs=gradient.size // raw.num_rows)
    if not settings.stops_early:
        folds = []
    elif sets:
        folds = [Fold(train, list(sets.values())[-1])]
    else:
        folds = [_fold(recipe, raw, residuals, split) for split in settings.splits(splitter, size)]
    search = _Search(
        {**given, **recipes.extended_to_derived(given, encoding)}, tree_settings, size, settings
    )
    model = search.run(train, sets, folds, Record(task=task, encoding=encoding, classes=classes))
    return uncertainty.finished(model, splitter, None, None)


def _fold(recipe: Recipe, raw: Dataset, residuals: PseudoResiduals, split: Split) -> Fold:
    """Learn a new encoding for the fold, so that held-out labels leak into no statistic."""
    encoding, train = Encoding.learn(recipe, raw.subset(split.train), residuals.take(split.train))
    return Fold(train, encoding.apply(raw.subset(split.valid)))


@attrs.frozen
class _RoundSettings:
    """The user's arguments that decide the number of rounds."""

    num_rounds: int | None
    patience: int | None
    fraction: float | None
    callbacks: tuple[Callback, ...]
    progress: bool | None

    def __attrs_post_init__(self) -> None:
        counts = {"The number of rounds": self.num_rounds, "'early_stopping_rounds'": self.patience}
        for subject, count in counts.items():
            if count is not None and not (isinstance(count, numbers.Integral) and count >= 1):
                raise ParameterError(f"{subject} must be an integer >= 1; got {count!r}.")
        share: Any = self.fraction
        if share is not None and not (isinstance(share, numbers.Real) and 0 < float(share) < 1):
            raise ParameterError(f"'validation_fraction' must be >= 0 and < 1; got {share!r}.")

    def callbacks_of(self, *kinds: type) -> list[Callback]:
        return [callback for callback in self.callbacks if isinstance(callback, kinds)]

    @property
    def asks_to_stop(self) -> bool:
        return self.patience is not None or bool(self.callbacks_of(EarlyStopping))

    @property
    def stops_early(self) -> bool:
        return self.num_rounds is None or self.asks_to_stop

    def splits(self, splitter: Splitter, size: rules.TableSize) -> list[Split]:
        splits = []
        if self.fraction and (self.asks_to_stop or not size.is_tiny):
            # A learning rate schedule can drive only one Learner, so only one fold.
            most = 1 if self.callbacks_of(LearningRateSchedule) else size.folds(self.fraction)
            splits = splitter.splits(self.fraction, most)
        if self.asks_to_stop and not splits:
            raise ParameterError(
                f"Early stopping needs held-out rows, and validation_fraction={self.fraction or 0}"
                " gives none that would do. Raise it, or pass an evaluation set."
            )
        return splits


@attrs.frozen
class _Search:
    """Chooses the unset parameters, and trains the final model."""

    given: Mapping[str, Any]
    tree_settings: rules.TreeSettings
    size: rules.TableSize
    settings: _RoundSettings

    def run(
        self, train: Dataset, sets: Mapping[str, Dataset], folds: Sequence[Fold], record: Record
    ) -> AutoModel:
        settings, callbacks, history = self.settings, list(self.settings.callbacks), {}
        rounds = settings.num_rounds or self.size.unvalidated_rounds
        params = self._params(rules.MEDIUM, self.size.rate_for(rounds))
        if folds:
            outcome = self._pilot(folds, has_own_set=bool(sets))
            params, rounds, slowdown = self._final_schedule(outcome)
        learner = Learner.create(params)
        if folds and sets:
            rounds = settings.num_rounds or 2 * rounds + pilots.PATIENCE
            if settings.patience or not settings.asks_to_stop:
                patience = settings.patience or math.ceil(pilots.PATIENCE * slowdown)
                callbacks.insert(0, EarlyStopping(patience))
        elif folds:
            callbacks = [each for each in callbacks if not isinstance(each, EarlyStopping)]
            history = {pilots.VALIDATION: outcome.curves}
            record = attrs.evolve(record, scores=outcome.scores)
        learner.attributes[ATTRIBUTE] = record.to_text()  # Before fit, so checkpoints have it.
        learner.fit(train, rounds, evals=sets, callbacks=callbacks, progress=settings.progress)
        if sets:
            record = attrs.evolve(record, scores=list(learner.evaluate(sets).values())[-1])
            learner.attributes[ATTRIBUTE] = record.to_text()
        return AutoModel(learner.reset(), record, history or learner.history)

    def _params(self, tree_size: int, rate: float) -> dict[str, Any]:
        chosen = rules.tree_parameters(self.size, tree_size, self.tree_settings)
        return {**self.tree_settings.unset_among({"eta": rate}), **chosen, **self.given}

    def _pilot(self, folds: Sequence[Fold], has_own_set: bool) -> Outcome:
        settings, size = self.settings, self.size
        # Given an evaluation set, the user's EarlyStopping may name it, so only the final run
        # gets that callback.
        callbacks = settings.callbacks_of(
            LearningRateSchedule, *(() if has_own_set else [EarlyStopping])
        )
        is_silent = str(self.given.get("verbosity")) == "0"
        if settings.progress or (settings.progress is None and not is_silent and has_audience()):
            callbacks.append(ProgressBar("Choosing parameters"))
        # The user's own learning rate may be far below the pilot's, and need many more rounds.
        most_rounds = size.pilot_rounds if self._chooses_rate else _MOST_ROUNDS
        pilot = Pilot(
            folds=folds,
            most_rounds=settings.num_rounds or most_rounds,
            patience=settings.patience or pilots.PATIENCE,
            callbacks=callbacks,
        )
        if size.is_large:
            return pilot.run(self._params(rules.MEDIUM, size.pilot_rate))
        return pilot.best(lambda tree_size: self._params(tree_size, size.pilot_rate))

    def _final_schedule(self, outcome: Outcome) -> tuple[dict[str, Any], int, float]:
        """Lower the pilot's learning rate. Return the parameters, the rounds and the divisor."""
        params, most = dict(outcome.params), self.settings.num_rounds or math.inf
        if not self._chooses_rate:
            return params, outcome.rounds, 1.0
        slowdown = min(self.size.slowdown(outcome.rounds), most / outcome.rounds)
        params["eta"] = rules.significant(params["eta"] / slowdown)
        return (
            params,
            int(min(most, round(outcome.rounds * slowdown * _EXTRA_ROUNDS_FACTOR))),
            slowdown,
        )

    @property
    def _chooses_rate(self) -> bool:
        return self.tree_settings.is_unset("eta") and not self.settings.callbacks_of(
            LearningRateSchedule
        )
