"""scikit-learn's scorers as metrics. scikit-learn is imported only when one is used."""

import re
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.contracts.metric import Metric
from graftboost.core.contracts.objective import Objective
from graftboost.core.data.targets import Targets
from graftboost.plugins.errors import suggest

PREFIX = "sklearn@"  # Of a metric's name, as in "sklearn@f1_macro"

PredictionKind = Literal["values", "probabilities", "logits"]

_CLASSIFYING_METRICS = ("logloss", "mlogloss", "error", "merror", "auc", "aucpr")


def prediction_kind(name: str, objective: Objective) -> PredictionKind:
    """Return what an objective's `inverse_link` gives: the last two kinds are for classes."""
    metric = getattr(objective, "default_metric", None)
    if name.startswith(("reg:", "rank:")):
        return "values"
    try:
        with np.errstate(all="ignore"):
            low, high = np.ravel(objective.inverse_link(np.array([-20, 20], np.float32)))
    except (ValueError, IndexError, TypeError):  # The link takes only several outputs.
        low = high = np.nan
    if name.startswith(("binary:", "multi:")) or metric in _CLASSIFYING_METRICS:
        return "logits" if low < 0 else "probabilities"
    return "probabilities" if 0 <= low < 0.01 and 0.99 < high <= 1 else "values"


@attrs.frozen
class ScorerMetric(Metric):
    """Calls a scorer on a stand-in for an estimator, which returns the model's predictions.

    `scorer` may be a name, which is looked up late, so that a model loads without scikit-learn.
    `classes` are the labels that the class numbers stand for, if the scorer is to see those.
    """

    scorer: Any
    classes: tuple[Any, ...] | None = None
    kind: PredictionKind = "values"

    higher_is_better: ClassVar[bool] = True

    @property
    def reported_name(self) -> str:
        """The name of the scorer's function, after "neg_" if the scorer negates it."""
        if isinstance(self.scorer, str):
            return self.scorer
        if not (found := re.match(r"make_scorer\(<?(\w+)", text := repr(self.scorer))):
            return "scorer"
        return "neg_" * ("greater_is_better=False" in text) + found[1]

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        label, values = np.asarray(targets.label, np.float64), prediction.astype(np.float64)
        if self.kind == "values":
            model: Any = _Regressor()
        else:
            model = _Classifier(label.ndim == 2, values, self.classes)
            values = np.exp(-np.logaddexp(0, -values)) if self.kind == "logits" else values
            label = model.names[label.astype(np.intp)]
        weights = {} if targets.weight is None else {"sample_weight": targets.weight}
        scorer = _scorer_named(self.scorer) if isinstance(self.scorer, str) else self.scorer
        return float(scorer(model, values, label, **weights))


def is_scorer(choice: Any) -> bool:
    """Whether `make_scorer` or `get_scorer` made this. A metric's plain function is no scorer."""
    return callable(choice) and type(choice).__module__.startswith("sklearn.metrics")


def is_named_scorer(choice: Any) -> bool:
    return isinstance(choice, str) and choice.startswith(PREFIX)


def as_metrics(choices: Any) -> Any:
    """Replace each scorer in an `eval_metric` with its name, which a file can hold, or a Metric."""
    if isinstance(choices, list | tuple):
        return type(choices)(map(as_metrics, choices))
    if is_named_scorer(choices):
        _scorer_named(choices)  # A misspelt name fails now, and not after the first round.
    if not is_scorer(choices):
        return choices
    from sklearn.metrics import get_scorer, get_scorer_names

    def meaning(scorer: Any) -> tuple[Any, ...]:
        # The text has the function's name and the options, but another function may share it.
        return repr(scorer), [value for value in vars(scorer).values() if callable(value)]

    same = (name for name in get_scorer_names() if meaning(get_scorer(name)) == meaning(choices))
    return next((PREFIX + name for name in same), ScorerMetric(choices))


def metric_for(choice: Any, objective_name: str, objective: Objective) -> ScorerMetric | None:
    """Return the metric for a choice that stands for a scorer, and None for any other."""
    if is_named_scorer(choice):
        choice = ScorerMetric(choice)
    if not isinstance(choice, ScorerMetric):
        return None
    return attrs.evolve(choice, kind=prediction_kind(objective_name, objective))


def _scorer_named(name: str) -> Any:
    from sklearn.metrics import get_scorer, get_scorer_names

    if (name := name.removeprefix(PREFIX)) not in (known := get_scorer_names()):
        raise ParameterError(f"scikit-learn has no scorer {name!r}.{suggest(name, known)}")
    return get_scorer(name)


class _Regressor:
    """Is given the predictions in place of X."""

    _estimator_type = "regressor"

    def predict(self, values: Array) -> Array:
        return values

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=self._estimator_type, target_tags=TargetTags(required=True))


class _Classifier(_Regressor):
    _estimator_type = "classifier"

    def __init__(self, is_multilabel: bool, values: Array, names: tuple[Any, ...] | None) -> None:
        count = 2 if is_multilabel or values.ndim == 1 else values.shape[1]
        self.is_multilabel, self.names = is_multilabel, np.array(names or range(count))
        self.classes_ = np.tile(self.names, (values.shape[1], 1)) if is_multilabel else self.names

    def predict_proba(self, chances: Array) -> Array:
        if chances.ndim == 1:
            return np.column_stack([1 - chances, chances])
        # These were float32, and scikit-learn wants sums that are 1 in float64.
        return chances if self.is_multilabel else chances / chances.sum(axis=1, keepdims=True)

    def predict(self, chances: Array) -> Array:
        is_binary = self.is_multilabel or chances.ndim == 1
        return np.asarray(self.names[(chances > 0.5) * 1 if is_binary else chances.argmax(axis=1)])
