"""The part of a Booster that holds its Learner: parameters, attributes, copies and files."""

import contextlib
import copy
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Self

import attrs

from graftboost.core.base.errors import (
    DataTypeError,
    ModelFileError,
    NotFittedError,
    ParameterError,
    warn,
)
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, model_files
from graftboost.core.model.snapshot import Snapshot
from graftboost.xgboost import configuration, native, parameters, rounds, tables
from graftboost.xgboost.categories import Categories

_PICKLE_VERSION = 1
_HIDDEN_ATTRIBUTES = (rounds.UNTRAINED,)


class LearnerHolder:
    """XGBoost takes parameters one at a time, so they reach the Learner when that is next used."""

    def __init__(self, learner: Learner | None = None) -> None:
        self._learner = learner or Learner.create()
        self._changes: dict[str, Any] | None = None if learner else {}
        self._lock = threading.Lock()
        # Until there is a model: the shape of the data to come, and the user's names and types.
        self._outline: Dataset | None = None
        self._described: dict[str, list[str] | None] = {}

    @classmethod
    def from_learner(cls, learner: Learner) -> Self:
        """Wrap a native Learner. It is shared, so training either one changes both."""
        if not isinstance(learner, Learner):
            raise DataTypeError(f"Expected a Learner; got {type(learner).__name__}.")
        booster = cls.__new__(cls)
        LearnerHolder.__init__(booster, learner)
        return booster

    @property
    def learner(self) -> Learner:
        """The native Learner, not a copy. `load_model` replaces it by another."""
        if self._changes is not None:
            with self._lock:
                if self._changes is not None:
                    given = self._learner.params
                    self._learner.set_params(parameters.with_defaults(self._changes, given))
                    self._changes = None
        return self._learner

    def set_param(self, params: Any, value: Any = None) -> None:
        """Set parameters: a dict, a list of pairs, or one name and its value."""
        params = [(params, value)] if isinstance(params, str) else params
        metrics = self._learner.params.get("eval_metric")
        self._changes = parameters.merged(self._changes or {}, params, metrics)

    def save_config(self) -> str:
        """Return the parameters as JSON, in XGBoost's layout."""
        return configuration.save(self.learner, self._snapshot_if_any())

    def load_config(self, config: str) -> None:
        """Replace the parameters with those from this library's or XGBoost's `save_config`."""
        learner = self._learner
        score = configuration.base_score_text(learner, self._snapshot_if_any(configured=False))
        replaced = dict.fromkeys(learner.params.keys() - {"base_score", "verbosity"})
        changes = parameters.merged(replaced, configuration.load(config, score))
        learner.set_params(parameters.with_defaults(changes, learner.params))
        self._changes = None

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write the model without its training parameters: as JSON to "*.json", else as UBJSON."""
        if not isinstance(fname, str | os.PathLike):
            raise DataTypeError(f"fname must be a string or a path; got {type(fname).__name__}.")
        path = os.path.expanduser(fname)
        if not path.lower().endswith((".json", ".ubj")):
            warn(f"{path!r} ends in neither .json nor .ubj, so it is written as UBJSON.")
        with _file_errors():
            self._model_alone().save(path)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Return what `save_model` would write, as "ubj" or "json"."""
        return bytearray(self._model_alone().to_bytes(raw_format))

    def load_model(self, fname: str | os.PathLike[str] | bytearray) -> None:
        """Read a model from a path or from bytes. This Booster's training parameters stay."""
        with _file_errors():
            source = os.path.expanduser(fname) if isinstance(fname, str | os.PathLike) else fname
            loaded = _with_all_rounds(source)
        kept = configuration.training_parameters(loaded)
        own = {**self._learner.params, **(self._changes or {})}
        self._learner, self._outline, self._described = loaded, None, {}
        self._changes = {name: value for name, value in own.items() if name in kept}

    def copy(self) -> Self:
        """Return an independent Booster. The trees never change, so they are shared."""
        twin = self.from_learner(copy.copy(self._learner))
        twin._changes = copy.copy(self._changes)
        twin._outline, twin._described = self._outline, dict(self._described)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        learner = self.learner if self._outline is None else self._model()
        own = vars(LearnerHolder(learner))
        added = {name: value for name, value in vars(self).items() if name not in own}
        stored = {"learner": learner, "described": self._described, "added": added}
        return {"version": _PICKLE_VERSION, **stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "handle" in state:  # XGBoost's own, if this module stands in for it in sys.modules
            LearnerHolder.__init__(self, _with_all_rounds(state["handle"]))
            return
        if state["version"] > _PICKLE_VERSION:
            raise ModelFileError("This pickled Booster needs a newer graftboost.")
        LearnerHolder.__init__(self, state["learner"])
        self._described = state["described"]
        vars(self).update(state["added"])

    def reset(self) -> Self:
        """Free the cached margins and the training buffers. The model stays."""
        self._learner.reset()
        return self

    def attr(self, key: str) -> str | None:
        return self.attributes().get(key)

    def attributes(self) -> dict[str, str]:
        listed = self._learner.attributes.items()
        return {key: value for key, value in listed if key not in _HIDDEN_ATTRIBUTES}

    def set_attr(self, **kwargs: Any) -> None:
        """Store values as strings, which model files keep. None removes one."""
        for key, value in kwargs.items():
            if value is None:
                self._learner.attributes.pop(key, None)
            else:
                self._learner.attributes[key] = str(value)

    @property
    def best_iteration(self) -> int:
        return int(self._from_early_stopping("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return float(self._from_early_stopping("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def feature_names(self) -> Any:
        return self._description("feature_names")

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._describe("feature_names", names)

    @property
    def feature_types(self) -> Any:
        return self._description("feature_types")

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        self._describe("feature_types", types)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        return Categories(self._model().snapshot().schema, export_to_arrow)

    def num_boosted_rounds(self) -> int:
        return self._learner.num_rounds

    def num_features(self) -> int:
        return self._model().num_features

    @property
    def _is_fitted(self) -> bool:
        return native.is_fitted(self._learner)

    def _model(self) -> Learner:
        """Return a fitted Learner to read: before the first round, a stand-in of no rounds."""
        learner = self.learner
        if self._is_fitted:
            return learner
        if self._outline is None:
            raise NotFittedError("The Booster has no model yet. Train it, or call load_model.")
        blank = copy.copy(learner).restore(rounds.blank_model(learner, self._outline))
        if "base_score" not in learner.params:
            blank.attributes[rounds.UNTRAINED] = "1"
        return self._started(blank)

    def _started(self, learner: Learner) -> Learner:
        """Give a new model the names and types that were waiting for it."""
        for name, values in self._described.items():
            if values is not None:
                setattr(learner, name, values)
        return learner

    def _snapshot_if_any(self, configured: bool = True) -> Snapshot | None:
        if self._is_fitted:
            return self._learner.snapshot()
        return self._model().snapshot() if configured and self._outline is not None else None

    def _model_alone(self) -> Learner:
        learner = copy.copy(self._model())
        unused = native.components_of(learner).unused
        dropped = (configuration.training_parameters(learner) | unused) & learner.params.keys()
        return learner.set_params(dict.fromkeys(dropped), verbosity=0)

    def _from_early_stopping(self, name: str) -> str:
        if (value := self.attr(name)) is None:
            raise AttributeError(f"`{name}` exists only if early stopping is used.")
        return value

    def _description(self, name: str) -> list[str] | None:
        values = getattr(self._learner, name) if self._is_fitted else self._described.get(name)
        return None if values is None else list(values)

    def _describe(self, name: str, values: Any) -> None:
        listed = None if values is None else tables.listed(values, name) or None
        if not all(isinstance(value, str) for value in listed or ()):
            raise ParameterError(f"{name} must be a list of strings; got {values!r}.")
        if not self._is_fitted:
            self._described[name] = listed
        elif listed is None and name == "feature_types":  # The categories are known without them.
            snapshot = self._learner.snapshot()
            schema = attrs.evolve(snapshot.schema, types=None)
            self._learner.restore(attrs.evolve(snapshot, schema=schema))
        else:
            setattr(self._learner, name, listed)


def _with_all_rounds(source: Any) -> Learner:
    """Load a model. A Booster keeps the rounds after an estimator's best, as XGBoost's does."""
    return Learner.load(model_files.read_all_rounds(source))


@contextlib.contextmanager
def _file_errors() -> Iterator[None]:
    """XGBoost reports these as its own errors."""
    try:
        yield
    except OSError as error:
        raise ModelFileError(str(error)) from error
