"""The split rule. Its methods are compiled, so they work on plain numbers."""

import attrs

import graftboost as gb
from graftboost.extend import SplitRule


@attrs.frozen
class Balanced(SplitRule):
    """The usual gain, for splits that leave a fair share of the node on each side."""

    least_share: float = gb.parameter(
        0.2, "The least share of a node's hessians in a child.", at_least=0, at_most=0.5
    )

    def gain(self, left, right, parent, feature):
        if min(left.hessian, right.hessian) < self.least_share * parent.hessian:
            return 0.0
        return left.score + right.score - parent.score
