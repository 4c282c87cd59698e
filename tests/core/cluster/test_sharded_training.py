"""Each kind of component gives the single machine's model and scores on shards."""

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost import formula
from graftboost.core.data.target_input import targets_from
from support.shards import on_shards

ROWS = 24_000
CUTS = [0, 10, 3000, 3000, 11_110, 11_120, 20_000, ROWS]
RANDOM = np.random.default_rng(0)
DENSE = RANDOM.normal(size=(ROWS, 6)).astype("f4")
SIGNAL = DENSE[:, 0] + DENSE[:, 1] * DENSE[:, 2] + RANDOM.normal(size=ROWS)
DENSE[RANDOM.random(DENSE.shape) < 0.05] = np.nan
DENSE[:, 5] = np.digitize(SIGNAL + RANDOM.normal(size=ROWS), np.arange(-3, 3, 0.3)) * 7 % 23
DENSE[:10, 5] = 30  # A category that one worker alone sees.
SPARSE = scipy.sparse.csr_array(np.nan_to_num(DENSE * (RANDOM.random(DENSE.shape) < 0.1)))
WEIGHT = RANDOM.exponential(size=ROWS) * (np.arange(ROWS) >= 3000)
BINARY, GRADES = SIGNAL > 0, np.digitize(SIGNAL, [-1, 0, 1]) + (np.arange(ROWS) == 5)
QID = np.arange(ROWS) // 10
AMOUNT = np.exp(SIGNAL / 3)


class Centred(gb.Objective):
    """Looks at all rows at once, and says nothing of shards."""

    default_metric = "rmse"

    def gradients(self, margin, targets):
        residual = margin - targets.label
        return residual - np.median(residual), np.ones_like(residual)


class Pinball(formula.FormulaObjective):
    def loss(self, margin, label):
        return formula.Max(0.8 * (label - margin), 0.2 * (margin - label))


class Gaussian(formula.FormulaObjective):
    outputs = 2

    def loss(self, margin, label):
        return margin[1] + ((label - margin[0]) * formula.exp(-margin[1])) ** 2 / 2


class MedianError(gb.Metric):
    higher_is_better = False

    def evaluate(self, prediction, targets):
        return np.median(np.abs(prediction - targets.label))


class RelativeError(gb.MeanMetric):
    def losses(self, prediction, targets):
        return np.abs(prediction - targets.label) / targets.label.std()


def case(label=SIGNAL, fields=None, features=DENSE, **params):
    return params, features, {"label": label, **(fields or {})}


