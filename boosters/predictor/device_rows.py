"""Predicting and drawing rows on a GPU. Each thread runs the CPU's kernel on a row at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from graftboost.boosters.predictor.packing import PackedTerms, PackedTrees
from graftboost.boosters.predictor.prediction import _add_values, _walk_block
from graftboost.boosters.predictor.sparse_prediction import _Rows, _walk_rows, sparse_walker
from graftboost.boosters.predictor.walking import LANES
from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import uniform
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import grid_thread, grid_threads, shared_int32, thread
from graftboost.core.data.device_features import resident
from graftboost.core.data.features import Features

_KEY_BYTES = 256 << 20
_BLOCKS_PER_COPY = 64


def walk(
    device: Device,
    trees: PackedTrees,
    terms: PackedTerms | None,
    features: Features,
    margin: Any,
    leaves: Any,
) -> None:
    """Add the trees to a margin on the device, or write the leaves there."""
    sparse, slots = sparse_walker(trees, features), len(trees.slot_features)
    kernel = _walk_sparse if sparse else _walk_dense
    blocks = device.blocks_for(kernel, min(features.num_rows, _KEY_BYTES // (4 * slots)))
    threads = device.threads_of(kernel)
    keys = device.empty((-(-blocks * threads // LANES), slots * LANES), np.int32)
    on_device = device.upload((trees, terms))
    for start, rows in _parts(device, features, sparse[1](0, 0) if sparse else None):
        arguments = (*on_device, rows, start, keys, margin, leaves)
        device.bind(kernel, blocks, *arguments, shared=4 * threads)()


def add_values(values: Array, first_output: int, leaf_of_row: Any, margin: DeviceArray) -> None:
    """Add a tree's (nodes, outputs) values to the margin of rows whose leaves are known."""
    values, leaves = margin.device.upload((values, leaf_of_row))
    margin.device.launch(_add_leaves, len(margin), values, first_output, leaves, margin)


def draw_rows(device: Device, key: int, rows: int, chance: float) -> Any:
    """Return a mask that holds each row with that chance."""
    mask = device.empty(rows, np.bool_)
    device.launch(_fill_mask, rows, mask, key, float(chance))
    return mask


def _parts(device: Device, features: Features, sparse: _Rows | None) -> Iterator[tuple[int, Any]]:
    """Yield the first row and the rows of each part of the table, on the device."""
    whole, step = resident(features, device), _BLOCKS_PER_COPY * features.block_rows
    if sparse:
        yield 0, device.upload(sparse._replace(starts=whole[0], columns=whole[1], values=whole[2]))
    elif whole is not None:
        yield 0, whole
    else:
        for start in range(0, features.num_rows, step):
            yield start, device.upload(features.read(slice(start, start + step)))


def _own_scratch(keys: Array) -> tuple[Array, Array]:
    """Return a thread's keys and its place. Neighbouring threads are the lanes of one group."""
    lanes = keys[grid_thread() // LANES]
    return lanes[grid_thread() % LANES :], shared_int32()[thread() : thread() + 1]


@device_kernel(threads=256)
def _walk_dense(
    trees: PackedTrees, terms: Any, rows: Array, first: int, keys: Array, margin: Any, leaves: Any
) -> None:
    own, place = _own_scratch(keys)
    for row in range(grid_thread(), len(rows), grid_threads()):
        _walk_block(trees, terms, rows[row : row + 1], first + row, own, place, margin, leaves)


@device_kernel(threads=256)
def _walk_sparse(
    trees: PackedTrees, terms: Any, rows: _Rows, first: int, keys: Array, margin: Any, leaves: Any
) -> None:
    own, place = _own_scratch(keys)
    starts, columns, values, absent_keys, first_slots, shift = rows
    for row in range(grid_thread(), len(starts) - 1, grid_threads()):
        one = _Rows(starts[row : row + 2], columns, values, absent_keys, first_slots, shift)
        _walk_rows(trees, terms, one, first + row, own, place, margin, leaves)


@device_kernel(threads=256)
def _add_leaves(values: Array, first_output: int, leaf_of_row: Array, margin: Array) -> None:
    for row in range(grid_thread(), len(margin), grid_threads()):
        _add_values(values, first_output, leaf_of_row[row : row + 1], margin[row:])


@device_kernel(threads=256)
def _fill_mask(mask: Array, key: int, chance: float) -> None:
    for row in range(grid_thread(), len(mask), grid_threads()):
        mask[row] = uniform(key, row) < chance
