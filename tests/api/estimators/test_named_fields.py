"""Named fields through the estimators and XGBoost's API."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_validate

import graftboost as gb
from graftboost import xgboost as xgb
from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor

X = np.random.default_rng(0).normal(size=(120, 2))
GRADE = (X[:, 0] > 0).astype(int)
FIELDS = pd.DataFrame({"twice": 2 * GRADE})
QUERIES = np.arange(120) % 6


class Unpaired(gb.Metric):
    """The share of rows whose field is not that of their label."""

    higher_is_better = False

    def evaluate(self, prediction, targets):
        return float(np.mean(targets.fields["twice"] != 2 * targets.label))


@pytest.mark.parametrize(
    ("kind", "more"),
    [(GraftRegressor, {}), (GraftClassifier, {}), (GraftRanker, {"qid": QUERIES})],
)
def test_fields_follow_the_rows_of_graft_estimators(kind, more):
    model = kind(n_estimators=2, early_stopping_rounds=1, eval_metric=Unpaired())
    for fields in (FIELDS, dict(FIELDS)):
        assert model.fit(X, GRADE, fields=fields, **more).validation_scores_ == {"Unpaired": 0}
    valid = {"X_val": X, "y_val": GRADE, **{f"{name}_val": it for name, it in more.items()}}
    model.fit(X, GRADE, fields=FIELDS, fields_val=FIELDS + 1, **valid, **more)
    assert model.validation_scores_ == {"Unpaired": 1}
    with pytest.raises(gb.DataError, match="no field 'twice'"):
        model.fit(X, GRADE, **more)


def test_scikit_learn_divides_a_frame_of_fields():
    model = GraftRegressor(n_estimators=2, early_stopping_rounds=1, eval_metric=Unpaired())
    folds = cross_validate(model, X, GRADE, cv=2, params={"fields": FIELDS}, return_estimator=True)
    assert [it.validation_scores_ for it in folds["estimator"]] == [{"Unpaired": 0}] * 2


@pytest.fixture
def metric():
    gb.registry.metrics.register("unpaired")(Unpaired)
    yield "unpaired"
    gb.registry.metrics.unregister("unpaired")


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        (xgb.XGBRegressor, {}),
        (xgb.XGBClassifier, {}),
        (xgb.XGBRanker, {"group": [60, 60], "eval_group": [[60, 60]] * 2}),
    ],
)
def test_xgboosts_estimators_take_fields(kind, more, metric):
    sets = {"eval_set": [(X, GRADE)] * 2, "fields_eval_set": [FIELDS, FIELDS + 1]}
    model = kind(n_estimators=1, eval_metric=metric).fit(X, GRADE, fields=FIELDS, **sets, **more)
    assert [scores[metric] for scores in model.evals_result().values()] == [[0], [1]]


def test_every_kind_of_dmatrix_keeps_fields(metric):
    class Halves(xgb.DataIter):
        buffer = np.empty(60)

        def reset(self):
            self.left = [slice(60, 120), slice(0, 60)]

        def next(self, input_data):
            if not self.left:
                return False
            rows = self.left.pop()
            self.buffer[:] = 2 * GRADE[rows]
            input_data(data=X[rows], label=GRADE[rows], fields={"twice": self.buffer})
            self.buffer[:] = -1
            return True

    plain = xgb.DMatrix(X, fields=FIELDS)
    plain.set_label(GRADE)
    binned = xgb.QuantileDMatrix(X, GRADE, fields=FIELDS)
    for matrix in (plain, binned, xgb.ExtMemQuantileDMatrix(Halves())):
        np.testing.assert_array_equal(matrix.dataset.fields["twice"], 2 * GRADE)
    assert xgb.cv({}, plain, 1, metrics=metric, as_pandas=False)["test-unpaired-mean"] == [0]
