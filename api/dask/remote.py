"""On the client: having the cluster train a Learner's rounds, and recovering from lost workers."""

import logging
import time
from collections.abc import Mapping

import dask
from dask.utils import parse_timedelta
from distributed import Client

from graftboost.core.base.errors import warn
from graftboost.core.contracts.callback import Scores
from graftboost.core.learner import Learner
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import Snapshot
from graftboost.dask import pieces
from graftboost.dask.deltas import with_delta
from graftboost.dask.errors import ClusterError, Interrupted
from graftboost.dask.job import Job
from graftboost.dask.serialization import SerializedComponents
from graftboost.dask.tables import Table
from graftboost.dask.worker import TRAIN, Command, Report, RoundRunner

_MOST_RETRIES = 3
_SECONDS_BETWEEN_CHECKS = 0.1


class RemoteRounds:
    """Keeps the client's Learner at the last complete round, so that training can always resume.

    Workers may train up to `rounds_ahead` rounds without waiting for the client.
    """

    def __init__(
        self,
        client: Client,
        learner: Learner,
        train: Table,
        evals: Mapping[str, Table],
        rounds_ahead: int,
        runner: RoundRunner,
    ) -> None:
        self.learner, self._client, self._rounds_ahead, self._runner = (
            learner,
            client,
            rounds_ahead,
            runner,
        )
        self._evals = {name: TRAIN if table is train else name for name, table in evals.items()}
        self._tables: dict[str | None, Table] = {TRAIN: train}
        self._tables.update({name: table for name, table in evals.items() if table is not train})
        self._job: Job | None = None
        # What the workers have, so that only changes need sending
        self._sent: tuple[Components | None, Snapshot | None] = (None, None)
        self._rounds_pending = 0

    def begin(self) -> int:
        """Start a model if there is none, and return the index of the next round."""
        snapshot = self._request(rounds=0).model
        assert isinstance(snapshot, Snapshot)
        self._restore(snapshot)
        return self.learner.components.booster.next_round(snapshot.model)

    def scores_of(self, snapshot: Snapshot) -> Scores:
        """Score another model on the evaluation sets. This must come before the first round."""
        scores = self._request(rounds=0, scored=snapshot).scores
        return {name: scores[name] for name in self._evals}

    def one_round(self) -> Scores:
        """Add a round to the Learner, and return its scores."""
        report = self._request(rounds=max(1, self._rounds_ahead))
        assert not isinstance(report.model, Snapshot)
        self._rounds_pending, self._rounds_ahead = self._rounds_pending - 1, self._rounds_ahead - 1
        self._restore(with_delta(self.learner.snapshot(), report.model))
        traffic = (report.messages_sent, report.bytes_sent)
        self.learner.context.log(logging.DEBUG, "Workers have sent %d messages, %d bytes", *traffic)
        return {name: report.scores[name] for name in self._evals}

    def close(self) -> None:
        job, self._job, self._sent, self._rounds_pending = self._job, None, (None, None), 0
        if job is not None:
            job.close()

    def _restore(self, snapshot: Snapshot) -> None:
        self.learner.restore(snapshot)
        self._sent = (self._sent[0], snapshot)

    def _request(self, rounds: int, scored: Snapshot | None = None) -> Report:
        try:
            return self._request_with_retries(rounds, scored)
        except ClusterError as error:
            error.learner = self.learner
            raise

    def _request_with_retries(self, rounds: int, scored: Snapshot | None) -> Report:
        interruption = None
        for _ in range(_MOST_RETRIES + 1):
            try:
                if interruption is not None:
                    self._wait_for_data(interruption)
                if self._job is None:
                    self._job = Job(self._client, self._tables)
                    self._job.start(self._evals)
                command = None if self._rounds_pending else self._command(rounds, scored)
                report = self._job.next_report(command)
            except Interrupted as error:
                self.close()
                interruption = error
                done = self.learner.num_rounds
                self.learner.context.log(
                    logging.WARNING, "%s Resuming after %d rounds.", error, done
                )
            else:
                for message, kind in {str(it): type(it) for it in report.warnings}.items():
                    warn(message, kind)
                return report
        raise ClusterError(
            f"Training was interrupted again and again. {interruption}"
        ) from interruption

    def _command(self, rounds: int, scored: Snapshot | None) -> Command:
        """Include the components and the model if a callback changed them or the job is new."""
        components = self.learner.components
        snapshot = self.learner.snapshot() if self.learner.is_fitted else None
        command = Command(
            rounds,
            self._runner,
            None if components is self._sent[0] else SerializedComponents.of(components),
            None if snapshot is self._sent[1] else snapshot,
            scored,
        )
        self._sent, self._rounds_pending = (components, snapshot), rounds
        return command

    def _wait_for_data(self, interruption: Interrupted) -> None:
        """Wait while Dask recomputes lost pieces, and check that their rows are unchanged."""
        futures = [future for table in self._tables.values() for future in table.futures]
        patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        summaries, last_busy = (
            self._client.map(pieces.summarise, futures, pure=False),
            time.monotonic(),
        )
        while not all(summary.status == "finished" for summary in summaries):
            if any(self._client.processing().values()):
                last_busy = time.monotonic()
            has_failed = any(it.status in ("error", "cancelled") for it in (*futures, *summaries))
            if has_failed or time.monotonic() - last_busy > patience:
                raise ClusterError(
                    f"{interruption} Its data cannot be computed again."
                ) from interruption
            time.sleep(_SECONDS_BETWEEN_CHECKS)
        expected = [digest for table in self._tables.values() for digest in table.digests]
        if [summary.digest for summary in self._client.gather(summaries)] != expected:
            raise ClusterError(
                f"{interruption} Its data was computed again, but came out different."
            )
