"""`fit` on a cluster. The loop and its callbacks run on the client, as they do on one machine."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from distributed import Client

from graftboost.core.callbacks import Checkpoint, EarlyStopping, PrintScores
from graftboost.core.contracts.callback import Callback
from graftboost.core.errors import DataTypeError, blaming
from graftboost.core.learner import Learner
from graftboost.core.progress import ProgressBar
from graftboost.core.training import Plan, named_sets
from graftboost.dask.errors import ClusterError
from graftboost.dask.remote import RemoteRounds
from graftboost.dask.tables import Source

# These change nothing between rounds, so the workers need not wait for them.
_ONLOOKERS = (Checkpoint, EarlyStopping, PrintScores, ProgressBar)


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

    `more` takes a Dataset's other arguments, such as `weight` and `qid`. An evaluation set is
    `(X, y)` or a dict of those arguments. With an asynchronous client, await the result.
    """
    if not isinstance(client, Client) or not isinstance(learner, Learner):
        raise DataTypeError("The first two arguments must be a distributed.Client and a Learner.")
    train, sources = Source.of({"data": X, "label": y, **more}, {}), {}
    for name, given in named_sets(evals or {}).items():
        with blaming(f"evaluation set {name!r}"):
            sources[name] = Source.of(given, more)
    plan = Plan.of(learner, num_rounds, tuple(sources), early_stopping_rounds, callbacks, progress)
    if client.asynchronous:
        return asyncio.to_thread(run, client, learner, plan, train, sources)  # type: ignore[return-value]
    return run(client, learner, plan, train, sources)


def run(
    client: Client, learner: Learner, plan: Plan, train: Source, evals: Mapping[str, Source]
) -> Learner:
    may_run_ahead = all(type(callback) in _ONLOOKERS for callback in plan.callbacks)
    try:
        rounds = RemoteRounds(client, learner, train, evals, plan.num_rounds * may_run_ahead)
        with contextlib.closing(rounds):
            plan.run(learner, rounds.begin(), rounds.one_round)
    except ClusterError as error:
        error.learner = learner
        raise
    return learner
