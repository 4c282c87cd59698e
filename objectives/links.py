"""Links without a loss, for imported models that were trained with a loss that we lack."""

from typing import NoReturn

import attrs
import numpy as np

from graftboost import Objective, ParameterError, Targets, shardwise
from graftboost.extend import Array
from graftboost.objectives.square_root import signed_root, signed_square


class LinkOnly(Objective):
    """An objective that predicts, and refuses to train."""

    default_metric = "rmse"

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        self._refuse()

    def gradients(self, margin: Array, targets: Targets) -> tuple[Array, Array]:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise ParameterError(
            "A 'link:' objective only predicts: it stands for a loss of another library that is "
            "not available here. To train further, choose a loss with set_params(objective=...), "
            "or pass your own gradients to boost."
        )


@attrs.frozen
class Identity(LinkOnly):
    """Predicts the margin, and cannot train; for imported models."""


@attrs.frozen
class SignedSquare(LinkOnly):
    """Predicts the margin's square, with its sign, and cannot train; for imported models."""

    def link(self, value: Array) -> Array:
        return signed_root(value)

    def inverse_link(self, margin: Array) -> Array:
        return signed_square(margin)


@attrs.frozen
class Softplus(LinkOnly):
    """Predicts log(1 + exp(margin)), and cannot train; for imported models."""

    def link(self, value: Array) -> Array:
        return np.asarray(value + np.log(-np.expm1(-value)))

    def inverse_link(self, margin: Array) -> Array:
        return np.asarray(np.logaddexp(0, margin))
