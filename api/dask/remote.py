"""On the client: a Learner's rounds, trained on the cluster, whatever workers are lost."""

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
from graftboost.dask.changes import changed
from graftboost.dask.errors import ClusterError, Interrupted
from graftboost.dask.job import Job
from graftboost.dask.recipe import Recipe
from graftboost.dask.service import TRAIN, Order, Report, Routine
from graftboost.dask.tables import Table

_MOST_LOSSES_IN_A_ROW = 3
_SECONDS_BETWEEN_CHECKS = 0.1


class RemoteRounds:
    """Keeps a Learner at the last whole round. Workers may run up to `ahead` rounds beyond it."""

    def __init__(
        self,
        client: Client,
        learner: Learner,
        train: Table,
        evals: Mapping[str, Table],
        ahead: int,
        routine: Routine,
    ) -> None:
        self.learner, self._client, self._ahead, self._routine = learner, client, ahead, routine
        self._evals = {name: TRAIN if table is train else name for name, table in evals.items()}
        self._tables: dict[str | None, Table] = {TRAIN: train}
        self._tables.update({name: table for name, table in evals.items() if table is not train})
        self._job: Job | None = None
        self._told: tuple[Components | None, Snapshot | None] = (None, None)
        self._ordered = 0

    def begin(self) -> int:
        """Make sure of a model, and return the index of the next round."""
        snapshot = self._ask(rounds=0).model
        assert isinstance(snapshot, Snapshot)
        self._adopt(snapshot)
        return self.learner.components.booster.next_round(snapshot.model)

    def scores_of(self, snapshot: Snapshot) -> Scores:
        """Score another model on the evaluation sets. This must come before the first round."""
        scores = self._ask(rounds=0, scored=snapshot).scores
        return {name: scores[name] for name in self._evals}

    def one_round(self) -> Scores:
        """Add a round to the Learner, and return its scores."""
        report = self._ask(rounds=max(1, self._ahead))
        assert not isinstance(report.model, Snapshot)
        self._ordered, self._ahead = self._ordered - 1, self._ahead - 1
        self._adopt(changed(self.learner.snapshot(), report.model))
        traffic = (report.messages_sent, report.bytes_sent)
        self.learner.context.log(logging.DEBUG, "Workers have sent %d messages, %d bytes", *traffic)
        return {name: report.scores[name] for name in self._evals}

    def close(self) -> None:
        job, self._job, self._told, self._ordered = self._job, None, (None, None), 0
        if job is not None:
            job.close()

    def _adopt(self, snapshot: Snapshot) -> None:
        self.learner.restore(snapshot)
        self._told = (self._told[0], snapshot)

    def _ask(self, rounds: int, scored: Snapshot | None = None) -> Report:
        try:
            return self._ask_until_answered(rounds, scored)
        except ClusterError as error:
            error.learner = self.learner
            raise

    def _ask_until_answered(self, rounds: int, scored: Snapshot | None) -> Report:
        loss = None
        for _ in range(_MOST_LOSSES_IN_A_ROW + 1):
            try:
                if loss is not None:
                    self._wait_for_data(loss)
                if self._job is None:
                    self._job = Job(self._client, self._tables)
                    self._job.start(self._evals)
                order = None if self._ordered else self._order(rounds, scored)
                report = self._job.next_report(order)
            except Interrupted as error:
                self.close()
                loss = error
                done = self.learner.num_rounds
                self.learner.context.log(
                    logging.WARNING, "%s Resuming after %d rounds.", error, done
                )
            else:
                for message, kind in {str(it): type(it) for it in report.warnings}.items():
                    warn(message, kind)
                return report
        raise ClusterError(f"Training was interrupted again and again. {loss}") from loss

    def _order(self, rounds: int, scored: Snapshot | None) -> Order:
        """Pass on what a callback has changed, or all of it to a new job."""
        components = self.learner.components
        snapshot = self.learner.snapshot() if self.learner.is_fitted else None
        order = Order(
            rounds,
            self._routine,
            None if components is self._told[0] else Recipe.of(components),
            None if snapshot is self._told[1] else snapshot,
            scored,
        )
        self._told, self._ordered = (components, snapshot), rounds
        return order

    def _wait_for_data(self, loss: Interrupted) -> None:
        """Wait while Dask recomputes lost pieces, and make sure that they are what they were."""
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
                raise ClusterError(f"{loss} Its data cannot be computed again.") from loss
            time.sleep(_SECONDS_BETWEEN_CHECKS)
        expected = [digest for table in self._tables.values() for digest in table.digests]
        if [summary.digest for summary in self._client.gather(summaries)] != expected:
            raise ClusterError(f"{loss} Its data was computed again, but came out different.")
