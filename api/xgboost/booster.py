"""The Booster: XGBoost's methods over a Learner. Pickles name this module."""

import contextlib
import math
import numbers
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any, Self

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import (
    DataError,
    DataTypeError,
    ModelFileError,
    ParameterError,
    warn,
)
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, model_files
from graftboost.core.learner.zeros import cell_kinds, has_trees
from graftboost.core.model.rounds import RoundIndexError
from graftboost.xgboost import dumps, fields, matching, prediction, rounds, tables, zeros
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.categories import Categories
from graftboost.xgboost.dumps import FeatureMap
from graftboost.xgboost.lazy_learner import UNTRAINED, LazyLearner, blank_model, estimate_intercept
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective

Evals = Sequence[tuple[DMatrix, str]]
CustomMetric = Callable[[Array, DMatrix], Any]
Score = tuple[str, str, float]  # The evaluation set, the metric and its value

_PICKLE_VERSION = 1
_BIN_PARAMETERS = frozenset(attrs.fields_dict(BinParameters))


class Booster:
    """A model and its parameters. `learner` is the native Learner, and `from_learner` wraps one.

    The first DMatrix in `cache` gives an untrained model its shape. `model_file` is a path, bytes
    or another Booster.

    `params` is a dict or a list of pairs. The methods have XGBoost's arguments, and these in
    common:

    - `data`, `dtrain`: The rows, as a DMatrix. `evals` has pairs of one and its name.
    - `iteration`: The round's index.
    - `iteration_range`: `(start, stop)` uses those rounds alone; a stop of 0 means the end.
    - `output_margin`: Give margins in place of predictions. `feval` is a custom metric that gets
      them.
    - `strict_shape`: Keep the axes of length 1.
    - `validate_features`: Check the features' names.
    - `missing`: A value that means missing, beside NaN.
    - `fmap`: A file of feature names.
    - `with_stats`: Add gains and covers to a dump.
    - `dump_format`: "text", "json" or "dot".
    """

    def __init__(
        self,
        params: Any = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: "Booster | bytearray | os.PathLike[str] | str | None" = None,
    ) -> None:
        matrices = [_checked(matrix, "Invalid cache item: each") for matrix in cache or ()]
        self._lazy = LazyLearner(Learner.create(), changes={})
        if isinstance(model_file, Booster):
            vars(self).update(vars(model_file.copy()))
        elif model_file is not None:
            self.load_model(model_file)
        if matrices and not self._lazy.current.is_fitted:
            self._lazy.take_shape_of(matrices[0])
        for matrix in matrices:
            self._take_names(matrix)
        self.set_param(params)

    @classmethod
    def from_learner(cls, learner: Learner) -> Self:
        """Wrap a native Learner. It is shared, so training either one changes both."""
        if not isinstance(learner, Learner):
            raise DataTypeError(f"Expected a Learner; got {type(learner).__name__}.")
        return cls._around(LazyLearner(learner))

    @property
    def learner(self) -> Learner:
        """The native Learner, not a copy. `load_model` replaces it by another."""
        return self._lazy.configured()

    def set_param(self, params: Any, value: Any = None) -> None:
        """Set `params`: a dict, a list of pairs, or one name and its `value`."""
        self._lazy.set_params([(params, value)] if isinstance(params, str) else params)

    def update(self, dtrain: DMatrix, iteration: int, fobj: CustomObjective | None = None) -> None:
        """Add one round, with the objective or with `fobj(margin, dtrain)`."""
        if fobj is not None:
            self.boost(dtrain, iteration, fobj=fobj)
        else:
            self._update(dtrain, 1)

    def update_rounds(self, dtrain: DMatrix, count: int) -> None:
        """Add `count` rounds on `dtrain`, as `update` would, but quicker. XGBoost lacks this."""
        for part in (min(count, 1), count - 1):  # The first round may change the Learner.
            if part > 0:
                self._update(dtrain, part)

    def _update(self, dtrain: DMatrix, count: int) -> None:
        is_untrained = UNTRAINED in self._lazy.current.attributes
        with self._round_on(dtrain) as (learner, data):
            if not data.num_rows:
                for _ in range(count):
                    rounds.add_empty(learner)
                return
            if is_untrained and not learner.num_rounds:
                estimate_intercept(learner, data)
            learner.update(data, count)

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int,
        *,
        grad: Any = None,
        hess: Any = None,
        fobj: CustomObjective | None = None,
    ) -> None:
        """Add one round from `grad` and `hess`, or from `fobj`. Weights are not applied.

        With dropout, `grad` and `hess` must be those at `predict(training=True)`.
        """
        if not (grad is None) == (hess is None) == (fobj is not None):
            raise ParameterError("Invalid input: give either grad and hess, or fobj, but not both.")
        with self._round_on(dtrain) as (learner, data):
            if not self._lazy.current.is_fitted:
                learner.restore(blank_model(learner, data))
            if not data.num_rows:
                rounds.add_empty(learner)
            elif fobj is not None:
                rounds.boost(learner, data, fobj, iteration, dtrain)
            elif not rounds.drops_trees(learner):
                rounds.boost_with(learner, data, grad, hess)
            elif not learner.num_rounds or self._lazy.dropped_from is learner.snapshot():
                rounds.boost(learner, data, lambda *_: (grad, hess), iteration, dtrain)
            else:
                raise ParameterError(
                    "Dropout needs the gradients at predict(training=True), which lacks the "
                    "dropped trees. Call that before each boost, or pass fobj."
                )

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
        """Return one line with each metric on one set, under its `name`."""
        return self.eval_set([(data, name)], iteration)

    def scores(
        self, evals: Evals, feval: CustomMetric | None = None, output_margin: bool = True
    ) -> list[Score]:
        """Return what `eval_set` reports, unrounded."""
        scores = []
        for matrix, name in evals:
            if not isinstance(name, str):
                raise DataTypeError(f"An evaluation set's name must be a string; got {name!r}.")
            learner, data = self.matched(_checked(matrix, "An evaluation set"), True)
            if data.num_rows:
                by_metric = learner.evaluate({name: data})[name]
            else:
                warn(f"Empty dataset: {name!r} has no rows, so its scores are NaN.")
                by_metric = dict.fromkeys(learner.metrics, math.nan)
            scores += [(name, *item) for item in by_metric.items()]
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
        With `training`, values and margins lack the trees that the next round drops.

        `pred_leaf`, `pred_contribs` and `pred_interactions` choose the last three, and
        `approx_contribs` approximates SHAP values.
        """
        if sum(map(bool, (output_margin, pred_leaf, pred_contribs, pred_interactions))) > 1:
            raise ParameterError("One type of prediction at a time is offered; several are set.")
        learner, dataset = self.matched(_checked(data, "data"), validate_features)
        used = prediction.rounds_of(iteration_range)
        if pred_leaf:
            return prediction.leaves(learner, dataset, used, strict_shape)
        if pred_contribs or pred_interactions:
            return prediction.contributions(
                learner, dataset, approx_contribs, pred_interactions, used, strict_shape
            )
        if training and rounds.drops_trees(learner):
            self._lazy.dropped_from, learner = learner.snapshot(), rounds.with_dropout(learner)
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
        """Return values or margins for an array, a frame or a sparse matrix, without copying it.

        `predict_type` is "value" or "margin", and `base_margin` has the rows' starting margins.
        """
        if predict_type not in ("value", "margin"):
            raise ParameterError(f"predict_type must be 'value' or 'margin'; got {predict_type!r}.")
        if isinstance(data, np.ndarray) and data.ndim == 1:
            data = data[:, None]
        learner, used = self._lazy.fitted(), prediction.rounds_of(iteration_range)
        if base_margin is None and matching.needs_no_conversion(data, missing, learner):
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
        return self.from_learner(
            self._lazy.fitted()[_chosen_rounds(val, self.num_boosted_rounds())]
        )

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(self.num_boosted_rounds()))

    def get_dump(
        self, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Describe each tree as "text", "json" or "dot". `fmap` is a file of feature names."""
        return dumps.labelled(self._lazy.fitted(), fmap).dump(dump_format, with_stats=with_stats)

    def dump_model(
        self, fout: Any, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Write `get_dump`'s result to `fout`, a path or an open file."""
        dumps.write_dump(self.get_dump(fmap, with_stats, dump_format), fout, dump_format)

    def get_score(self, fmap: FeatureMap = "", importance_type: str = "weight") -> dict[str, Any]:
        """Score the features that are used, by an `importance_type`.

        That is "weight", "gain", "cover", "total_gain" or "total_cover".
        """
        return dumps.scores(dumps.labelled(self._lazy.fitted(), fmap), importance_type)

    def get_fscore(self, fmap: FeatureMap = "") -> dict[str, Any]:
        """Count the splits on each feature."""
        return self.get_score(fmap)

    def trees_to_dataframe(self, fmap: FeatureMap = "") -> Any:
        """Return the nodes of all trees as a pandas frame."""
        return dumps.node_table(dumps.labelled(self._lazy.fitted(), fmap))

    def get_split_value_histogram(
        self, feature: str, fmap: FeatureMap = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """Return a histogram of a `feature`'s thresholds, as upper edges and counts.

        It has at most `bins` bins, and is a frame under `as_pandas`, else an array.
        """
        counts = dumps.split_histogram(dumps.labelled(self._lazy.fitted(), fmap), feature, bins)
        if as_pandas:
            with contextlib.suppress(ImportError):
                import pandas  # type: ignore[import-untyped,unused-ignore]

                return pandas.DataFrame(counts, columns=["SplitValue", "Count"])
        return counts

    def read_dataset(self, data: Any, missing: float | None = None) -> Dataset:
        """Read rows as `predict(DMatrix(data))` does, into a Dataset for the native Learner."""
        rows = DMatrix(data, missing=missing).dataset
        return rows if rows.feature_names else matching.by_position(rows, self._lazy.fitted())

    def matched(self, matrix: DMatrix, validate: bool) -> tuple[Learner, Dataset]:
        """Return the model, and the `matrix` with its columns. `validate` checks their names."""
        learner = self._lazy.fitted()
        if not matrix.num_row() and not matrix.num_col():
            matrix = DMatrix(np.empty((0, learner.num_features)))
        if validate and matrix.num_row():
            matching.check_names(learner.feature_names, matrix.schema.names)
        return learner, matching.by_position(matrix.dataset, learner)

    def save_config(self) -> str:
        """Return the parameters as JSON, in XGBoost's layout."""
        return self._lazy.save_config()

    def load_config(self, config: str) -> None:
        """Replace the parameters with a `config` from this library's or XGBoost's `save_config`."""
        self._lazy.load_config(config)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write the model to `fname`: as JSON to "*.json", else as UBJSON.

        Its training parameters are left out.
        """
        if not isinstance(fname, str | os.PathLike):
            raise DataTypeError(f"fname must be a string or a path; got {type(fname).__name__}.")
        path = os.path.expanduser(fname)
        format = "json" if path.lower().endswith(".json") else "ubj"
        if path.lower().endswith(".onnx"):
            raise ParameterError(
                f"{path!r} names an ONNX graph, which save_model does not write. Use "
                "`booster.learner.save`, after slicing the Booster to the rounds that you want."
            )
        if not path.lower().endswith(f".{format}"):
            warn(f"{path!r} ends in neither .json nor .ubj, so it is written as UBJSON.")
        with _file_errors():
            self._lazy.without_training_parameters().save(path, format)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Return what `save_model` would write, in the `raw_format` "ubj" or "json"."""
        return bytearray(self._lazy.without_training_parameters().to_bytes(raw_format))

    def load_model(self, fname: str | os.PathLike[str] | bytearray) -> None:
        """Read a model from `fname`, a path or bytes. This Booster's training parameters stay."""
        with _file_errors():
            source = os.path.expanduser(fname) if isinstance(fname, str | os.PathLike) else fname
            loaded = _with_all_rounds(source)
        self._lazy = self._lazy.with_model_of(loaded)

    def copy(self) -> Self:
        """Return an independent Booster. The trees never change, so they are shared."""
        return self._around(self._lazy.copy())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        lazy = self._lazy
        return {
            "version": _PICKLE_VERSION,
            "learner": lazy.configured() if lazy.template is None else lazy.fitted(),
            "described": lazy.descriptions,
            "added": {name: value for name, value in vars(self).items() if name != "_lazy"},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "handle" in state:  # XGBoost's own pickle, if this module replaces it in sys.modules
            self._lazy = LazyLearner(_with_all_rounds(state["handle"]))
            return
        if state["version"] > _PICKLE_VERSION:
            raise ModelFileError("This pickled Booster needs a newer graftboost.")
        self._lazy = LazyLearner(state["learner"], descriptions=state["described"])
        vars(self).update(state["added"])

    def reset(self) -> Self:
        """Free the cached margins and the training buffers. The model stays."""
        self._lazy.current.reset()
        return self

    def attr(self, key: str) -> str | None:
        """Return the attribute `key`, or None."""
        return self.attributes().get(key)

    def attributes(self) -> dict[str, str]:
        """Return all the strings that `set_attr` and early stopping have stored."""
        listed = self._lazy.current.attributes.items()
        return {key: value for key, value in listed if key != UNTRAINED}

    def set_attr(self, **kwargs: Any) -> None:
        """Store `kwargs` as strings, which model files keep. None removes one."""
        for key, value in kwargs.items():
            if value is None:
                self._lazy.current.attributes.pop(key, None)
            else:
                self._lazy.current.attributes[key] = str(value)

    @property
    def best_iteration(self) -> int:
        """The round of the best score that early stopping saw, counting from 0."""
        return int(self._from_early_stopping("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The best score that early stopping saw."""
        return float(self._from_early_stopping("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def feature_names(self) -> Any:
        """The features' names, or None."""
        return self._lazy.description("feature_names")

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._lazy.set_description("feature_names", names)

    @property
    def feature_types(self) -> Any:
        """The features' types, or None."""
        return self._lazy.description("feature_types")

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        self._lazy.set_description("feature_types", types)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """Return each feature's categories; with `export_to_arrow`, they can be read as Arrow."""
        return Categories(self._lazy.fitted().snapshot().schema, export_to_arrow)

    def num_boosted_rounds(self) -> int:
        """Return the number of rounds in the model."""
        return self._lazy.current.num_rounds

    def num_features(self) -> int:
        """Return the number of columns that the model takes."""
        return self._lazy.fitted().num_features

    @classmethod
    def _around(cls, lazy: LazyLearner) -> Self:
        booster: Self = cls.__new__(cls)
        booster._lazy = lazy
        return booster

    def _from_early_stopping(self, name: str) -> str:
        if (value := self.attr(name)) is None:
            raise AttributeError(
                f"`{name}` is only defined when early stopping is used, as it was not."
            )
        return value

    def _take_names(self, matrix: DMatrix) -> None:
        """Have a model without names adopt those of its data."""
        known, given = self.feature_names, matrix.feature_names
        if known is None and given is not None:
            self.feature_names = known = given
        if not self._lazy.current.is_fitted and self.feature_types is None:
            self.feature_types = matrix.schema.types
        matching.check_names(known, given)

    @contextlib.contextmanager
    def _round_on(self, dtrain: DMatrix) -> Iterator[tuple[Learner, Dataset]]:
        """Yield the Learner and the Dataset for one round; then record what it was trained on."""
        if _checked(dtrain, "Invalid training matrix: dtrain").num_col() == 0:
            raise DataError("dtrain has no features.")
        self._take_names(dtrain)
        learner, is_first = self.learner, not self._lazy.current.is_fitted
        data = dtrain.dataset
        if is_first:
            self._lazy.require_width(data.num_features)
        else:
            data = matching.by_position(data, learner, is_for_training=True)
        if not data.num_rows:
            warn("Empty dataset: dtrain has no rows, so its rounds learn nothing.")
            if is_first:
                learner.restore(blank_model(learner, data))
        dtrain.bin_parameters = {
            name: value for name, value in learner.params.items() if name in _BIN_PARAMETERS
        }
        learner.attributes.pop(UNTRAINED, None)
        attributes = dict(learner.attributes)
        had_trees = not is_first and has_trees(learner.snapshot())
        try:
            yield learner, data
        finally:
            # A new round drops the Learner's best_iteration, which early stopping still needs.
            learner.attributes.update(attributes)
            if learner.is_fitted and has_trees(learner.snapshot()):
                zeros.note_training(learner, cell_kinds(data.features), is_first=not had_trees)
            if is_first and self._lazy.current.is_fitted:
                self._lazy.finish_first_round()

    def _custom_scores(
        self, evals: Evals, feval: CustomMetric | None, output_margin: bool
    ) -> list[Score]:
        if feval is None:
            return []
        scores = []
        for matrix, name in evals:
            learner, data = self.matched(matrix, True)
            result = feval(prediction.for_metric(learner, data, output_margin), matrix)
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


def _chosen_rounds(index: Any, available: int) -> slice:
    """Turn an index into a slice by XGBoost's rules: nothing is negative, and it is not empty."""
    if isinstance(index, numbers.Integral):
        index = slice(index, int(index) + 1)
    if index is ...:
        return slice(None)
    if not isinstance(index, slice):
        raise DataTypeError(f"Expecting an integer or a slice of rounds; got {index!r}.")
    parts = zip((index.start, index.stop, index.step), (0, available, 1), strict=True)
    start, stop, step = (
        default if part is None or part is ... else operator.index(part) for part, default in parts
    )
    if start < 0 or step < 1:
        raise ParameterError(f"Rounds must start at >= 0, with a step >= 1; got {index!r}.")
    if max(start, stop) > available:
        raise RoundIndexError(f"Layer index out of range: the model has {available} rounds.")
    if stop == 0 == start:  # As in an iteration_range
        return slice(None, None, step)
    if stop <= start:
        raise ParameterError(f"Invalid slice {index!r}. Empty slices make no model.")
    return slice(start, stop, step)


def _with_all_rounds(source: Any) -> Learner:
    """Load a model. A Booster keeps the rounds after an estimator's best, as XGBoost's does."""
    return Learner.load(model_files.read_all_rounds(source))


@contextlib.contextmanager
def _file_errors() -> Iterator[None]:
    """Turn an OSError into an XGBoostError, which is what XGBoost raises."""
    try:
        yield
    except OSError as error:
        raise ModelFileError(str(error)) from error
