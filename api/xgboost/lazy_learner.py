"""The Learner behind a Booster, with what XGBoost lets a program say before it can be applied.

XGBoost takes parameters one at a time, and they need only be valid together. It also lets a
Booster be named, saved and asked for predictions before its first round. A Learner does neither.
"""

import copy
import threading
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.errors import DataError, NotFittedError, ParameterError
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import DenseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.initialisation import first_snapshot
from graftboost.core.model.snapshot import Snapshot
from graftboost.xgboost import parameters, tables
from graftboost.xgboost.matrix import DMatrix

# Marks a model that was stored before its first round, so that its intercept is yet to be
# estimated. It is an attribute of the Learner, which Booster.attributes leaves out.
UNTRAINED = "graftboost.untrained"


@attrs.define(eq=False)
class LazyLearner:
    """A Learner, and the changes that wait for it.

    `current` is the Learner without them, which serves for its model and attributes. `changes`
    are parameters, or None if there is nothing to apply. Until there is a model, `template` is a
    Dataset of no rows with the shape of the training data, and `descriptions` holds the
    "feature_names" and "feature_types" that the user has set. `dropped_from` is the model that last
    predicted with dropout, so that the gradients given next may be taken to lack those trees too.
    """

    current: Learner
    changes: dict[str, Any] | None = None
    template: Dataset | None = None
    descriptions: dict[str, list[str] | None] = attrs.Factory(dict)
    dropped_from: Snapshot | None = None
    _lock: threading.Lock = attrs.field(factory=threading.Lock, init=False)

    def configured(self) -> Learner:
        """Apply the waiting parameters, and return the Learner. Threads may call this at once."""
        if self.changes is not None:
            with self._lock:
                if self.changes is not None:
                    given = self.current.params
                    self.current.set_params(parameters.with_defaults(self.changes, given))
                    self.changes = None
        return self.current

    def fitted(self) -> Learner:
        """Return a Learner that has a model: before the first round, a copy with no rounds."""
        learner = self.configured()
        if learner.is_fitted:
            return learner
        if self.template is None:
            raise NotFittedError("The Booster has no model yet. Train it, or call load_model.")
        blank = copy.copy(learner).restore(blank_model(learner, self.template))
        if "base_score" not in learner.params:
            blank.attributes[UNTRAINED] = "1"
        self._describe(blank)
        return blank

    def copy(self) -> "LazyLearner":
        learner, changes = copy.copy(self.current), copy.copy(self.changes)
        return LazyLearner(learner, changes, self.template, dict(self.descriptions))

    def set_params(self, params: Any) -> None:
        metrics = self.current.params.get("eval_metric")
        changes = parameters.merged(self.changes or {}, params, metrics)
        if (width := changes.pop("num_feature", None)) is not None:
            self._set_width(width)
        self.changes = changes

    def require_width(self, width: int) -> None:
        """Raise if the model has, or is to have, another number of features."""
        shaped = self.current if self.current.is_fitted else self.template
        if shaped is not None and shaped.num_features != width:
            raise DataError(
                f"Number of columns does not match: num_feature is {shaped.num_features} for the "
                f"Booster, and cannot become {width}."
            )

    def save_config(self) -> str:
        has_shape = self.current.is_fitted or self.template is not None
        snapshot = self.fitted().snapshot() if has_shape else None
        return str(_saved_config().save(self.configured(), snapshot))

    def load_config(self, config: str) -> None:
        learner = self.current
        replaced = dict.fromkeys(learner.params.keys() - {"base_score", "verbosity"})
        changes = parameters.merged(replaced, _saved_config().load(config, learner))
        learner.set_params(parameters.with_defaults(changes, learner.params))
        self.changes = None

    def with_model_of(self, loaded: Learner) -> "LazyLearner":
        """Return another model with this one's training parameters."""
        kept = _saved_config().training_parameters(loaded)
        own = {**self.current.params, **(self.changes or {})}
        return LazyLearner(loaded, {name: value for name, value in own.items() if name in kept})

    def without_training_parameters(self) -> Learner:
        """Return a copy with only the parameters that XGBoost's model files hold."""
        learner = copy.copy(self.fitted())
        dropped = _saved_config().training_parameters(learner) | learner.components.unused
        return learner.set_params(dict.fromkeys(dropped & learner.params.keys()), verbosity=0)

    def take_shape_of(self, matrix: DMatrix) -> None:
        """Remember the features and label columns that the model is to have."""
        features = DenseFeatures(np.empty((0, matrix.num_col()), np.float32))
        label = np.empty((0, *matrix.get_label().shape[1:]))
        self.template = Dataset(Table(features, matrix.schema), label, missing=matrix.missing)

    def finish_first_round(self) -> None:
        """Give the new model the names and types that were waiting for it."""
        self._describe(self.current)
        self.template, self.descriptions = None, {}

    def description(self, name: str) -> list[str] | None:
        """Return the "feature_names" or the "feature_types"."""
        learner = self.current
        values = getattr(learner, name) if learner.is_fitted else self.descriptions.get(name)
        return None if values is None else list(values)

    def set_description(self, name: str, values: Any) -> None:
        listed = None if values is None else tables.listed(values, name) or None
        if not all(isinstance(value, str) for value in listed or ()):
            raise ParameterError(f"{name} must be a list of strings; got {values!r}.")
        if not self.current.is_fitted:
            self.descriptions[name] = listed
        elif listed is None and name == "feature_types":  # The model keeps its categories.
            snapshot = self.current.snapshot()
            schema = attrs.evolve(snapshot.schema, types=None)
            self.current.restore(attrs.evolve(snapshot, schema=schema))
        else:
            setattr(self.current, name, listed)

    def _set_width(self, width: Any) -> None:
        if not str(width).isdecimal():
            raise ParameterError(f"'num_feature' must be an integer >= 0; got {width!r}.")
        if width := int(width):  # 0 leaves it to the data.
            self.require_width(width)
            if self.template is None and not self.current.is_fitted:
                self.take_shape_of(DMatrix(np.empty((0, width))))

    def _describe(self, learner: Learner) -> None:
        for name, values in self.descriptions.items():
            if values is not None:
                setattr(learner, name, values)


def blank_model(learner: Learner, data: Dataset) -> Snapshot:
    """Return a model of no rounds whose intercept is not estimated."""
    components = learner.components
    settings, outputs = components.settings, 1
    if settings.num_class > 1 or settings.num_target not in (None, 1):
        outputs = max(settings.num_class, settings.num_target or 1)
    elif data.label is not None and len(data.label):
        outputs = components.objective.num_outputs(data.targets)
    elif data.label is not None:
        outputs = data.targets.num_columns
    return first_snapshot(components, data, outputs)


def estimate_intercept(learner: Learner, data: Dataset) -> None:
    """Give a model of no rounds the intercept that a new one would get."""
    first = first_snapshot(learner.components, data, None)
    learner.restore(attrs.evolve(first, schema=learner.snapshot().schema))


def _saved_config() -> Any:
    """Import it late: it needs the file formats, and those import numba."""
    from graftboost.xgboost import saved_config

    return saved_config
