"""Custom objectives, as functions or as classes."""

import abc
from collections.abc import Callable
from typing import Any

from graftboost.xgboost.matrix import DMatrix

__all__ = ["Objective", "TreeObjective"]


class Objective(abc.ABC):
    """A custom objective that is told the iteration."""

    @abc.abstractmethod
    def __call__(self, iteration: int, y_pred: Any, dtrain: DMatrix) -> tuple[Any, Any]:
        """Return the gradient and the hessian, each in the shape of the margin `y_pred`."""


class TreeObjective(Objective):
    """A custom objective for trees."""

    def split_grad(self, iteration: int, grad: Any, hess: Any) -> tuple[Any, Any] | None:
        """Return other derivatives, often of fewer columns, to find vector-leaf trees' splits."""
        return None


CustomObjective = Objective | Callable[[Any, DMatrix], tuple[Any, Any]]
