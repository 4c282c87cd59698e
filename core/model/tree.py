"""A tree, and a forest of them."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.data.buckets import Buckets, as_wide_thresholds, ceil_to_float32
from graftboost.core.data.derived import HasDerived
from graftboost.core.data.schema import PickledByFields
from graftboost.plugins.errors import PluginError

LEAF = -1

_NAN = np.array(np.nan)
_ALL_NAN = np.broadcast_to(_NAN, 2**31)


def _frozen_array(dtype: type, default: Any = attrs.NOTHING) -> Any:
    def convert(values: Any) -> Array:
        array: Array = np.array(values, dtype, order="C")
        array.setflags(write=False)
        return array

    return attrs.field(converter=convert, default=default)


def _divides(starts: Array, nodes: int, items: int) -> bool:
    """Whether `starts` is a valid CSR index that shares `items` among `nodes`."""
    return bool(
        starts.shape == (nodes + 1,)
        and starts[0] == 0
        and starts[-1] == items
        and ((starts[1:] >= starts[:-1]).all() if items else not np.count_nonzero(starts))
    )


@attrs.frozen(eq=False, kw_only=True)
class LinearLeaves:
    """A linear model in each leaf, learning rate included.

    A node's terms are `starts[node]` to `starts[node + 1]` of `features` and of `coefficients`,
    which is (terms, outputs). `intercepts` is (nodes, outputs). A row that lacks a finite value for
    any of its leaf's terms gets the tree's plain `value` instead.

    `centres`, shaped like `coefficients`, holds the mean of each term's feature over the leaf's
    training rows. Only `explain` reads it, and it may be empty.
    """

    starts: Array = _frozen_array(np.int64)
    features: Array = _frozen_array(np.int32)
    coefficients: Array = _frozen_array(np.float64)
    intercepts: Array = _frozen_array(np.float64)
    centres: Array = _frozen_array(np.float64, ())

    def __attrs_post_init__(self) -> None:
        if (
            self.intercepts.ndim != 2
            or self.features.ndim != 1
            or self.coefficients.shape != (len(self.features), self.intercepts.shape[1])
            or self.centres.shape not in (self.coefficients.shape, (0,))
        ):
            raise PluginError("Linear leaves need a coefficient for each term and output.")
        if not _divides(self.starts, len(self.intercepts), len(self.features)):
            raise PluginError("The starts of linear leaves must divide their terms by node.")
        numbers = (self.coefficients, self.intercepts, self.centres)
        if not all(np.isfinite(part).all() for part in numbers):
            raise PluginError("A linear leaf has a number that is not finite.")

    @property
    def has_centres(self) -> bool:
        """Whether `centres` is filled."""
        return self.centres.size == self.coefficients.size


@attrs.frozen(eq=False, kw_only=True, getstate_setstate=False)
class Tree(PickledByFields):
    """A decision tree, as arrays with one entry per node. Node 0 is the root.

    Children have higher numbers than their parent, and both children of a leaf are -1. `value` is
    (nodes, outputs): what the node adds to the margin as a leaf, learning rate included. `cover` is
    the sum of its training rows' hessians.

    A row's way through a split:

    - A missing value takes the default direction: left if `default_left`, else right. So does a
      zero, at a numeric split marked in `zero_is_missing`. See boosters/predictor/packing.py.
    - At a numeric split, a row goes `left` if its `feature`, rounded to float32, is below
      `threshold`.
    - A *wide* split compares the unrounded value with the float64 `wide_threshold`, which is NaN at
      all other nodes. Its `threshold` is set to the least float32 that goes right.
    - A categorical split has a bitset, `category_words[category_starts[node]:]` up to the next
      node's start. A category goes right if bit `code % 32` of word `code // 32` is set.
    """

    left: Array = _frozen_array(np.int32)
    right: Array = _frozen_array(np.int32)
    feature: Array = _frozen_array(np.int32)
    threshold: Array = _frozen_array(np.float32)
    default_left: Array = _frozen_array(np.bool_)
    value: Array = _frozen_array(np.float32)
    gain: Array = _frozen_array(np.float64)
    cover: Array = _frozen_array(np.float64)
    category_words: Array = _frozen_array(np.uint32, ())
    category_starts: Array = _frozen_array(
        np.int64, attrs.Factory(lambda tree: np.zeros(len(tree.left) + 1, "i8"), takes_self=True)
    )
    zero_is_missing: Array = _frozen_array(
        np.bool_, attrs.Factory(lambda tree: np.zeros(len(tree.left)), takes_self=True)
    )
    wide_threshold: Array = _frozen_array(np.float64, ())
    linear: LinearLeaves | None = None

    def __attrs_post_init__(self) -> None:
        if not self.is_wide:  # Resize it, for updaters that drop nodes and ignore this array.
            object.__setattr__(self, "wide_threshold", no_wide_splits(self.left.size))
        per_node = (self.right, self.feature, self.threshold, self.default_left, self.gain)
        shapes = {self.value.shape[:-1], self.cover.shape, self.zero_is_missing.shape}
        shapes.update([array.shape for array in (*per_node, self.wide_threshold)])
        if self.left.ndim != 1 or shapes != {self.left.shape} or self.value.size == 0:
            raise PluginError("A tree's arrays must each have one entry for each of its nodes.")
        if self.linear is not None and self.linear.intercepts.shape != self.value.shape:
            raise PluginError("Linear leaves need an intercept for each node and output.")
        if not _divides(self.category_starts, self.num_nodes, len(self.category_words)):
            raise PluginError("A tree's category_starts must divide its category_words by node.")
        if np.count_nonzero(np.isfinite(self.value)) < self.value.size:
            raise DataError(
                "A tree's values are beyond float32. Training may have diverged: "
                "try a larger reg_lambda, or max_delta_step."
            )
        if self.is_wide:
            wide = self.wide_threshold
            threshold = np.where(np.isnan(wide), self.threshold, ceil_to_float32(wide))
            object.__setattr__(self, "threshold", read_only(threshold))

    @property
    def is_wide(self) -> bool:
        """Whether any split compares unrounded values."""
        wide = self.wide_threshold
        return wide.base is not _NAN and not np.isnan(wide).all()

    @property
    def unrounded_threshold(self) -> Array:
        """For each numeric split, the float64 below which an unrounded value goes left."""
        wide = self.wide_threshold
        return np.where(np.isnan(wide), as_wide_thresholds(self.threshold), wide)

    @property
    def num_nodes(self) -> int:
        """The number of splits and leaves."""
        return len(self.left)

    @property
    def num_leaves(self) -> int:
        """The number of leaves."""
        return int(np.count_nonzero(self.left == LEAF))

    @property
    def num_outputs(self) -> int:
        """The number of values in a leaf."""
        return int(self.value.shape[1])

    @property
    def is_categorical(self) -> Array:
        """For each node, whether it splits on categories."""
        return np.diff(self.category_starts) > 0

    def right_categories(self, node: int) -> Array:
        """Return the codes that a categorical split sends right."""
        words = self.category_words[self.category_starts[node] : self.category_starts[node + 1]]
        return np.flatnonzero(words[:, None] >> np.arange(32, dtype=np.uint32) & 1)


_TREE_FIELDS = tuple(attrs.fields_dict(Tree))


@functools.lru_cache(maxsize=4096)
def no_wide_splits(nodes: int) -> Array:
    """Return a `wide_threshold` of all NaN, as a view that takes no memory."""
    return _ALL_NAN[:nodes]


def unchecked_tree(arrays: dict[str, Array], like: Tree | None = None) -> Tree:
    """Return a Tree that takes over the arrays, unchecked, and shares its others with `like`.

    The arrays must have a Tree's types and order. Converting and checking them would take a tenth
    of a round on a small table.
    """
    tree, assign = object.__new__(Tree), object.__setattr__
    if like is None:
        assign(tree, "linear", None)
        assign(tree, "wide_threshold", no_wide_splits(len(arrays["left"])))
    for name in () if like is None else _TREE_FIELDS:
        assign(tree, name, getattr(like, name))
    for name, array in arrays.items():
        array.setflags(write=False)
        assign(tree, name, array)
    return tree


@attrs.frozen(eq=False)
class Member:
    """A tree in a forest. It adds `weight` times its values to outputs from `first_output` on."""

    tree: Tree
    first_output: int
    weight: float = 1.0

    @property
    def outputs(self) -> slice:
        """The outputs that the tree adds to."""
        return slice(self.first_output, self.first_output + self.tree.num_outputs)

    @property
    def values(self) -> Array:
        """What each node adds to the margin, as float32 (nodes, outputs)."""
        return self.tree.value if self.weight == 1 else self.tree.value * np.float32(self.weight)


class _Reweighted(Sequence[tuple[Member, ...]]):
    """Stands for a tuple of rounds, of which the first have the `weights` in place of their own.

    A round's members are made when it is first read. A booster may change all weights in every
    round, and making all members each time would take time quadratic in the rounds.
    """

    def __init__(self, stored: tuple[tuple[Member, ...], ...], weights: Array) -> None:
        self.stored, self._weights = stored, weights
        self._made: dict[int, tuple[Member, ...]] = {}

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(index := range(len(self.stored))[key], range):
            return tuple(map(self._round, index))
        return self._round(index)

    def __iter__(self) -> Iterator[tuple[Member, ...]]:
        return map(self._round, range(len(self.stored)))

    def __add__(self, later: Iterable[tuple[Member, ...]]) -> "_Reweighted":
        return _Reweighted((*self.stored, *later), self._weights)

    def __radd__(self, earlier: Iterable[tuple[Member, ...]]) -> tuple[tuple[Member, ...], ...]:
        return (*earlier, *self)

    def __eq__(self, other: object) -> bool:
        return tuple(self) == other

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)

    def _round(self, index: int) -> tuple[Member, ...]:
        if index >= len(self._weights):
            return self.stored[index]
        if index not in self._made:
            weight = float(self._weights[index])
            members = tuple(Member(it.tree, it.first_output, weight) for it in self.stored[index])
            self._made.setdefault(index, members)  # Another thread may have been first.
        return self._made[index]


@attrs.frozen(eq=False, slots=False)
class Forest(HasDerived):
    """The model of a tree booster: for each round, its trees by output and then in parallel.

    Under process_type='update', `unrevised` holds the rounds still to update. They predict nothing.
    """

    num_features: int
    num_outputs: int
    rounds: tuple[tuple[Member, ...], ...] = ()
    unrevised: tuple[tuple[Member, ...], ...] | None = None

    @property
    def num_rounds(self) -> int:
        """The number of rounds, without the unrevised ones."""
        return len(self.rounds)

    def members(self, rounds: Iterable[int]) -> list[Member]:
        """Return the trees of those `rounds`, in order."""
        return [member for index in rounds for member in self.rounds[index]]

    def wide_features(self) -> frozenset[int]:
        """Return the features that some split compares unrounded."""
        trees = [member.tree for members in self.rounds for member in members]
        found = (tree.feature[~np.isnan(tree.wide_threshold)].tolist() for tree in trees)
        return frozenset(itertools.chain.from_iterable(found))

    def rounds_unlike(self, other: "Forest") -> list[int]:
        """Return the indices of the rounds that `other` has too, but not as the same object."""
        differ = map(operator.is_not, self.rounds, other.rounds)  # Quicker than a loop in Python
        return list(itertools.compress(itertools.count(), differ))

    def select(self, rounds: range) -> "Forest":
        """Return a forest of those `rounds` alone."""
        kept = tuple(self.rounds[index] for index in rounds)
        return Forest(self.num_features, self.num_outputs, kept)

    def reweighted(self, weights: Any) -> "Forest":
        """Return a forest whose members have these `weights`: one for all, or one for each round.

        It takes no work for each tree, so a booster may call it in every round.
        """
        weights = np.array(weights, np.float64)
        if weights.shape not in ((), (self.num_rounds,)) or not np.isfinite(weights).all():
            raise PluginError(
                f"A forest of {self.num_rounds} rounds needs one finite weight, or one for each "
                f"round; got {weights}."
            )
        rounds: Any = _Reweighted(self._stored_rounds, np.broadcast_to(weights, self.num_rounds))
        return Forest(self.num_features, self.num_outputs, rounds, self.unrevised)

    def has_trees_of(self, earlier: "Forest") -> bool:
        """Whether its first rounds have the trees of `earlier`, under whatever weights."""
        own, other = self._stored_rounds[: earlier.num_rounds], earlier._stored_rounds
        return own == other or _trees_by_round(own) == _trees_by_round(other)

    @property
    def _stored_rounds(self) -> tuple[tuple[Member, ...], ...]:
        rounds: Any = self.rounds
        return rounds.stored if isinstance(rounds, _Reweighted) else tuple(rounds)


def _trees_by_round(rounds: Iterable[tuple[Member, ...]]) -> list[list[Tree]]:
    return [[member.tree for member in members] for members in rounds]


def out_of_buckets(tree: Tree, buckets: Buckets) -> Tree:
    """Convert a tree grown on bucket numbers (core/data/buckets.py) to one on feature values.

    A split is wide only where no float32 threshold divides all values alike.
    """
    if not buckets:
        return tree
    wide = np.full(tree.num_nodes, np.nan)
    is_numeric = (tree.left != LEAF) & ~tree.is_categorical
    for feature in buckets.edges.keys() & set(tree.feature[is_numeric].tolist()):
        nodes = is_numeric & (tree.feature == feature)
        wide[nodes] = buckets.least_values(feature, tree.threshold[nodes])
    threshold = np.where(np.isnan(wide), tree.threshold, ceil_to_float32(wide))
    wide[(wide == as_wide_thresholds(threshold)) | np.isinf(wide)] = np.nan
    return attrs.evolve(tree, threshold=threshold, wide_threshold=wide)
