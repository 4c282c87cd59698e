"""Backtracking for rounds that overshoot, under every objective and booster.

A Newton step is far too long where hessians vanish, and a step fitted to a small row sample can be
mostly noise. So a booster runs its round as usual, and tells the guard how far that moves the
margins. A round within the objective's `StepLimits.trusted` is accepted without a pass over the
rows. Any other is checked against the training loss. If it fails, the guard undoes it, and the
booster retries with larger hessians, which give shorter steps.

All workers decide alike, since each decision depends only on the model or on an allreduce.

The built-in objectives trust these moves:

- Gamma, Tweedie, Poisson and Cox: 2, and they allow none beyond 16.
- AFT: the same, but the 2 is times the scale of its noise if that is below 1.
- Logistic, softmax and ranking: 8.
- Pseudo-Huber and Fair: 2.4 slopes; any for widely spread labels.
- Squared log error: half the way from the labels to -1.
- Several expectiles: none, so each round is checked.
- The others: any, since their steps are bounded as they are.
"""

import math
from collections.abc import Callable

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.booster import Round
from graftboost.core.cuda.array import on_host

# With `eta` above twice the sampled share, a leaf adds more noise to the rows outside the sample
# than it takes from those inside, and errors grow from round to round.
_MOST_ETA_PER_SHARE = 2.0
# Each retry after the first has steps that are shorter by this factor. The last is not checked.
_SHORTENING, _MOST_RETRIES = 4.0, 6
_MOST_SLOPE_EVALUATIONS = 16


class StepGuard:
    """Guards one round. `eta_per_share` is the learning rate divided by the sampled share."""

    def __init__(self, step: Round, eta_per_share: float = 0.0) -> None:
        self._step, self._limits = step, step.step_limits()
        self._damping = 1 / eta_per_share if eta_per_share > _MOST_ETA_PER_SHARE else 1.0
        self._before: Array | None = None  # The margin before the changes that need checking
        self._retries = 0

    def trusted_move(self, outputs: slice) -> float:
        """Return how far those outputs' margins may move without a check."""
        trusted = math.inf if self._limits is None else self._limits.trusted
        return float(trusted[outputs].min() if isinstance(trusted, np.ndarray) else trusted)

    def needs_check(
        self, moves: Array | None, outputs: slice = slice(None), times: int = 1
    ) -> bool:
        """Record margin changes before they are applied, and return whether they must be checked.

        `moves` is (any, outputs), or None if their size is unknown. `times` is how many such
        changes add up. Once one needs checking, the rest of the round is checked and undone
        together with it.
        """
        if self._before is None and self._limits is not None:
            trusted = self.trusted_move(outputs)
            is_long = trusted < math.inf and (
                moves is None or float(np.abs(moves).max()) * times > trusted
            )
            if is_long or self._damping < 1:
                self._before = np.array(self._step.margin)
        return self._before is not None

    def undo_if_overshot(self) -> Array | None:
        """If the checked changes overshot, undo them and return the gradients to retry with.

        Call it after each attempt at the round, until it returns None.
        """
        before, step = self._before, self._step
        if before is None or self._retries == _MOST_RETRIES or not self._has_overshot(before):
            return None
        assert self._limits is not None
        step.margin[:] = before
        pairs = step.gradients(step.margin)
        shortened = on_host(pairs)
        for own, short in zip(shortened, np.resize(self._limits.short, len(pairs)), strict=True):
            bound_steps(own, short)
        shortened *= np.array([self._damping, _SHORTENING**self._retries], np.float32)
        pairs[:] = shortened
        self._retries += 1
        return pairs

    def _has_overshot(self, before: Array) -> bool:
        assert self._limits is not None
        step, shard = self._step, self._step.data.targets.shard
        move = on_host(step.margin) - before
        sizes = shard.maximum([max(own.max(initial=0), -own.min(initial=0)) for own in move.T])
        if not (np.isfinite(sizes) & (sizes <= self._limits.longest)).all():
            return True
        if self._damping == 1 and (sizes <= self._limits.trusted).all():
            return False

        def slope(share: float) -> float:
            trial, row_slopes = np.empty_like(step.margin), np.zeros(len(move))
            trial[:] = before + share * move
            with np.errstate(all="ignore"):
                gradients = on_host(step.gradients(trial))[..., 0]
                for gradient, own in zip(gradients, move.T, strict=True):
                    row_slopes += np.multiply(gradient, own, dtype=np.float64)
                return float(shard.total(row_slopes))

        has_risen = _loss_rises(slope)
        if not has_risen:
            slope(0.0)  # A stateful objective keeps its last call's state, so end at the start.
        return has_risen


def _loss_rises(slope: Callable[[float], float]) -> bool:
    """Whether a convex function is higher at 1 than at 0, judged from its slopes alone.

    The slopes at the two ends of an interval bound the change over it. The interval with the
    loosest bounds is halved until the sign of the whole change is certain.
    """
    at_end = slope(1.0)
    if not 0 < at_end < math.inf:
        return not -math.inf < at_end <= 0
    points, slopes = [0.0, 1.0], [slope(0.0), at_end]
    while True:
        least, most = np.diff(points) * slopes[:-1], np.diff(points) * slopes[1:]
        if not least.sum() <= 0 < most.sum() or len(points) == _MOST_SLOPE_EVALUATIONS:
            return not least.sum() + most.sum() <= 0
        after = int(np.argmax(most - least)) + 1
        points.insert(after, (points[after - 1] + points[after]) / 2)
        slopes.insert(after, slope(points[after]))


def bound_steps(pairs: Array, longest: float) -> None:
    """Raise the hessians in (rows, 2) `pairs` until no set of rows has a longer Newton step."""
    gradient, hessian = pairs.T
    np.maximum(hessian, np.abs(gradient) / np.float32(longest), out=hessian)
