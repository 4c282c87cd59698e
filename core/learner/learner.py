"""The Learner, which holds a model and delegates all work on it to its components."""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, final, overload

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import (
    ColumnsError,
    DataError,
    DataTypeError,
    NotFittedError,
    ParameterError,
    blaming,
)
from graftboost.core.contracts.booster import (
    Booster,
    Describes,
    Explains,
    ExplainsInterventions,
    PredictsLeaves,
)
from graftboost.core.contracts.callback import Callback, History, Scores
from graftboost.core.contracts.distribution import Distribution
from graftboost.core.contracts.metric import Metric
from graftboost.core.contracts.objective import Objective
from graftboost.core.contracts.placement import through_host
from graftboost.core.cuda.array import on_host
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.shared import checked_once
from graftboost.core.dataset import Dataset
from graftboost.core.learner import (
    configuration,
    evaluation,
    gradients,
    initialisation,
    model_files,
    model_input,
    pickling,
    training,
    zeros,
)
from graftboost.core.learner.boosting import Gradients, boost
from graftboost.core.learner.describing import describe
from graftboost.core.learner.explaining import Explanation, background_of
from graftboost.core.learner.few_rows import FewRowsPredictor
from graftboost.core.learner.margins import (
    MarginCache,
    compute_margin,
    running_booster,
)
from graftboost.core.learner.refusals import refuse_on_gpu
from graftboost.core.learner.wiring import Components, wire
from graftboost.core.model.estimator_notes import has_derived_features, with_users_names
from graftboost.core.model.rounds import rounds_at, rounds_in
from graftboost.core.model.snapshot import Snapshot, squeezed
from graftboost.core.model.view import ModelView

_EARLY_STOPPING_ATTRIBUTES = (
    "best_iteration",
    "best_score",
    "best_ntree_limit",
    "best_msg",
    "best_rounds",
)


