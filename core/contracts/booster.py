"""The contract of a booster."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, runtime_checkable

import attrs

from graftboost.core.arrays import Array
from graftboost.core.context import Context
from graftboost.core.data.dataset import Dataset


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

    `margin` is the model's float32 (rows, outputs) margin on `data`. `gradients` maps any such
    margin to weighted gradient and hessian pairs, float32 (outputs, rows, 2), in a buffer that the
    next call reuses. `workspace` lasts from round to round on one data set, but may be emptied
    between any two, so it is for buffers and never for what shapes the model.
    """

    data: Dataset
    margin: Array
    gradients: Callable[[Array], Array]
    updaters: tuple[Any, ...]
    context: Context
    workspace: dict[Any, Any]


class Booster(abc.ABC, Generic[BoosterModel]):
    """A way to improve a model round by round."""

    # What the updaters that `updater_names` lists must be subclasses of.
    updater_contract: ClassVar[type] = object

    def updater_names(self) -> tuple[str, ...]:
        """Return the updaters that the Learner is to build and pass in each Round."""
        return ()

    @abc.abstractmethod
    def start(self, num_features: int, num_outputs: int) -> BoosterModel:
        """Return a model of no rounds."""

    @abc.abstractmethod
    def boost(self, model: BoosterModel, step: Round) -> BoosterModel:
        """Return the model one round on, and update `step.margin` in place to be its margin."""

    @abc.abstractmethod
    def add_margin(
        self, model: BoosterModel, rounds: range, data: Dataset, margin: Array, context: Context
    ) -> None:
        """Add what those rounds predict for `data` to a float32 (rows, outputs) margin."""

    def catch_up(
        self,
        earlier: BoosterModel,
        model: BoosterModel,
        data: Dataset,
        margin: Array,
        context: Context,
    ) -> bool:
        """Turn an earlier model's margin into this one's, or return False to have it recomputed."""
        return False


@runtime_checkable
class PredictsLeaves(Protocol):
    """A booster whose model is made of trees."""

    def leaves(self, model: Any, rounds: range, data: Dataset, context: Context) -> Array:
        """Return the node at which each row ends in each tree, as int32 (rows, trees)."""
