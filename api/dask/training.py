"""`fit` on a cluster. The loop and its callbacks run on the client, as they do on one machine."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, cast

from distributed import Client

from graftboost.core.base.errors import DataTypeError, blaming
from graftboost.core.contracts.callback import Callback, Scores
from graftboost.core.learner import Learner
from graftboost.core.learner.callbacks import Checkpoint, EarlyStopping, PrintScores, ProgressBar
from graftboost.core.learner.refusals import refuse_on_cluster
from graftboost.core.learner.training import Plan, named_sets
from graftboost.dask.clients import chosen_client, now_or_awaitable
from graftboost.dask.remote import RemoteRounds
from graftboost.dask.tables import Source, Table, persisted
from graftboost.dask.worker import RoundRunner

# These do not change the Learner between rounds, so the workers need not wait for them.
_READ_ONLY_CALLBACKS = (Checkpoint, EarlyStopping, PrintScores, ProgressBar)


def fit(
    client: Client,
    learner: Learner,
    X: Any,
    y: Any = None,
    num_rounds: int = 100,
    *,
    evals: Mapping[str, Any] | None = None,
    early_stopping_rounds: int | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool | None = None,
    **more: Any,
) -> Learner:
    """Do as `learner.fit` does, on Dask arrays or frames, and return the Learner.

    Training resumes as on one machine, early stopping included. Unless `nthread` is set, it uses
    all of each worker's threads.

    Args:
        client: The cluster's client. With an asynchronous one, await the result.
        learner: The Learner to add rounds to.
        X: A Dask frame, or a Dask array of NumPy or SciPy sparse blocks. Categories are those of
            `X.compute()`, and all partitions together decide what needs float64.
        y: The labels, as a collection.
        num_rounds: The most rounds to add.
        evals: Evaluation sets by name. Each is `(X, y)`, or a dict of a Dataset's arguments, such
            as `{"data": X, "label": y, "weight": w}`.
        early_stopping_rounds: As for `Learner.fit`.
        callbacks: They run on the client. With any but the built-in `EarlyStopping`, `PrintScores`
            and `Checkpoint`, the workers wait for them after each round.
        progress: As for `Learner.fit`.
        **more: A Dataset's other arguments. Those with a value for each row are collections, which
            may be partitioned otherwise than `X`. A query's rows must be consecutive, and may span
            partitions. Weights are for rows, with `qid` too.
    """
    client = chosen_client(client)
    if not isinstance(learner, Learner):
        raise DataTypeError(f"Expected a Learner; got {type(learner).__name__}.")
    refuse_on_cluster(learner.components)
    train, sources = Source.of({"data": X, "label": y, **more}, {}), {}
    for name, given in named_sets(evals or {}).items():
        with blaming(f"evaluation set {name!r}"):
            sources[name] = Source.of(given, more)
    plan = Plan.of(learner, num_rounds, tuple(sources), early_stopping_rounds, callbacks, progress)
    return cast(
        Learner, now_or_awaitable(client, lambda: _run(client, learner, plan, train, sources))
    )


def _run(
    client: Client, learner: Learner, plan: Plan, train: Source, evals: Mapping[str, Source]
) -> Learner:
    others = {name: source for name, source in evals.items() if not source.has_rows_of(train)}
    train, *kept = persisted(client, [train, *others.values()])
    tables = dict.fromkeys(evals, table := Table.load(client, train))
    for name, source in zip(others, kept, strict=True):
        with blaming(f"evaluation set {name!r}"):
            tables[name] = Table.load(client, source)
    rounds_ahead = plan.num_rounds * all(
        type(callback) in _READ_ONLY_CALLBACKS for callback in plan.callbacks
    )
    with contextlib.closing(
        RemoteRounds(client, learner, table, tables, rounds_ahead, RoundRunner())
    ) as rounds:

        def one_round() -> Scores:
            scores = rounds.one_round()
            learner.forget_best_round()
            return scores

        plan.run(learner, rounds.begin(), one_round, scores_of=rounds.scores_of)
    return learner
