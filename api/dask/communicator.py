"""On a worker: the messages of one job, carried by Dask's own connections between workers."""

import asyncio
import contextlib
import pickle
import queue
from collections.abc import Callable, Sequence
from typing import Any

from distributed import Worker
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

from graftboost.core.cluster.communicator import Communicator
from graftboost.dask.errors import Interrupted

# The sender of orders.
CLIENT = -1

_OPERATION = "graftboost_letters"
_SECONDS_BETWEEN_CHECKS = 0.25
_SECONDS_BETWEEN_FETCHES = 0.2
_LEAST_BYTES_OUT_OF_BAND = 1 << 15

# By worker and job: with `processes=False`, several workers share this module.
_posts: dict[tuple[str, str], "Post"] = {}


class Post(Communicator):
    """The job's task sends and receives; the worker's event loop does the rest."""

    def __init__(self, worker: Worker, job: str, addresses: Sequence[str]) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self.messages_sent = self.bytes_sent = 0
        self.is_wanted: Callable[[], bool] = lambda: True
        self._worker, self._job, self._addresses = worker, job, addresses
        self._loop = asyncio.get_running_loop()
        self._inboxes: dict[int, queue.SimpleQueue[list[Any]]] = {
            sender: queue.SimpleQueue() for sender in (CLIENT, *range(self.size))
        }
        self._outboxes: dict[int, asyncio.Queue[list[Any]]] = {}
        self._writers: list[asyncio.Task[None]] = []
        self._reports: asyncio.Queue[Any] = asyncio.Queue()
        self._problem: str | None = None

    def send(self, peer: int, message: Any) -> None:
        large: list[memoryview] = []

        def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= _LEAST_BYTES_OUT_OF_BAND:
                large.append(buffer.raw())
            return not is_large

        head = pickle.dumps(message, 5, buffer_callback=stays_in_band)
        self.messages_sent += 1
        self.bytes_sent += len(head) + sum(map(len, large))
        self._loop.call_soon_threadsafe(self._dispatch, peer, [head, *map(to_serialize, large)])

    def receive(self, peer: int) -> Any:
        while True:
            self.check()
            with contextlib.suppress(queue.Empty):
                if frames := self._inboxes[peer].get(timeout=_SECONDS_BETWEEN_CHECKS):
                    return pickle.loads(frames[0], buffers=frames[1:])

    @property
    def is_open(self) -> bool:
        return _posts.get((self._worker.address, self._job)) is self

    def check(self) -> None:
        """Raise if there is no point in going on."""
        if self._problem or not self.is_wanted():
            raise Interrupted(self._problem or "The job was cancelled.")

    def report(self, report: Any) -> None:
        """Leave something for the client to fetch."""
        self._loop.call_soon_threadsafe(self._reports.put_nowait, report)

    def abandon(self) -> None:
        """Close from the task's thread, for a client that never will."""
        with contextlib.suppress(RuntimeError):  # The loop has ended with its worker.
            self._loop.call_soon_threadsafe(close_post, self._job, self._worker)

    def _dispatch(self, peer: int, frames: list[Any]) -> None:
        if peer not in self._outboxes and not self._problem:
            self._outboxes[peer] = asyncio.Queue()
            self._writers.append(asyncio.create_task(self._write_to(peer)))
        if peer in self._outboxes:
            self._outboxes[peer].put_nowait(frames)

    async def _write_to(self, peer: int) -> None:
        address = self._addresses[peer]
        try:
            comm = await connect(address, **self._worker.connection_args)
            try:
                await comm.write(
                    {"op": _OPERATION, "job": self._job, "sender": self.rank, "reply": False}
                )
                while True:
                    await comm.write(await self._outboxes[peer].get())
            finally:
                comm.abort()
        except Exception as error:
            self._problem = self._problem or f"The worker {address} cannot be reached: {error!r}"

    async def _read_from(self, sender: int, comm: Comm) -> None:
        try:
            while True:
                self._inboxes[sender].put(await comm.read())
        except OSError:
            self._problem = self._problem or f"The worker {self._addresses[sender]} has hung up."

    def _close(self) -> None:
        self._problem = self._problem or "The job has ended."
        self._reports.put_nowait(None)
        for inbox in self._inboxes.values():
            inbox.put([])  # To wake the task.
        for writer in self._writers:
            writer.cancel()


# What follows is for `Client.run`, which calls it in the worker's event loop.


def open_post(job: str, addresses: Sequence[str], dask_worker: Worker) -> None:
    async def take_letters(comm: Comm, job: str, sender: int) -> None:
        if post := _posts.get((dask_worker.address, job)):
            await post._read_from(sender, comm)
        comm.abort()

    dask_worker.handlers[_OPERATION] = take_letters
    _posts[dask_worker.address, job] = Post(dask_worker, job, addresses)


def close_post(job: str, dask_worker: Worker) -> None:
    if post := _posts.pop((dask_worker.address, job), None):
        post._close()


def post_of(job: str, dask_worker: Worker) -> Post:
    if (post := _posts.get((dask_worker.address, job))) is None:
        raise Interrupted("The job has ended.")
    return post


async def fetch_reports(job: str, order: bytes | None, dask_worker: Worker) -> list[Any]:
    """Hand in a pickled order, if any, and wait for at least one report."""
    post = post_of(job, dask_worker)
    if order is not None:
        post._inboxes[CLIENT].put([order])
    else:  # The workers are running ahead, and each call takes processor time from them.
        await asyncio.sleep(_SECONDS_BETWEEN_FETCHES)
    reports = [await post._reports.get()]
    reports += [post._reports.get_nowait() for _ in range(post._reports.qsize())]
    if not (reports := [report for report in reports if report is not None]):
        raise Interrupted("The job has ended.")
    return reports
