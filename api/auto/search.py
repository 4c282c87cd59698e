"""Trying candidates on held-out rows, and making one model of the best."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from graftboost.auto import rules
from graftboost.auto.averaging import Blend, averaged
from graftboost.auto.candidates import AfterFolds, Candidate, CrossValidation, Fold
from graftboost.auto.cleaning import UnseenCategories
from graftboost.auto.constraints import extended_to_derived
from graftboost.auto.encoding import Encoding
from graftboost.auto.offsets import Intercept
from graftboost.auto.plan import Deadline, Plan
from graftboost.auto.recipes import Recipe
from graftboost.auto.record import ATTRIBUTE, Record
from graftboost.auto.rows import with_label_weight
from graftboost.core.base.machine import has_audience
from graftboost.core.contracts.callback import Callback
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.callbacks import EarlyStopping, LearningRateSchedule, ProgressBar
from graftboost.core.learner.splitting import Split
from graftboost.core.model.snapshot import Snapshot

_PATIENCE, _STRIDE = 20, 10  # Rounds. With strides, the patience is one stride more.
_MOST_ROUNDS = 5000
# With a lower learning rate and more rows, a final run overfits later than its candidate.
_EXTRA_ROUNDS_FACTOR = 1.25
# The shares of a time limit by which trying candidates and all training end
_SEARCH_BEFORE_FINAL_RUN, _TRAINING = 0.5, 0.9
_LEAST_FOLDS_TO_AVERAGE = 3


@attrs.frozen(eq=False, kw_only=True)
class Search:
    """Chooses the parameters that are not `given`.

    Candidates are judged on the last of the user's raw `sets`, or else on the `splits`.
    """

    recipe: Recipe
    given: Mapping[str, Any]
    tree_settings: rules.TreeSettings
    size: rules.TableSize
    plan: Plan
    record: Record
    sets: Mapping[str, Dataset]
    splits: Sequence[Split]
    label_weight: float  # The objective's extra weight on the label 1

    def unvalidated(self) -> Learner:
        """Train one model by the rules alone."""
        rounds = self.plan.num_rounds or self.size.unvalidated_rounds
        params = self._params(rules.PILOT, self.size.rate_for(rounds))
        callbacks = [*self.plan.callbacks, self.plan.deadline(_TRAINING)]
        return self._run(self.recipe.with_categories().encoding, params, rounds, callbacks, {})

    def validated(self) -> tuple[Learner, Blend, Candidate]:
        """Return the model, the candidates that it is made of, and the first that was tried."""
        candidates = self._candidates()
        pilot, is_one_run = candidates[0], self._is_one_run(candidates[0])
        keeps_folds = self._may_keep_folds and not is_one_run
        takes_one = is_one_run or not self.size.may_average(self.plan.effort)
        blend = Blend.of(candidates, picks=1) if takes_one else Blend.of(candidates)
        if len(blend.weights) == 1 and not keeps_folds:
            return self._final_run(blend.heaviest, blend, _TRAINING), blend, pilot
        models: list[tuple[Snapshot, float]] = []
        spent = _SEARCH_BEFORE_FINAL_RUN
        for candidate, weight in blend.weights.items():
            spent += weight * (_TRAINING - _SEARCH_BEFORE_FINAL_RUN)
            learners = candidate.learners
            if not keeps_folds:
                learners = [self._final_run(candidate, blend, spent)]
            models += [(each.snapshot(), weight / len(learners)) for each in learners]
        params = {**blend.heaviest.params, "multi_strategy": None, **self.given}
        learner = self._learner(blend.encoding, params, blend.scores)
        learner.restore(averaged(models, blend.encoding, "multi_strategy" in self.given))
        if keeps_folds:
            UnseenCategories.of(self.recipe.data).make_average(learner)
        return learner, blend, pilot

    def _is_one_run(self, pilot: Candidate) -> bool:
        """Only a plain forest can be averaged. The user's set is there to stop one run early."""
        learner = pilot.learners[0]
        is_plain = learner.components.booster_name == "gbtree" and not any(learner.states.values())
        return self.plan.needs_one_run or bool(self.sets) or not is_plain

    @property
    def _may_keep_folds(self) -> bool:
        """Whether the folds' models together have learnt from all rows, each from most."""
        is_enough = len(self.splits) >= _LEAST_FOLDS_TO_AVERAGE
        return is_enough and self.recipe.splitter.time is None and not self.plan.needs_one_run

    def _candidates(self) -> list[Candidate]:
        """Try the styles in turn, while there is time. The first, the pilot, guides the others."""
        deadline = self.plan.deadline(
            _TRAINING if self._may_keep_folds else _SEARCH_BEFORE_FINAL_RUN
        )
        folds_of, size = functools.cache(self._folds), self.size
        params = self._params(rules.PILOT, size.pilot_rate)
        found = [pilot := self._try(params, self.recipe, folds_of, deadline, 0)]
        basic, timeless = self.recipe, self.recipe.without_time(self.given)
        if timeless is not basic and deadline.seconds_left > 0:
            other = self._try(params, timeless, folds_of, deadline, 0)
            if Blend.of([other]).loss <= Blend.of([pilot]).loss:
                basic, found = timeless, [pilot := other]
        recipes: dict[str, Callable[[], Recipe]] = {
            "basic": lambda: basic,
            "categories": basic.with_categories,
            "combinations": functools.cache(lambda: basic.with_combinations(pilot, self.given)),
        }
        # `averaged` turns vector leaves into a tree for each class, which all formats can hold.
        may_have_vector_leaves = (
            self._may_keep_folds
            and not self._is_one_run(pilot)
            and self.tree_settings.allows_vector_leaves
            and pilot.learners[0].components.objective_name.startswith("multi:soft")
        )
        for style in size.styles(self.plan.effort, may_have_vector_leaves):
            if deadline.seconds_left <= 0:
                break
            recipe = recipes[style.columns]()
            params = self._params(style, size.rate_after(pilot.rounds, style))
            if not any(it.params == params and it.encoding is recipe.encoding for it in found):
                found.append(self._try(params, recipe, folds_of, deadline, len(found)))
        return found

    def _folds(self, recipe: Recipe) -> list[Fold]:
        if self.sets:
            folds = [Fold(recipe.all_rows(), recipe.encoding.apply([*self.sets.values()][-1]))]
        else:
            folds = [recipe.fold(split) for split in self.splits]
        return [Fold(it.train, with_label_weight(it.valid, self.label_weight)) for it in folds]

    def _try(
        self,
        params: Mapping[str, Any],
        recipe: Recipe,
        folds_of: Callable[[Recipe], list[Fold]],
        deadline: Deadline,
        index: int,
    ) -> Candidate:
        plan = self.plan
        # Given an evaluation set, the user's EarlyStopping may name it, so only the final run
        # gets that callback.
        callbacks = plan.callbacks_of(LearningRateSchedule, *([] if self.sets else [EarlyStopping]))
        # The pilot's curves are the model's history, which has every round.
        stride = 1 if index == 0 or callbacks or plan.patience else _STRIDE
        if index == 0:
            callbacks.append(AfterFolds(plan.callbacks))
        is_silent = str(self.given.get("verbosity")) == "0"
        if plan.progress or (plan.progress is None and not is_silent and has_audience()):
            callbacks.append(ProgressBar(f"Trying parameters ({index + 1})"))
        # The user's own learning rate may be far below the rules', and need many more rounds.
        most_rounds = self.size.most_rounds if self._chooses_rate else _MOST_ROUNDS
        return CrossValidation(
            most_rounds=plan.num_rounds or most_rounds,
            patience=plan.patience or _PATIENCE + stride - 1,
            stride=stride,
            callbacks=[*callbacks, deadline],
            index=index,
        ).run(params, recipe.encoding, folds_of(recipe))

    def _final_run(self, candidate: Candidate, blend: Blend, time_share: float) -> Learner:
        """Train a candidate on all rows, with a lower learning rate and more rounds."""
        plan, deadline = self.plan, self.plan.deadline(time_share)
        params, rounds, slowdown = dict(candidate.params), candidate.rounds, 1.0
        if self._chooses_rate:
            most = plan.num_rounds or math.inf
            all_rows = self.size.rows / sum(fold.train.num_rows for fold in candidate.folds)
            affordable = deadline.seconds_left / (candidate.seconds * all_rows * 1.5 + 1e-9)
            wanted = self.size.slowdown(rounds) / math.sqrt(len(blend.weights))
            slowdown = max(1, min(wanted, most / rounds, affordable))
            params["eta"] = rules.significant(params["eta"] / slowdown)
            rounds = int(min(most, round(rounds * slowdown * _EXTRA_ROUNDS_FACTOR)))
        callbacks = [*plan.callbacks, deadline]
        if not self.sets:
            callbacks = [each for each in callbacks if not isinstance(each, EarlyStopping)]
            return self._run(candidate.encoding, params, rounds, callbacks, blend.scores)
        if plan.patience or not plan.asks_to_stop:
            callbacks.insert(0, EarlyStopping(plan.patience or math.ceil(_PATIENCE * slowdown)))
        rounds = plan.num_rounds or 2 * rounds + _PATIENCE
        return self._run(candidate.encoding, params, rounds, callbacks, {})

    def _run(
        self,
        encoding: Encoding,
        params: Mapping[str, Any],
        rounds: int,
        callbacks: Sequence[Callback],
        scores: dict[str, float],
    ) -> Learner:
        train = attrs.evolve(self.recipe, encoding=encoding).all_rows()
        sets = {
            name: with_label_weight(encoding.apply(data), self.label_weight)
            for name, data in self.sets.items()
        }
        learner = self._learner(encoding, params, scores)
        callbacks = [Intercept(train), UnseenCategories.of(self.recipe.data), *callbacks]
        learner.fit(train, rounds, evals=sets, callbacks=callbacks, progress=self.plan.progress)
        if sets:
            scores = [*learner.evaluate(sets).values()][-1]
            self._note(learner, encoding, scores)
        return learner.reset()

    def _learner(
        self, encoding: Encoding, params: Mapping[str, Any], scores: dict[str, float]
    ) -> Learner:
        """Return a Learner that has its record already, so that checkpoints have it."""
        learner = Learner.create(extended_to_derived(params, encoding))
        self._note(learner, encoding, scores)
        return learner

    def _note(self, learner: Learner, encoding: Encoding, scores: dict[str, float]) -> None:
        record = attrs.evolve(self.record, encoding=encoding, scores=scores)
        learner.attributes[ATTRIBUTE] = record.to_text()

    def _params(self, style: rules.Style, rate: float) -> dict[str, Any]:
        chosen = rules.tree_parameters(self.size, style, self.tree_settings)
        return {**self.tree_settings.unset_among({"eta": rate}), **chosen, **self.given}

    @property
    def _chooses_rate(self) -> bool:
        is_scheduled = bool(self.plan.callbacks_of(LearningRateSchedule))
        return self.tree_settings.is_unset("eta") and not is_scheduled
