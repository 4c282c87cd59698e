"""Exact interventional SHAP values, for which an unknown feature takes a background row's value.

Take one row, one background row and one leaf. A mix of the two rows reaches the leaf if it has `a`
certain features from the row and `b` others from the background row, whatever the rest are. Each of
the first then gets value / (a C(a + b, a)), and each of the others minus value / (b C(a + b, a)).
One walk finds all such leaves: it follows both branches only where the two rows part.

A *player* is a set of features that always come from the same one of the two rows.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.boosters.explain.explainer import Explainer
from graftboost.boosters.explain.linear_terms import Terms
from graftboost.boosters.explain.outline import Outline, goes_right
from graftboost.boosters.explain.paths import Paths
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.features import BLOCK_CELLS, Features
from graftboost.core.model.tree import LEAF

_EITHER, _ROW, _BACKGROUND = 0, 1, 2  # Where a player's values must come from
_MOST_ROWS = 128
# A step is one visit to a node for a pair of rows.
_STEPS_PER_THREAD = 100_000
_STEPS_PER_CALL = 20_000_000  # Ctrl-C has to wait for these.


class _Rows(NamedTuple):
    """(rows, used features) values. Splits read `bucketed`, and linear leaves read `values`."""

    bucketed: Array
    values: Array


class _Scratch(NamedTuple):
    """One thread's memory."""

    children: Array  # (rows + 1, nodes of a tree) where each row goes; the background row is last
    pending: Array  # (depths, 3) the background row's branches: node, length of `fixed`, player
    source: Array  # (players,) all _EITHER between walks
    fixed: Array  # (players,) those whose source is not _EITHER, in the order of the path
    reciprocals: Array  # (players + 2,) 1 / index


