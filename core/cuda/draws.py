"""Row sampling on a GPU, with the same draws as core/cluster/draws.py."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import uniform
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import grid_thread, grid_threads


def draw_rows(device: Device, key: int, rows: int, chance: float) -> DeviceArray:
    """Return a mask that holds each row with that chance."""
    mask: DeviceArray = device.empty(rows, np.bool_)
    device.launch(_fill_mask, rows, mask, key, chance)
    return mask


@device_kernel(threads=256)
def _fill_mask(mask: Array, key: int, chance: float) -> None:
    for row in range(grid_thread(), len(mask), grid_threads()):
        mask[row] = uniform(key, row) < chance
