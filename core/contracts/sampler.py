"""The contracts of samplers, which choose the rows and the columns that a tree is fitted to."""

import abc
import math
from typing import Any, cast

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.base.keys import derive_key
from graftboost.core.cuda.array import DeviceArray, on_host
from graftboost.core.dataset import Dataset
from graftboost.plugins.errors import PluginError


@attrs.define(eq=False)
class SampleRequest:
    """What a sampler is given for one tree.

    `gradients` holds weighted gradient and hessian pairs, float32 (tree's outputs, rows, 2).
    `round` counts the model's rounds, and `tree` the trees of this round, both from 0. `state` is
    the sampler's learnt state, and `model` the Forest before this round. `margin` is the
    margin so far.

    `data` is the training Dataset, whose `derived(name, settings, build)` caches what follows from
    it.
    """

    data: Dataset
    gradients: Array
    model: Any
    round: int
    tree: int
    context: Context
    state: dict[str, Any]
    _margin: Array | None = None

    @property
    def margin(self) -> Array:
        """The read-only (rows, outputs) margin so far, with the earlier trees of this round."""
        if self._margin is None:
            raise PluginError("This request was made without a margin.")
        return read_only(on_host(self._margin))

    @property
    def key(self) -> int:
        """The key of this tree's random draws. Derive one from it for each use."""
        return derive_key(self.context.seed, self.round, self.tree)

    def draw(self, chances: float | Array) -> Array:
        """Return a mask that holds each row by its `chances`: one number, or one for each row.

        A row's draw depends only on `key` and on the row's number in the whole data set.
        """
        key, shard = derive_key(self.key, "rows"), self.data.targets.shard
        chances = np.asarray(chances)
        if chances.shape not in ((), (self.data.num_rows,)):
            raise PluginError(f"It must draw with one chance, or one a row: {chances.shape}.")
        if math.isnan(chances.min() if chances.ndim else chances):
            raise PluginError("It must not draw with a chance that is NaN.")
        if isinstance(self.gradients, DeviceArray) and chances.ndim == 0:
            from graftboost.core.cuda import draws

            mask = draws.draw_rows(self.gradients.device, key, shard.total_rows, float(chances))
            return cast(Array, mask)
        from graftboost.core.cluster.draws import draw_rows  # `import graftboost` loads no numba.

        return draw_rows(key, shard, chances, self.context.threads)

    def draw_unbiased(self, chances: Array) -> Array:
        """Draw by `chances` as `draw` does, and return weights: 1 over the chance, or 0."""
        from graftboost.core.cluster.draws import inverse_chances

        return inverse_chances(on_host(self.draw(chances)), chances, self.context.threads)


class RowSampler(abc.ABC):
    """Chooses the rows that count for a tree.

    Its `sample` is given a SampleRequest, the `request`.
    """

    @property
    def is_constant(self) -> bool:
        """Whether every tree gets the same sample, so that compiled code can run many rounds."""
        return False

    @property
    def joins_outputs(self) -> bool:
        """Whether the trees of all outputs share one sample, drawn from all their gradients."""
        return False

    @property
    def uniform_share(self) -> float:
        """The share of rows in a sample that ignores the gradients and is not reweighted.

        A step fitted to a small such sample can be mostly noise, so the round is then checked.
        """
        return 1.0

    @abc.abstractmethod
    def sample(self, request: SampleRequest) -> Array | None:
        """Return a boolean mask of rows, or a weight for each row, or None for all rows.

        A weight multiplies the row's gradients and hessians, and 0 leaves the row out.
        """


def _share(_: object, field: "attrs.Attribute[float]", value: float) -> None:
    if not 0 < value <= 1:
        raise PluginError(f"A ColumnSample's {field.name} must be in (0, 1]; got {value!r}.")


def _mask(values: Any) -> Array | None:
    if values is None:
        return None
    mask = np.array(values)
    if mask.dtype != np.bool_ or not mask.any():
        raise PluginError("A ColumnSample's features must be a boolean mask that holds some.")
    return read_only(mask)


def _weights(values: Any) -> Array | None:
    if values is None:
        return None
    weights = np.array(values, np.float64)
    if not (np.isfinite(weights).all() and weights.any() and weights.min() >= 0):
        raise PluginError("A ColumnSample's weights must be finite, at least 0, and not all 0.")
    return read_only(weights)


@attrs.frozen(eq=False, kw_only=True)
class ColumnSample:
    """Which features a tree may split on. The grower makes the draws, as it reaches each node.

    The tree gets the share `by_tree` of the boolean mask `features`, which is None for all. Each
    level gets `by_level` of the tree's, and each node `by_node` of its level's. `weights` are the
    features' odds of being drawn; one of weight 0 is never used.

    Pass `request.data.feature_weights` as `weights` to honour the Dataset's.
    """

    features: Array | None = attrs.field(default=None, converter=_mask)
    by_tree: float = attrs.field(default=1.0, converter=float, validator=_share)
    by_level: float = attrs.field(default=1.0, converter=float, validator=_share)
    by_node: float = attrs.field(default=1.0, converter=float, validator=_share)
    weights: Array | None = attrs.field(default=None, converter=_weights)

    @property
    def has_draws(self) -> bool:
        """Whether any of the shares is below 1."""
        return min(self.by_tree, self.by_level, self.by_node) < 1

    @property
    def is_everything(self) -> bool:
        """Whether every node may split on every feature."""
        return self.features is None and self.weights is None and not self.has_draws


ALL_COLUMNS = ColumnSample()


class ColumnSampler(abc.ABC):
    """Chooses the features that a tree, its levels and its nodes may split on.

    Its `sample` is given a SampleRequest, the `request`.
    """

    @property
    def is_constant(self) -> bool:
        """Whether every tree gets the same sample, so that compiled code can run many rounds."""
        return False

    @abc.abstractmethod
    def sample(self, request: SampleRequest) -> ColumnSample | None:
        """Return the tree's sample, or None for all features."""
