"""Sampling rows: uniformly, in proportion to their gradients, and by GOSS."""

import attrs
import numpy as np

from graftboost import DataError, ParameterError, Targets, parameter, shardwise
from graftboost.extend import Array, RowSampler, SampleRequest, warn
from graftboost.kernels import device_ready

# A row's importance is sqrt(gradient² + this * hessian²), as in XGBoost.
_HESSIAN_WEIGHT = 0.1


@attrs.frozen(kw_only=True)
class RowSampling:
    """How many rows count for a tree."""

    subsample: float = parameter(
        1.0, "The share of rows that count for a tree.", above=0, at_most=1
    )


@attrs.frozen(kw_only=True)
class Uniform(RowSampling, RowSampler):
    """Draws rows or queries without regard to their gradients."""

    bagging_freq: int | None = parameter(
        None,
        "Keep a sample for this many rounds and all outputs; 0 turns sampling off. "
        "Unset, each tree draws its own.",
        aliases=["subsample_freq"],
        at_least=0,
    )
    pos_bagging_fraction: float = parameter(
        1.0,
        "The share of rows with the label 1. If this or the next is set, they replace `subsample`.",
        aliases=["pos_subsample"],
        above=0,
        at_most=1,
    )
    neg_bagging_fraction: float = parameter(
        1.0, "The share of rows with the label 0.", aliases=["neg_subsample"], above=0, at_most=1
    )
    bagging_by_query: bool = parameter(False, "Draw whole queries, with the share `subsample`.")

    def __attrs_post_init__(self) -> None:
        if self.bagging_by_query and self._is_balanced:
            raise ParameterError("'bagging_by_query' cannot go with a share for each class.")

    @property
    def is_constant(self) -> bool:
        return self.uniform_share == 1

    @property
    def joins_outputs(self) -> bool:
        return bool(self.bagging_freq)

    @property
    def uniform_share(self) -> float:
        if self.bagging_freq == 0:
            return 1.0
        if self._is_balanced:
            return min(self.pos_bagging_fraction, self.neg_bagging_fraction)
        return self.subsample

    @property
    def _is_balanced(self) -> bool:
        return self.pos_bagging_fraction < 1 or self.neg_bagging_fraction < 1

    @shardwise
    @device_ready
    def sample(self, request: SampleRequest) -> Array | None:
        if self.uniform_share == 1:
            return None
        if self.bagging_freq:  # The draws follow from the round, so repeat those of an earlier one.
            request = attrs.evolve(request, round=request.round - request.round % self.bagging_freq)
        targets = request.data.targets
        if self._is_balanced:
            return request.draw(targets.derived("chances", self, lambda: self._by_class(targets)))
        if not self.bagging_by_query:
            return request.draw(self.subsample)
        if (starts := targets.group_starts) is None:
            raise DataError("'bagging_by_query' needs queries: give the Dataset a qid or a group.")
        drawn = request.draw(np.full(targets.num_rows, self.subsample))
        sizes = np.diff(starts)
        return np.repeat(drawn[starts[:-1][sizes > 0]], sizes[sizes > 0])  # As its first row

    def _by_class(self, targets: Targets) -> Array:
        label = targets.label
        if label.ndim > 1 or not np.isin(label, (0, 1)).all():
            raise DataError("A share for each class needs one column of the labels 0 and 1.")
        return np.where(label == 1, self.pos_bagging_fraction, self.neg_bagging_fraction)


@attrs.frozen(kw_only=True)
class GradientBased(RowSampling, RowSampler):
    """Prefers rows with large gradients, and reweights them to stay unbiased."""

    def __attrs_post_init__(self) -> None:
        if self.subsample == 1:
            warn("Parameter 'sampling_method' has no effect unless 'subsample' is below 1.")

    @shardwise
    def sample(self, request: SampleRequest) -> Array | None:
        if self.subsample == 1:
            return None
        squares, targets = np.square(request.gradients, dtype=np.float64), request.data.targets
        importance = np.sqrt((squares[..., 0] + _HESSIAN_WEIGHT * squares[..., 1]).sum(axis=0))
        if targets.shard.maximum(not np.isfinite(importance).all()):
            return None  # The updater reports it.
        return request.draw_unbiased(_chances(importance, self.subsample, targets))


@attrs.frozen(kw_only=True)
class Goss(RowSampler):
    """Gradient-based one-side sampling (Ke et al., 2017), as LightGBM does it."""

    top_rate: float = parameter(
        0.2, "The share of rows that are kept for their large gradients.", above=0, at_most=1
    )
    other_rate: float = parameter(
        0.1, "The share of all rows that are drawn from the rest.", above=0, at_most=1
    )
    eta: float = parameter(
        0.3,
        "The learning rate. The first `1 / eta` rounds use all rows.",
        aliases=["learning_rate"],
        at_least=0,
    )

    def __attrs_post_init__(self) -> None:
        if self.top_rate + self.other_rate > 1:
            raise ParameterError("'top_rate' and 'other_rate' must add up to at most 1.")

    @property
    def joins_outputs(self) -> bool:
        return True

    @shardwise
    def sample(self, request: SampleRequest) -> Array | None:
        if (request.round + 1) * self.eta <= 1:
            return None
        targets, (gradient, hessian) = request.data.targets, np.moveaxis(request.gradients, 2, 0)
        with np.errstate(over="ignore"):
            size = np.abs(gradient * hessian).sum(axis=0)
        threshold = _largest(size, max(1, int(self.top_rate * targets.shard.total_rows)), targets)
        chance = self.other_rate / (1 - self.top_rate)
        return request.draw_unbiased(np.where(size < threshold, chance, 1.0))


def _chances(importance: Array, share: float, targets: Targets) -> Array:
    """Return chances in proportion to importance, but at most 1, whose mean is `share`."""
    shard = targets.shard
    expected_rows = share * shard.total_rows
    if shard.add(np.count_nonzero(importance)) <= expected_rows:
        return (importance > 0).astype(np.float64)
    # Cap chances at 1 and share the rest among the other rows, until no more reach the cap.
    is_certain, certain = np.zeros(len(importance), np.bool_), 0
    while True:
        factor = (expected_rows - certain) / shard.total(np.where(is_certain, 0, importance))
        is_certain |= importance * factor > 1
        earlier, certain = certain, shard.add(np.count_nonzero(is_certain))
        if certain == earlier:
            return np.where(is_certain, 1, importance * factor)


def _largest(sizes: Array, rank: int, targets: Targets) -> Array:
    """Return the `rank`-th largest of all workers' float32 `sizes`, none of which is negative.

    Such floats are ordered as their bits are. So it is found a byte at a time (radix selection),
    from counts, which workers can add up.
    """
    bits, found = sizes.view(np.uint32), 0
    for shift in (24, 16, 8, 0):
        digits = (bits >> shift).astype(np.uint8)
        counts = targets.shard.add(np.bincount(digits, minlength=256))
        digit = 255 - int(np.searchsorted(np.cumsum(counts[::-1]), rank))
        rank -= counts[digit + 1 :].sum()
        bits, found = bits[digits == digit], found | digit << shift
    return np.array(found, np.uint32).view(np.float32)
