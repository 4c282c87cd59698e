"""Running further rounds inside the compiled loop, when nothing watches the model between them.

Python's work for a round takes as long as a small tree, and leaves all other threads idle. So here
the loop goes on from one tree to the next. Each row block gets its gradients from the objective's
kernel, and its margin from the leaves, within phases that visit it anyway.

The loop stops before any tree that needs more: one whose step must be checked, or whose gradients
or values are not finite. An ordinary round then grows that tree again.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.intrinsics import float32_of_bits
from graftboost.core.compute.jit import bookkeeping, subroutine
from graftboost.core.compute.references import FAILED, Pinned, call_at
from graftboost.core.contracts.objective import LOOP_CONSTANTS
from graftboost.core.contracts.updater import FurtherRounds
from graftboost.updaters.hist.cpu.row_sets import spread_over_rows
from graftboost.updaters.hist.cpu.state import Buffers, Rows
from graftboost.updaters.hist.grower.export import MOST_TREES, TreeArrays, append_tree, has_room
from graftboost.updaters.hist.grower.state import Grower

_PROGRESS = np.dtype(
    [
        ("wanted", "i8"),  # 0 in an ordinary round
        ("done", "i8"),
        ("trusted", "f8"),
        ("address", "i8"),
        ("constants", "f8", (LOOP_CONSTANTS,)),
    ]
)


class Rounds(NamedTuple):
    """A FurtherRounds and its GradientLoop, as kernels read them, and the trees so far."""

    progress: Array  # One _PROGRESS
    keys: Array
    margin: Array
    label: Array
    weight: Array
    pairs: Array
    trees: TreeArrays


def new_rounds(trees: TreeArrays) -> Pinned[Rounds]:
    empty, keys = np.empty(0, np.float32), np.zeros(MOST_TREES, np.int64)
    inputs = read_only(empty), read_only(empty)
    return Pinned(Rounds(np.zeros(1, _PROGRESS), keys, empty, *inputs, empty, trees))


def load_rounds(rounds: Pinned[Rounds], further: FurtherRounds) -> None:
    loop, count = further.gradient_loop, len(further.keys)
    rounds.replace("margin", further.margin)
    for name in ("label", "weight", "pairs"):
        rounds.replace(name, getattr(loop, name))
    rounds.value.keys[:count] = further.keys
    rounds.value.progress[0] = (count, 0, further.trusted, loop.address, loop.constants)


@bookkeeping
def write_gradients(rounds: Rounds, rows: Rows, block: int) -> None:
    """Compute a row block's gradients from its margin."""
    progress = rounds.progress[0]
    start, stop = rows.block_starts[block], rows.block_starts[block + 1]
    inputs = (rounds.margin[start:stop], rounds.label[start:stop], rounds.weight[start:stop])
    constants = progress.constants
    rest = (constants[0], constants[1], constants[2], constants[3]), rounds.pairs[2 * start :]
    if call_at(progress.address, inputs + rest) == FAILED:
        progress.trusted = -1.0  # So the tree is not kept, and an ordinary round raises the error.


@bookkeeping
def keep_tree(rounds: Rounds, grower: Grower) -> bool:
    """Export the finished tree, unless it needs an ordinary round. Return whether it was kept."""
    largest = append_tree(grower, rounds.trees)
    is_kept = bool(largest < np.inf and largest <= rounds.progress[0].trusted)
    rounds.trees.header[0].trees -= not is_kept
    rounds.progress[0].done += is_kept
    return is_kept


@subroutine
def add_to_margin(rounds: Rounds, rows: Rows, block: int, records: Array, buffers: Buffers) -> None:
    """Add the tree that was kept last to a row block's margin."""
    trees = rounds.trees
    values = trees.value[trees.ends[trees.header[0].trees - 1, 0] :]
    spread_over_rows(rows, block, records, values, buffers.spill)
    margin = rounds.margin[rows.block_starts[block] : rows.block_starts[block + 1]]
    for row in range(len(margin)):
        margin[row] += float32_of_bits(buffers.spill[row])


@bookkeeping
def begin_next_tree(rounds: Rounds, grower: Grower) -> bool:
    """Set the next round's key. Return False if there is no such round, or no room for its tree."""
    progress = rounds.progress[0]
    goes_on = progress.done < progress.wanted and has_room(rounds.trees)
    if goes_on:
        grower.rules[0].key = rounds.keys[progress.done]
    return bool(goes_on)
