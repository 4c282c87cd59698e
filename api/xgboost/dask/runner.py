"""On a worker: a round with the user's objective and metric functions."""

from collections.abc import Mapping

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.callback import Scores
from graftboost.core.contracts.placement import on_all_rows
from graftboost.core.data.features import DenseFeatures
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.io.contents import Contents
from graftboost.core.learner import Learner
from graftboost.dask.worker import RoundRunner
from graftboost.xgboost import prediction, rounds, zeros
from graftboost.xgboost.booster import CustomMetric, named_scores
from graftboost.xgboost.lazy_learner import blank_model
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective


@attrs.frozen
class CustomRunner(RoundRunner):
    """Rounds with custom functions.

    `obj` gets each worker's rows. `metric` gets the fields of all rows, but no features.
    """

    obj: CustomObjective | None
    metric: CustomMetric | None
    first_round: int

    def start(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> None:
        if not learner.is_fitted and self.obj is not None:
            learner.restore(blank_model(learner, train))
        super().start(learner, train, evals)

    def one_round(self, learner: Learner, train: Dataset, evals: Mapping[str, Dataset]) -> Scores:
        train = zeros.as_in_training(train, learner.snapshot())
        if self.obj is None:
            learner.update(train)
        else:
            matrix = train.derived("matrix", None, lambda: DMatrix.from_dataset(train))
            epoch = learner.num_rounds - self.first_round
            rounds.boost(learner, train, self.obj, epoch, matrix)
        return self.scores(learner, evals)

    def scores(self, learner: Learner, evals: Mapping[str, Dataset]) -> Scores:
        snapshot = learner.snapshot()
        evals = {name: zeros.as_in_training(data, snapshot) for name, data in evals.items()}
        scores = learner.evaluate(evals)
        for name, data in evals.items() if self.metric else ():
            values = prediction.for_metric(learner, data, self.obj is not None)
            scores[name].update(on_all_rows(self._score, data.targets, values))
        return scores

    def _score(self, targets: Targets, values: Array) -> list[tuple[str, float]]:
        assert self.metric is not None
        features = DenseFeatures(np.empty((targets.num_rows, 0), np.float32))
        fields = Dataset.from_contents(
            Contents(features, Schema(num_features=0), targets, False, np.nan)
        )
        return named_scores(self.metric(values, DMatrix.from_dataset(fields)))
