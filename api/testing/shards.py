"""Running a method as two Dask workers would, on threads, to check its `shardwise` mark."""

import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import attrs

from graftboost.core.cluster.communicator import Communicator
from graftboost.core.cluster.shard import Shard
from graftboost.core.data.targets import Targets

_GONE = object()


class _Worker(Communicator):
    size = 2

    def __init__(self, rank: int, mailboxes: list[queue.SimpleQueue[Any]]) -> None:
        self.rank, self._mailboxes = rank, mailboxes

    def send(self, peer: int, message: Any) -> None:
        self._mailboxes[peer].put(message)

    def receive(self, peer: int) -> Any:
        if (message := self._mailboxes[self.rank].get()) is _GONE:
            raise AssertionError("Every worker must make the same calls of targets.mean.")
        return message


def on_two_shards(compute: Callable[[Targets, slice], Any], targets: Targets) -> list[Any]:
    """Return `compute(shard's targets, its rows)` for a third of the rows, and for the rest."""
    starts, rows = targets.group_starts, targets.num_rows
    cut = rows // 3 if starts is None else int(starts[len(starts) // 2])
    spans = [(0, cut), (cut, rows)]
    mailboxes: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in spans]

    def work(rank: int) -> Any:
        worker, (start, stop) = _Worker(rank, mailboxes), spans[rank]
        try:
            queries = (
                None if starts is None else starts[(starts >= start) & (starts <= stop)] - start
            )
            own = targets.mapped(lambda values: values[start:stop], stop - start, queries)
            shard = Shard([[span] for span in spans], worker)
            return compute(attrs.evolve(own, shard=shard), slice(start, stop))
        finally:
            worker.send(1 - rank, _GONE)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, range(2)))
