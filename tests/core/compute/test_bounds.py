"""That a run with NUMBA_BOUNDSCHECK=1 really checks: else it would pass whatever kernels do."""

import os
import threading

import numpy as np
import pytest

from graftboost.core.compute.jit import inlined, kernel, subroutine, unsigned
from graftboost.core.compute.pool import map_tasks
from graftboost.core.compute.simd import add_pair, load_pair
from graftboost.updaters.hist.cpu import engine
from graftboost.updaters.hist.grower.state import SUMS
from support import table, train

pytestmark = pytest.mark.skipif(
    os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="`make bounds` runs these"
)


@inlined
def inlined_read(values, index):
    return values[unsigned(index)].gradient


@subroutine
def called_read(values, index):
    return values[index].gradient


@kernel
def touch(values, in_kernel, in_subroutine, when_inlined, in_intrinsic):
    add_pair(values, in_intrinsic, load_pair(values, 0))
    own = values[in_kernel].gradient
    return own + called_read(values, in_subroutine) + inlined_read(values, when_inlined)


def four_items():
    return np.zeros(8, SUMS)[:4]  # A view, so that an unchecked overrun harms nothing.


@pytest.mark.parametrize("indices", (3 + np.eye(4, dtype=int)).tolist())
def test_an_overrun_raises_wherever_it_is(indices):
    assert touch(four_items(), 3, 3, 3, 3) == 0
    with pytest.raises(IndexError, match="out of bounds"):
        touch(four_items(), *indices)


def test_an_overrun_on_a_pool_thread_reaches_the_caller():
    both_have_begun, caller = threading.Barrier(2), threading.current_thread()

    def task(_):
        both_have_begun.wait(30)
        touch(four_items(), 0, 0 if threading.current_thread() is caller else 4, 0, 0)

    with pytest.raises(IndexError, match="out of bounds"):
        map_tasks(2, task, 2)


@pytest.mark.parametrize("threads", [1, 3])
def test_an_overrun_deep_in_the_grower_ends_training(threads, monkeypatch):
    new_buffers = engine.new_buffers

    def too_short(*given):
        buffers = new_buffers(*given)
        return buffers._replace(pairs=buffers.pairs[:5], packed=buffers.packed[:5])

    monkeypatch.setattr(engine, "new_buffers", too_short)
    with pytest.raises(IndexError, match="out of bounds"):
        train(*table(40_000, 10), 1, {"nthread": threads})
