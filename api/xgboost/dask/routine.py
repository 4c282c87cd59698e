"""On a worker: a round with the user's objective and metric functions."""

from collections.abc import Mapping

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.callback import Scores
from graftboost.core.contracts.shardwise import on_all_rows
from graftboost.core.data.features import DenseFeatures
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.io.contents import Contents
from graftboost.core.learner import Learner
from graftboost.dask.service import Routine
from graftboost.xgboost import native, rounds, zeros
from graftboost.xgboost.booster import CustomMetric, named_scores
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective


@attrs.frozen
class WithFunctions(Routine):
    """`obj` gets each worker's rows. `metric` gets the fields of all rows, but no features."""

    obj: CustomObjective | None
    metric: CustomMetric | None
    first_round: int

    def start(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> None:
        if not native.is_fitted(learner) and self.obj is not None:
            learner.restore(rounds.blank_model(learner, train))
        super().start(learner, train, evals)

    def one_round(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> Scores:
        train = zeros.as_in_training(train, learner.snapshot())
        if self.obj is None:
            learner.update(train)
        else:
            matrix = train.derived("matrix", None, lambda: _matrix_of(train))
            epoch = learner.num_rounds - self.first_round
            rounds.boost(learner, train, self.obj, epoch, matrix)
        return self.scores(learner, evals)

    def scores(self, learner: Learner, evals: Mapping[str, Dataset]) -> Scores:
        snapshot = learner.snapshot()
        evals = {name: zeros.as_in_training(data, snapshot) for name, data in evals.items()}
        scores = learner.evaluate(evals)
        for name, data in evals.items() if self.metric else ():
            prediction = native.prediction_to_score(learner, data, self.obj is not None)
            scores[name].update(on_all_rows(self._score, data.targets, prediction))
        return scores

    def _score(self, targets: Targets, prediction: Array) -> list[tuple[str, float]]:
        assert self.metric is not None
        features = DenseFeatures(np.empty((targets.num_rows, 0), np.float32))
        fields = Dataset._of(Contents(features, Schema(num_features=0), targets, False, np.nan))
        return named_scores(self.metric(prediction, _matrix_of(fields)))


def _matrix_of(data: Dataset) -> DMatrix:
    matrix = DMatrix.__new__(DMatrix)
    matrix.missing, matrix.nthread, matrix.silent = data.missing, -1, False
    matrix._hold(data)
    return matrix
