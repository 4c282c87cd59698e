"""LightGBM's parameters, translated and as aliases, beside LightGBM."""

import json
import re
import warnings

import attrs
import lightgbm
import numpy as np
import pytest

import graftboost as gb
from graftboost.core.learner import lightgbm_names
from graftboost.sklearn import GraftClassifier, GraftRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 12, (1200, 3)).astype(float)  # Few values, so that the bins are the same
SIGNAL = (X[:, 0] - 6) / 2 + np.sin(X[:, 1]) + X[:, 2] / 6 + RANDOM.normal(size=len(X))
RARE, GRADES, AMOUNT = SIGNAL > 2, np.digitize(SIGNAL, [0, 2]), np.exp(SIGNAL / 2)
WEIGHT = RANDOM.uniform(0.2, 3, len(X))
ALIASES = lightgbm.basic._ConfigAliases._get_all_param_aliases()
QUIET = {"verbose": -1, "num_threads": 1}
translate = gb.params_from_lightgbm


def both(params, label, rounds=6, **fields):
    # LightGBM estimates a leaf's rows from its hessians, so keep clear of that limit.
    params = {"num_leaves": 4, "min_data_in_leaf": 1, "learning_rate": 0.2, **QUIET, **params}
    booster = lightgbm.train(params, lightgbm.Dataset(X, label, **fields), rounds)
    learner = gb.Learner.create(translate(params)).fit(gb.Dataset(X, label, **fields), rounds)
    return booster, gb.Learner.load(learner.to_bytes())


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"num_leaves": 9, "min_data": 100, "max_depth": 4}, SIGNAL),
        ({"lambda_l1": 9, "l2_regularization": 30, "max_delta_step": 1.5, "num_leaves": 3}, SIGNAL),
        ({"mc": "1,-1,0", "boost_from_average": "false", "app": "RMSE"}, SIGNAL),
        ({"interaction_constraints": [[1], [2]], "bagging_fraction": 0.5}, SIGNAL),
        ({"objective": "huber", "reg_sqrt": True}, SIGNAL),
        ({"objective": "poisson", "poisson_max_delta_step": 0.2}, AMOUNT),
        ({"objective": "gamma", "boost_from_average": False}, AMOUNT),
        ({"objective": "tweedie", "tweedie_variance_power": 1.2}, AMOUNT),
        ({"objective": "binary", "is_unbalance": True}, RARE),
        ({"objective": "binary", "scale_pos_weight": 3, "sigmoid": 2, "lambda_l2": 9}, RARE),
        ({"objective": "xentropy", "scale_pos_weight": 3, "sigmoid": 2}, RARE),
        ({"objective": "softmax", "num_class": 3}, GRADES),
        ({"objective": "ova", "num_class": 3, "is_unbalance": True}, GRADES),
        ({"objective": "lambdarank", "lambdarank_truncation_level": 5}, GRADES),
        ({"objective": "lambdarank", "lambdarank_norm": False, "label_gain": [0, 1, 9]}, GRADES),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_the_same_predictions(params, label):
    is_ranking = params.get("objective") == "lambdarank"
    booster, learner = both(params, label, **{"group": [20] * 60} if is_ranking else {})
    np.testing.assert_allclose(learner.predict(X), booster.predict(X), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("mode", [False, True])
def test_dart_drops_whole_rounds_and_rescales_alike(mode):
    # At this rate every round is dropped, up to the limit, so there is nothing to draw.
    params = {"boosting": "dart", "drop_rate": 1, "skip_drop": 0, "uniform_drop": True}
    params.update(objective="multiclass", num_class=3, boost_from_average=False)
    booster, learner = both({**params, "xgboost_dart_mode": mode}, GRADES)
    np.testing.assert_allclose(learner.predict(X), booster.predict(X), atol=1e-4)


@pytest.mark.parametrize("sample_type", ["uniform", "weighted"])
def test_a_round_drops_at_most_max_drop(sample_type):
    learner = gb.Learner.create(rate_drop=1, max_drop=2, sample_type=sample_type, max_depth=1)
    counts, data = [], gb.Dataset(X, SIGNAL)
    for _ in range(12):
        newest = learner.fit(data, 1).snapshot().model.rounds[-1][0]
        counts.append(round(1 / newest.weight - 0.3))
    assert max(counts) == 2


@pytest.mark.parametrize(
    ("params", "weight", "unit"),
    [
        ({"objective": "l1", "lambda_l2": 200, "lambda_l1": 5, "num_leaves": 2}, WEIGHT, 1e-4),
        ({"objective": "quantile", "max_delta_step": 50}, None, 100),
        ({"objective": "quantile", "alpha": 0.2, "reg_sqrt": True}, WEIGHT, 1),
        ({"objective": "mape"}, None, 1),
        ({"objective": "mape"}, None, 1e6),
    ],
    ids=lambda value: str(value) if np.ndim(value) == 0 else "weighted",
)
def test_lightgbms_tree_with_leaves_at_the_quantiles_of_the_residuals(params, weight, unit):
    label, params = unit * AMOUNT, {**params, "learning_rate": 1}
    booster, learner = both(params, label, rounds=1, weight=weight)
    theirs, ours = booster.predict(X), learner.predict(X)
    weight = np.ones(len(X)) if weight is None else weight
    weight = weight / np.maximum(1, label) if params["objective"] == "mape" else weight
    level = params.get("alpha", 0.9) if params["objective"] == "quantile" else 0.5
    for value in np.unique(theirs):
        rows = theirs == value
        assert np.ptp(ours[rows]) == 0
        # LightGBM interpolates, so compare with the labels on either side of the quantile.
        low, high = np.quantile(
            label[rows], [level - 1e-6, level + 1e-6], weights=weight[rows], method="inverted_cdf"
        )
        slack = 0.005 * abs(ours[rows][0] - np.quantile(label, level)) + 0.005 * high
        assert low - slack <= ours[rows][0] <= high + slack


def test_linear_trees_are_as_good():
    booster, learner = both({"linear_tree": True, "linear_lambda": 3}, SIGNAL, rounds=25)
    theirs, ours = (np.std(model.predict(X) - SIGNAL) for model in (booster, learner))
    assert ours == pytest.approx(theirs, rel=0.01)
    assert len(np.unique(learner[:1].predict(X))) > 4


def test_the_metrics_score_alike():
    for objective, label, metric, fields in [
        ("l2", SIGNAL, "l2,l1,rmse,quantile,huber,fair,mape,r2", {}),
        ("binary", RARE, "binary,binary_error,auc,average_precision,xentropy,kldiv", {}),
        ("tweedie", AMOUNT, "", {}),
        ("gamma", AMOUNT, "", {}),
        ("multiclass", GRADES, ["multi_logloss", "multi_error", "auc_mu"], {}),
        ("lambdarank", GRADES, "", {"group": [20] * 60}),
    ]:
        params = {"objective": objective, "metric": metric, "alpha": 0.7, "eval_at": "7,3"}
        params.update({"num_class": 3, "multi_error_top_k": 2} if objective == "multiclass" else {})
        params.update(QUIET, num_leaves=4, min_data=1, tweedie_variance_power=1.3)
        params = {name: value for name, value in params.items() if value != ""}
        data, scores = lightgbm.Dataset(X, label, **fields), {}
        lightgbm.train(params, data, 3, [data], callbacks=[lightgbm.record_evaluation(scores)])
        theirs = [
            curve[-1] for name, curve in scores["training"].items() if name != "cross_entropy"
        ]
        rows = gb.Dataset(X, label, **fields)
        ours = gb.Learner.create(translate(params)).fit(rows, 3).evaluate({"train": rows})["train"]
        assert list(ours.values()) == pytest.approx(theirs, rel=2e-3), objective


def test_the_aliases_are_lightgbms():
    theirs = {alias: name for name, aliases in ALIASES.items() for alias in aliases}
    of_estimators = {name: name for name in ("class_weight", "importance_type", "silent")}
    assert theirs | of_estimators == lightgbm_names.PARAMETERS


def test_what_is_unset_has_lightgbms_default():
    for params in ({}, {"boosting": "dart"}, {"data_sample_strategy": "goss"}):
        for objective in ("quantile", "fair", "poisson", "tweedie", "binary", "lambdarank"):
            given = {**params, "objective": objective}
            data = lightgbm.Dataset(X, RARE, group=[20] * 60)
            text = lightgbm.train(given | QUIET, data, 1).model_to_string()
            stated = translate(dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE)))
            del stated["n_estimators"], stated["random_state"]
            assert stated == translate(given)


