"""The contract of a booster."""

import abc
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.parameters import DefaultsForNewFields
from graftboost.core.contracts.objective import GradientLoop, Slopes, StepLimits
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset


class Model(Protocol):
    """What a booster has learnt. It never changes, so holding on to one is taking a snapshot."""

    @property
    def num_rounds(self) -> int: ...

    def select(self, rounds: range) -> Self:
        """Return a model of those rounds alone."""


BoosterModel = TypeVar("BoosterModel", bound=Model)


@attrs.frozen(eq=False, kw_only=True)
class Round:
    """What a booster is given for one round.

    - `margin` is the model's (rows, outputs) margin on `data`.
    - `starting_margin` returns a new array of the margin before any round.
    - `updaters` are the instances of those that `updater_names` lists.
    - `gradients` maps any such margin to weighted gradient and hessian pairs, float32
      (outputs, rows, 2), in a buffer that the next call reuses.
    - `gradients_are_fixed` means that the user supplied them, so the margin passed is ignored.
    - `workspace` lasts from round to round on one data set, but may be emptied between any two. Use
      it for buffers, never for anything that shapes the model.
    - `state` is the booster's learnt state, and `states` that of each component by role. Assign
      numbers or arrays to its names: they are kept with the model once the round is complete.
    - `slopes` returns the Slopes from the latest call of `gradients`, for refitting leaves.
    - `step_limits` returns the limits for a StepGuard, or None if none can be used.
    - `gradient_loop` returns a kernel that does `gradients(margin)` in any round, or None.
    """

    data: Dataset
    margin: Array
    gradients: Callable[[Array], Array]
    gradients_are_fixed: bool
    starting_margin: Callable[[], Array]  # Returns the margin before any round.
    updaters: tuple[Any, ...]
    context: Context
    workspace: dict[Any, Any]
    samplers: Mapping[str, tuple[str, Any]] = attrs.Factory(dict)  # Name and instance by role
    states: defaultdict[str, dict[str, Any]] = attrs.Factory(lambda: defaultdict(dict))
    slopes: Callable[[], Sequence[Slopes | None]] = tuple
    step_limits: Callable[[], StepLimits | None] = lambda: None
    gradient_loop: Callable[[], GradientLoop | None] = lambda: None

    @property
    def state(self) -> dict[str, Any]:
        """The booster's learnt state."""
        return self.states["booster"]


class Booster(DefaultsForNewFields, abc.ABC, Generic[BoosterModel]):
    """A way to improve a model round by round.

    Its methods have these arguments in common:

    - `model`: What the booster has learnt. It is immutable, so return a new one.
    - `step`: The Round to run.
    - `rounds`: A range of the model's rounds.
    - `data`: The Dataset to predict for.
    - `margin`: Its (rows, outputs) margin, to change in place.
    - `context`: The Context, with the seed and the threads.
    - `workspace`: A dict for buffers, as in a Round.
    - `intercept`: The (outputs,) margins before any round.
    """

    # What the updaters that `updater_names` lists must be subclasses of.
    updater_contract: ClassVar[type] = object

    # False if `boost` and `catch_up` leave margins that differ from `add_margin`'s by rounding.
    keeps_exact_margins: ClassVar[bool] = True

    @classmethod
    def stand_in(cls, given: Mapping[str, Any]) -> str | None:
        """Return another booster's name if the `given` parameters call for it.

        `rate_drop` does that for dart.
        """
        return None

    def implied_parameters(self) -> Mapping[str, Any]:
        """Return other defaults for the parameters of its updaters and samplers."""
        return {}

    def updater_names(self) -> tuple[str, ...]:
        """Return the updaters that the Learner is to build and pass in each Round."""
        return ()

    def check_updaters(self, updaters: Sequence[Any]) -> None:
        """Raise a ParameterError if the `updaters` that were built cannot work together."""

    @abc.abstractmethod
    def start(self, num_features: int, num_outputs: int) -> BoosterModel:
        """Return a model of no rounds, for `num_features` features and `num_outputs` margins."""

    def before_fit(self, model: BoosterModel) -> BoosterModel:
        """Return the model that a call of `fit` is to begin with."""
        return model

    def next_round(self, model: BoosterModel) -> int:
        """Return the index of the round that `boost` would make."""
        return model.num_rounds

    @abc.abstractmethod
    def boost(self, model: BoosterModel, step: Round) -> BoosterModel:
        """Return the model one round on, and update `step.margin` in place to be its margin."""

    def boost_rounds(self, model: BoosterModel, step: Round, most: int) -> tuple[BoosterModel, int]:
        """Do as `boost`, but for up to `most` rounds if that is quicker. Also return their number.

        It is called when no callback or score comes between rounds, and must give the same model.
        """
        return self.boost(model, step), 1

    @abc.abstractmethod
    def add_margin(
        self, model: BoosterModel, rounds: range, data: Dataset, margin: Array, context: Context
    ) -> None:
        """Add what those rounds predict for `data` to a (rows, outputs) margin of either dtype."""

    def select(self, model: BoosterModel, rounds: range) -> BoosterModel:
        """Return the model that a slice or an `iteration_range` of those rounds stands for.

        Override it if later rounds reweight earlier ones, to give them their weights of that time.
        """
        return model.select(rounds)

    def catch_up(
        self,
        earlier: BoosterModel,
        model: BoosterModel,
        data: Dataset,
        margin: Array,
        context: Context,
    ) -> bool:
        """Turn the `earlier` model's margin into this one's, or return False for a new one."""
        return False

    def margin_to_score(
        self,
        model: BoosterModel,
        intercept: Array,
        data: Dataset,
        starting_margin: Callable[[], Array],
        workspace: dict[Any, Any],
        context: Context,
    ) -> Array | None:
        """Return the margin on an evaluation set, or None to have it kept up by `catch_up`.

        This is for a booster whose rounds change earlier ones, so that `catch_up` would leave
        rounding errors that a resumed run does not have. `starting_margin` is as in a Round.
        """
        return None


