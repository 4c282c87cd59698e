"""A slow, plain tree grower, with no bins, histograms or integers."""

import numpy as np


def naive_outputs(X, gradient, hessian, counted, params):
    """Grow one depth-wise tree on the `counted` rows, and return its value for every row."""
    l1, l2, clip = params["alpha"], params["lambda"], params["max_delta_step"] or np.inf

    def weight(rows):
        g, h = gradient[rows & counted].sum(), hessian[rows & counted].sum()
        return np.clip(-np.sign(g) * max(abs(g) - l1, 0) / (h + l2), -clip, clip) if h else 0.0

    def score(rows):
        g, h, w = gradient[rows & counted].sum(), hessian[rows & counted].sum(), weight(rows)
        return -(2 * g * w + (h + l2) * w**2 + 2 * l1 * abs(w))

    def is_large_enough(rows):
        count, mass = (rows & counted).sum(), hessian[rows & counted].sum()
        return count >= max(1, params["min_data_in_leaf"]) and mass >= params["min_child_weight"]

    def grow(rows, depth):
        best_gain, best_left = max(params["gamma"], 1e-6), None
        for column in X.T if depth < params["max_depth"] else ():
            missing = np.isnan(column)
            for value in np.unique(column[rows & ~missing]):
                for left in (rows & (column <= value), rows & ((column <= value) | missing)):
                    if is_large_enough(left) and is_large_enough(rows & ~left):
                        gain = score(left) + score(rows & ~left) - score(rows)
                        if gain > best_gain * (1 + 1e-9):
                            best_gain, best_left = gain, left
        if best_left is None:
            return rows * weight(rows)
        return grow(best_left, depth + 1) + grow(rows & ~best_left, depth + 1)

    return params["eta"] * grow(np.ones(len(X), bool), 0)


def naive_leaf(tree, row):
    """Walk one row down a Tree as its docstring says."""
    node = 0
    while tree.left[node] >= 0:
        value = row[tree.feature[node]]
        is_zero = value == 0 and tree.zero_is_missing[node] and not tree.is_categorical[node]
        if np.isnan(value) or is_zero:
            goes_left = tree.default_left[node]
        elif tree.is_categorical[node]:
            goes_left = value not in tree.right_categories(node)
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
