"""Predicting and sampling rows on a GPU. Each thread calls the CPU's kernel on one row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from graftboost.boosters.predictor.packing import PackedTerms, PackedTrees
from graftboost.boosters.predictor.sparse_prediction import CsrRows, sparse_walker, walk_sparse
from graftboost.boosters.predictor.walking import BLOCK_ROWS, add_leaf_values, walk_dense
from graftboost.core.base.arrays import Array
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import grid_thread, grid_threads, shared_int32, thread
from graftboost.core.data.device_features import resident
from graftboost.core.data.features import Features

_ENCODED_BYTES = 256 << 20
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
    sparse, variants = sparse_walker(trees, features), len(trees.variant_features)
    kernel = _sparse_kernel if sparse else _dense_kernel
    blocks = device.blocks_for(kernel, min(features.num_rows, _ENCODED_BYTES // (4 * variants)))
    threads = device.threads_of(kernel)
    encoded = device.empty((-(-blocks * threads // BLOCK_ROWS), variants * BLOCK_ROWS), np.int32)
    on_device = device.upload((trees, terms))
    for start, rows in _parts(device, features, sparse[1](0, 0) if sparse else None):
        arguments = (*on_device, rows, start, encoded, margin, leaves)
        device.bind(kernel, blocks, *arguments, shared=4 * threads)()


def add_values(values: Array, first_output: int, leaf_of_row: Any, margin: DeviceArray) -> None:
    """Add a tree's (nodes, outputs) values to the margin of rows whose leaves are known."""
    values, leaves = margin.device.upload((values, leaf_of_row))
    margin.device.launch(_leaf_values_kernel, len(margin), values, first_output, leaves, margin)


def _parts(device: Device, features: Features, sparse: CsrRows | None) -> Iterator[tuple[int, Any]]:
    """Yield the first row and the rows of each part of the table, on the device."""
    whole, step = resident(features, device), _BLOCKS_PER_COPY * features.block_rows
    if sparse:
        yield 0, device.upload(sparse._replace(starts=whole[0], columns=whole[1], values=whole[2]))
    elif whole is not None:
        yield 0, whole
    else:
        for start in range(0, features.num_rows, step):
            yield start, device.upload(features.read(slice(start, start + step)))


def _thread_scratch(encoded: Array) -> tuple[Array, Array]:
    """Return a thread's `encoded` and `positions`. BLOCK_ROWS threads share a block's buffer."""
    block = encoded[grid_thread() // BLOCK_ROWS]
    return block[grid_thread() % BLOCK_ROWS :], shared_int32()[thread() : thread() + 1]


@device_kernel(threads=256)
def _dense_kernel(
    trees: PackedTrees,
    terms: Any,
    rows: Array,
    first: int,
    encoded: Array,
    margin: Any,
    leaves: Any,
) -> None:
    own, position = _thread_scratch(encoded)
    for row in range(grid_thread(), len(rows), grid_threads()):
        walk_dense(trees, terms, rows[row : row + 1], first + row, own, position, margin, leaves)


@device_kernel(threads=256)
def _sparse_kernel(
    trees: PackedTrees,
    terms: Any,
    rows: CsrRows,
    first: int,
    encoded: Array,
    margin: Any,
    leaves: Any,
) -> None:
    own, position = _thread_scratch(encoded)
    starts, columns, values, variant_absent, first_variants, shift = rows
    for row in range(grid_thread(), len(starts) - 1, grid_threads()):
        one = CsrRows(starts[row : row + 2], columns, values, variant_absent, first_variants, shift)
        walk_sparse(trees, terms, one, first + row, own, position, margin, leaves)


@device_kernel(threads=256)
def _leaf_values_kernel(
    values: Array, first_output: int, leaf_of_row: Array, margin: Array
) -> None:
    for row in range(grid_thread(), len(margin), grid_threads()):
        add_leaf_values(values, first_output, leaf_of_row[row : row + 1], margin[row:])