class FewRows(NamedTuple):
    """`margins` maps up to `most_rows` rows of a float array to their (rows, outputs) margin.

    `sparse_margins` does the same for an unchecked CSR matrix and the value of its absent cells,
    or returns None to leave that matrix to `add_margin`.
    """

    margins: Callable[[Array], Array]
    most_rows: int
    sparse_margins: Callable[[Any, float], Array | None] | None = None


@runtime_checkable
class PredictsFewRows(Protocol):
    """A booster with a fast path that predicts a few rows without building a Dataset."""

    def few_rows(self, model: Any, intercept: Array) -> FewRows | None:
        """Return the fast path, or None. It must give the same bits as `add_margin`."""


@runtime_checkable
class PredictsLeaves(Protocol):
    """A booster whose model is made of trees."""

    def leaves(self, model: Any, rounds: range, data: Dataset, context: Context) -> Array:
        """Return the node at which each row ends in each tree, as int32 (rows, trees)."""


@runtime_checkable
class Explains(Protocol):
    """A booster that computes SHAP values.

    Results are float32, with the bias after the last feature. They sum to what `add_margin` adds:
    the Learner puts in the intercept.
    """

    def contributions(
        self, model: Any, rounds: range, data: Dataset, context: Context, approximate: bool
    ) -> Array:
        """Return SHAP values, (rows, outputs, features + 1)."""

    def interactions(self, model: Any, rounds: range, data: Dataset, context: Context) -> Array:
        """Return SHAP interaction values, (rows, outputs, features + 1, features + 1)."""


class Background(NamedTuple):
    """The rows whose values stand in for unknown features, in interventional SHAP values.

    `shares` weigh the rows, and add up to 1. `players` has, for each feature, the feature that gets
    its credit. Features with the same player are known or unknown together.
    """

    data: Dataset
    shares: Array
    players: Array


@runtime_checkable
class ExplainsInterventions(Protocol):
    """A booster that computes SHAP values against background rows."""

    def interventional_contributions(
        self,
        model: Any,
        rounds: range,
        data: Dataset,
        context: Context,
        background: Background,
        dtype: Any,
    ) -> Array:
        """Return (rows, outputs, features + 1). The bias is what the background gets on average."""


class SparseRows(NamedTuple):
    """SHAP values without their zeros, with a row for each output of each row of the data.

    Each of `blocks` has the values of the next rows, their column indices, and how many each row
    has. The bias is always stored, last. `most_stored` is an upper bound on the number of values.
    """

    most_stored: int
    blocks: Iterable[tuple[Array, Array, Array]]

    @staticmethod
    def block_of(values: Array, columns: Array) -> tuple[Array, Array, Array]:
        """Return the block for (rows, outputs, columns) values."""
        is_stored = values != 0
        is_stored[..., -1] = True
        stored_columns = np.broadcast_to(columns, values.shape)[is_stored]
        return values[is_stored], stored_columns, is_stored.sum(axis=-1).ravel()


@runtime_checkable
class ExplainsSparsely(Protocol):
    """A booster that can return sparse SHAP values, and float64 ones if asked.

    Where float64 is needed, its `contributions` and `interactions` are given that as `dtype` too.
    """

    def sparse_contributions(
        self,
        model: Any,
        rounds: range,
        data: Dataset,
        context: Context,
        approximate: bool,
        dtype: Any,
    ) -> SparseRows:
        """Return SHAP values that are computed as their blocks are taken."""


@runtime_checkable
class Describes(Protocol):
    """A booster that offers feature importances and dumps."""

    def importance(self, model: Any, kind: str | None) -> Array:
        """Return (features,) or (features, outputs) scores; None asks for the usual kind."""

    def dump(self, model: Any, schema: Schema, format: str, with_stats: bool) -> list[str]:
        """Return a description of each part of the model, such as each tree."""
