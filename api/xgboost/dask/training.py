"""`train` on a cluster. Callbacks run on the client, on the Booster that is returned."""

import contextlib
import copy
import functools
from collections.abc import Sequence
from typing import Any

from distributed import Client

from graftboost.core.base.errors import DataTypeError, ParameterError, warn
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.contracts.callback import Scores
from graftboost.core.learner import Learner
from graftboost.core.learner.zeros import CellKinds, cell_kinds, has_trees
from graftboost.core.model.snapshot import Snapshot
from graftboost.dask.clients import chosen_client, now_or_awaitable
from graftboost.dask.pieces import Piece
from graftboost.dask.remote import RemoteRounds
from graftboost.dask.tables import Table
from graftboost.xgboost import callback, matching, training, zeros
from graftboost.xgboost.booster import Booster, CustomMetric
from graftboost.xgboost.callback import CallbackContainer, TrainingCallback
from graftboost.xgboost.dask.matrix import DaskDMatrix, DaskQuantileDMatrix
from graftboost.xgboost.dask.runner import CustomRunner
from graftboost.xgboost.objective import CustomObjective, TreeObjective
from graftboost.xgboost.plugin_callbacks import watching

# These change nothing between rounds, so the workers need not wait for them.
_PASSIVE_CALLBACKS = (
    callback.EarlyStopping,
    callback.EvaluationMonitor,
    callback.TrainingCheckPoint,
)


def train(
    client: Client | None,
    params: Any,
    dtrain: DaskDMatrix,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    obj: CustomObjective | None = None,
    early_stopping_rounds: int | None = None,
    xgb_model: Any = None,
    verbose_eval: bool | int | None = True,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: CustomMetric | None = None,
    coll_cfg: Any = None,
) -> Any:
    """Return `{"booster": ..., "history": ...}`, as `xgboost.train` would give on one machine."""
    if coll_cfg is not None:
        warn("`coll_cfg` has no effect: workers talk over Dask's own connections.")
    if isinstance(obj, TreeObjective) and type(obj).split_grad is not TreeObjective.split_grad:
        raise ParameterError("`split_grad` is not offered on a cluster.")
    sets = {name: matrix for matrix, name in evals or ()}
    if len(sets) < len(evals or ()):
        raise ParameterError("The names of evaluation sets must differ.")
    for matrix in (dtrain, *sets.values()):
        if not isinstance(matrix, DaskDMatrix):
            raise DataTypeError(f"Expected a DaskDMatrix; got {type(matrix).__name__}.")
    booster, client = Booster(params, model_file=xgb_model), chosen_client(client)
    if isinstance(dtrain, DaskQuantileDMatrix):
        dtrain.check_bins(booster.learner.params.get("max_bin", BinParameters().max_bin))
    all_callbacks = training.with_built_in(
        callbacks, verbose_eval, False, early_stopping_rounds, None
    )
    runner = CustomRunner(obj, custom_metric, booster.num_boosted_rounds())
    arguments = (
        client,
        booster,
        dtrain,
        sets,
        training.epochs(num_boost_round),
        all_callbacks,
        runner,
    )
    return now_or_awaitable(client, functools.partial(_run, *arguments))


def _run(
    client: Client,
    booster: Booster,
    dtrain: DaskDMatrix,
    evals: dict[str, DaskDMatrix],
    epochs: range,
    callbacks: list[TrainingCallback],
    runner: CustomRunner,
) -> dict[str, Any]:
    tables = {name: matrix.table() for name, matrix in evals.items()}

    def scores_of(snapshot: Snapshot) -> Scores:
        # The run's own workers may not have started, or may be rounds ahead.
        twin = copy.copy(booster.learner).restore(snapshot)
        with contextlib.closing(
            RemoteRounds(client, twin, dtrain.table(), tables, 0, runner)
        ) as it:
            return it.scores_of(snapshot)

    sets = [(matrix, name) for name, matrix in evals.items()]
    with watching(booster, len(epochs), sets, scores_of) as hooked:
        container = CallbackContainer([*hooked, *callbacks])
        booster = container.before_training(booster)
        ahead = len(epochs) * all(type(each) in _PASSIVE_CALLBACKS for each in container.callbacks)
        is_new, schema = not booster.learner.is_fitted, dtrain.table().schema
        if not is_new:
            matching.check_names(booster.learner.feature_names, schema.names)
        rounds = RemoteRounds(client, booster.learner, dtrain.table(), tables, ahead, runner)
        with contextlib.closing(rounds):
            rounds.begin()
            _note_training(client, booster.learner, dtrain.table())
            if not is_new and epochs and container.resume(booster, rounds.scores_of):
                epochs = range(0)
            _loop(booster, rounds, epochs, container)
        return {"booster": container.after_training(booster), "history": container.history}


def _loop(
    booster: Booster, rounds: RemoteRounds, epochs: range, container: CallbackContainer
) -> None:
    for epoch in epochs:
        if container.before_iteration(booster, epoch, None, None):
            break
        rounds.learner = booster.learner  # This applies what callbacks have set.
        for name, scores in rounds.one_round().items():
            for metric, score in scores.items():
                container.history.setdefault(name, {}).setdefault(metric, []).append(score)
        if container.after_iteration(booster, epoch, None, None):
            break


def _note_training(client: Client, learner: Learner, table: Table) -> None:
    """Have the model remember the zeros and missing values of all partitions."""
    parts = client.gather(client.map(_cell_kinds_of, table.futures, pure=False))
    kinds = CellKinds(
        is_sparse=parts[0].is_sparse,
        has_absent_cells=any(part.has_absent_cells for part in parts),
        has_missing=any(part.has_missing for part in parts),
        zero_columns=frozenset().union(*(part.zero_columns for part in parts)),
    )
    zeros.note_training(learner, kinds, is_first=not has_trees(learner.snapshot()))


def _cell_kinds_of(piece: Piece) -> CellKinds:
    return cell_kinds(piece.contents.features)
