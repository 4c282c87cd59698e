"""The shared check of a tree's links, against a plain walk from the root."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graftboost as gb
from graftboost.core.model.topology import UNREACHABLE, Topology, checked_parents
from graftboost.core.model.tree import LEAF, Tree


def tree_of(left, right):
    zeros = np.zeros(len(left))
    fields = dict.fromkeys(["feature", "threshold", "default_left", "gain", "cover"], zeros)
    return Tree(left=left, right=right, value=zeros[:, None], **fields)


@st.composite
def sound_links(draw):
    """Splits take any later nodes that are free, so some subtrees hang from no root."""
    size = draw(st.integers(1, 12))
    left, right, free = [LEAF] * size, [LEAF] * size, set(range(size))
    for node in range(size):
        free.discard(node)
        if len(free) >= 2 and draw(st.booleans()):
            left[node], right[node] = draw(st.permutations(sorted(free)))[:2]
            free -= {left[node], right[node]}
    return left, right


@given(sound_links())
def test_parents_are_those_of_a_walk_from_the_root(links):
    left, right = links
    expected, stack = [UNREACHABLE] * len(left), [(0, 0)]
    while stack:
        node, parent = stack.pop()
        expected[node] = parent
        if left[node] != LEAF:
            stack += [(left[node], node), (right[node], node)]
    assert checked_parents(tree_of(left, right)).tolist() == expected


@pytest.mark.parametrize(
    ("child", "message"),
    [
        (5, "Node 1 of tree 1 has a child out of range"),
        (-2, "Node 1 of tree 1 has a child out of range"),
        (1, "Node 1 of tree 1 has a child that is not after its parent"),
        (2, "Node 2 of tree 1 is reached twice"),
    ],
)
def test_the_error_names_the_node_and_its_tree(child, message):
    left = np.array([1, LEAF, LEAF, 1, child, LEAF, LEAF, LEAF, LEAF])
    right = np.array([2, LEAF, LEAF, 2, 4, LEAF, LEAF, LEAF, LEAF])
    with pytest.raises(gb.PluginError, match=message):
        Topology.checked(np.array([0, 3, 8, 9]), left, right)