CASES = {
    "logistic": case(BINARY, objective="binary:logistic", eval_metric=["auc", "aucpr", "logloss"]),
    "weighted": case(fields={"weight": WEIGHT, "base_margin": SIGNAL / 9}, min_data_in_leaf=30),
    "tiny labels": case(SIGNAL * 1e-7 * (np.arange(ROWS) >= 11_120)),
    "sampled": case(subsample=0.5, colsample_bytree=0.8, colsample_bynode=0.7, num_parallel_tree=2),
    "by gradient": case(subsample=0.3, sampling_method="gradient_based"),
    "leafwise": case(grow_policy="lossguide", max_leaves=12, max_depth=0, nthread=2),
    "deep": case(max_depth=0, min_child_weight=2, force_row_wise=True, nthread=2),
    "approx": case(BINARY, objective="binary:logistic", tree_method="approx"),
    "pruned": case(updater="hist,prune", gamma=20, monotone_constraints=(1, 0, 0, 0, 0, 0)),
    "dart": case(booster="dart", rate_drop=0.5, subsample=0.7),
    "sparse": case(features=SPARSE),
    "classes": case(GRADES, {"weight": WEIGHT}, objective="multi:softprob", eval_metric="auc"),
    "vectors": case(np.c_[SIGNAL, AMOUNT], multi_strategy="multi_output_tree"),
    "absolute": case(objective="reg:absoluteerror"),
    "huber": case(SIGNAL * 100, objective="reg:pseudohubererror"),
    "quantile": case(objective="reg:quantileerror", quantile_alpha=[0.2, 0.8]),
    "expectile": case(objective="reg:expectileerror", expectile_alpha=[0.2, 0.8]),
    "tweedie": case(AMOUNT, objective="reg:tweedie"),
    "cox": case(np.where(GRADES, AMOUNT, -AMOUNT), objective="survival:cox"),
    "aft": case(
        None,
        {"label_lower_bound": AMOUNT, "label_upper_bound": 2 * AMOUNT},
        objective="survival:aft",
    ),
    "ranking": case(
        GRADES,
        {"qid": QID, "weight": 1 + QID % 3},
        objective="rank:ndcg",
        lambdarank_pair_method="mean",
    ),
    "debiased": case(
        BINARY,
        {"qid": QID},
        objective="rank:map",
        lambdarank_unbiased=True,
        eval_metric=["map", "auc"],
    ),
    "relative": case(AMOUNT, {"weight": WEIGHT}, objective="sqrt:mape", eval_metric=["r2", "gini"]),
    "fair": case(SIGNAL * 10, objective="reg:fair", eval_metric=["fair", "huber"]),
    "unbalanced": case(
        SIGNAL > 1, objective="binary:logistic", is_unbalance=True, eval_metric=["f1", "brier"]
    ),
    "one against all": case(
        GRADES, objective="multi:ova", is_unbalance=True, eval_metric=["auc-mu", "f1", "merror@2"]
    ),
    "exposures": case(BINARY, {"weight": WEIGHT}, objective="reg:xentlambda"),
    "listwise": case(GRADES, {"qid": QID}, objective="rank:xendcg", label_gain=[0, 1, 1, 5, 9]),
    "refitted": case(fields={"weight": WEIGHT}, objective=Pinball(), subsample=0.8),
    "formula": case(AMOUNT**3, objective=Gaussian()),
    "distribution": case(
        fields={"weight": WEIGHT}, objective="dist:student_t", eval_metric=["log-score", "crps"]
    ),
    "plugins": case(
        fields={"weight": WEIGHT}, objective=Centred(), eval_metric=[MedianError(), RelativeError()]
    ),
}


def fit(params, features, fields, shard=None, types="qqqqqc"):
    types = list(types) if features is DENSE else None
    data = gb.Dataset(features, **fields, feature_types=types)
    if shard is not None:
        rows = shard.numbers()
        own = {name: values[rows] for name, values in fields.items() if values is not None}
        data = data.replace(
            features=data.features.take(rows), targets=targets_from(len(rows), own, shard)
        )
    learner = gb.Learner.create({"nthread": 1, "max_depth": 4, **params})
    return learner.fit(data, 3, evals={"train": data})


@pytest.mark.parametrize("name", CASES)
def test_trees_and_scores_are_the_same_to_the_bit(name):
    expected = fit(*CASES[name])
    assert expected.importance("weight").sum() >= 3
    for found in on_shards(3, CUTS, lambda shard: fit(*CASES[name], shard)):
        assert found.dump("json", with_stats=True) == expected.dump("json", with_stats=True)
        np.testing.assert_equal(found.intercept, expected.intercept)
        np.testing.assert_equal(found.objective_state, expected.objective_state)
        assert found.history == expected.history


@pytest.mark.parametrize("selector", ["cyclic", "shuffle", "random", "greedy", "thrifty"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_linear_models_agree_within_rounding(selector, is_sparse):
    features = np.c_[np.nan_to_num(DENSE), np.random.default_rng(1).normal(size=(ROWS, 33))]
    if is_sparse:
        features = scipy.sparse.csr_array(features * (np.abs(features) > 1.5))
    params = {"booster": "linear", "max_depth": None, "updater": "coord_descent", "alpha": 1e-3}
    params |= {"feature_selector": selector, "objective": "multi:softprob"}
    if selector == "greedy":
        params["top_k"] = 2
    arguments = (params, features, {"label": GRADES, "weight": WEIGHT})
    expected = fit(*arguments).importance()
    first, *others = on_shards(3, CUTS, lambda shard: fit(*arguments, shard).importance())
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(first, expected, atol=1e-5)
    np.testing.assert_equal(others, [first] * 2)
