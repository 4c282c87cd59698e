"""Clusters of real processes, and tables spread over them."""

import contextlib
import logging
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # It keeps even idle workers busy.
    "distributed.scheduler.work-stealing": False,  # So that partitions are where a test puts them.
    "distributed.deploy.lost-worker-timeout": "1h",  # Else a slow restart is taken for a loss.
}


@contextlib.contextmanager
def local_client(workers, **options):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        dask.config.set(_SETTINGS),
        LocalCluster(n_workers=workers, threads_per_worker=1, **settings | options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def spread(client, values, cuts, owners=None):
    """Return a Dask array or frame whose partitions prefer those workers, or each in turn."""
    addresses = sorted(client.nthreads())
    rows = values.iloc if hasattr(values, "iloc") else values
    parts = [rows[start:stop] for start, stop in pairwise([0, *cuts, values.shape[0]])]
    owners = [addresses[owner % len(addresses)] for owner in owners or range(len(parts))]
    futures = [
        client.submit(lambda part=part: part, workers=[owner], allow_other_workers=True, pure=False)
        for part, owner in zip(parts, owners, strict=True)
    ]
    if hasattr(values, "iloc"):
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(futures, meta=values.iloc[:0], verify_meta=False)
    blocks = [
        da.from_delayed(dask.delayed(future), part.shape, meta=values[:0])
        for future, part in zip(futures, parts, strict=True)
    ]
    return blocks[0] if len(blocks) == 1 else _stacked(blocks, values)


def _stacked(blocks, values):
    """Unlike da.concatenate, this keeps empty blocks."""
    name = f"stacked-{dask.base.tokenize(*blocks)}"
    zeros = (0,) * (values.ndim - 1)
    graph = {(name, place, *zeros): (block.name, 0, *zeros) for place, block in enumerate(blocks)}
    layers = dask.highlevelgraph.HighLevelGraph.from_collections(name, graph, blocks)
    chunks = (tuple(block.shape[0] for block in blocks), *((size,) for size in values.shape[1:]))
    return da.Array(layers, name, chunks, meta=values[:0])


def table(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 5)).astype("f4")
    signal = features[:, 0] + features[:, 1] * features[:, 2] + random.normal(size=rows)
    features[random.random(features.shape) < 0.05] = np.nan
    return features, signal


def assert_same_model(found, expected):
    assert found.to_bytes("json") == expected.to_bytes("json")
    assert found.history == expected.history
