"""A cluster of threads, with rows dealt out in uneven spans."""

import queue
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from graftboost.core.cluster.communicator import Communicator
from graftboost.core.cluster.shard import Shard
from graftboost.core.data.target_input import fields_of, targets_from


class Mailboxes(Communicator):
    def __init__(self, rank, boxes):
        self.rank, self.size, self.boxes, self.sent = rank, len(boxes), boxes, []

    def send(self, peer, message):
        self.sent.append(message)
        self.boxes[peer][self.rank].put(message)

    def receive(self, peer):
        message = self.boxes[self.rank][peer].get()
        if message is ConnectionError:
            raise ConnectionError
        return message


def on_workers(size, work):
    """Return `work(communicator)` of each worker."""
    boxes = [[queue.SimpleQueue() for _ in range(size)] for _ in range(size)]

    def run(rank):
        try:
            return work(Mailboxes(rank, boxes))
        finally:  # Whoever still waits for this worker would wait for ever.
            for own in boxes:
                own[rank].put(ConnectionError)

    with ThreadPoolExecutor(size) as threads:
        futures = [threads.submit(run, rank) for rank in range(size)]
    futures_by_blame = sorted(futures, key=lambda it: isinstance(it.exception(), ConnectionError))
    for future in futures_by_blame:
        future.result()
    return [future.result() for future in futures]


def on_shards(size, cuts, work):
    """Deal the spans between `cuts` out in turn, from the last worker down."""
    spans = [list(pairwise(cuts))[size - 1 - rank :: size] for rank in range(size)]
    return on_workers(size, lambda communicator: work(Shard(spans, communicator)))


def shard_of(data, shard):
    """Return one worker's part of a Dataset. Its fields are read as the worker would read them."""
    rows = shard.numbers()
    targets = targets_from(len(rows), fields_of(data.targets, rows), shard)
    return data.replace(features=data.features.take(rows), targets=targets)
