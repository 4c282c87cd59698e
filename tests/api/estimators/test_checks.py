import numpy as np
from sklearn.utils.estimator_checks import parametrize_with_checks

from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor
from graftboost.xgboost import XGBRegressor

ROUNDING = "Weighted gradients are rounded to float32, and the check allows a difference of 1e-7."


class OneQueryRanker(GraftRanker):
    """The checks know nothing of queries, and their labels are any numbers."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight, qid=self.one_query(X))

    def score(self, X, y):
        return super().score(X, y, qid=self.one_query(X))

    @staticmethod
    def one_query(X):
        return np.zeros((X.shape if hasattr(X, "shape") else np.asarray(X).shape)[0])


def inherent_failures(estimator):
    checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    if isinstance(estimator, GraftRanker):
        checks.append("check_sample_weights_not_overwritten")
        return dict.fromkeys(checks, "A ranker weighs queries, not the rows within one.")
    failures = dict.fromkeys(checks, ROUNDING)
    if isinstance(estimator, XGBRegressor):
        failures["check_regressor_multioutput"] = "It predicts in float32, as XGBoost does."
    return failures


@parametrize_with_checks(
    [
        GraftClassifier(n_estimators=20, n_jobs=1),  # Choosing the rounds takes many fits.
        GraftRegressor(n_estimators=20, n_jobs=1),
        OneQueryRanker(objective="rank:pairwise", eval_metric="rmse", n_estimators=5, n_jobs=1),
        XGBRegressor(n_estimators=10, n_jobs=1),
    ],
    expected_failed_checks=inherent_failures,
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)
