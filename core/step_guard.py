"""Keeping a round from overshooting, for every objective and booster.

A Newton step is far too long where hessians vanish, and a step fitted to a small sample can be
mostly noise. So a booster takes its round as usual and tells the guard how far it moves margins.
Most rounds are trusted, at no cost. One that is in doubt is checked against the loss of all rows,
and if it fails, the booster takes it again from gradients that give short steps.
"""

import math

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.contracts.booster import Round
from graftboost.core.cuda.array import on_host

# With `eta` above twice the sampled share, a leaf adds more noise to the rows outside the sample
# than it takes from those inside, and errors grow from round to round. Doubt begins a little below.
_MOST_ETA_PER_SHARE = 1.5
_QUADRATURE_POINTS = 6


class StepGuard:
    """Watches one round. `eta_per_share` is the learning rate over the share of rows sampled."""

    def __init__(self, step: Round, eta_per_share: float = 0.0) -> None:
        self._step = step
        self._limits = step.step_limits(step.margin)
        is_noisy = eta_per_share > _MOST_ETA_PER_SHARE and self._limits is not None
        self._damping = 1 / eta_per_share if is_noisy else 1.0
        self._before: Array | None = None

    def doubts(self, moves: Array | None, outputs: slice = slice(None), times: int = 1) -> bool:
        """Take note of (any, outputs) moves, or unknown ones, before they reach the margin.

        `times` is how many like them add up. From the first moves that are in doubt, the rest of
        the round is checked, and may be taken back, as a whole.
        """
        if self._before is None and self._limits is not None:
            trusted = self._limits.trusted
            trusted = trusted if isinstance(trusted, float) else trusted[outputs].min()
            is_long = trusted < math.inf and (
                moves is None or float(np.abs(moves).max()) * times > trusted
            )
            if is_long or self._damping < 1:
                self._before = np.array(self._step.margin)
        return self._before is not None

    def take_back(self) -> Array | None:
        """If the doubtful moves overshot, undo them, and return the gradients to use instead."""
        if self._before is None or not self._has_overshot(self._before):
            return None
        assert self._limits is not None
        self._step.margin[:] = self._before
        pairs = self._step.gradients(self._step.margin)
        short = on_host(pairs)
        for own, trusted in zip(short, np.resize(self._limits.trusted, len(short)), strict=True):
            bound_steps(own, trusted / 2)
            own[:, 0] *= np.float32(self._damping)
        pairs[:] = short
        return pairs

    def _has_overshot(self, before: Array) -> bool:
        assert self._limits is not None
        move = on_host(self._step.margin) - before
        sizes = self._step.data.targets.shard.maximum(np.abs(move).max(axis=0))
        if not (np.isfinite(sizes) & (sizes <= self._limits.longest)).all():
            return True
        if self._damping == 1 and (sizes <= self._limits.trusted).all():
            return False
        # A convex loss that still falls at the end of the move has fallen all along it.
        if self._slope(before, move, 1.0) <= 0:
            return False
        points, weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINTS)
        slopes = [self._slope(before, move, float(point + 1) / 2) for point in points]
        return not sum(map(math.prod, zip(weights.tolist(), slopes, strict=True))) <= 0

    def _slope(self, before: Array, move: Array, share: float) -> float:
        """Return how fast the loss of all rows rises along a move, at a share of the way."""
        trial = np.empty_like(self._step.margin)
        trial[:] = before + share * move
        rises = np.zeros(len(move))
        with np.errstate(invalid="ignore"):
            for pairs, own in zip(on_host(self._step.gradients(trial)), move.T, strict=True):
                rises += np.multiply(pairs[:, 0], own, dtype=np.float64)
            return float(self._step.data.targets.shard.total(rises))


def bound_steps(pairs: Array, longest: float) -> None:
    """Raise the hessians in (rows, 2) `pairs` until no set of rows has a longer Newton step."""
    gradient, hessian = pairs.T
    np.maximum(hessian, np.abs(gradient) / np.float32(longest), out=hessian)
