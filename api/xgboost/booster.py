"""The Booster."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any, Self

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.zeros import cell_kinds, has_trees
from graftboost.xgboost import fields, matching, native, prediction, reading, rounds, tables, zeros
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.holder import LearnerHolder
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective
from graftboost.xgboost.reading import FeatureMap

Evals = Sequence[tuple[DMatrix, str]]
CustomMetric = Callable[[Array, DMatrix], Any]
Score = tuple[str, str, float]  # The evaluation set, the metric and its value


class Booster(LearnerHolder):
    """A model and its parameters. `learner` is the native Learner, and `from_learner` wraps one.

    The first DMatrix in `cache` gives an untrained model its shape. `model_file` is a path, bytes
    or another Booster.
    """

    def __init__(
        self,
        params: Any = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: "Booster | bytearray | os.PathLike[str] | str | None" = None,
    ) -> None:
        matrices = [_checked(matrix, "Each item of cache") for matrix in cache or ()]
        super().__init__()
        if isinstance(model_file, Booster):
            vars(self).update(vars(model_file.copy()))
        elif model_file is not None:
            self.load_model(model_file)
        if matrices and not self._is_fitted:
            self._outline = rounds.outline_of(matrices[0])
        for matrix in matrices:
            self._take_names(matrix)
        self.set_param(params)

    def update(self, dtrain: DMatrix, iteration: int, fobj: CustomObjective | None = None) -> None:
        """Add one round, with the objective or with `fobj(margin, dtrain)`."""
        if fobj is not None:
            self.boost(dtrain, iteration, fobj=fobj)
            return
        is_untrained = rounds.UNTRAINED in self._learner.attributes
        with self._round_on(dtrain) as (learner, data):
            if is_untrained and not learner.num_rounds:
                rounds.estimate_intercept(learner, data)
            learner.update(data)

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int,
        *,
        grad: Any = None,
        hess: Any = None,
        fobj: CustomObjective | None = None,
    ) -> None:
        """Add one round from `grad` and `hess`, or from `fobj`. Weights are not applied."""
        if not (grad is None) == (hess is None) == (fobj is not None):
            raise ParameterError("Give either both grad and hess, or fobj.")
        with self._round_on(dtrain) as (learner, data):
            if not self._is_fitted:
                learner.restore(rounds.blank_model(learner, data))
            if fobj is None:
                rounds.boost_with(learner, data, grad, hess)
            else:
                rounds.boost(learner, data, fobj, iteration, dtrain)

    def eval_set(
        self,
        evals: Evals,
        iteration: int = 0,
        feval: CustomMetric | None = None,
        output_margin: bool = True,
    ) -> str:
        """Return one line with each metric, and `feval(prediction, data)`, on each set."""
        own = [f"\t{data}-{name}:{value:.17f}" for data, name, value in self.scores(evals)]
        custom = self._custom_scores(evals, feval, output_margin)
        return "".join([f"[{iteration}]", *own, *(f"\t{d}-{n}:{v:f}" for d, n, v in custom)])

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """Return one line with each metric on one set."""
        return self.eval_set([(data, name)], iteration)

    def scores(
        self, evals: Evals, feval: CustomMetric | None = None, output_margin: bool = True
    ) -> list[Score]:
        """Return what `eval_set` reports, unrounded."""
        scores = []
        for matrix, name in evals:
            if not isinstance(name, str):
                raise DataTypeError(f"An evaluation set's name must be a string; got {name!r}.")
            learner, data = self._matched(_checked(matrix, "An evaluation set"), True)
            scores += [(name, *item) for item in learner.evaluate({name: data})[name].items()]
        return scores + self._custom_scores(evals, feval, output_margin)

    @keywords_preferred
    def predict(
        self,
        data: DMatrix,
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> Array:
        """Return values, margins, leaves, SHAP values or their interactions.

        They are float32, but for the values and margins of a model whose labels needed float64.
        `strict_shape` keeps the axes of length 1. Without `validate_features`, names are ignored.
        """
        if sum(map(bool, (output_margin, pred_leaf, pred_contribs, pred_interactions))) > 1:
            raise ParameterError("One type of prediction must be asked for, not several.")
        learner, dataset = self._matched(_checked(data, "data"), validate_features)
        if training and rounds.drops_trees(learner):
            raise ParameterError("With dropout, training=True is not offered. Pass fobj to boost.")
        used = prediction.rounds_of(iteration_range)
        if pred_leaf:
            return prediction.leaves(learner, dataset, used, strict_shape)
        if pred_contribs or pred_interactions:
            return prediction.contributions(
                learner, dataset, approx_contribs, pred_interactions, used, strict_shape
            )
        return prediction.values(learner, dataset, output_margin, used, strict_shape)

    @keywords_preferred
    def inplace_predict(
        self,
        data: Any,
        *,
        iteration_range: tuple[int, int] = (0, 0),
        predict_type: str = "value",
        missing: float = math.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> Array:
        """Return values or margins for an array, a frame or a sparse matrix, without copying it."""
        if predict_type not in ("value", "margin"):
            raise ParameterError(f"predict_type must be 'value' or 'margin'; got {predict_type!r}.")
        if isinstance(data, np.ndarray) and data.ndim == 1:
            data = data[:, None]
        learner, used = self._model(), prediction.rounds_of(iteration_range)
        if base_margin is None and matching.means_the_same_natively(data, missing, learner):
            return prediction.values(learner, data, predict_type == "margin", used, strict_shape)
        table = tables.read_table(data, missing)
        if validate_features and table.from_frame:
            matching.check_names(learner.feature_names, table.schema.names)
        if base_margin is not None:
            base_margin = fields.read_field("base_margin", base_margin, table.features.num_rows)[1]
        dataset = Dataset(table, base_margin=base_margin, missing=tables.marker(missing))
        dataset = matching.by_position(dataset, learner, may_be_narrow=not validate_features)
        return prediction.values(learner, dataset, predict_type == "margin", used, strict_shape)

    def __getitem__(self, val: int | slice | EllipsisType) -> Self:
        """Return a Booster of some rounds."""
        return self.from_learner(self._model()[rounds.chosen(val, self.num_boosted_rounds())])

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(self.num_boosted_rounds()))

    def get_dump(
        self, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Describe each tree as "text", "json" or "dot". `fmap` is a file of feature names."""
        return reading.labelled(self._model(), fmap).dump(dump_format, with_stats=with_stats)

    def dump_model(
        self, fout: Any, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Write `get_dump`'s result to a path or an open file."""
        reading.write_dump(self.get_dump(fmap, with_stats, dump_format), fout, dump_format)

    def get_score(self, fmap: FeatureMap = "", importance_type: str = "weight") -> dict[str, Any]:
        """Score the used features by "weight", "gain", "cover", "total_gain" or "total_cover"."""
        return reading.scores(reading.labelled(self._model(), fmap), importance_type)

    def get_fscore(self, fmap: FeatureMap = "") -> dict[str, Any]:
        """Count the splits on each feature."""
        return self.get_score(fmap)

    def trees_to_dataframe(self, fmap: FeatureMap = "") -> Any:
        """Return the nodes of all trees as a pandas frame."""
        return reading.node_table(reading.labelled(self._model(), fmap))

    def get_split_value_histogram(
        self, feature: str, fmap: FeatureMap = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """Return a histogram of a feature's thresholds, as upper edges and counts."""
        counts = reading.split_histogram(reading.labelled(self._model(), fmap), feature, bins)
        if as_pandas:
            with contextlib.suppress(ImportError):
                import pandas  # type: ignore[import-untyped,unused-ignore]

                return pandas.DataFrame(counts, columns=["SplitValue", "Count"])
        return counts

    def read_dataset(self, data: Any, missing: float | None = None) -> Dataset:
        """Read rows as `predict(DMatrix(data))` does, into a Dataset for the native Learner."""
        rows = DMatrix(data, missing=missing).dataset
        return rows if rows.feature_names else matching.by_position(rows, self._model())

    def _take_names(self, matrix: DMatrix) -> None:
        """Have a model without names adopt those of its data."""
        known, given = self.feature_names, matrix.feature_names
        if known is None and given is not None:
            self.feature_names = known = given
        if not self._is_fitted and self.feature_types is None:
            self.feature_types = matrix.schema.types
        matching.check_names(known, given)

    def _matched(self, matrix: DMatrix, validate: bool) -> tuple[Learner, Dataset]:
        learner = self._model()
        if validate and matrix.num_row():
            matching.check_names(learner.feature_names, matrix.schema.names)
        return learner, matching.by_position(matrix.dataset, learner)

    @contextlib.contextmanager
    def _round_on(self, dtrain: DMatrix) -> Iterator[tuple[Learner, Dataset]]:
        if _checked(dtrain, "dtrain").num_col() == 0:
            raise DataError("dtrain has no features.")
        self._take_names(dtrain)
        learner, is_first = self.learner, not self._is_fitted
        data = dtrain.dataset
        if not is_first:
            data = matching.by_position(data, learner, is_for_training=True)
        dtrain.bin_parameters = rounds.bin_parameters(learner)
        learner.attributes.pop(rounds.UNTRAINED, None)
        attributes, is_new = dict(learner.attributes), is_first or not has_trees(learner.snapshot())
        try:
            yield learner, data
        finally:
            learner.attributes.update(attributes)  # A new round has cleared the best one's.
            if learner.is_fitted and has_trees(learner.snapshot()):
                zeros.note_training(learner, cell_kinds(data.features), is_new)
            if is_first and self._is_fitted:
                self._started(learner)
                self._outline, self._described = None, {}

    def _custom_scores(
        self, evals: Evals, feval: CustomMetric | None, output_margin: bool
    ) -> list[Score]:
        if feval is None:
            return []
        scores = []
        for matrix, name in evals:
            learner, data = self._matched(matrix, True)
            result = feval(native.prediction_to_score(learner, data, output_margin), matrix)
            scores += [(name, *item) for item in named_scores(result)]
        return scores


def named_scores(result: Any) -> list[tuple[str, float]]:
    """Return what a custom metric gave as a list of names and plain numbers."""
    pairs = result if isinstance(result, list) else [result]
    try:
        return [(metric, float(np.asarray(value).item())) for metric, value in pairs]
    except (TypeError, ValueError) as error:
        raise DataTypeError(
            f"A custom metric must return a name and a number, or a list of those: {error}"
        ) from None


def _checked(matrix: Any, subject: str) -> DMatrix:
    if not isinstance(matrix, DMatrix):
        raise DataTypeError(f"{subject} must be a DMatrix; got {type(matrix).__name__}.")
    return matrix