# Settings under which each parameter has a meaning
CONTEXTS = [
    {"objective": "binary", "bagging_freq": 1, "bagging_fraction": 0.9, "mc": [1]},
    {"objective": "lambdarank", "boosting": "dart", "linear_tree": True},
    {"objective": "multiclass", "boosting": "goss", "metric": "multi_error,auc_mu"},
    {"metric": "quantile,fair,tweedie"},
    {"objective": "poisson", "early_stopping_round": 5},
]


def outcomes(name, value):
    for context in CONTEXTS:
        context = {
            k: v for k, v in context.items() if k not in ALIASES[lightgbm_names.PARAMETERS[name]]
        }
        try:
            yield translate({**context, name: value}) != translate(context)
        except gb.ParameterError as error:
            yield f"{name}={value!r} cannot be honoured" in str(error)


@pytest.mark.parametrize("name", sorted(ALIASES))
def test_every_parameter_is_translated_or_refused_unless_it_is_for_speed_or_logging(name):
    values = ["true", "false", "7", "1.25", "0.25", "goss", "l1", "[0],[1]"]
    for alias in ALIASES[name]:
        has_effect = any(any(outcomes(alias, value)) for value in values)
        assert has_effect != (name in lightgbm_names.DROPPED), alias


def test_the_main_name_wins_and_then_the_shortest_alias():
    params = {"min_child_samples": 1, "min_data": 2, "subsample_freq": 0, "bagging_freq": 2}
    params.update(sub_row=0.5, subsample=1.0, n_estimators=4)
    text = lightgbm.train(params | QUIET, lightgbm.Dataset(X, SIGNAL)).model_to_string()
    for line in ("min_data_in_leaf: 2", "bagging_freq: 2", "bagging_fraction: 0.5"):
        assert f"[{line}]" in text
    ours = translate(params)
    assert (ours["min_data_in_leaf"], ours["bagging_freq"], ours["subsample"]) == (2, 2, 0.5)
    assert ours["n_estimators"] == 4
    estimator = lightgbm.LGBMRegressor(num_boost_round=3, **QUIET).fit(X, SIGNAL)
    assert translate(estimator.get_params())["n_estimators"] == estimator.n_iter_ == 3


