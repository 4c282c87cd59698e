"""On a worker: the task that trains on its shard of the rows, following the client's commands."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cloudpickle
from distributed import get_worker, secede
from distributed.core import Status

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import blaming, keeping_warnings
from graftboost.core.cluster.shard import Shard, Span
from graftboost.core.contracts.callback import Scores
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.refusals import named_components
from graftboost.core.model.snapshot import Snapshot
from graftboost.dask.communicator import CLIENT, DaskCommunicator, communicator_of
from graftboost.dask.deltas import ModelDelta, delta_between, digest_of
from graftboost.dask.errors import Interrupted
from graftboost.dask.pieces import Piece, assemble
from graftboost.dask.serialization import SerializedComponents, unpickled
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import is_built_in

# The key of the training set among the tables; evaluation sets go by their names.
TRAIN = None


class TableLayout(NamedTuple):
    """A table's schema, each worker's row ranges, and the first rows of this worker's queries."""

    schema: Schema
    spans: Sequence[Sequence[Span]]
    query_starts: Array | None


class RoundRunner:
    """How a worker trains and scores a round. The XGBoost layer overrides it for custom functions.

    `evals` holds only the evaluation sets of which this worker has rows.
    """

    def start(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> None:
        learner.prepare_training(train, evals)

    def one_round(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> Scores:
        return self.scores(learner.update(train), evals)

    def scores(self, learner: Learner, evals: Mapping[str, Dataset]) -> Scores:
        return learner.evaluate(evals)


class Command(NamedTuple):
    """From the client: switch to `components` and `snapshot`, if given, and train `rounds` rounds.

    With 0 rounds, prepare for training and report the starting model, and the scores of the
    snapshot `scored` if that is given.
    """

    rounds: int
    runner: RoundRunner
    components: SerializedComponents | None = None
    snapshot: Snapshot | None = None
    scored: Snapshot | None = None


class Report(NamedTuple):
    """To the client: a round's result, or the starting model. Traffic is all workers' total."""

    model: ModelDelta | Snapshot
    scores: Scores
    warnings: list[Warning]
    messages_sent: int
    bytes_sent: int


def train_on_worker(
    job: str,
    key: str,
    layouts: Mapping[str | None, TableLayout],
    pieces: Sequence[Sequence[Piece]],
    evals: Mapping[str, str | None],
) -> None:
    """Run commands until the job ends. `evals` gives each evaluation set's key in `layouts`."""
    worker = get_worker()
    secede()  # Leave the thread pool, or two jobs could each hold a thread that the other needs.
    communicator = communicator_of(job, worker)

    def is_task_alive() -> bool:
        task = worker.state.tasks.get(key)
        is_up = worker.status in (Status.running, Status.paused)
        return is_up and task is not None and task.state in ("executing", "long-running")

    communicator.is_task_alive = is_task_alive
    try:
        with keeping_warnings() as warnings:
            data = {
                name: _dataset(name, layout, own, communicator)
                for (name, layout), own in zip(layouts.items(), pieces, strict=True)
                if own
            }
            own_evals = {name: data[table] for name, table in evals.items() if table in data}
            threads = worker.state.nthreads
            _Trainer(communicator, data[TRAIN], own_evals, threads, warnings).run_commands()
    except Interrupted:
        if communicator.is_open and is_task_alive():
            raise
    except Exception as error:
        error.add_note(f"This happened on the worker {worker.address}.")
        raise
    finally:
        if not is_task_alive():
            communicator.abandon()


def _dataset(
    name: str | None, layout: TableLayout, pieces: Sequence[Piece], communicator: DaskCommunicator
) -> Dataset:
    ranks = [rank for rank, spans in enumerate(layout.spans) if spans]
    shard = Shard([layout.spans[rank] for rank in ranks], communicator.among(ranks))
    with blaming("training set" if name is TRAIN else f"evaluation set {name!r}"):
        return assemble(pieces, layout.schema, shard, layout.query_starts)


class _Trainer:
    def __init__(
        self,
        communicator: DaskCommunicator,
        train: Dataset,
        evals: Mapping[str, Dataset],
        threads: int,
        warnings: list[Warning],
    ) -> None:
        self._communicator, self._train, self._evals = communicator, train, evals
        self._threads, self._warnings = threads, warnings

    def run_commands(self) -> None:
        learner: Learner | None = None
        while True:
            content = self._communicator.from_first(lambda: self._communicator.receive(CLIENT))
            command: Command = unpickled("code of a custom function or model", content)
            if command.components is not None:
                components = command.components.build(self._threads)
                self._warnings.clear()  # The client has warned of its parameters already.
                if learner is None:
                    learner = Learner(components)
                else:  # A callback has changed parameters.
                    learner = Learner(components, learner.snapshot()).share_margin_cache(learner)
            assert learner is not None
            if command.snapshot is not None:
                learner.restore(command.snapshot)
            if command.rounds == 0:
                command.runner.start(learner, self._train, self._evals)
                scores: Scores = {}
                if command.scored is not None:
                    other = Learner(learner.components, command.scored)
                    scores = command.runner.scores(other, self._evals)
                self._report(learner.snapshot(), scores)
            for _ in range(command.rounds):
                self._communicator.check()
                before = learner.snapshot()
                scores = command.runner.one_round(learner, self._train, self._evals)
                delta = delta_between(before, learner.snapshot())
                self._require_agreement(learner, delta)
                self._report(delta, scores)

    def _require_agreement(self, learner: Learner, delta: ModelDelta) -> None:
        """Raise if plugins have given this worker another model than the first, which reports."""
        parts = named_components(learner.components)
        plugins = [
            f"{kind} {name!r}"
            for kind, name, it in parts
            if kind != "metric" and not is_built_in(it)
        ]
        if plugins and (own := digest_of(delta)) != self._communicator.from_first(lambda: own):
            raise PluginError(
                f"The workers' models differ, so the {' or the '.join(plugins)} cannot run on a "
                "cluster. A shardwise method may combine rows only through targets.mean."
            )

    def _report(self, model: ModelDelta | Snapshot, scores: Scores) -> None:
        """Report through rank 0, which merges scores: only a set's own workers know its scores."""
        communicator, warnings = self._communicator, self._warnings
        messages, sent = communicator.messages_sent, communicator.bytes_sent
        if communicator.rank > 0:
            communicator.send(0, (scores, list(warnings), messages, sent))
        else:
            for peer in range(1, communicator.size):
                peer_scores, peer_warnings, peer_messages, peer_sent = communicator.receive(peer)
                scores = scores | peer_scores
                messages, sent = messages + peer_messages, sent + peer_sent
                warnings += peer_warnings
            communicator.report(cloudpickle.dumps(Report(model, scores, warnings, messages, sent)))
        warnings.clear()
