"""The contract of split rules."""

from typing import Any, ClassVar

from graftboost.core.dataset import Dataset


class SplitRule:
    """What `hist` and `approx` take for a leaf's value, a split's gain, and a candidate.

    Override any of the methods; unchanged, they are the built-in rule. All but `check_data` are
    compiled. They work on numbers, may call plain functions, and see in `self` the rule's
    parameters alone: numbers, booleans, and tuples of numbers.

    A *node* has the sums `gradient` and `hessian` of its sampled rows, those named in `sums`, and
    `rows` if `counts_rows` is set. It also has its `depth`, the `parent_value` (0 at the root), the
    penalties `reg_lambda` and `reg_alpha`, and the built-in leaf value, `newton_step`.

    A `feature` is one feature in one node. It has its `index`, `is_categorical`, the `direction` of
    its monotone constraint, and a `draw` in [0, 1) that is random for each tree, node and feature.
    Its `count` possible splits have the places 0, 1, and so on. Only those from `start` up to
    `stop` divide the node's rows anew.
    """

    # The row fields that `row_sums` reads, which may include "label".
    fields: ClassVar[tuple[str, ...]] = ()
    # The names that nodes get for the sums of what `row_sums` returns.
    sums: ClassVar[tuple[str, ...]] = ()
    counts_rows: ClassVar[bool] = False

    def check_data(self, data: Dataset) -> None:
        """Raise a DataError or ParameterError if the rule cannot train on this `data`."""

    def row_sums(self, row: Any) -> tuple[float, ...]:
        """Return what a `row` adds to each of `sums`.

        It has its `weight`, its weighted `gradient` and `hessian`, and the `fields` by name, which
        may include "label".
        """
        return ()

    def leaf_value(self, node: Any) -> float:
        """Return the value of `node` as a leaf, before `eta`. Constraints may then clip it."""
        return float(node.newton_step)

    def gain(self, left: Any, right: Any, parent: Any, feature: Any) -> float:
        """Return the gain of splitting `parent` on `feature` into `left` and `right`.

        One that is not positive and finite rules the split out. These nodes also have their
        `value`, and the built-in `score` of that value.
        """
        return float(left.score + right.score - parent.score)

    def is_candidate(self, place: int, feature: Any) -> bool:
        """Whether to try the split at that `place`."""
        return True