@final
class Learner:
    """A boosted model and the means to train it. Make one with `Learner.create` or `Learner.load`.

    Those supply its `components` and its `snapshot`. `attributes` is a dict of strings for the
    user's own notes on the model. `history` holds the latest `fit`'s scores, by evaluation set,
    metric and round. `learner[2:10:2]` or `learner[3]` is a new Learner of those rounds, with the
    same intercept.

    Examples:
        >>> import graftboost as gb
        >>> data = gb.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> learner = gb.Learner.create(max_depth=1).fit(data, 30)
        >>> learner.predict([[1], [4]]).round().tolist()
        [0.0, 10.0]
    """

    def __init__(self, components: Components, snapshot: Snapshot | None = None) -> None:
        self.attributes: dict[str, str] = {}
        self.history: History = {}
        self._components = components
        self._unscheduled_params: dict[str, Any] = {}  # The user's values of scheduled parameters
        self._snapshot = snapshot
        self._margins = MarginCache()
        self._few_rows: FewRowsPredictor | None = None

    # Editors complete the common parameters from this signature.
    @overload
    @classmethod
    def create(
        cls,
        params: Mapping[str, Any] | None = None,
        /,
        *,
        objective: str | Objective = ...,
        eval_metric: Any = ...,
        booster: str | Booster[Any] = ...,
        learning_rate: float = ...,
        max_depth: int = ...,
        max_leaves: int = ...,
        grow_policy: Literal["depthwise", "lossguide"] = ...,
        min_child_weight: float = ...,
        min_data_in_leaf: int = ...,
        reg_lambda: float = ...,
        reg_alpha: float = ...,
        gamma: float = ...,
        subsample: float = ...,
        colsample_bytree: float = ...,
        colsample_bynode: float = ...,
        max_bin: int = ...,
        monotone_constraints: Any = ...,
        interaction_constraints: Any = ...,
        scale_pos_weight: float = ...,
        num_class: int = ...,
        base_score: float | Sequence[float] = ...,
        seed: int = ...,
        nthread: int = ...,
        device: str = ...,
        verbosity: int = ...,
        **more: Any,
    ) -> "Learner": ...

    @overload
    @classmethod
    def create(cls, params: Mapping[str, Any] | None = None, /, **more: Any) -> "Learner": ...

    @classmethod
    def create(cls, params: Mapping[str, Any] | None = None, /, **more: Any) -> "Learner":
        """Build a Learner from parameters, given as a mapping, as keywords, or both.

        Args:
            params: A mapping, which can hold names such as "lambda" too.
            **more: Keywords, which win over the mapping. docs/parameters.md lists them all, and
                plugins add their own. None means the default.

        Examples:
            >>> import graftboost as gb
            >>> gb.Learner.create({"lambda": 2}, objective="binary:logistic").is_fitted
            False
        """
        return cls(wire({**(params or {}), **more}))

    @classmethod
    def load(cls, source: model_files.Source, /, **params: Any) -> "Learner":
        """Read a model from `source`: a path, bytes or a view. Its content tells the format.

        `params` change the saved parameters, which say nothing of threads, device or verbosity.
        """
        saved, base_score = model_files.read(source), params.pop("base_score", None)
        components = configuration.components_of(saved, params)
        # An instance replaces nothing, as that is how one that the file cannot hold comes back.
        renamed = {k for k, v in params.items() if isinstance(v, str) and v != saved.params.get(k)}
        renamed |= {"row_sampler"} if "sampling_method" in renamed else set()
        snapshot, attributes = configuration.restore(saved, components)
        snapshot = snapshot.without_states(lambda role: role.split()[0] in renamed)
        learner = cls(components, initialisation.carry_over(snapshot, components, components))
        learner._read_attributes(attributes)
        return learner if base_score is None else learner.set_params(base_score=base_score)

    def save(self, path: model_files.FilePath, format: str | None = None) -> None:
        """Write the model and its parameters to `path`. A full disk or a kill leaves the old file.

        `format` is a registered name. By default the suffix chooses it, and a suffix that stands
        for no format at all, such as ".model", gets UBJSON.
        """
        model_files.write(self.view(), path, format)

    def to_bytes(self, format: str = model_files.DEFAULT_FORMAT) -> bytes:
        """Return what `save` would write in that `format`."""
        return model_files.encode(self.view(), format)

    def view(self) -> ModelView:
        """Return a read-only view of the model as it is now, which `load` takes too."""
        components = self._unscheduled_components()
        return configuration.record(components, self.snapshot(), self.attributes)

    def save_config(self) -> str:
        """Return the parameters alone, as JSON."""
        return configuration.to_json(self._unscheduled_components())

    def load_config(self, config: str | bytes) -> Self:
        """Replace all parameters with the `config` from `save_config`. The model stays."""
        return self._set_components(configuration.from_json(config))

    def set_params(self, params: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """Change parameters for the rounds to come. None restores a parameter's default.

        `params` and `more` are as for `create`.
        """
        return self._set_components(wire({**(params or {}), **more}, self._components))

    def fit(
        self,
        train: Dataset,
        num_rounds: int = 100,
        *,
        evals: Mapping[str, Dataset] | None = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[Callback] = (),
        progress: bool | None = None,
    ) -> Self:
        """Add up to `num_rounds` rounds to the model, scoring `evals` after each.

        A second call continues the first.

        Args:
            train: The rows to train on.
            num_rounds: The most rounds to add.
            evals: The Datasets to score, by name.
            early_stopping_rounds: Stop once the last metric on the last of `evals` has not improved
                for so many rounds. The model is then that of the best round, also if the rounds run
                out.
            callbacks: Callbacks, which run in this order.
            progress: Whether to show a progress bar. By default, terminals and notebooks do.
        """
        train, evals = _checked(train), training.named_sets(evals or {})
        plan = training.Plan.of(
            self, num_rounds, tuple(evals), early_stopping_rounds, callbacks, progress
        )
        first_round = self.prepare_training(train, evals)
        shared = [arrays for data in (train, *evals.values()) for arrays in data.features.shared]
        rounds = self._add_rounds(train, 0 if plan.is_watched else num_rounds)

        def run_round() -> Scores:
            next(rounds)
            return self.evaluate(evals) if evals else {}

        with checked_once(shared, self.context.threads):
            plan.run(self, first_round, run_round, evals)
        return self

    def update(self, train: Dataset, num_rounds: int = 1) -> Self:
        """Add `num_rounds` rounds on `train`, without callbacks or scores."""
        rounds = self._add_rounds(train, training.checked_rounds(num_rounds))
        for _ in range(num_rounds):
            next(rounds)
        return self

    def boost(self, train: Dataset, gradient: Any, hessian: Any) -> Self:
        """Add one round on `train` from a `gradient` and a `hessian` in the shape of the margin.

        They are used as given: the data's weights are not applied. To get the first margin, call
        `fit(train, 0)` and then `predict(train, output="margin")`. If this comes first instead, the
        intercept is `base_score`, or 0.5.
        """
        shape = as_numbers(gradient, "The gradient").shape
        snapshot = self._model_to_train(train, custom_outputs=shape[1] if len(shape) == 2 else 1)

        def compute(_: Array, pairs: Array) -> Array:
            return gradients.from_arrays(gradient, hessian, None, pairs, train.targets.shard)

        data = model_input.as_model_reads(snapshot, train)
        self._boost(snapshot, train, data, partial(through_host, compute))
        return self

    def evaluate(self, evals: Mapping[str, Dataset]) -> Scores:
        """Score the model on `evals`, Datasets by name. Return the scores by set and metric."""
        snapshot, components = self.snapshot(), self._components
        scoring = components.having_learnt(snapshot)
        scores: Scores = {}
        for name, data in training.named_sets(evals).items():
            with blaming(f"evaluation set {name!r}"):
                _checked(data).check_unchanged(self.context.threads)
                aligned = self._for_prediction(data, snapshot)
                margin = on_host(self._margins.to_score(aligned, snapshot, components))
            scores[name] = evaluation.scores(scoring, margin, aligned.targets, name)
        return scores

    def predict(
        self,
        data: Any,
        *,
        output: Literal["value", "margin", "leaf"] = "value",
        iteration_range: tuple[int, int] | None = None,
        base_margin: Any = None,
    ) -> Array:
        """Predict for a Dataset, for anything that a Dataset can be made of, or for records.

        Values and margins are (rows,) for one output, else (rows, outputs). They are float32, or
        float64 where the labels needed that. Leaves are int32 (rows, trees).

        Args:
            data: The rows. A record is a dict from feature names to values, and gives one row; a
                list gives one each.
            output: "value", "margin" for the scores before the link, or "leaf" for node numbers.
            iteration_range: `(start, stop)` uses those rounds alone; a stop of 0 means the end.
            base_margin: The rows' starting margins, unless `data` is a Dataset.
        """
        if output not in ("value", "margin", "leaf"):
            raise ParameterError(f"'output' must be 'value', 'margin' or 'leaf'; got {output!r}.")
        try:
            return self._predict(data, output, iteration_range, base_margin)
        except ColumnsError:
            if not has_derived_features(self.attributes):
                raise
        raise DataError(
            "This model is a Graft estimator's, which derives its features from your columns. "
            "Load it with that estimator, as in GraftClassifier.load(path)."
        )

    def _predict(
        self, data: Any, output: str, iteration_range: tuple[int, int] | None, base_margin: Any
    ) -> Array:
        snapshot, components = self.snapshot(), self._components
        is_plain = output != "leaf" and iteration_range is None and base_margin is None
        few_rows = self._few_rows_for(snapshot)
        if is_plain and (quick := few_rows.margins(data)) is not None:
            quick = squeezed(quick)
            return quick if output == "margin" else few_rows.objective.predict(quick)
        data = self._as_dataset(data, base_margin, snapshot)
        snapshot, rounds = self._within(iteration_range, snapshot)
        if output == "leaf":
            booster = self._booster_that(PredictsLeaves, "has no leaves")
            aligned = model_input.as_model_reads(snapshot, data)
            return np.asarray(booster.leaves(snapshot.model, rounds, aligned, components.context))
        data = self._for_prediction(data, snapshot)
        margin = self._margins.peek(data, snapshot) if iteration_range is None else None
        if margin is None:
            margin = on_host(compute_margin(data, snapshot, components, rounds))
        margin = squeezed(margin)
        if output == "margin":
            return margin
        return components.having_learnt(snapshot).objective.predict(margin)

    def predict_distribution(
        self, data: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> Distribution:
        """Return each row's distribution, under an objective such as "dist:normal".

        `data`, `iteration_range` and `base_margin` are as for `predict`. The result has the named
        `parameters`, and the methods of a frozen SciPy distribution, such as `mean` and `ppf`.
        """
        margin = self.predict(
            data, output="margin", iteration_range=iteration_range, base_margin=base_margin
        )
        return Distribution.of(self.objective_at(iteration_range), margin)

    def explain(
        self,
        data: Any,
        *,
        approximate: bool = False,
        interactions: bool = False,
        iteration_range: tuple[int, int] | None = None,
        base_margin: Any = None,
        sparse: bool | None = None,
        background: Any = None,
        players: Sequence[int] | None = None,
    ) -> Any:
        """Return SHAP values, which add up to each row's margin.

        They are (rows, features + 1), the last being the bias, and have the margin's dtype. Several
        outputs add an axis after the rows. A result that fits in no form raises a DataError before
        any work is done.

        Where a feature is unknown, both branches of a split count in proportion to their cover. If
        neither has any, they count equally. A negative cover, which negative hessians can leave, is
        an error. Values are computed in float64, with no error but rounding, and a row's do not
        depend on the threads or on the other rows.

        Args:
            data: The rows, as for `predict`.
            approximate: Use Saabas's method, which is quicker: each split on a row's path credits
                its feature with the change in expected value.
            interactions: Add a second axis of features + 1. Each pair's value is halved between its
                two cells, and the diagonal holds the rest of a feature's. The result is always
                dense.
            iteration_range: As for `predict`.
            base_margin: As for `predict`.
            sparse: True gives a SciPy array without the zeros: CSR, or with several outputs COO,
                which needs SciPy 1.15. False gives a NumPy array, in which long stretches of zeros
                take no memory until you write to them. By default a sparse matrix gets a SciPy
                array if that is smaller, and the NumPy one would not fit in 80% of the machine's or
                the cgroup's memory, or within the process's own limit.
            background: Rows from which an unknown feature takes its values, for interventional
                SHAP.
            players: With `background`, for each feature the index of the one that gets its credit.
                Features with the same player, such as one-hot columns, are known together.
        """
        snapshot, booster = self.snapshot(), self._booster_that(Explains, "cannot explain")
        data = self._for_prediction(self._as_dataset(data, base_margin, snapshot), snapshot)
        if background is not None:
            self._booster_that(ExplainsInterventions, "cannot explain against a background")
            with blaming("background"):
                rows = self._as_dataset(background, None, snapshot)
                rows = model_input.as_model_reads(snapshot, rows)
            background = background_of(rows, players)
        elif players is not None:
            raise ParameterError("'players' needs 'background'.")
        snapshot, rounds = self._within(iteration_range, snapshot)
        explanation = Explanation(booster, snapshot, rounds, data, self.context, background)
        return explanation.result(approximate, interactions, sparse)

    def importance(self, kind: str | None = None) -> Array:
        """Return a score of that `kind` for each feature.

        Over the splits on a feature, trees offer the mean "gain" (the default), the "total_gain",
        the mean "cover", the "total_cover", and their number, "weight". Scores are not normalised,
        and an unused feature scores 0. All trees count alike, whatever their output or their weight
        under dart. The terms of linear leaves do not count.

        A linear model offers "weight", its coefficients.
        """
        booster = self._booster_that(Describes, "has no importances")
        return np.asarray(booster.importance(self.snapshot().model, kind))

    def dump(self, format: str = "text", *, with_stats: bool = False) -> list[str]:
        """Describe each tree, or the linear model, in the `format` "text", "json" or "dot".

        `with_stats` adds gains and covers. Trees are listed by round, then by output, then in
        parallel.

        Following the dumps by these rules, and adding the leaves to `intercept`, gives the margin.

        - Numeric split: `yes` if the value is below the threshold, with both rounded to float32.
          Features of type `int` and `i` are printed like any other.
        - Numeric split on a wide feature: The same, with neither rounded to float32. JSON marks it
          with `"wide": true`. Text and dot give its threshold 17 significant digits, as in
          `1700000020.0000000`, and any other at most 9.
        - Infinite threshold: `inf` in text and dot. JSON has `1e39`, which rounds to infinity in
          float32.
        - Zero as missing: A split with `zero=2` (`"zero": 2` in JSON, `zero` on an edge in dot)
          sends a value of zero to that node, as it does a missing one.
        - Categorical split: `yes` if the category is listed. Categories go by name, or by code if
          they have none. One that training did not see is `missing`, except in a Graft estimator's
          or an imported model: there it is `(other)`, as rare ones may be.
        - Leaf: What the tree adds, with the learning rate and its `dart` weight applied. A vector
          leaf lists all its outputs.
        - Linear leaf: `leaf=0.5,intercept=-1.25,terms={age:0.05}` adds the intercept plus each
          coefficient times its feature, rounded to float32 first. If one of those features is
          missing or infinite, it adds `leaf`. JSON has `"intercept"`, and `"terms"` as a list of
          `{"feature", "coefficient"}`.
        - Names: Features without names are `f0`, `f1`, ... A Graft estimator's derived features are
          named after their columns, as in `shop (count)`. In text, a name that could be misread is
          written as a JSON string, and so is one with a control character in dot. Dot labels are
          escaped so that Graphviz draws the name.
        """
        snapshot, booster = self.snapshot(), self._booster_that(Describes, "cannot be dumped")
        schema = with_users_names(snapshot.schema, self.attributes)
        return list(booster.dump(snapshot.model, schema, format, with_stats))

    def snapshot(self) -> Snapshot:
        """Return the model as it is now. This copies nothing."""
        if self._snapshot is None:
            raise NotFittedError("The Learner is not fitted. Call fit first.")
        return self._snapshot

    def restore(self, snapshot: Snapshot) -> Self:
        """Go back to a model that `snapshot` returned."""
        self._snapshot = snapshot
        return self

    def reset(self) -> Self:
        """Free the cached margins and the training buffers. The model stays."""
        self._margins.clear()
        return self

    def __getitem__(self, rounds: int | slice) -> "Learner":
        """Return a new Learner of some rounds, with the same intercept and parameters."""
        snapshot = self.snapshot()
        snapshot = self._selected(snapshot, rounds_at(rounds, snapshot.model.num_rounds))
        part = Learner(self._unscheduled_components(), snapshot)
        part.attributes.update(self.attributes)
        part.forget_best_round()
        return part

    def __copy__(self) -> "Learner":
        """Share the components and the snapshot, which never change."""
        twin = Learner(self._unscheduled_components(), self._snapshot)
        twin.attributes, twin.history = copy.deepcopy((self.attributes, self.history))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Learner":
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        packed = pickling.pack(self._unscheduled_components(), self._snapshot)
        attributes = zeros.to_attributes(self._snapshot, self.attributes)
        return {**packed, "attributes": attributes, "history": self.history}

    def __setstate__(self, packed: dict[str, Any]) -> None:
        Learner.__init__(self, *pickling.unpack(packed))
        self.history = packed["history"]
        self._read_attributes(packed["attributes"])

    def __repr__(self) -> str:
        return describe(self._components, self._snapshot, self.best_iteration)

    @property
    def components(self) -> Components:
        """The objective, booster, updaters and metrics that the parameters have built."""
        return self._components

    @property
    def is_fitted(self) -> bool:
        """Whether there is a model, which may have no rounds yet."""
        return self._snapshot is not None

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that were set, without the defaults."""
        return dict(self._components.given)

    @property
    def context(self) -> Context:
        """The resolved seed, threads and device."""
        return self._components.context

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metrics that evaluation reports, by name."""
        return dict(self._components.metrics)

    @property
    def num_rounds(self) -> int:
        """The rounds in the model."""
        return 0 if self._snapshot is None else int(self._snapshot.model.num_rounds)

    @property
    def num_features(self) -> int:
        """The columns that the model takes."""
        return self.snapshot().schema.num_features

    @property
    def intercept(self) -> Array:
        """The margin before any round, for each output."""
        return self.snapshot().intercept

    @property
    def states(self) -> dict[str, dict[str, Array]]:
        """What components have learnt beside the model, by role and name."""
        return {role: dict(state) for role, state in self.snapshot().states.latest.items()}

    @property
    def objective_state(self) -> dict[str, Array]:
        """What the objective has estimated beside the model, such as position biases."""
        return dict(self.snapshot().objective_state)

    @property
    def best_iteration(self) -> int | None:
        """The index of the round that early stopping kept, if the model still ends there."""
        last = self.num_rounds - 1  # An imported model may go on beyond its best round.
        return last if self.attributes.get("best_iteration") == str(last) else None

    @property
    def best_score(self) -> float | None:
        """The score of `best_iteration`, or None."""
        best = self.attributes.get("best_score")
        return None if best is None or self.best_iteration is None else float(best)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The first training set's names for its columns. They can be assigned."""
        return self.snapshot().schema.names

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._snapshot = attrs.evolve(self.snapshot(), schema=self.snapshot().schema.renamed(names))

    @property
    def feature_types(self) -> tuple[str, ...] | None:
        """The first training set's types of columns. They can be assigned."""
        return self.snapshot().schema.types

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        self._snapshot = attrs.evolve(self.snapshot(), schema=self.snapshot().schema.retyped(types))

    # For front ends that run rounds themselves, such as `graftboost.dask` and `graftboost.xgboost`

    def prepare_training(self, train: Dataset, evals: Mapping[str, Dataset]) -> int:
        """Check `train` and `evals`, start a model if need be, and return the next round."""
        snapshot, booster = self._model_to_train(train), self._components.booster
        for name, data in evals.items():
            with blaming(f"evaluation set {name!r}"):
                self._for_prediction(_checked(data), snapshot)
        if (model := booster.before_fit(snapshot.model)) is not snapshot.model:
            snapshot = attrs.evolve(snapshot, model=model)
        self._snapshot = snapshot
        return booster.next_round(model)

    def evaluation_margin(self, data: Dataset) -> Array:
        """Return the (rows, outputs) margin on `data` that metrics score. Do not edit it."""
        snapshot = self.snapshot()
        aligned = self._for_prediction(data, snapshot)
        margin: Array = on_host(self._margins.to_score(aligned, snapshot, self._components))
        return margin

    def objective_at(self, iteration_range: tuple[int, int] | None = None) -> Objective:
        """Return the objective with what it had learnt by the end of `iteration_range`."""
        snapshot, _ = self._within(iteration_range, self.snapshot())
        return self._components.having_learnt(snapshot).objective

    def share_margin_cache(self, source: "Learner") -> Self:
        """Use and update the margin cache of `source`, so that a copy need not predict again."""
        self._margins = source._margins
        return self

    def forget_best_round(self) -> None:
        """Drop early stopping's attributes, which a new round makes out of date."""
        for name in _EARLY_STOPPING_ATTRIBUTES:
            self.attributes.pop(name, None)

    def begin_schedule(self, name: str, value: Any) -> None:
        """Have files and copies keep `value` for `name` while a callback changes it."""
        self._unscheduled_params[name] = value

    def end_schedule(self, name: str) -> None:
        """Set the parameter `name` back to the value that `begin_schedule` was given."""
        if name in self._unscheduled_params:  # A second schedule of it may have ended first.
            self.set_params({name: self._unscheduled_params.pop(name)})

    def _read_attributes(self, stored: Mapping[str, str]) -> None:
        """Take the attributes of a file or a pickle, one of which belongs in the snapshot."""
        self.attributes = dict(stored)
        if self._snapshot is not None:
            self._snapshot = zeros.from_attributes(self._snapshot, self.attributes)

    def _unscheduled_components(self) -> Components:
        """Return the components as they are without a schedule, for saving and copying."""
        params = self._unscheduled_params
        return wire(params, self._components) if params else self._components

    def _set_components(self, components: Components) -> Self:
        """Use these components from now on. Raise if they cannot continue the model."""
        if self._snapshot is not None:
            earlier = self._components
            snapshot = initialisation.carry_over(self._snapshot, earlier, components)
            self._snapshot = snapshot.without_states(
                lambda role: components.class_of(role) is not earlier.class_of(role)
            )
        self._components = components
        return self

    def _booster_that(self, protocol: type, failing: str) -> Any:
        if not isinstance(self._components.booster, protocol):
            raise ParameterError(f"The booster {self._components.booster_name!r} {failing}.")
        return self._components.booster

    def _selected(self, snapshot: Snapshot, rounds: range) -> Snapshot:
        with running_booster(self._components):
            model = self._components.booster.select(snapshot.model, rounds)
        return attrs.evolve(snapshot, model=model, states=snapshot.states.select(rounds))

    def _within(self, iteration_range: Any, snapshot: Snapshot) -> tuple[Snapshot, range]:
        """Return the snapshot to predict from for an `iteration_range`, and its rounds to use."""
        rounds = rounds_in(iteration_range, snapshot.model.num_rounds)
        if len(rounds) == snapshot.model.num_rounds:
            return snapshot, rounds
        if type(self._components.booster).select is not Booster.select:
            return self._selected(snapshot, rounds), range(len(rounds))
        # Keep the model itself, which caches its packed trees.
        return attrs.evolve(snapshot, states=snapshot.states.after(rounds.stop)), rounds

    def _model_to_train(self, train: Dataset, custom_outputs: int | None = None) -> Snapshot:
        """Return the model to add a round to: a new one, or this one adapted to `train`."""
        _checked(train)
        refuse_on_gpu(self._components)
        if self._snapshot is None:
            return initialisation.first_snapshot(self._components, train, custom_outputs)
        model_input.require_base_margin(self._snapshot, train.targets, self._components)
        return model_input.continued_on(self._snapshot, train)

    def _add_rounds(self, train: Dataset, unwatched: int) -> Iterator[None]:
        """Add rounds from the objective's gradients, and yield for each.

        Of the first `unwatched`, the booster may add several before one of them is yielded.
        """
        trained, data = None, train
        while True:
            snapshot = self._snapshot
            # Adapting the model and the data to each other lasts until a callback swaps the model.
            if snapshot is None or snapshot is not trained:
                snapshot = self._model_to_train(train)
                data = model_input.as_model_reads(snapshot, train)
            index = self._components.booster.next_round(snapshot.model)
            compute = gradients.RoundGradients(self._components, data.targets, index, snapshot)
            added = self._boost(snapshot, train, data, compute, max(1, unwatched))
            trained, unwatched = self._snapshot, unwatched - added
            yield from itertools.repeat(None, added)

    def _boost(
        self, snapshot: Snapshot, train: Dataset, data: Dataset, compute: Gradients, most: int = 1
    ) -> int:
        """Add up to `most` rounds; return how many. `data` is `train` as the model reads it."""
        entry = self._margins.current(data, snapshot, self._components)
        trained, added = boost(self._components, snapshot, data, entry, compute, most)
        train.check_unchanged(self.context.threads, only_if_read=True)
        self._snapshot = entry.snapshot = trained
        if self.attributes:
            self.forget_best_round()
        return added

    def _few_rows_for(self, snapshot: Snapshot) -> FewRowsPredictor:
        if not (few_rows := self._few_rows) or not few_rows.serves(self._components, snapshot):
            few_rows = self._few_rows = FewRowsPredictor(self._components, snapshot)
        return few_rows

    def _as_dataset(self, data: Any, base_margin: Any, snapshot: Snapshot) -> Dataset:
        if not isinstance(data, Dataset):
            return self._few_rows_for(snapshot).dataset(data, base_margin)
        if base_margin is not None:
            raise ParameterError("With a Dataset, pass base_margin to the Dataset itself.")
        # The user may have edited the array. That matters only once something is cached from it.
        if any(arrays.is_watched for arrays in data.features.shared):
            data.check_unchanged(self.context.threads)
        return data

    def _for_prediction(self, data: Dataset, snapshot: Snapshot) -> Dataset:
        model_input.require_base_margin(snapshot, data.targets, self._components)
        return model_input.as_model_reads(snapshot, data)


def _checked(data: object) -> Dataset:
    """Raise unless this is a Dataset with rows, which training and evaluation need."""
    if not isinstance(data, Dataset):
        raise DataTypeError(f"Expected a Dataset, as in Dataset(X, y); got {type(data).__name__}.")
    if data.num_rows == 0:
        raise DataError("The Dataset has no rows.")
    return data