def test_strings_are_read_as_lightgbm_reads_them():
    typed = {"extra_trees": True, "num_leaves": 7, "feature_contri": [1, 0.5], "use_missing": False}
    typed.update(interaction_constraints=[[0, 1], [2]], metric=["l1", "l2"], cat_feature=[0, 2])
    text = {
        "extra_trees": "+",
        "num_leaves": "7",
        "feature_contri": "1,0.5",
        "use_missing": "False",
    }
    text.update(interaction_constraints="[0,1],[2]", metric="MAE, mse", cat_feature="0,2")
    assert translate(text) == translate(typed)
    assert translate({"cat_feature": "name:a,b"})["categorical_features"] == ["a", "b"]


def test_bins_end_where_the_file_says(tmp_path):
    path = tmp_path / "bins.json"
    path.write_text(json.dumps([{"feature": 0, "bin_upper_bound": [8.0]}]))
    params = {"forcedbins_filename": str(path), "max_bin": 2, "num_leaves": 2}
    learner = gb.Learner.create(translate(params)).fit(gb.Dataset(X[:, :1], SIGNAL), 1)
    low, at, above = learner.predict(np.array([[0.0], [8.0], [8.5]]))
    assert low == at < above


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_leafs": 3}, "no parameter 'num_leafs'. Did you mean"),
        ({"max_leaf": 1}, "'max_leaf' must be an integer > 1"),
        ({"loss": "binray"}, "no loss 'binray'. Did you mean 'binary'"),
        ({"metric": "logloss"}, "no metric 'logloss'"),
        ({"objective": len}, "Only a name"),
        ({"mc": [1], "mc_method": "advanced"}, "mc_method='advanced' cannot"),
        ({"objective": "lambdarank", "sigmoid": 2}, "sigmoid=2 cannot"),
        ({"sigmoid": 2}, "depends on the objective"),
        ({"metric": "auc,binary", "early_stopping": 3}, "first_metric_only"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(gb.ParameterError, match=message):
        translate(params)


def test_early_stopping_watches_the_first_metric_and_never_dart():
    params = {"metric": "auc,binary", "first_metric_only": True, "n_iter_no_change": 3}
    assert translate(params)["eval_metric"] == ["logloss", "auc"]
    assert translate(params)["early_stopping_rounds"] == 3
    assert "early_stopping_rounds" not in translate({**params, "boosting": "dart"})


@pytest.mark.parametrize("label", [SIGNAL, RARE, GRADES], ids=["numbers", "binary", "classes"])
def test_an_estimators_parameters_suit_our_estimator(label):
    kinds = (lightgbm.LGBMRegressor, GraftRegressor)
    kinds = kinds if label is SIGNAL else (lightgbm.LGBMClassifier, GraftClassifier)
    theirs = kinds[0](n_estimators=5, num_leaves=4, **QUIET).fit(X, label)
    ours = kinds[1](**translate(theirs.get_params())).fit(X, label)
    method = "predict" if label is SIGNAL else "predict_proba"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3)


