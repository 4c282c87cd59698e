"""A plugin's kernels never run stale code, and are loaded from the disk in a new process."""

import cloudpickle
import numpy as np
import pytest

from graftboost import kernels
from support.processes import run_python

NOTEBOOK = """
import numpy as np
from graftboost import kernels

OFFSET, TABLE = 1, np.array([10])

def helper(value):
    return value + OFFSET + TABLE[0]

@kernels.kernel
def doubled(value):
    return 2 * helper(value)
"""
PLUGIN = """
import attrs, functools
from graftboost import extend, kernels
from helpers import factor

@kernels.kernel
def plain(value):
    return value * factor()

def scaled(by):
    return kernels.kernel(lambda value: value * by)

@attrs.frozen
class Loss(extend.ElementwiseObjective):
    @staticmethod
    def derivatives(margin, label, constants):
        return factor() * (margin - label), 1.0
"""
USE = """
import numpy as np, graftboost as gb, plugin
from numba.core import event

targets = gb.Targets(num_rows=1, optional_label=np.zeros(1))
with event.install_recorder("numba:run_pass") as compiling:
    gradient = plugin.Loss().gradients(np.ones(1), targets)[0][0]
    results = plugin.plain(1), plugin.scaled(2)(1), plugin.scaled(3)(1)
print(*results, gradient, bool(compiling.buffer))
"""


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("OFFSET = 2", 24),
        ("TABLE[0] = 20", 42),
        ("def helper(value): return 7", 14),
        ("helper.__code__ = (lambda value: 8).__code__", 16),
    ],
)
def test_a_later_cell_of_a_notebook_takes_effect(cell, expected):
    scope = {"__name__": "__main__"}
    exec(NOTEBOOK, scope)
    assert scope["doubled"](0) == 22
    exec(cell, scope)
    assert scope["doubled"](0) == expected
    assert cloudpickle.loads(cloudpickle.dumps(scope["doubled"]))(0) == expected


def test_a_frozen_function_is_the_same_object_until_what_it_uses_changes():
    rate = np.ones(1)

    def scaled(value):
        return value * rate[0]

    first = kernels.frozen(scaled)
    assert kernels.frozen(scaled) is first
    rate[0] = 2
    assert (first(1), kernels.frozen(scaled)(1)) == (1, 2)


def test_a_new_process_compiles_only_after_a_change(tmp_path):
    def run(factor):
        (tmp_path / "helpers.py").write_text(f"def factor(): return {factor}")
        return run_python(
            USE, PYTHONPATH=tmp_path, PYTHONDONTWRITEBYTECODE=1, NUMBA_CACHE_DIR=tmp_path
        )

    (tmp_path / "plugin.py").write_text(PLUGIN)
    assert [run(5), run(5), run(6)] == ["5 2 3 5.0 True", "5 2 3 5.0 False", "6 2 3 6.0 True"]
