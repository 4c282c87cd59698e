"""The metrics that XGBoost lacks, beside LightGBM's and scikit-learn's."""

import functools

import lightgbm
import numpy as np
import pytest
from sklearn import metrics

import graftboost as gb
from support.losses import targets_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3))
SIGNAL, WEIGHT = X[:, 0] + RANDOM.normal(size=300), RANDOM.integers(1, 9, 300) / 4
BINARY, CLASSES = 1.0 * (SIGNAL > 0.5), np.digitize(SIGNAL, [-1, 0, 1])
CHANCE = np.round(1 / (1 + np.exp(-X)), 1)  # With ties
CHANCES = RANDOM.dirichlet(np.ones(4), 300)
COSTS = [0, 1, 2, 5, 1, 0, 1, 2, 3, 1, 0, 1, 4, 2, 1, 0]


def score(name, prediction, label, params=(), **fields):
    (metric,) = gb.Learner.create(dict(params), eval_metric=name).metrics.values()
    return metric.evaluate(prediction, targets_of(label=label, **fields))


@pytest.mark.parametrize(
    ("objective", "theirs", "name", "params"),
    [
        ("l2", {"metric": "l2"}, "mse", {}),
        ("l2", {"metric": "r2"}, "r2", {}),
        ("l2", {"metric": "mape"}, "mape", {"mape_floor": 1}),
        ("l2", {"metric": "huber", "alpha": 0.7}, "huber", {"huber_slope": 0.7}),
        ("l2", {"metric": "fair", "fair_c": 2}, "fair", {"fair_c": 2}),
        ("binary", {"metric": "average_precision"}, "average-precision", {}),
        ("xentropy", {"metric": "kullback_leibler"}, "kldiv", {}),
        ("xentlambda", {"metric": "xentlambda"}, "xentlambda", {}),
        ("softmax", {"metric": "multi_error", "multi_error_top_k": 2}, "merror@2", {}),
        ("softmax", {"metric": "auc_mu"}, "auc-mu", {}),
        (
            "softmax",
            {"metric": "auc_mu", "auc_mu_weights": COSTS},
            "auc-mu",
            {"auc_mu_weights": COSTS},
        ),
        (
            "lambdarank",
            {"metric": "ndcg", "eval_at": 5, "label_gain": [0, 2, 2, 3]},
            "ndcg@5",
            {"label_gain": [0, 2, 2, 3]},
        ),
    ],
)
def test_beside_lightgbm(objective, theirs, name, params):
    label = {"l2": SIGNAL, "binary": BINARY, "softmax": CLASSES, "lambdarank": CLASSES}.get(
        objective, CLASSES / 4
    )
    fields = {"group": [20] * 15} if objective == "lambdarank" else {"weight": WEIGHT}
    theirs = {**theirs, "objective": objective, "num_class": 4 if objective == "softmax" else 1}
    data = lightgbm.Dataset(X, label, **fields)
    theirs |= {"verbose": -1, "num_threads": 1}
    booster = lightgbm.train(theirs, data, 3, keep_training_booster=True)
    prediction = booster.predict(X, raw_score=name == "auc-mu")
    expected = booster.eval_train()[0][2]
    assert score(name, prediction, label, params, **fields) == pytest.approx(expected, rel=1e-5)


MACRO_F1 = functools.partial(metrics.f1_score, average="macro")
COLUMNS = np.c_[BINARY, X[:, 1] > 0]


@pytest.mark.parametrize(
    ("name", "peer", "label", "prediction", "decided"),
    [
        ("r2", metrics.r2_score, X[:, :2], X[:, :2] * CHANCE[:, :2], None),
        ("r2", metrics.r2_score, np.full(300, 0.5), X[:, 0], None),
        ("poisson-deviance", metrics.mean_poisson_deviance, CLASSES, np.exp(X[:, 0]), None),
        ("average-precision", metrics.average_precision_score, BINARY, CHANCE[:, 0], None),
        ("average-precision", metrics.average_precision_score, CLASSES, CHANCES, None),
        ("brier", metrics.brier_score_loss, BINARY, CHANCE[:, 0], None),
        ("brier", metrics.brier_score_loss, CLASSES, CHANCES, None),
        ("accuracy@0.65", metrics.accuracy_score, BINARY, CHANCE[:, 0], CHANCE[:, 0] > 0.65),
        ("accuracy", metrics.accuracy_score, CLASSES, CHANCES, CHANCES.argmax(axis=1)),
        ("f1", metrics.f1_score, BINARY, CHANCE[:, 0], CHANCE[:, 0] > 0.5),
        ("f1", metrics.f1_score, BINARY, np.c_[1 - CHANCE[:, 0], CHANCE[:, 0]], CHANCE[:, 0] > 0.5),
        ("f1", MACRO_F1, COLUMNS, CHANCE[:, :2], CHANCE[:, :2] > 0.5),
        ("f1", MACRO_F1, CLASSES, np.c_[CHANCES, np.zeros(300)], CHANCES.argmax(axis=1)),
    ],
)
def test_beside_scikit_learn(name, peer, label, prediction, decided):
    expected = peer(label, prediction if decided is None else decided, sample_weight=WEIGHT)
    assert score(name, prediction, label, weight=WEIGHT) == pytest.approx(expected, rel=1e-6)


def test_gini_follows_from_the_auc_or_from_all_pairs():
    auc = metrics.roc_auc_score(BINARY, CHANCE[:, 0], sample_weight=WEIGHT)
    assert score("gini", CHANCE[:, 0], BINARY, weight=WEIGHT) == pytest.approx(2 * auc - 1)
    gaps = np.subtract.outer(SIGNAL, SIGNAL)
    expected = np.sum(gaps * np.sign(np.subtract.outer(CHANCE[:, 0], CHANCE[:, 0])))
    assert score("gini", CHANCE[:, 0], SIGNAL) == pytest.approx(expected / np.abs(gaps).sum())


@pytest.mark.parametrize(
    ("name", "prediction"), [("gini", X[:, 0]), ("auc-mu", X), ("average-precision", X[:, 0])]
)
def test_labels_that_are_all_the_same_give_a_warning(name, prediction):
    with pytest.warns(gb.GraftboostWarning, match="undefined"):
        assert np.isnan(score(name, prediction, np.ones(300)))
