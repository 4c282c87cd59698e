"""Forests made by hand or taken from XGBoost, and a naive way down a tree."""

import json

import attrs
import numpy as np

import graftboost as gb
from graftboost.core.data.schema import Schema
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import LEAF, Forest, LinearLeaves, Member, Tree


def category_fields(num_nodes, listed):
    """Return a Tree's category arrays, given the codes that go right at some nodes."""
    words, starts = [], [0]
    for node in range(num_nodes):
        if node in listed:
            bits = sum(1 << int(code) for code in listed[node])
            words += [bits >> low & 0xFFFFFFFF for low in range(0, max(1, bits.bit_length()), 32)]
        starts.append(len(words))
    return {"category_words": words, "category_starts": starts}


def random_tree(rng, splits, features, outputs=1, categorical=(), empty=0.0, chain=False):
    """Grow a tree at random over values 0 to 4, or codes 0 to 39. `empty` leaves have no cover."""
    count = 2 * splits + 1
    left, leaves = np.full(count, LEAF), [0]
    for child in range(1, count, 2):
        left[leaves.pop(-1 if chain else rng.integers(len(leaves)))] = child
        leaves += [child, child + 1]
    right = np.where(left == LEAF, LEAF, left + 1)
    cover = rng.uniform(0.1, 10, count) * (rng.random(count) >= empty)
    feature = rng.integers(features, size=count)
    listed = {}
    for node in np.flatnonzero(left != LEAF)[::-1]:
        cover[node] = cover[left[node]] + cover[right[node]]
        if feature[node] in categorical:
            listed[node] = np.flatnonzero(rng.random(rng.choice([20, 40])) < 0.5)
    return Tree(
        left=left,
        right=right,
        feature=feature,
        threshold=rng.choice([1, 2, 2.1, 3, 4, np.inf, -np.inf], count),
        default_left=rng.random(count) < 0.5,
        value=rng.normal(size=(count, outputs)),
        gain=rng.random(count),
        cover=cover,
        **category_fields(count, listed),
    )


def with_zeros_missing(rng, tree):
    """Mark half of the nodes, leaves and categorical splits too, where it must have no effect."""
    return attrs.evolve(tree, zero_is_missing=rng.random(tree.num_nodes) < 0.5)


def with_linear_leaves(rng, tree, features):
    """Give each node up to three terms, on any features."""
    starts = np.append(0, np.cumsum(rng.integers(4, size=tree.num_nodes)))
    linear = LinearLeaves(
        starts=starts,
        features=rng.integers(features, size=starts[-1]),
        coefficients=rng.normal(size=(starts[-1], tree.num_outputs)),
        intercepts=rng.normal(size=tree.value.shape),
        centres=rng.normal(size=(starts[-1], tree.num_outputs)),
    )
    return attrs.evolve(tree, linear=linear)


def mixed_learner(rng, features, linear=True):
    """Return a Learner of three outputs, with every kind of split, leaf and weight."""
    members = []
    for index in range(8):
        outputs = 1 + index % 3
        tree = with_zeros_missing(rng, random_tree(rng, 3 * index, features, outputs, [1]))
        if linear and index % 4 != 3:
            tree = with_linear_leaves(rng, tree, features)
        members.append(Member(tree, int(rng.integers(4 - outputs)), rng.choice([1, 0.37])))
    return learner_of(members, features, 3, 0.5)


def random_rows(rng, rows, features, categorical=()):
    """Return rows for `random_tree`, with missing values and values on its thresholds."""
    X = rng.choice([0, 1, 2, 2.1, 3, 4], (rows, features))
    X[:, list(categorical)] = rng.integers(40, size=(rows, len(categorical)))
    X[rng.random(X.shape) < 0.15] = np.nan
    return X.astype(np.float32)


def learner_of(members, features, outputs=1, intercept=0.0, **schema):
    """Return a Learner with a round for each member."""
    snapshot = Snapshot(
        schema=Schema(num_features=features, **schema),
        intercept=np.full(outputs, intercept, np.float32),
        model=Forest(features, outputs, tuple((member,) for member in members)),
        trained_on_base_margin=False,
    )
    return gb.Learner.create().restore(snapshot)


def child_for(tree, node, row):
    value = row[tree.feature[node]]
    is_zero = value == 0 and tree.zero_is_missing[node] and not tree.is_categorical[node]
    if np.isnan(value) or is_zero:
        is_left = tree.default_left[node]
    elif tree.category_starts[node] < tree.category_starts[node + 1]:
        is_left = value not in tree.right_categories(node)
    else:
        is_left = value < tree.threshold[node]
    return tree.left[node] if is_left else tree.right[node]


def naive_margins(learner, X):
    """Return float64 (rows, outputs) margins."""
    forest = learner.snapshot().model
    margins = np.tile(learner.intercept.astype(float), (len(X), 1))
    for member in forest.members(range(forest.num_rounds)):
        for row, margin in zip(X, margins, strict=True):
            node = 0
            while member.tree.left[node] != LEAF:
                node = child_for(member.tree, node, row)
            margin[member.outputs] += _leaf_output(member, node, row)
    return margins


def _leaf_output(member, node, row):
    linear = member.tree.linear
    if linear is not None:
        terms = slice(*linear.starts[node : node + 2])
        values = row[linear.features[terms]]
        if np.isfinite(values).all():
            return member.weight * (linear.intercepts[node] + values @ linear.coefficients[terms])
    return member.values[node]


def from_xgboost(booster):
    """Return a Learner of the same trees, for an objective whose base_score is a margin."""
    saved = json.loads(booster.save_raw("json"))["learner"]
    model = saved["gradient_booster"]["model"]
    weights = model.get("weight_drop") or [1.0] * len(model["trees"])
    members = [
        Member(_tree_of(tree), output, weight)
        for tree, output, weight in zip(model["trees"], model["tree_info"], weights, strict=True)
    ]
    intercept = json.loads(saved["learner_model_param"]["base_score"])
    names, types = (tuple(saved[key]) or None for key in ("feature_names", "feature_types"))
    learner = learner_of(
        members, booster.num_features(), len(intercept), intercept, names=names, types=types
    )
    snapshot, bounds = learner.snapshot(), model["iteration_indptr"]
    rounds = tuple(tuple(members[bounds[at] : bounds[at + 1]]) for at in range(len(bounds) - 1))
    forest = attrs.evolve(snapshot.model, rounds=rounds)
    return learner.restore(attrs.evolve(snapshot, model=forest))


def _tree_of(saved):
    left, right = np.array(saved["left_children"]), np.array(saved["right_children"])
    outputs = int(saved["tree_param"]["size_leaf_vector"])
    value = np.array(saved["split_conditions"])[:, None]
    if outputs > 1:
        value = np.reshape(saved["leaf_weights"], (-1, outputs))[np.where(left == LEAF, right, 0)]
    stretches = (saved[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
    listed = {
        node: saved["categories"][start : start + size]
        for node, start, size in zip(*stretches, strict=True)
    }
    return Tree(
        left=left,
        right=np.where(left == LEAF, LEAF, right),
        feature=saved["split_indices"],
        threshold=saved["split_conditions"],
        default_left=saved["default_left"],
        value=np.where(left[:, None] == LEAF, value, 0),
        gain=np.float32(saved["loss_changes"]),
        cover=np.float32(saved["sum_hessian"]),
        **category_fields(len(left), listed),
    )
