"""Keeping a round from overshooting, for every objective and booster.

A Newton step is far too long where hessians vanish, and a step fitted to a small sample can be
mostly noise. So a booster takes its round as usual and tells the guard how far it moves margins.
Most rounds are trusted, without a look at the rows. One that is in doubt is checked against the
loss of all rows, and if it fails, the booster takes it again from gradients that give short steps.

Workers decide alike, since every decision rests on the model or on a reduction over all rows.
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
# Each retake after the first has steps that are shorter by this factor. The last is not checked.
_SHORTENING, _MOST_RETAKES = 4.0, 6
_MOST_SLOPES = 16


class StepGuard:
    """Watches one round. `eta_per_share` is the learning rate over the share of rows sampled."""

    def __init__(self, step: Round, eta_per_share: float = 0.0) -> None:
        self._step, self._limits = step, step.step_limits()
        self._damping = 1 / eta_per_share if eta_per_share > _MOST_ETA_PER_SHARE else 1.0
        self._before: Array | None = None  # The margin before the moves that are in doubt
        self._retakes = 0

    def doubts(self, moves: Array | None, outputs: slice = slice(None), times: int = 1) -> bool:
        """Take note of (any, outputs) moves, or unknown ones, before they reach the margin.

        `times` is how many like them add up. From the first moves that are in doubt, the rest of
        the round is checked, and may be taken back, as a whole.
        """
        if self._before is None and self._limits is not None:
            trusted = self._limits.trusted
            trusted = trusted[outputs].min() if isinstance(trusted, np.ndarray) else trusted
            is_long = trusted < math.inf and (
                moves is None or float(np.abs(moves).max()) * times > trusted
            )
            if is_long or self._damping < 1:
                self._before = np.array(self._step.margin)
        return self._before is not None

    def take_back(self) -> Array | None:
        """If the doubtful moves overshot, undo them, and return the gradients to use instead.

        Call it after each attempt at the round, until it returns None.
        """
        before, step = self._before, self._step
        if before is None or self._retakes == _MOST_RETAKES or not self._has_overshot(before):
            return None
        assert self._limits is not None
        step.margin[:] = before
        pairs = step.gradients(step.margin)
        shortened = on_host(pairs)
        for own, short in zip(shortened, np.resize(self._limits.short, len(pairs)), strict=True):
            bound_steps(own, short)
        shortened *= np.array([self._damping, _SHORTENING**self._retakes], np.float32)
        pairs[:] = shortened
        self._retakes += 1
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
            trial, rises = np.empty_like(step.margin), np.zeros(len(move))
            trial[:] = before + share * move
            with np.errstate(all="ignore"):
                gradients = on_host(step.gradients(trial))[..., 0]
                for gradient, own in zip(gradients, move.T, strict=True):
                    rises += np.multiply(gradient, own, dtype=np.float64)
                return float(shard.total(rises))

        has_risen = _rises(slope)
        if not has_risen:
            slope(0.0)  # An objective's next state is that of the latest call for gradients.
        return has_risen


def _rises(slope: Callable[[float], float]) -> bool:
    """Whether a convex function is higher at 1 than at 0, judged from its slopes alone.

    The slopes at the two ends of an interval bound the change over it. The interval that leaves
    the most room is halved until the sign of the whole change is certain.
    """
    at_end = slope(1.0)
    if not 0 < at_end < math.inf:
        return not -math.inf < at_end <= 0
    places, slopes = [0.0, 1.0], [slope(0.0), at_end]
    while True:
        least, most = np.diff(places) * slopes[:-1], np.diff(places) * slopes[1:]
        if not least.sum() <= 0 < most.sum() or len(places) == _MOST_SLOPES:
            return not least.sum() + most.sum() <= 0
        after = int(np.argmax(most - least)) + 1
        places.insert(after, (places[after - 1] + places[after]) / 2)
        slopes.insert(after, slope(places[after]))


def bound_steps(pairs: Array, longest: float) -> None:
    """Raise the hessians in (rows, 2) `pairs` until no set of rows has a longer Newton step."""
    gradient, hessian = pairs.T
    np.maximum(hessian, np.abs(gradient) / np.float32(longest), out=hessian)
