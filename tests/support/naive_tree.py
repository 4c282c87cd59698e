"""Slow, plain walks over a Tree."""

import numpy as np


def naive_leaf(tree, row):
    """Walk one row down a Tree as its docstring says."""
    node = 0
    while tree.left[node] >= 0:
        value = row[tree.feature[node]]
        is_zero = value == 0 and tree.zero_is_missing[node] and not tree.is_categorical[node]
        if np.isnan(value) or is_zero:
            goes_left = tree.default_left[node]
        elif tree.is_categorical[node]:
            goes_left = np.floor(value) not in tree.right_categories(node)
        else:
            goes_left = value < tree.threshold[node]
        node = tree.left[node] if goes_left else tree.right[node]
    return node


def paths(tree):
    """Return the list of split nodes above each leaf."""
    found, waiting = [], [(0, [])]
    while waiting:
        node, above = waiting.pop()
        if tree.left[node] < 0:
            found.append(above)
        else:
            waiting += [(child, [*above, node]) for child in (tree.left[node], tree.right[node])]
    return found
