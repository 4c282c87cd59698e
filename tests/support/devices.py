"""Comparing a GPU, be it real, simulated or emulated, with the CPU."""

import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base import machine
from graftboost.core.cuda.device import open_device
from support import assert_same_trees, margins

needs_device = pytest.mark.skipif(not machine.visible_gpus(), reason="no GPU is visible")
needs_speed = pytest.mark.skipif(machine.simulates_gpu(), reason="too large for the simulator")


def rows(few=48, many=30_000):
    """The simulator runs kernels as Python. Many rows bring coarse units and several chunks."""
    return few if machine.simulates_gpu() else many


def assert_same_on_both(data, params, rounds=2):
    """Train on the CPU and on the GPU, and compare trees and margins bit for bit."""
    params = {"max_depth": 3, "max_bin": 8, "nthread": 1, **params}
    on_cpu = gb.Learner.create(params).fit(data, rounds)
    on_gpu = gb.Learner.create(params, device="cuda").fit(data, rounds)
    assert on_gpu.context.device == "cuda:0"
    assert_same_trees(on_gpu, on_cpu)
    assert max(member.tree.num_nodes for member in on_gpu.snapshot().model.rounds[-1]) > 1
    np.testing.assert_array_equal(margins(on_gpu, data), margins(on_cpu, data))
    return on_gpu


class Foreign:
    """An array that offers nothing but `__cuda_array_interface__`, as CuPy's and PyTorch's do."""

    def __init__(self, values):
        is_by_column = values.ndim == 2 and not values.flags.c_contiguous
        self.memory = open_device(0).upload(values.T if is_by_column else values)
        self.__cuda_array_interface__ = {
            "shape": values.shape,
            "typestr": values.dtype.str,
            "data": (self.memory.address, False),
            "strides": self.memory.strides[::-1] if is_by_column else None,
            "version": 3,
        }