def interventional_values(
    explainer: Explainer,
    features: Features,
    background: Features,
    shares: Array,
    players: Array,
    threads: int,
    dtype: Any,
) -> Array:
    """Return (rows, outputs, features + 1). The background rows' `shares` add up to 1."""
    outline, paths, used = explainer.outline, explainer.paths, explainer.used
    credited, player_of = np.unique(players[used], return_inverse=True)
    outputs, most_nodes = len(paths.bias), int(np.diff(outline.starts).max())
    result = np.zeros((features.num_rows, outputs, features.num_columns + 1), dtype)
    others = _read(background, explainer.buckets.applied_to(background), slice(None), used)
    bucketed = explainer.buckets.applied_to(features)

    def run(start: int, stop: int) -> None:
        scratch = _Scratch(
            children=np.empty((stop - start + 1, most_nodes), np.int32),
            pending=np.empty((explainer.depths, 3), np.int64),
            source=np.zeros(len(credited), np.uint8),
            fixed=np.empty(len(credited), np.int64),
            reciprocals=1 / np.arange(len(credited) + 2).clip(1),
        )
        rows = _read(features, bucketed, slice(start, stop), used)
        totals = np.zeros((stop - start, outputs, len(credited) + 1))
        _explain(outline, paths, explainer.terms, player_of, rows, others, shares, scratch, totals)
        result[start:stop, :, np.append(credited, -1)] = totals

    steps = len(shares) * len(paths.longest) * explainer.depths
    largest = min(_MOST_ROWS, _STEPS_PER_CALL // steps, BLOCK_CELLS // most_nodes)
    map_ranges(threads, run, features.num_rows, _STEPS_PER_THREAD // steps, largest)
    return result


def _read(features: Features, bucketed: Features, rows: slice, used: Array) -> _Rows:
    # Copies have one layout, so the kernel is compiled once.
    return _Rows(*(np.array(it.read(rows, used), order="C") for it in (bucketed, features)))


@kernel
def _explain(
    outline: Outline,
    paths: Paths,
    terms: Terms | None,
    player_of: Array,
    rows: _Rows,
    others: _Rows,
    shares: Array,
    scratch: _Scratch,
    totals: Array,
) -> None:
    """Add to (rows, outputs, players + 1) `totals`, the last being the bias."""
    source, fixed, pending = scratch.source, scratch.fixed, scratch.pending
    theirs = scratch.children[len(totals)]
    for tree in range(len(paths.longest)):
        root = outline.starts[tree]
        for row in range(len(totals)):
            _route(outline, tree, rows.bucketed[row], scratch.children[row])
        for other, share in enumerate(shares):
            _route(outline, tree, others.bucketed[other], theirs)
            for row in range(len(totals)):
                mine, node, count, height = scratch.children[row], root, 0, 0
                while True:
                    while outline.right[node] != LEAF:
                        player = player_of[outline.feature[node]]
                        own, their = mine[node - root], theirs[node - root]
                        if own != their and source[player] == _EITHER:
                            pending[height, 0], pending[height, 1] = their, count
                            pending[height, 2] = player
                            height += 1
                            count = _fix(scratch, count, player, _ROW)
                        node = their if source[player] == _BACKGROUND else own
                    own_totals = totals[row, paths.first_outputs[tree] :]
                    for output in range(paths.output_counts[tree]):
                        value = share * paths.expected[node, output]
                        _credit(scratch, count, value, own_totals[output])
                    if terms is not None:
                        leaf = terms.roots[tree] + outline.number[node]
                        pair = rows.values[row], others.values[other]
                        count = _credit_terms(
                            terms, tree, leaf, player_of, pair, share, scratch, count, own_totals
                        )
                    kept = pending[height - 1, 1] if height else 0
                    for place in range(kept, count):
                        source[fixed[place]] = _EITHER
                    if height == 0:
                        break
                    height -= 1
                    node = pending[height, 0]
                    count = _fix(scratch, kept, pending[height, 2], _BACKGROUND)


@inlined
def _route(outline: Outline, tree: int, values: Array, children: Array) -> None:
    root = outline.starts[tree]
    for node in range(root, outline.starts[tree + 1]):
        if outline.right[node] != LEAF:
            is_right = goes_right(outline, node, values[outline.feature[node]])
            children[node - root] = outline.right[node] if is_right else node + 1


@inlined
def _fix(scratch: _Scratch, count: int, player: int, source: int) -> int:
    """Append a player to the `count` that are fixed, and return their new number."""
    scratch.fixed[count], scratch.source[player] = player, source
    return count + 1


@inlined
def _credit(scratch: _Scratch, count: int, value: float, totals: Array) -> None:
    """Share out a value that the mixed row gets if the fixed players come from their sources."""
    from_row, part = 0, value
    for place in range(count):  # This divides by the binomial coefficient, a factor at a time.
        is_from_row = scratch.source[scratch.fixed[place]] == _ROW
        from_row += is_from_row
        part *= (from_row if is_from_row else place + 1 - from_row) * scratch.reciprocals[place + 1]
    if from_row == 0:
        totals[-1] += value
    gained = part * scratch.reciprocals[from_row]
    lost = part * scratch.reciprocals[count - from_row]
    for player in scratch.fixed[:count]:
        totals[player] += gained if scratch.source[player] == _ROW else -lost


@inlined
def _credit_terms(
    terms: Terms,
    tree: int,
    leaf: int,
    player_of: Array,
    pair: tuple[Array, Array],
    share: float,
    scratch: _Scratch,
    count: int,
    totals: Array,
) -> int:
    """Share out what a linear leaf adds to its plain value. Return how many players are fixed.

    It adds nothing unless all its features are finite, which is a condition like a split's.
    """
    mine, theirs = pair
    if not terms.is_linear[tree]:
        return count
    own_terms = range(terms.starts[leaf], terms.starts[leaf + 1])
    for term in own_terms:
        feature = terms.features[term]
        player, has_mine = player_of[feature], np.isfinite(mine[feature])
        has_theirs = np.isfinite(theirs[feature])
        if scratch.source[player] == _EITHER and has_mine != has_theirs:
            count = _fix(scratch, count, player, _ROW if has_mine else _BACKGROUND)
        if not (has_mine if scratch.source[player] == _ROW else has_theirs):
            return count
    for output in range(terms.output_counts[tree]):
        value = terms.remainders[leaf, output]
        for term in own_terms:
            feature, coefficient = terms.features[term], terms.coefficients[term, output]
            player = player_of[feature]
            start = np.float64(mine[feature] if scratch.source[player] == _ROW else theirs[feature])
            value += coefficient * (start - terms.centres[term, output])
            if scratch.source[player] == _EITHER:  # It gains this if it comes from the row.
                gain = share * coefficient * (mine[feature] - start)
                _credit(scratch, _fix(scratch, count, player, _ROW), gain, totals[output])
                scratch.source[player] = _EITHER
        _credit(scratch, count, share * value, totals[output])
    return count
