"""Predicting from a Forest, which all tree boosters do alike."""

import weakref

import numpy as np

from graftboost.boosters.packing import PackedTrees, pack
from graftboost.boosters.prediction import add_trees, find_leaves
from graftboost.core.arrays import Array
from graftboost.core.context import Context
from graftboost.core.contracts.booster import Booster
from graftboost.core.contracts.updater import TreeUpdater
from graftboost.core.data.dataset import Dataset
from graftboost.core.tree import Forest

_latest_packing: "weakref.WeakKeyDictionary[Forest, tuple[range, PackedTrees]]"
_latest_packing = weakref.WeakKeyDictionary()


class ForestBooster(Booster[Forest]):
    """All of a tree booster but its rounds of training."""

    updater_contract = TreeUpdater

    def start(self, num_features: int, num_outputs: int) -> Forest:
        return Forest(num_features, num_outputs)

    def add_margin(
        self, model: Forest, rounds: range, data: Dataset, margin: Array, context: Context
    ) -> None:
        if rounds:
            add_trees(_packed(model, rounds), data.features, margin, context.threads)

    def catch_up(
        self, earlier: Forest, model: Forest, data: Dataset, margin: Array, context: Context
    ) -> bool:
        if model.rounds[: earlier.num_rounds] != earlier.rounds:
            return False
        self.add_margin(model, range(earlier.num_rounds, model.num_rounds), data, margin, context)
        return True

    def leaves(self, model: Forest, rounds: range, data: Dataset, context: Context) -> Array:
        if not rounds:
            return np.empty((data.num_rows, 0), np.int32)
        return find_leaves(_packed(model, rounds), data.features, context.threads)


def _packed(forest: Forest, rounds: range) -> PackedTrees:
    kept = _latest_packing.get(forest)
    if kept is None or kept[0] != rounds:
        trees = pack(forest.members(rounds), forest.num_features, forest.num_outputs)
        kept = _latest_packing[forest] = (rounds, trees)
    return kept[1]
