"""Crediting features with what linear leaves add beyond their plain values.

In the leaf that a row reaches, each term's feature gets its coefficient times the row's distance
from the term's centre. The *remainder*, the model at its centre less the plain value, is shared
equally among the terms, or goes to the bias if there are none. So the total is exact. Without
centres, distances are from zero and the remainder goes to the bias.

A centre is the feature's hessian-weighted mean over the leaf's training rows, so shifting a feature
changes nothing. LightGBM's files have no centres. The remainder is zero unless training rows in the
leaf lacked values. A row that gets the plain value, for lack of a feature's value, gets no credit
of either kind. Among interactions, the credits are on the diagonal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftboost.boosters.explain.outline import Outline, goes_right
from graftboost.boosters.predictor.packing import pack, stacked
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel
from graftboost.core.model.tree import LEAF, Member


class Terms(NamedTuple):
    """Linear leaves, with nodes numbered as PackedTrees has them, and weights applied."""

    is_linear: Array  # (trees,)
    has_centres: Array  # (trees,)
    roots: Array  # (trees,)
    first_outputs: Array  # (trees,)
    output_counts: Array  # (trees,)
    starts: Array  # (nodes + 1,)
    features: Array  # (terms,)
    coefficients: Array  # (terms, outputs of a tree)
    centres: Array  # (terms, outputs of a tree)
    remainders: Array  # (nodes, outputs of a tree) the model at its centre, less the plain value


def terms_of(members: Sequence[Member], num_features: int, num_outputs: int) -> Terms | None:
    """Return None if no tree has linear leaves."""
    models = [member.tree.linear for member in members if member.tree.linear is not None]
    if not models:
        return None
    trees = pack(members, num_features, num_outputs)
    assert trees.terms is not None
    starts, coefficients = trees.terms.starts, trees.terms.coefficients
    parts = [np.resize(model.centres, model.coefficients.shape) for model in models]  # Or zeros
    centres = stacked([coefficients[:0], *parts])
    remainders = trees.terms.intercepts - trees.values
    node_of_term = np.repeat(np.arange(len(remainders)), np.diff(starts))
    np.add.at(remainders, node_of_term, coefficients * centres)
    return Terms(
        is_linear=trees.terms.is_linear,
        has_centres=np.array([bool(m.tree.linear and m.tree.linear.has_centres) for m in members]),
        roots=trees.roots,
        first_outputs=trees.first_outputs,
        output_counts=trees.output_counts,
        starts=starts,
        features=trees.variant_features[trees.terms.variants],
        coefficients=coefficients,
        centres=centres,
        remainders=remainders,
    )


@kernel
def credit_terms(
    outline: Outline, terms: Terms, block: Array, values: Array, result: Array
) -> None:
    """Add to a (rows, outputs, features + 1) `result`.

    Splits read `block` and terms read `values`. Both are (rows, features), and they differ only
    where `block` has the bucket numbers of wide splits.
    """
    for row in range(len(block)):
        for tree, is_linear in enumerate(terms.is_linear):
            if not is_linear:
                continue
            node = outline.starts[tree]
            while outline.right[node] != LEAF:
                is_right = goes_right(outline, node, block[row, outline.feature[node]])
                node = outline.right[node] if is_right else node + 1
            leaf = terms.roots[tree] + outline.number[node]
            first, stop = terms.starts[leaf], terms.starts[leaf + 1]
            is_complete = True
            for term in range(first, stop):
                is_complete &= np.isfinite(values[row, terms.features[term]])
            if not is_complete:
                continue
            for output in range(terms.output_counts[tree]):
                target = terms.first_outputs[tree] + output
                remainder = terms.remainders[leaf, output]
                if first == stop or not terms.has_centres[tree]:
                    result[row, target, -1] += remainder
                    remainder = 0.0
                for term in range(first, stop):
                    feature = terms.features[term]
                    distance = values[row, feature] - terms.centres[term, output]
                    share = remainder / (stop - first)
                    credit = terms.coefficients[term, output] * distance + share
                    result[row, target, feature] += credit
