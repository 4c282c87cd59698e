"""On the client: one set of workers that train together, for as long as none is lost."""

import asyncio
import collections
import concurrent.futures
import pickle
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, Future, KilledWorker

from graftboost.core.cluster.shard import Span
from graftboost.dask import communicator, worker
from graftboost.dask.errors import Interrupted
from graftboost.dask.tables import Table
from graftboost.dask.worker import TRAIN, Command, Report, TableLayout

_SECONDS_BETWEEN_CHECKS = 0.25
_SECONDS_TO_CLOSE = 1.5


class Job:
    """A long-running task on each worker that holds training rows. Rank 0 talks to the client."""

    def __init__(self, client: Client, tables: Mapping[str | None, Table]) -> None:
        self._client, self._tables, self._name = client, tables, uuid.uuid4().hex
        self._tasks: list[Future] = []
        self._reports: collections.deque[bytes] = collections.deque()
        self._owners = _owners(client, tables)
        self._addresses = list(dict.fromkeys(self._owners[TRAIN]))

    def start(self, evals: Mapping[str, str | None]) -> None:
        self._run(self._addresses, communicator.open_communicator, self._name, self._addresses)
        spans = {name: self._spans_by_worker(name) for name in self._tables}
        for rank, address in enumerate(self._addresses):
            layouts, pieces = {}, []
            for name, table in self._tables.items():
                layouts[name] = TableLayout(
                    table.schema, spans[name], _query_starts_within(table, spans[name][rank])
                )
                owned = zip(table.futures, self._owners[name], strict=True)
                pieces.append([future for future, owner in owned if owner == address])
            key = f"graftboost-train-{self._name}-{rank}"
            arguments = (self._name, key, layouts, pieces, evals)
            self._tasks.append(
                self._client.submit(worker.train_on_worker, *arguments, key=key, workers=[address])
            )

    def next_report(self, command: Command | None) -> Report:
        """Send a command, if any, and wait for the next report."""
        if command is not None or not self._reports:
            # Pickled twice, so that rank 0 can forward it without unpickling the user's code.
            content = None if command is None else pickle.dumps(cloudpickle.dumps(command))
            first = self._addresses[0]
            self._reports += self._run([first], communicator.fetch_reports, self._name, content)[
                first
            ]
        report: Report = pickle.loads(self._reports.popleft())
        return report

    def close(self) -> None:
        """End the tasks. One that misses the call ends when it sees that it is cancelled."""
        alive = list(self._client.nthreads().keys() & self._addresses)
        self._call_async(alive, communicator.close_communicator, self._name)
        # Let the tasks finish before releasing them. While a cancelled task runs, its worker
        # remembers how its inputs were computed, and Dask hangs if the user then computes those
        # by another graph.
        running = [
            task for task, at in zip(self._tasks, self._addresses, strict=False) if at in alive
        ]
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        while not all(task.done() for task in running) and time.monotonic() < deadline:
            time.sleep(0.002)
        for task in self._tasks:
            task.release()

    def _spans_by_worker(self, name: str | None) -> list[list[Span]]:
        """Return each worker's row ranges of a table, with adjacent ones joined."""
        spans: dict[str, list[Span]] = {address: [] for address in self._addresses}
        for (start, stop), owner in zip(self._tables[name].spans, self._owners[name], strict=True):
            own = spans[owner]
            own.append((own.pop()[0] if own and own[-1][1] == start else start, stop))
        return list(spans.values())

    def _call_async(
        self, addresses: list[str], function: Callable[..., Any], *arguments: Any
    ) -> "concurrent.futures.Future[dict[str, Any]]":
        async def run() -> dict[str, Any]:
            return dict(await self._client.run(function, *arguments, workers=addresses))

        return asyncio.run_coroutine_threadsafe(run(), self._client.loop.asyncio_loop)

    def _run(
        self, addresses: list[str], function: Callable[..., Any], *arguments: Any
    ) -> dict[str, Any]:
        """Call a function on workers, and raise if any of the job's tasks fails meanwhile."""
        call = self._call_async(addresses, function, *arguments)
        try:
            while not concurrent.futures.wait([call], _SECONDS_BETWEEN_CHECKS).done:
                self._check()
            return call.result()
        except OSError as error:
            if not call.done():
                raise  # The error is a training task's own, not the connection's.
            raise Interrupted(f"A worker cannot be reached: {error!r}") from error
        finally:
            call.cancel()

    def _check(self) -> None:
        errors = [(task, task.exception()) for task in self._tasks if task.status == "error"]
        for task, error in errors:
            if not isinstance(error, Interrupted | KilledWorker):
                task.result()
        alive = self._client.nthreads()
        for address in self._addresses:
            if address not in alive:
                raise Interrupted(f"The worker {address} has gone.")
        if errors or any(task.done() for task in self._tasks):
            raise Interrupted(str(errors[0][1]) if errors else "A worker's task was cancelled.")


def _owners(client: Client, tables: Mapping[str | None, Table]) -> dict[str | None, list[str]]:
    """Return the worker that is to take each piece: if possible, the one that it came from."""
    alive = client.nthreads().keys()
    holders = client.who_has([future for table in tables.values() for future in table.futures])
    owners: dict[str | None, list[str]] = {}
    for name, table in tables.items():  # The training set is first.
        own = owners[name] = []
        for place, future in enumerate(table.futures):
            if not holders.get(future.key):
                raise Interrupted("A partition was lost.")
            candidates = sorted(alive & table.holders_at_load[place] or holders[future.key])
            if name is not TRAIN:
                members = owners[TRAIN]
                candidates = [it for it in candidates if it in members] or [
                    members[place % len(members)]
                ]
            own.append(own[-1] if table.continues_query[place] else candidates[0])
    return owners


def _query_starts_within(table: Table, spans: list[Span]) -> Any:
    """Return the starts of the queries within those spans."""
    if table.query_starts is None:
        return None
    return table.query_starts[
        np.searchsorted(np.ravel(spans), table.query_starts, "right") % 2 == 1
    ]
