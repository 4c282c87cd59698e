"""A fitted model that takes the user's table as it is."""

import functools
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np

from graftboost.auto import export, labels, recipes
from graftboost.auto.encoding import Encoding
from graftboost.auto.record import ATTRIBUTE, Record, Task
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError, blaming
from graftboost.core.contracts.callback import History
from graftboost.core.contracts.distribution import Distribution
from graftboost.core.contracts.objective import Objective
from graftboost.core.data.feature_input import is_frame
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, model_files
from graftboost.core.learner.row_reader import Cells, RowReader
from graftboost.core.learner.wiring import metric_name
from graftboost.core.model.tree import Forest
from graftboost.core.model.view import ModelView
from graftboost.plugins.registry import is_built_in

if TYPE_CHECKING:
    from graftboost.auto.few_rows import RowEncoder

_CLASSIFYING = ("binary:", "multi:")
_METRICS_OF_CLASSES = ("logloss", "mlogloss", "error", "merror", "auc", "aucpr")
_METRICS_OF_RANKS = ("ndcg", "map", "pre")


class AutoModel:
    """A Learner, with the encoding of its columns and the names of its classes.

    `data` is always the raw table, or a Dataset of it. `learner` sees the encoded columns, which
    `encode` makes. `record` is what the model file keeps beside the Learner. `history` has the
    curves that chose the rounds, by set, metric and round.
    """

    def __init__(self, learner: Learner, record: Record, history: History | None = None) -> None:
        self.learner, self.history, self.record = learner, history or {}, record
        self._last_reader: RowReader | None = None
        self._last_encoder: RowEncoder | None = None

    @classmethod
    def load(cls, source: model_files.Source, /, **params: Any) -> "AutoModel":
        """Read any model that `Learner.load` can."""
        return cls.of(Learner.load(source, **params))

    @classmethod
    def of(cls, learner: Learner) -> "AutoModel":
        """Wrap a fitted Learner. Without a record, its objective tells the task."""
        snapshot = learner.snapshot()
        if ATTRIBUTE in learner.attributes:
            return cls(learner, Record.from_text(learner.attributes[ATTRIBUTE], snapshot))
        task = task_of(learner.components.objective_name, learner.components.objective)
        return cls(learner, Record(task=task, encoding=Encoding(schema=snapshot.schema)))

    def save(self, path: model_files.FilePath, format: str | None = None) -> None:
        """Write one ordinary model file, which holds the encoding too."""
        model_files.write(self.view(), path, format)

    def view(self) -> ModelView:
        """Return the Learner's view, with how its features are derived and with its classes."""
        view, classes = self.learner.view(), self.classes
        if classes is not None and ATTRIBUTE in view.attributes:
            described = export.classes_of(self.learner, classes, self.is_multilabel)
            view = attrs.evolve(view, classes=described)
        return attrs.evolve(view, derivation=export.derivation_of(self.record.encoding))

    def set_missing(self, missing: float) -> None:
        """Change the value that means missing in raw rows. XGBoost's files do not store it."""
        if (encoding := self.record.encoding).is_plain:
            self.learner.restore(attrs.evolve(self.learner.snapshot(), missing=missing))
        else:
            encoding = attrs.evolve(encoding, missing=missing)
            self.record = attrs.evolve(self.record, encoding=encoding)
            self.learner.attributes[ATTRIBUTE] = self.record.to_text()

    def read(self, data: Any, **fields: Any) -> Dataset:
        """Return a Dataset of raw rows. `fields` are its arguments, and may hold class labels."""
        if isinstance(data, Dataset):
            for name in (name for name, value in fields.items() if value is not None):
                raise ParameterError(f"With a Dataset, pass {name} to the Dataset itself.")
            return data
        fields = labels.with_class_numbers(fields, self.record.classes)
        rows = self._reader().dataset(data, **fields)
        if ATTRIBUTE in self.learner.attributes:
            recipes.check_dates(rows, self.record.encoding, self.params)
        return rows

    def encode(self, data: Any, **fields: Any) -> Dataset:
        """Do as `read` does, and return the rows with the columns that `learner` takes."""
        return self.record.encoding.apply(self.read(data, **fields))

    def predict(
        self,
        data: Any,
        *,
        output: Literal["value", "margin", "leaf"] = "value",
        iteration_range: tuple[int, int] | None = None,
        base_margin: Any = None,
    ) -> Array:
        """Do as `Learner.predict` does."""
        rows = self._for_learner(data, base_margin)
        return self.learner.predict(rows, output=output, iteration_range=iteration_range)

    def predict_distribution(
        self, data: Any, *, iteration_range: tuple[int, int] | None = None, base_margin: Any = None
    ) -> Distribution:
        """Do as `Learner.predict_distribution` does."""
        rows = self._for_learner(data, base_margin)
        return self.learner.predict_distribution(rows, iteration_range=iteration_range)

    def predict_proba(self, data: Any, **options: Any) -> Array:
        """Return (rows, classes) probabilities; for several labels, that of each being 1."""
        if self.task != "classification":
            raise ParameterError(f"A model for {self.task} has no classes.")
        margin = self.predict(data, output="margin", **options)
        chances = labels.probabilities(self.learner.components.objective, margin)
        return np.array([1 - chances, chances]).T.copy() if chances.ndim == 1 else chances

    def predict_class(self, data: Any, **options: Any) -> Array:
        """Return each row's likeliest label."""
        return self.likeliest(self.predict_proba(data, **options))

    def likeliest(self, chances: Array) -> Array:
        """Return the labels for what `predict_proba` returned."""
        places = (chances > 0.5).astype(np.intp) if self.is_multilabel else chances.argmax(axis=1)
        return np.asarray(places if self.classes is None else self.classes[places])

    def evaluate(self, data: Any, label: Any = None, **fields: Any) -> dict[str, float]:
        """Return scores by metric."""
        return self.learner.evaluate({"data": self.encode(data, label=label, **fields)})["data"]

    def explain(
        self, data: Any, *, interactions: bool = False, base_margin: Any = None, **options: Any
    ) -> Array:
        """Do as `Learner.explain` does, with all credit going to the user's own columns."""
        if options.get("sparse") and not self.record.encoding.is_plain:
            raise ParameterError("With derived columns, SHAP values are dense; leave out 'sparse'.")
        rows = self.encode(data, base_margin=base_margin)
        if options.get("background") is not None:
            with blaming("background"):
                options["background"] = self.encode(options["background"])
            if options.get("players") is not None:
                raise ParameterError("Only a Learner takes 'players'.")
            # What is derived from one column is known when that column is.
            derived = enumerate(self.record.encoding.derived_columns(), self.num_features)
            players = [sources[0] if len(sources) == 1 else at for at, (sources, _) in derived]
            options["players"] = [*range(self.num_features), *players]
        credit = functools.partial(self.record.encoding.credit, rows=rows)
        values = credit(self.learner.explain(rows, interactions=interactions, **options))
        return credit(values, axis=-2) if interactions else values

    def importance(self, kind: str | None = None) -> Array:
        """Do as `Learner.importance` does, for the user's own columns."""
        encoding, scores = self.record.encoding, self.learner.importance(kind)
        if encoding.is_plain:
            return scores
        if kind in ("gain", "cover") or (kind is None and self.has_trees):  # Means over splits
            splits = self.learner.importance("weight")
            return np.asarray(encoding.credit(scores * splits) / encoding.credit(splits).clip(1e-9))
        return encoding.credit(scores, axis=0)

    @property
    def task(self) -> Task:
        return self.record.task

    @property
    def classes(self) -> Array | None:
        """The labels in the order of the probabilities; None for other tasks."""
        if self.record.classes is None and self.task == "classification":
            return np.arange(2 if self.is_multilabel else max(2, len(self.learner.intercept)))
        return self.record.classes

    @property
    def is_multilabel(self) -> bool:
        """Whether each output is a label of its own, and not a class."""
        return len(self.learner.intercept) > 1 and not labels.has_output_per_class(
            self.learner.components.objective
        )

    @property
    def has_trees(self) -> bool:
        return isinstance(self.learner.snapshot().model, Forest)

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that the user set or that were chosen."""
        return self.learner.params

    @property
    def num_rounds(self) -> int:
        return self.learner.num_rounds

    @property
    def validation_scores(self) -> dict[str, float]:
        """Scores by metric on the rows that chose the rounds; empty if none did."""
        return dict(self.record.scores)

    @property
    def schema(self) -> Schema:
        """The user's columns."""
        return self.record.encoding.schema

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.schema.names

    @property
    def num_features(self) -> int:
        return self.schema.num_features

    def _reader(self) -> RowReader:
        """Return the reader of the user's columns, which is kept for its lookup tables."""
        encoding, reader = self.record.encoding, self._last_reader
        missing = self.learner.snapshot().missing if encoding.is_plain else encoding.missing
        if reader is None or reader.schema is not encoding.schema or reader.missing is not missing:
            reader = self._last_reader = RowReader(encoding.schema, missing)
        return reader

    def _encoder(self, encoding: Encoding) -> "RowEncoder":
        if (encoder := self._last_encoder) is None or encoder.encoding is not encoding:
            from graftboost.auto.few_rows import RowEncoder  # Loads numba.

            encoder = self._last_encoder = RowEncoder(encoding)
        return encoder

    def _for_learner(self, data: Any, base_margin: Any) -> Any:
        """Return what the Learner predicts from. A few rows need no Dataset."""
        encoding = self.record.encoding
        # Only a Dataset's dates can be checked against a record of version 1, which has no kinds.
        if base_margin is None and (encoding.schema.kinds or not is_frame(data)):
            if encoding.is_plain and not isinstance(data, Dataset):
                return data
            if (cells := self._reader().read(data)) is not None:
                return Cells(self._encoder(encoding).encode(cells))
        return self.encode(data, base_margin=base_margin)

    def __repr__(self) -> str:
        return f"AutoModel(task={self.task!r}, features={self.num_features}, {self.learner!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the Learner, whose attributes hold the record as versioned text."""
        return _revive, (self.learner, self.record.classes, self.history)


def task_of(name: str, objective: Objective | None = None) -> Task:
    """Return the task that an objective's name stands for, or else a plugin's default metric."""
    is_plugin = objective is not None and not is_built_in(objective)
    metric = metric_name(str(getattr(objective, "default_metric", ""))) if is_plugin else ""
    if name.startswith(_CLASSIFYING) or metric in _METRICS_OF_CLASSES:
        return "classification"
    return "ranking" if name.startswith("rank:") or metric in _METRICS_OF_RANKS else "regression"


def _revive(learner: Learner, classes: Array | None, history: History) -> AutoModel:
    return AutoModel(learner, attrs.evolve(AutoModel.of(learner).record, classes=classes), history)