# LightGBM's names among a Learner's parameters

EXACT = {
    "learning_rate": ("eta", 0.5),
    "min_data_in_leaf": ("min_data_in_leaf", 7),
    "min_sum_hessian_in_leaf": ("min_child_weight", 7),
    "feature_fraction": ("colsample_bytree", 0.5),
    "feature_fraction_bynode": ("colsample_bynode", 0.5),
    "lambda_l1": ("reg_alpha", 7),
    "lambda_l2": ("reg_lambda", 7),
    "min_gain_to_split": ("gamma", 7),
    "max_delta_step": ("max_delta_step", 7),
    "max_bin": ("max_bin", 7),
    "monotone_constraints": ("monotone_constraints", [1]),
    "feature_contri": ("feature_contri", (0.5,)),
    "pos_bagging_fraction": ("pos_bagging_fraction", 0.5),
    "neg_bagging_fraction": ("neg_bagging_fraction", 0.5),
    "enable_bundle": ("enable_bundle", False),
    "is_unbalance": ("is_unbalance", True),
    "num_class": ("num_class", 1),
    "seed": ("seed", 7),
    "num_threads": ("nthread", 1),
    "device_type": ("device", "cpu"),
    "objective": ("objective", "rank:pairwise"),
    "metric": ("eval_metric", "mae"),
    "lambdarank_truncation_level": ("lambdarank_num_pair_per_sample", 7),
}


def wired(params):
    parts = gb.Learner.create(params).components
    return parts.by_role(), parts.settings, parts.context_parameters, parts.metrics


@pytest.mark.parametrize("name", sorted(ALIASES))
def test_every_name_is_ours_or_an_alias_or_gets_advice(name):
    ours, value = EXACT.get(name, (None, None))
    loss = {"is_unbalance": "binary:logistic", "lambdarank_truncation_level": "rank:ndcg"}.get(name)
    for alias in ALIASES[name]:
        if ours:
            assert wired({"objective": loss, alias: value}) == wired(
                {"objective": loss, ours: value}
            )
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                gb.Learner.create({alias: 1})
            continue
        except gb.ParameterError as error:
            message = str(error)
        if "Unknown" in message:  # A name that is merely spelt alike may have another meaning.
            assert re.fullmatch(rf"Unknown parameter '{alias}'\. (?!Did you mean).+", message)


