"""Turning the lists of categories in XGBoost's splits into our bitsets."""

from typing import Any

import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array, Topology
from graftboost.formats.xgboost import fields

# XGBoost's limit on codes, and ours on the words of all category sets together.
_CODES = _MOST_WORDS = 2**24


def listed_categories(
    sections: list[dict[str, Any]], topology: Topology, categorical: Array
) -> tuple[Array, Array]:
    """Return the node and the code of each category that a split sends right."""
    owners, codes, described = ([np.empty(0, np.int64)] for _ in range(3))
    for tree in np.unique(topology.tree_of(categorical)).tolist():
        start, stop = topology.bounds[tree : tree + 2]
        listed, nodes, firsts, sizes = (
            fields.integers(sections[tree], f"categories{ending}").astype(np.int64)
            for ending in ("", "_nodes", "_segments", "_sizes")
        )
        if (
            not len(nodes) == len(firsts) == len(sizes)
            or ((nodes < 0) | (nodes >= stop - start)).any()
            or ((firsts < 0) | (sizes < 0) | (sizes > len(listed) - firsts)).any()
            or sizes.sum() > len(listed)
        ):
            raise ModelFileError(f"The category lists of tree {tree} do not fit its nodes.")
        if ((listed < 0) | (listed >= _CODES)).any():
            raise ModelFileError(f"Tree {tree} lists a category out of range.")
        shifts = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
        codes.append(listed[np.arange(len(shifts)) + shifts])
        owners.append(np.repeat(nodes + start, sizes))
        described.append(nodes + start)
    topology.refuse(np.setdiff1d(categorical, np.concatenate(described)), "lists no categories")
    is_used = np.isin(np.concatenate(owners), categorical)  # A pruned split may keep its list.
    return np.concatenate(owners)[is_used], np.concatenate(codes)[is_used]


def count_words(
    size: int, categorical: Array, owners: Array, codes: Array, own: dict[str, Any] | None
) -> Array:
    counts = np.zeros(size, np.int32)
    if own is None:
        counts[categorical] = 1
        np.maximum.at(counts, owners, (codes // 32 + 1).astype(np.int32))
    else:
        noted = fields.sized(fields.integers(own, "words"), "words", len(categorical))
        counts[categorical] = np.clip(noted.astype(np.int64), 1, _CODES // 32)
    if counts.sum(dtype=np.int64) > _MOST_WORDS + 64 * len(codes):
        raise ModelFileError("Its category codes are too high and sparse to hold as sets.")
    return counts


def category_words(counts: Array, owners: Array, codes: Array) -> tuple[Array, Array]:
    """Return where each node's words start, and the words."""
    if not counts.any():
        return np.empty(0, np.int64), np.empty(0, np.uint32)
    starts = np.append(0, np.cumsum(counts, dtype=np.int64))
    words = np.zeros(starts[-1], np.uint32)
    fits = codes < 32 * counts[owners]  # Any other is our stand-in for an empty list.
    owners, codes = owners[fits], codes[fits]
    np.bitwise_or.at(words, starts[owners] + codes // 32, (1 << codes % 32).astype(np.uint32))
    return starts, words
