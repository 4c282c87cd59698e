"""On a worker: the task that trains on its rows, as the client orders."""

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
from graftboost.core.model.snapshot import Snapshot
from graftboost.dask.changes import Change, change_between
from graftboost.dask.communicator import CLIENT, Post, post_of
from graftboost.dask.errors import Interrupted
from graftboost.dask.pieces import Piece, assemble
from graftboost.dask.recipe import Recipe, unpickled

# The key of the training set among the tables; evaluation sets go by their names.
TRAIN = None


class Layout(NamedTuple):
    """A table's columns, each worker's rows of it, and the queries that this worker's are in."""

    schema: Schema
    spans: Sequence[Sequence[Span]]
    query_starts: Array | None


class Routine:
    """What a worker does with its rows. `evals` holds the sets of which it has some."""

    def start(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> None:
        learner.prepare_training(train, evals)

    def one_round(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> Scores:
        return self.scores(learner.update(train), evals)

    def scores(self, learner: Learner, evals: Mapping[str, Dataset]) -> Scores:
        return learner.evaluate(evals)


class Order(NamedTuple):
    """Train so many rounds, after taking over the recipe and the snapshot, if any.

    No rounds means: get ready, and report the scores of `scored`, if any.
    """

    rounds: int
    routine: Routine
    recipe: Recipe | None = None
    snapshot: Snapshot | None = None
    scored: Snapshot | None = None


class Report(NamedTuple):
    """A round's outcome, or the model to begin with. The traffic is all workers' so far."""

    model: Change | Snapshot
    scores: Scores
    warnings: list[Warning]
    messages_sent: int
    bytes_sent: int


def serve(
    job: str,
    key: str,
    layouts: Mapping[str | None, Layout],
    pieces: Sequence[Sequence[Piece]],
    evals: Mapping[str, str | None],
) -> None:
    """Follow orders until the job ends. `evals` gives each evaluation set's key in `layouts`."""
    worker = get_worker()
    secede()  # Else two jobs could each hold a thread that the other waits for.
    post = post_of(job, worker)

    def is_wanted() -> bool:
        task = worker.state.tasks.get(key)
        is_up = worker.status in (Status.running, Status.paused)
        return is_up and task is not None and task.state in ("executing", "long-running")

    post.is_wanted = is_wanted
    try:
        with keeping_warnings() as warnings:
            data = {
                name: _dataset(name, layout, own, post)
                for (name, layout), own in zip(layouts.items(), pieces, strict=True)
                if own
            }
            own_evals = {name: data[table] for name, table in evals.items() if table in data}
            _Trainer(post, data[TRAIN], own_evals, worker.state.nthreads, warnings).follow_orders()
    except Interrupted:
        if post.is_open and is_wanted():
            raise
    except Exception as error:
        error.add_note(f"This happened on the worker {worker.address}.")
        raise
    finally:
        if not is_wanted():
            post.abandon()


def _dataset(name: str | None, layout: Layout, pieces: Sequence[Piece], post: Post) -> Dataset:
    ranks = [rank for rank, spans in enumerate(layout.spans) if spans]
    shard = Shard([layout.spans[rank] for rank in ranks], post.among(ranks))
    with blaming("training set" if name is TRAIN else f"evaluation set {name!r}"):
        return assemble(pieces, layout.schema, shard, layout.query_starts)


class _Trainer:
    def __init__(
        self,
        post: Post,
        train: Dataset,
        evals: Mapping[str, Dataset],
        threads: int,
        warnings: list[Warning],
    ) -> None:
        self._post, self._train, self._evals = post, train, evals
        self._threads, self._warnings = threads, warnings

    def follow_orders(self) -> None:
        learner: Learner | None = None
        while True:
            content = self._post.from_first(lambda: self._post.receive(CLIENT))
            order: Order = unpickled("code of a custom function or model", content)
            if order.recipe is not None:
                components = order.recipe.build(self._threads)
                self._warnings.clear()  # The client has warned of its parameters already.
                if learner is None:
                    learner = Learner(components)
                else:  # A callback has changed parameters.
                    learner = Learner(components, learner.snapshot()).share_margin_cache(learner)
            assert learner is not None
            if order.snapshot is not None:
                learner.restore(order.snapshot)
            if order.rounds == 0:
                order.routine.start(learner, self._train, self._evals)
                scores: Scores = {}
                if order.scored is not None:
                    other = Learner(learner.components, order.scored)
                    scores = order.routine.scores(other, self._evals)
                self._report(learner.snapshot(), scores)
            for _ in range(order.rounds):
                self._post.check()
                before = learner.snapshot()
                scores = order.routine.one_round(learner, self._train, self._evals)
                self._report(change_between(before, learner.snapshot()), scores)

    def _report(self, model: Change | Snapshot, scores: Scores) -> None:
        """Only the workers with rows of an evaluation set know its scores."""
        post = self._post
        if post.rank > 0:
            post.send(0, (scores, list(self._warnings), post.messages_sent, post.bytes_sent))
        else:
            messages, sent = post.messages_sent, post.bytes_sent
            for peer in range(1, post.size):
                their_scores, their_warnings, their_messages, their_bytes = post.receive(peer)
                scores, messages, sent = (
                    scores | their_scores,
                    messages + their_messages,
                    sent + their_bytes,
                )
                self._warnings += their_warnings
            post.report(cloudpickle.dumps(Report(model, scores, self._warnings, messages, sent)))
        self._warnings.clear()