@pytest.mark.parametrize(
    ("role", "theirs", "names"),
    [("objective", "objective", "OBJECTIVES"), ("eval_metric", "metric", "METRICS")],
)
def test_an_objective_or_metric_is_an_alias_or_the_error_has_its_equivalent(role, theirs, names):
    for name, main in getattr(lightgbm_names, names).items():
        # LightGBM must know the name, and take it for the same thing.
        classes = {"num_class": 2} if main.startswith(("multi", "auc_mu")) else {}
        if theirs == "objective" and main != "custom":
            data = lightgbm.Dataset(X, RARE + (main == "gamma"), group=[20] * 60)
            booster = lightgbm.Booster({theirs: name, **classes, **QUIET}, data)
            assert f"[objective: {main}]" in booster.model_to_string()
        if main == "custom":
            with pytest.raises(gb.ParameterError, match=r"give an Objective|disable_default"):
                gb.Learner.create({role: name})
        elif role == "objective" or name not in gb.registry.metrics.names():
            meant = translate({theirs: name})
            expected = gb.Learner.create(meant)
            try:
                found = gb.Learner.create({role: name})
            except gb.ParameterError as error:
                found = gb.Learner.create(
                    eval(f"dict({re.search(r', use (.*)[.] ', str(error))[1]})")
                )
            if role == "objective":
                assert found.components.objective == expected.components.objective
            else:
                assert found.metrics == expected.metrics


def test_aliases_must_agree_and_are_saved_under_our_names():
    with pytest.raises(gb.ParameterError, match="'lambda_l2' and 'reg_lambda' are one parameter"):
        gb.Learner.create(lambda_l2=1, reg_lambda=2)
    learner = gb.Learner.create(objective="binary", metric="auc,binary_error", reg_lambda=2)
    assert gb.Learner.create().load_config(
        learner.set_params(lambda_l2=3).save_config()
    ).params == {
        "objective": "binary:logistic",
        "eval_metric": ["auc", "error"],
        "reg_lambda": 3,
    }


@pytest.mark.parametrize("params", [{"max_depth": -1}, {"verbosity": -1}, {"booster": "gbdt"}])
def test_lightgbms_values_get_advice(params):
    with pytest.raises(gb.ParameterError, match="as in LightGBM"):
        gb.Learner.create(params)


def test_an_estimator_takes_the_aliases():
    shared = {"n_estimators": 3, "max_depth": 2}
    found = GraftClassifier(application="binary", min_data=300, mc=[-1, 0, 0], **shared)
    expected = GraftClassifier(min_data_in_leaf=300, monotone_constraints=[-1, 0, 0], **shared)
    np.testing.assert_equal(*(it.fit(X, RARE).predict_proba(X) for it in (found, expected)))


def test_a_plugin_keeps_its_names():
    @attrs.frozen
    class Own(gb.registry.objectives.get("reg:squarederror")):
        min_data: int = gb.parameter(0)

    gb.registry.objectives.register("binary")(Own)
    try:
        learner = gb.Learner.create(objective="binary", min_data=3)
    finally:
        gb.registry.objectives.unregister("binary")
    assert learner.components.objective == Own(min_data=3)
    assert "min_data_in_leaf" not in learner.params


def test_xgboosts_api_ignores_the_aliases_as_xgboost_does():
    from graftboost import xgboost

    data = xgboost.DMatrix(X, SIGNAL)
    with pytest.warns(UserWarning, match="lambda_l2"):
        found = xgboost.train({"lambda_l2": 500}, data, 1)
    np.testing.assert_equal(found.predict(data), xgboost.train({}, data, 1).predict(data))


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng])
def test_a_seed_is_drawn_from_a_generator(kind):
    seeds = [
        gb.params_from_lightgbm({"random_state": kind(at)})["random_state"] for at in (0, 0, 1)
    ]
    assert seeds[0] == seeds[1] != seeds[2]
