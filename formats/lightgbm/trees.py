"""Turning one of LightGBM's trees into ours.

LightGBM numbers splits and leaves apart, and names leaf `k` as the child `~k`. Here the splits keep
their numbers and the leaves follow them.
"""

import numpy as np

from graftboost.extend import LEAF, Array, LinearLeaves, Tree
from graftboost.formats.lightgbm.text import Section

# A decision type is two flags and, above them, which values count as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NONE_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)

# LightGBM reads any value of at most this size as zero.
_NEARLY_ZERO = float(np.float32(1e-35))
EDGES_OF_ZERO = (-_NEARLY_ZERO, float(np.nextafter(_NEARLY_ZERO, 1)))

# Beyond this many words, float32 cannot tell one code from the next.
_MAX_WORDS = 2**24 // 32


def as_float32(values: Array) -> Array:
    """Round values. What is too large becomes infinite."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def read_leaves(section: Section) -> Array:
    """Return the float64 values of a tree's leaves."""
    return section.numbers("leaf_value", section.integer("num_leaves", 1))


def read_tree(section: Section, num_features: int, scale: float, offset: float) -> Tree:
    """Return a tree whose values are LightGBM's less `offset`, times `scale`."""
    leaf_values = read_leaves(section)
    leaves, splits = len(leaf_values), len(leaf_values) - 1
    if "num_cat" not in section.fields:
        raise section.error("has no 'num_cat': it is damaged, or from a release before 2.0.5")
    decisions = section.integers("decision_type", splits, 0, _NAN_MISSING << 2 | 3)
    thresholds = section.numbers("threshold", splits)
    is_categorical, missing = decisions & _CATEGORICAL > 0, decisions >> 2

    # Where nothing counts as missing, NaN is read as zero.
    zero_goes_left = thresholds >= 0
    default_left = np.where(missing == _NONE_MISSING, zero_goes_left, decisions & _DEFAULT_LEFT > 0)
    # The categories in a set go left there and right here, and all else goes the other way.
    # No bound is above infinity, so those splits are turned round too.
    takes_all = ~is_categorical & (thresholds == np.inf)
    is_mirrored = is_categorical | takes_all
    children = _children(section, leaves)
    left, right = np.where(is_mirrored, children[::-1], children)
    bounds = np.where(is_mirrored, np.nan, _bounds_above(thresholds))
    bitsets = _bitsets(section, thresholds[is_categorical])
    word_counts = np.zeros(splits + leaves, np.int64)
    word_counts[:splits][is_categorical] = [len(words) for words in bitsets]

    def with_leaves(of_splits: Array, filler: float = 0) -> Array:
        return np.append(of_splits, np.full(leaves, filler))

    cover = np.append(
        _statistic(section, "internal_count", splits), _statistic(section, "leaf_count", leaves)
    )
    values = np.append(_statistic(section, "internal_value", splits), leaf_values) - offset
    # Splits' values are stored with six digits, which an offset cancels. Recompute them.
    for node in reversed(range(splits if offset else 0)):
        below = children[:, node]
        values[node] = np.average(values[below], weights=cover[below].clip(1, 2**63))
    return Tree(
        left=with_leaves(left, LEAF),
        right=with_leaves(right, LEAF),
        feature=with_leaves(section.integers("split_feature", splits, 0, num_features - 1)),
        threshold=with_leaves(np.where(takes_all, -np.inf, 0)),
        wide_threshold=with_leaves(bounds, np.nan),
        default_left=with_leaves(is_categorical | (default_left ^ takes_all)),
        zero_is_missing=with_leaves(~is_categorical & (missing == _ZERO_MISSING)),
        value=_scaled(section, values, scale),
        gain=with_leaves(_statistic(section, "split_gain", splits)),
        cover=cover,  # LightGBM's own SHAP values weigh branches by rows, not by hessians.
        category_words=np.concatenate([np.empty(0, np.int64), *bitsets]),
        category_starts=np.append(0, np.cumsum(word_counts)),
        linear=_linear_leaves(section, leaf_values, num_features, scale, offset),
    )


def _children(section: Section, leaves: int) -> Array:
    """Return the left and right children of the splits, as (2, splits)."""
    splits = leaves - 1
    names = ("left_child", "right_child")
    stored = np.stack([section.integers(name, splits, -leaves, splits - 1) for name in names])
    children = np.where(stored < 0, splits + ~stored, stored)
    if (children <= np.arange(splits)).any():
        raise section.error("has a cycle, or a split that comes before its parent")
    if np.bincount(children.ravel()).max(initial=0) > 1:
        raise section.error("has a node that two branches lead to")
    return children


def _bounds_above(thresholds: Array) -> Array:
    """Return float64 bounds such that `x < bound` just where LightGBM has `x <= threshold`."""
    around_zero = np.where(thresholds < 0, *EDGES_OF_ZERO)
    with np.errstate(over="ignore"):
        above = np.nextafter(thresholds, np.inf)
    return np.where(np.abs(thresholds) <= _NEARLY_ZERO, around_zero, above)


def _bitsets(section: Section, indices: Array) -> list[Array]:
    """Return the words of each categorical split, whose threshold is the index of its set."""
    if not len(indices):
        return []
    count = section.integer("num_cat", 1)
    starts = section.integers("cat_boundaries", count + 1, 0)
    words = section.integers("cat_threshold", int(starts[-1]), 0, 2**32 - 1)
    if starts[0] != 0 or (np.diff(starts) < 1).any():
        raise section.error("has 'cat_boundaries' that do not rise from 0")
    if np.diff(starts).max() > _MAX_WORDS:
        raise section.error("splits on a category above 2**24, which float32 cannot hold")
    if not np.array_equal(np.sort(indices), np.arange(count)):
        raise section.error(f"has categorical splits that do not match its {count} sets")
    return [words[starts[index] : starts[index + 1]] for index in indices.astype(int)]


def _linear_leaves(
    section: Section, leaf_values: Array, num_features: int, scale: float, offset: float
) -> LinearLeaves | None:
    if not section.integer("is_linear", 0, 1, default=0):
        return None
    leaves = len(leaf_values)
    intercepts = section.numbers("leaf_const", leaves)
    counts = section.integers("num_features", leaves, 0)
    terms = int(counts.sum())
    features = section.integers("leaf_features", terms, 0, num_features - 1)
    coefficients = section.numbers("leaf_coeff", terms)
    if not terms and np.array_equal(intercepts, leaf_values):
        return None
    return LinearLeaves(
        starts=np.append(np.zeros(leaves), np.cumsum(counts)),
        features=features,
        coefficients=_scaled(section, coefficients, scale),
        intercepts=_scaled(section, np.append(np.zeros(leaves - 1), intercepts - offset), scale),
    )


def _statistic(section: Section, name: str, count: int) -> Array:
    """Return values that prediction does without, and that LightGBM lets a file leave out."""
    return section.numbers(name, count) if section.fields.get(name, "").strip() else np.zeros(count)


def _scaled(section: Section, values: Array, scale: float) -> Array:
    """Return (values, 1)."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = values * scale
    if not np.isfinite(as_float32(scaled)).all():
        raise section.error("has a value beyond the range of float32")
    return scaled[:, None]
