"""Working out a LightGBM model's columns: their names, and which have what categories."""

import re
from collections.abc import Sequence

import numpy as np

from graftboost.extend import Array, Context, Levels, Schema, Tree
from graftboost.formats.lightgbm.text import ModelText

# A feature's info is its range, its categories' codes, or "none" if it was of no use.
_RANGE_OF_CODES = re.compile(r"\[\d{1,10}:(\d{1,10})\]")
_CODES = re.compile(r"-?\d{1,10}(:-?\d{1,10})*")

_MOST_CODES = 65_534
_MAX_PAIRINGS = 4_000_000


def read_names(text: ModelText) -> Schema:
    """Return the columns without their categories."""
    count = text.header.integer("max_feature_idx", 0) + 1
    names = text.header.words("feature_names", count)
    if len(set(names)) != count:
        raise text.header.error("has a feature name twice")
    are_made_up = names == [f"Column_{feature}" for feature in range(count)]
    return Schema(num_features=count, names=None if are_made_up else tuple(names))


def read_categories(text: ModelText, columns: Schema, trees: Sequence[Tree]) -> Schema:
    """Return the columns with their categories."""
    count = columns.num_features
    infos = text.header.words("feature_infos", count)
    needed = _codes_in_splits(trees)
    for feature, info in enumerate(infos):
        if _CODES.fullmatch(info):
            # A code that no split names goes where an unseen one does, so it can be left out.
            seen = min(max(map(int, info.split(":"))) + 1, _MOST_CODES)
            needed[feature] = max(needed.get(feature, 1), seen)
    declared = text.parameters.fields.get("categorical_feature", "").strip().split(",")
    unused = {str(feature): feature for feature, info in enumerate(infos) if info == "none"}
    needed = {unused[word]: 0 for word in declared if word in unused} | needed

    levels = {feature: Levels(codes + 1, has_spare=True) for feature, codes in needed.items()}
    if text.category_names:
        fewest = np.array([needed.get(at, _codes_in_range(info)) for at, info in enumerate(infos)])
        sizes = [len(names) for names in text.category_names]
        places = _place_lists(sizes, fewest, np.isin(np.arange(count), list(needed)))
        if places is None:
            raise text.header.error("has no columns that its 'pandas_categorical' lists could fit")
        for place, names in zip(places, text.category_names, strict=True):
            if place is not None:
                # Where codes are split as numbers, an unseen category has to count as missing.
                has_spare = place in needed
                levels[place] = Levels(len(names) + has_spare, tuple(names), has_spare)
        if None in places:
            names = text.category_names[places.index(None)]
            Context().warn(
                f"The LightGBM model does not say which column has the categories {names[:5]}. "
                "To predict, give that column as codes: positions in the training categories."
            )
    if not levels:
        return columns
    types = tuple("c" if feature in levels else "float" for feature in range(count))
    levels = dict(sorted(levels.items()))
    return Schema(num_features=count, names=columns.names, types=types, levels=levels)


def _codes_in_splits(trees: Sequence[Tree]) -> dict[int, int]:
    """Return for each feature with a categorical split how many codes its splits reach over."""
    needed: dict[int, int] = {}
    for tree in trees:
        for node in np.flatnonzero(tree.is_categorical).tolist():
            start, stop = tree.category_starts[node : node + 2].tolist()
            codes = 32 * (stop - start - 1) + int(tree.category_words[stop - 1]).bit_length()
            feature = int(tree.feature[node])
            needed[feature] = max(needed.get(feature, 1), codes)
    return needed


def _codes_in_range(info: str) -> float:
    """Return the fewest categories that a feature which was split as a number can have had."""
    if match := _RANGE_OF_CODES.fullmatch(info):
        return int(match[1]) + 1
    return 0 if info == "none" else np.inf


def _place_lists(sizes: list[int], fewest: Array, is_categorical: Array) -> list[int | None] | None:
    """Return each list's column, None where that is ambiguous, or None if they cannot all fit.

    The file has a list for each category column of the frame, in order, but not their positions.
    They need not be the categorical features: an ordered column is split as a number, and a column
    of integers can be declared categorical. So of the placings that keep the order and leave room
    for each column's `fewest` codes, those that cover the most categorical features are compared.
    """
    marked = np.flatnonzero(is_categorical)
    if len(marked) == len(sizes) and (fewest[marked] <= sizes).all():
        return list(marked.tolist())
    candidates = np.flatnonzero(fewest <= max(sizes))
    choices = len(candidates) - len(sizes) + 1
    if choices < 1:
        return None
    if len(sizes) * choices > _MAX_PAIRINGS:
        return [None] * len(sizes)
    # Row k has the columns open to list k. From row to row, the choice can only move right.
    columns = np.lib.stride_tricks.sliding_window_view(candidates, choices)
    scores = np.where(fewest[columns] <= np.c_[sizes], is_categorical[columns], -np.inf)
    totals = _best_before(scores) + scores + _best_before(scores[::-1, ::-1])[::-1, ::-1]
    if totals.max() == -np.inf:
        return None
    best = [own[is_best] for own, is_best in zip(columns, totals == totals.max(), strict=True)]
    return [int(own[0]) if len(own) == 1 else None for own in best]


def _best_before(scores: Array) -> Array:
    """Return for each cell the best sum of one cell from each earlier row, never moving left."""
    best = np.zeros(scores.shape)
    for row in range(1, len(scores)):
        best[row] = np.maximum.accumulate(best[row - 1] + scores[row - 1])
    return best
