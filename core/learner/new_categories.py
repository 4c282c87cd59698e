"""Making room in a model for the categories that further training brings."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.alignment import ModelColumn
from graftboost.core.data.identity import number_of
from graftboost.core.data.schema import MAX_CATEGORIES, Levels, Schema
from graftboost.core.dataset import Dataset
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import Forest, Member, Tree

Rounds = tuple[tuple[Member, ...], ...]


def with_new_categories(snapshot: Snapshot, train: Dataset) -> Snapshot:
    """Give the data's unseen categories the next codes. No prediction changes by that."""
    schema, model = snapshot.schema, snapshot.model
    if schema is train.schema or not schema.levels or not isinstance(model, Forest):
        return snapshot
    grown = train.derived(
        "new categories",
        (schema, schema.kinds),
        lambda: _grown_levels(schema, train.read_as(schema)),
    )
    if not grown:
        return snapshot

    def extended(rounds: Rounds) -> Rounds:
        return tuple(
            tuple(attrs.evolve(it, tree=_extended(it.tree, schema, grown)) for it in members)
            for members in rounds
        )

    unrevised = model.unrevised and extended(model.unrevised)
    return attrs.evolve(
        snapshot,
        schema=attrs.evolve(schema, levels={**schema.levels, **grown}),
        model=attrs.evolve(model, rounds=extended(model.rounds), unrevised=unrevised),
    )


def _grown_levels(schema: Schema, train: Dataset) -> dict[int, Levels]:
    """Return the levels of the features that have new categories."""
    train.aligned_to(schema)  # Refuses data of the wrong kind.
    places, grown = schema.locate_in(train.schema) or range(schema.num_features), {}
    is_frame = train.contents.is_frame
    for feature, known in schema.levels.items():
        place, subject = places[feature], schema.describe(feature)
        column = ModelColumn(train.features, train.schema, place, is_frame, schema, feature)
        given = train.schema.levels.get(place)
        if given is None or given.names is None:
            parts = train.targets.shard.communicator.all_gather(column.distinct_cells())
            numbers = np.unique(np.concatenate(parts))
            names, codes = column.names_of(numbers), numbers.tolist()
        elif known.may_be_cut:
            continue  # Aligning has refused all but the known categories.
        elif known.names is None:
            names, codes = None, range(given.count) if known.has_spare else given.names
        else:
            names, codes = column.unrounded(given.names), ()
        levels = _with_codes(known, codes, subject) if names is None else _with_names(known, names)
        if levels.count > max(known.count, MAX_CATEGORIES):
            raise DataError(
                f"With the new ones, there are {levels.count} categories in {subject}; "
                f"the limit is {MAX_CATEGORIES}."
            )
        if levels.count > known.count:
            grown[feature] = levels
    return grown


def _with_names(known: Levels, given: Sequence[Any]) -> Levels:
    """Append the unseen names, as text or as numbers like the known ones."""
    names = known.names or ()
    places = known.known_names.places_of(given).tolist()
    new = [name for name, place in zip(given, places, strict=True) if place < 0]
    if not all(isinstance(name, int | float) for name in names or new):
        new = [str(number_of(name) if isinstance(name, float) else name) for name in new]
    elif names:
        new = [name if (number := number_of(name)) is None else number for name in new]
    names = tuple(dict.fromkeys((*names, *new)))
    return attrs.evolve(known, count=len(names) + known.has_spare, names=names)


def _with_codes(known: Levels, given: Sequence[Any], subject: str) -> Levels:
    """Extend the count to the highest given code. Values that are not valid codes stay unseen."""
    numbers = (number for number in map(number_of, given) if number is not None)
    codes = [
        int(number)
        for number in numbers
        if 0 <= number < MAX_CATEGORIES - known.has_spare and (known.has_spare or number % 1 == 0)
    ]
    count = max(codes, default=-1) + 1 + known.has_spare
    if count > known.count and known.names is not None:
        raise DataError(
            f"The model knows the categories of {subject} by name, and has none for the code "
            f"{max(codes)}. To train on new categories, give them by name, in a frame."
        )
    return attrs.evolve(known, count=max(count, known.count))


def _extended(tree: Tree, schema: Schema, grown: dict[int, Levels]) -> Tree:
    """Return a tree that sends the new codes where it sent unseen categories."""
    nodes = np.flatnonzero((tree.left >= 0) & np.isin(tree.feature, list(grown))).tolist()
    if not nodes:
        return tree
    words = np.split(tree.category_words, tree.category_starts[1:-1])
    for node in nodes:
        feature = int(tree.feature[node])
        known, count = schema.levels[feature], grown[feature].count
        goes_right = _goes_right(tree, node, words[node], count)
        first_new = known.count - known.has_spare
        goes_right[first_new:count] = (
            goes_right[first_new] if known.has_spare else not tree.default_left[node]
        )
        words[node] = np.packbits(goes_right, bitorder="little").view("<u4")
    is_kept = ~np.isin(np.arange(tree.num_nodes), nodes)
    return attrs.evolve(
        tree,
        category_words=np.concatenate(words),
        category_starts=np.cumsum([0, *map(len, words)]),
        threshold=np.where(is_kept, tree.threshold, 0),
        wide_threshold=np.where(is_kept, tree.wide_threshold, np.nan),
        zero_is_missing=tree.zero_is_missing & is_kept,
    )


def _goes_right(tree: Tree, node: int, words: Array, count: int) -> Array:
    """Return whether a split sends each code right, for whole words of `count` codes or more."""
    codes = np.arange(32 * max(len(words), -(-count // 32)))
    if len(words):
        return np.isin(codes, tree.right_categories(node))
    # LightGBM splits an ordered category's codes as numbers.
    goes_right: Array = (codes >= tree.threshold[node]) & (codes < count)
    if tree.zero_is_missing[node]:
        goes_right[0] = not tree.default_left[node]
    return goes_right
