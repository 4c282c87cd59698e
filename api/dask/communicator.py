"""On a worker: the Communicator of one job, over Dask's own connections between workers.

A round waits for some twenty messages, and each costs a millisecond or more in the workers' event
loops. So a plain TCP connection is taken over once Dask has made it, and threads use its socket.
TLS and the other protocols stay in the event loop.
"""

import asyncio
import concurrent.futures
import contextlib
import pickle
import queue
import socket
import threading
from collections.abc import Callable, Sequence
from typing import Any

from distributed import Worker
from distributed.comm import Comm, connect
from distributed.comm.tcp import TCP
from distributed.protocol import to_serialize

from graftboost.core.cluster.communicator import Communicator
from graftboost.dask.errors import Interrupted

# The rank that stands for the client, which sends commands.
CLIENT = -1

_OPERATION = "graftboost_messages"
_SECONDS_BETWEEN_CHECKS = 0.25
_SECONDS_BETWEEN_FETCHES = 0.2
_LEAST_BYTES_OUT_OF_BAND = 1 << 15

# By worker and job: with `processes=False`, several workers share this module.
_communicators: dict[tuple[str, str], "DaskCommunicator"] = {}


class DaskCommunicator(Communicator):
    """Messages between workers, and commands from and reports to the client.

    The training task calls `send`, `receive` and `report` from its own thread. Whatever arrives is
    put in an inbox at once, so a sender never waits for the receiver's task.
    """

    def __init__(self, worker: Worker, job: str, addresses: Sequence[str]) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self.messages_sent = self.bytes_sent = 0
        self.is_task_alive: Callable[[], bool] = lambda: True
        self._worker, self._job, self._addresses = worker, job, addresses
        self._loop = asyncio.get_running_loop()
        self._inboxes: dict[int, queue.SimpleQueue[list[Any]]] = {
            sender: queue.SimpleQueue() for sender in (CLIENT, *range(self.size))
        }
        self._senders: dict[int, Callable[[list[Any]], None]] = {}
        self._sockets: list[socket.socket] = []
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
        try:
            if peer not in self._senders:
                self.check()
                connecting = asyncio.run_coroutine_threadsafe(self._connect(peer), self._loop)
                while not concurrent.futures.wait([connecting], _SECONDS_BETWEEN_CHECKS).done:
                    self.check()
                self._senders[peer] = connecting.result()
            self._senders[peer]([head, *large])
        except OSError as error:
            self._note_unreachable(peer, error)
            self.check()

    def receive(self, peer: int) -> Any:
        while True:
            self.check()
            with contextlib.suppress(queue.Empty):
                if frames := self._inboxes[peer].get(timeout=_SECONDS_BETWEEN_CHECKS):
                    return pickle.loads(frames[0], buffers=frames[1:])

    @property
    def is_open(self) -> bool:
        return _communicators.get((self._worker.address, self._job)) is self

    def check(self) -> None:
        """Raise `Interrupted` if a connection has failed or the task was cancelled."""
        if self._problem or not self.is_task_alive():
            raise Interrupted(self._problem or "The job was cancelled.")

    def report(self, report: Any) -> None:
        """Queue a report for the client to fetch."""
        self._loop.call_soon_threadsafe(self._reports.put_nowait, report)

    def abandon(self) -> None:
        """Close from the task's thread, when the client has gone without closing the job."""
        with contextlib.suppress(RuntimeError):  # The loop has ended with its worker.
            self._loop.call_soon_threadsafe(close_communicator, self._job, self._worker)

    async def _connect(self, peer: int) -> Callable[[list[Any]], None]:
        """Return a function with which the task's thread sends a message's frames to a peer."""
        comm = await connect(self._addresses[peer], **self._worker.connection_args)
        try:
            await comm.write(
                {"op": _OPERATION, "job": self._job, "sender": self.rank, "reply": False}
            )
            await comm.read()  # The peer is ready for the frames.
        except BaseException:
            comm.abort()
            raise
        if (own := self._take_socket(comm)) is not None:
            return lambda frames: _write_frames(own, frames)
        outbox: asyncio.Queue[list[Any]] = asyncio.Queue()
        self._writers.append(asyncio.create_task(self._write_to(peer, comm, outbox)))
        return lambda frames: self._loop.call_soon_threadsafe(outbox.put_nowait, frames)  # type: ignore[return-value]

    def _take_socket(self, comm: Comm) -> socket.socket | None:
        """If a connection is plain TCP, take it from the event loop and return its socket."""
        if type(comm) is not TCP or comm.stream is None:
            return None
        own: socket.socket = comm.stream.socket.dup()
        comm.abort()
        own.setblocking(True)
        self._sockets.append(own)
        return own

    async def _write_to(self, peer: int, comm: Comm, outbox: asyncio.Queue[list[Any]]) -> None:
        try:
            while True:
                head, *large = await outbox.get()
                await comm.write([head, *map(to_serialize, large)])
        except Exception as error:
            self._note_unreachable(peer, error)
        finally:
            comm.abort()

    def _note_unreachable(self, peer: int, error: Exception) -> None:
        problem = f"The worker {self._addresses[peer]} cannot be reached: {error!r}"
        self._problem = self._problem or problem

    async def fetch_reports(self, command: bytes | None) -> list[Any]:
        """Queue a pickled command, if any, and wait for at least one report."""
        if command is not None:
            self._inboxes[CLIENT].put([command])
        else:  # The workers are running ahead. Fetch seldom, as each call slows them.
            await asyncio.sleep(_SECONDS_BETWEEN_FETCHES)
        reports = [await self._reports.get()]
        reports += [self._reports.get_nowait() for _ in range(self._reports.qsize())]
        if not (reports := [report for report in reports if report is not None]):
            raise Interrupted("The job has ended.")
        return reports

    async def read_from(self, sender: int, comm: Comm) -> None:
        try:
            await comm.write("ready")
            if (own := self._take_socket(comm)) is not None:
                threading.Thread(target=self._read_socket, args=(sender, own), daemon=True).start()
                return
            while True:
                self._inboxes[sender].put(await comm.read())
        except OSError as error:
            self._note_unreachable(sender, error)

    def _read_socket(self, sender: int, own: socket.socket) -> None:
        try:
            with own.makefile("rb") as file:
                while True:
                    self._inboxes[sender].put(pickle.load(file))
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self._note_unreachable(sender, error)

    def close(self) -> None:
        self._problem = self._problem or "The job has ended."
        self._reports.put_nowait(None)
        for inbox in self._inboxes.values():
            inbox.put([])  # This wakes a task that waits in `receive`.
        for writer in self._writers:
            writer.cancel()
        for own in self._sockets:
            with own, contextlib.suppress(OSError):
                own.shutdown(socket.SHUT_RDWR)  # This wakes a thread that waits on it.


def _write_frames(own: socket.socket, frames: list[Any]) -> None:
    with own.makefile("wb") as file:
        pickle.dump([frames[0], *map(pickle.PickleBuffer, frames[1:])], file, 5)


# `Client.run` calls the functions below, in the worker's event loop.


def open_communicator(job: str, addresses: Sequence[str], dask_worker: Worker) -> None:
    async def read_messages(comm: Comm, job: str, sender: int) -> None:
        if communicator := _communicators.get((dask_worker.address, job)):
            await communicator.read_from(sender, comm)
        comm.abort()

    dask_worker.handlers[_OPERATION] = read_messages
    _communicators[dask_worker.address, job] = DaskCommunicator(dask_worker, job, addresses)


def close_communicator(job: str, dask_worker: Worker) -> None:
    if communicator := _communicators.pop((dask_worker.address, job), None):
        communicator.close()


def communicator_of(job: str, dask_worker: Worker) -> DaskCommunicator:
    if (communicator := _communicators.get((dask_worker.address, job))) is None:
        raise Interrupted("The job has ended.")
    return communicator


async def fetch_reports(job: str, command: bytes | None, dask_worker: Worker) -> list[Any]:
    return await communicator_of(job, dask_worker).fetch_reports(command)
