"""The arrays in which an exact tree grows.

Nodes are numbered level by level. A level is searched as one batch, and a node's *batch index* is
its place in its level.

Each feature has a working copy of its sorted cells (see `columns.py`), in which a node's cells lie
together, as a *span*. A split divides the span between the children by a stable partition. So spans
stay sorted and lie as the leaves do, from left to right, and a node that has no cells in a feature
costs nothing there.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array

GRADIENT, HESSIAN, ROWS = range(3)

RULES = np.dtype(
    [
        ("reg_lambda", "f8"),
        ("reg_alpha", "f8"),
        ("max_leaf_weight", "f8"),
        ("least_gain", "f8"),
        ("least_hessian", "f8"),
        ("least_rows", "f8"),
        ("colsample_bytree", "f8"),
        ("colsample_bylevel", "f8"),
        ("colsample_bynode", "f8"),
        ("max_depth", "i8"),
        ("key", "i8"),
        ("are_zeros_absent", "i8"),
    ]
)
FEATURE = np.dtype(
    [
        ("direction", "i8"),  # Its monotone constraint
        ("tries_missing_left", "?"),
        ("tries_missing_right", "?"),
        ("missing_goes_as_zero", "?"),
    ],
    align=True,
)
SPLIT = np.dtype(
    [
        ("split_key", "i8"),  # See split_scoring.py; 0 if there is no split.
        ("feature", "i8"),
        ("start", "i8"),  # These two bound the node's span in that feature.
        ("stop", "i8"),
        ("below", "i8"),  # The highest key that goes left, or -MISSING_KEY if none does
        ("above", "i8"),  # The lowest that goes right, or MISSING_KEY
        ("left_sums", "f8", 3),
        ("default_left", "?"),
        ("has_missing", "?"),
    ],
    align=True,
)
NODE = np.dtype(
    [
        ("parent", "i8"),
        ("left", "i8"),  # LEAF for a leaf; the right child is the next node.
        ("depth", "i8"),
        ("key", "i8"),  # A hash of the path from the root, which seeds its column sampling
        ("sums", "f8", 3),  # GRADIENT, HESSIAN, ROWS
        ("bounds", "f8", 2),  # LOWER and UPPER for the weights of it and below it
        ("weight", "f8"),
        ("score", "f8"),
        ("rows_before", "f8"),  # The active rows of the leaves to its left
        ("is_open", "?"),  # Whether it is shallow and large enough to be searched
    ],
    align=True,
)


class Cells(NamedTuple):
    """The arrays of SortedColumns that the search reads, and the copy that it divides."""

    sorted: Array
    starts: Array
    working: Array  # The cells of active rows
    stops: Array  # (features,): where each feature's cells end in `working`


class Rows(NamedTuple):
    """The arrays with an entry for each row, and the step sizes of gradient quantisation."""

    pairs: Array  # (rows, 2) int64: GRADIENT and HESSIAN, which add up alike in any order
    step_sizes: Array  # (2,): what 1 is worth in each
    is_active: Array  # bool: whether it counts for this tree
    node: Array  # int32: where it is now, if it is active
    went_right: Array  # bool: at the latest level


class Level(NamedTuple):
    """The nodes being searched."""

    first: int  # The node of batch index 0
    batch_size: int
    allowed: Array  # (batch size, features) bool; empty if all nodes have the tree's features
