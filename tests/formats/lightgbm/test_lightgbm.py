"""LightGBM's text models, against LightGBM itself. Fixtures are named for their release."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.base.errors import ModelFileError
from support import classes_of, margins, table, trees_of, xgboost
from support.files import in_xgboost

lgb = pytest.importorskip("lightgbm")

FOLDER = Path(__file__).parent / "lightgbm_models"
NAMES = sorted(path.stem for path in FOLDER.glob("*.txt"))
X, SIGNAL = table(rows=600, columns=4, levels=12)
AMOUNT, SIGN, CLASS = np.exp(SIGNAL / 2), SIGNAL > 0, classes_of(SIGNAL, 3)
FOREST = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}


def load(model):
    text = model.model_to_string() if isinstance(model, lgb.Booster) else model
    return gb.Learner.load(text.encode())


def train(params, rows=X, label=SIGNAL, rounds=4, **fields):
    usual = {"verbose": -1, "num_threads": 1, "num_leaves": 8, "min_data_per_group": 5}
    return lgb.train(usual | params, lgb.Dataset(rows, label, **fields), rounds)


def text_of(name):
    return (FOLDER / f"{name}.txt").read_text("utf-8")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def assert_same_predictions(learner, booster, rows):
    assert_close(learner.predict(rows), booster.predict(rows, num_threads=1))


def saved_again(learner, tmp_path):
    learner.save(tmp_path / "again.json")
    return gb.Learner.load(tmp_path / "again.json")


def squared_error(margin, data):
    label = data.get_label()
    return margin - (label if margin.ndim == 1 else label[:, None]), np.ones_like(margin)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_predicts_as_its_release_did(name):
    expected = np.load(FOLDER / f"{name}.npz")
    assert_close(load(text_of(name)).predict(expected["X"]), expected["prediction"])


OBJECTIVES = [
    ({"objective": "regression"}, SIGNAL, "reg:squarederror"),
    ({"objective": "regression", "reg_sqrt": True}, SIGNAL, "sqrt:squarederror"),
    ({"objective": "regression_l1"}, SIGNAL, "reg:absoluteerror"),
    ({"objective": "regression_l1", "reg_sqrt": True}, SIGNAL, "sqrt:absoluteerror"),
    ({"objective": "quantile", "alpha": 0.2}, SIGNAL, "reg:quantileerror"),
    ({"objective": "quantile", "reg_sqrt": True}, SIGNAL, "sqrt:quantileerror"),
    ({"objective": "huber", "reg_sqrt": True}, SIGNAL, "reg:huber"),
    ({"objective": "fair"}, SIGNAL, "reg:fair"),
    ({"objective": "fair", "reg_sqrt": True}, SIGNAL, "sqrt:fair"),
    ({"objective": "mape"}, SIGNAL, "reg:mape"),
    ({"objective": "mape", "reg_sqrt": True}, SIGNAL, "sqrt:mape"),
    ({"objective": "poisson", "reg_sqrt": True}, AMOUNT, "count:poisson"),
    ({"objective": "gamma"}, AMOUNT, "reg:gamma"),
    ({"objective": "tweedie", "tweedie_variance_power": 1.2}, AMOUNT, "reg:tweedie"),
    ({"objective": "binary", "scale_pos_weight": 2}, SIGN, "binary:logistic"),
    ({"objective": "binary", "sigmoid": 0.3}, SIGN, "binary:logistic"),
    ({"objective": "multiclass", "num_class": 3}, CLASS, "multi:softprob"),
    ({"objective": "multiclassova", "num_class": 3, "sigmoid": 2}, CLASS, "binary:logistic"),
    ({"objective": "cross_entropy"}, CLASS / 2, "binary:logistic"),
    ({"objective": "cross_entropy_lambda"}, CLASS / 2, "reg:xentlambda"),
    ({"objective": "lambdarank", "sigmoid": 2}, CLASS, "rank:ndcg"),
    ({"objective": "rank_xendcg"}, CLASS, "rank:xendcg"),
    ({"objective": squared_error}, SIGNAL, "link:identity"),
    ({"objective": squared_error, "num_class": 3}, CLASS, "link:identity"),
    ({"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}, SIGNAL, "reg:squarederror"),
    (FOREST | {"objective": "binary", "sigmoid": 2}, SIGN, "binary:logistic"),
    (FOREST | {"objective": "multiclass", "num_class": 3}, CLASS, "multi:softprob"),
    ({"objective": "binary", "sigmoid": 2, "linear_tree": True}, SIGN, "binary:logistic"),
    (FOREST | {"linear_tree": True}, SIGNAL, "reg:squarederror"),
    ({"min_gain_to_split": 1e9}, SIGNAL, "reg:squarederror"),
    ({"min_gain_to_split": 1e9, "linear_tree": True}, SIGNAL, "reg:squarederror"),
    ({"objective": "multiclass", "num_class": 4}, CLASS, "multi:softprob"),
]


@pytest.mark.parametrize(("params", "label", "objective"), OBJECTIVES)
def test_every_objective_predicts_and_trains_on_or_refuses(params, label, objective, tmp_path):
    booster = train(params, label=label, group=[20] * 30)
    learner = saved_again(load(booster), tmp_path)
    assert learner.params["objective"] == objective
    assert_same_predictions(learner, booster, X)

    label = np.eye(3)[label] if params.get("objective") == "multiclassova" else label
    data = gb.Dataset(X, label, qid=np.arange(600) // 20 if "rank:" in objective else None)
    if objective.startswith("link:"):
        with pytest.raises(gb.ParameterError, match="only predicts"):
            learner.fit(data, 1)
        return
    rounds, before = learner.num_rounds, learner.evaluate({"data": data})["data"]
    learner = saved_again(learner.fit(data, 3), tmp_path)
    ((name, score),) = learner.evaluate({"data": data})["data"].items()
    assert (score > before[name]) == learner.metrics[name].higher_is_better
    assert_same_predictions(learner[:rounds], booster, X)


def test_the_losses_parameters_carry_over():
    quantile = train({"objective": "quantile", "alpha": 0.2})
    assert list(load(quantile).params["quantile_alpha"]) == [0.2]
    assert load(train({"objective": "huber", "alpha": 0.3})).params["huber_slope"] == 0.3
    tweedie = train({"objective": "tweedie", "tweedie_variance_power": 1.2}, label=AMOUNT)
    assert load(tweedie).params["tweedie_variance_power"] == 1.2


def test_a_model_without_our_loss_trains_on_under_another():
    learner = load(train({"objective": squared_error})).set_params(objective="reg:pseudohubererror")
    assert learner.fit(gb.Dataset(X, SIGNAL), 2).num_rounds == 6


@pytest.mark.parametrize("name", ["link:identity", "link:square", "link:softplus"])
def test_a_link_undoes_its_inverse(name):
    objective, margin = gb.registry.objectives.get(name)(), np.linspace(-30, 800, 84)
    assert_close(objective.link(objective.inverse_link(margin)), margin)


@pytest.mark.parametrize("has_nan", [True, False])
@pytest.mark.parametrize("params", [{}, {"zero_as_missing": True}, {"use_missing": False}])
def test_values_at_thresholds_and_each_kind_of_missing(params, has_nan):
    rows = X if has_nan else np.nan_to_num(X)
    label = SIGNAL + 2 * (rows[:, 3] == 0) + 3 * np.isnan(rows[:, 2])
    booster = train(params | {"num_leaves": 20}, rows, label, rounds=8)
    lines = re.findall(r"^threshold=(.*)$", booster.model_to_string(), re.MULTILINE)
    edges = np.unique(np.array(" ".join(lines).split(), float).clip(-1e38, 1e38)).astype("f4")
    special = np.array([0, -0.0, np.nan, np.inf, -np.inf], "f4")
    values = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9)])
    if params.get("zero_as_missing"):
        values = values[np.abs(values) > 1e-34]
    probe = np.random.default_rng(0).choice(np.append(values, np.tile(special, 4)), (5000, 4))
    assert probe.dtype == np.float32
    assert_same_predictions(load(booster), booster, probe)


@pytest.mark.parametrize("has_nan", [True, False])
@pytest.mark.parametrize("codes", [range(3), range(70), (0, 5, 31, 32, 70_000, 99_950)])
def test_categories_known_unseen_negative_and_missing(codes, has_nan, tmp_path):
    rng, rows = np.random.default_rng(0), X.copy()
    rows[:, 1] = rng.choice(codes, len(X))
    label = SIGNAL + 3 * np.cos(rows[:, 1] * 7)
    rows[: 50 * has_nan, 1] = np.nan
    booster = train({"cat_smooth": 1}, rows, label, categorical_feature=[1])
    learner = load(booster)
    assert any(tree.is_categorical.any() for tree in trees_of(learner))
    rows[:300, 1] = rng.choice([np.nan, -1, -7, 1.5, 4, 71, 96, 1e6, 1e12, np.inf], 300)
    assert_same_predictions(learner, booster, rows)
    assert_same_predictions(saved_again(learner, tmp_path), booster, rows)


def test_xgboost_reads_a_model_that_we_saved_again(tmp_path):
    xgb, expected = xgboost(), np.load(FOLDER / "4.7.0-categorical.npz")
    learner = load(text_of("4.7.0-categorical"))
    learner.save(tmp_path / "model.ubj")
    booster = xgb.Booster({"nthread": 1}, model_file=tmp_path / "model.ubj")
    data = xgb.DMatrix(expected["X"], feature_types=list(learner.feature_types))
    assert_close(booster.predict(data), expected["prediction"])


def test_imported_lightgbm_model_routes_doubles_as_lightgbm_does(tmp_path):
    tenths = np.random.default_rng(0).integers(-30, 30, size=(3000, 1)) / 10
    booster = train({"num_leaves": 63}, tenths, np.sin(7 * tenths[:, 0]), 10)
    listed = re.findall(r"^threshold=(.*)", booster.model_to_string(), re.MULTILINE)
    cuts = np.array(" ".join(listed).split(), float)
    around = (np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf))
    rows = np.c_[np.concatenate([np.arange(-300, 300) / 100, [1e-36, -1e-36, 1e-300], *around])]
    for learner in (load(booster), saved_again(load(booster), tmp_path)):
        assert_same_predictions(learner, booster, rows)
        assert_same_predictions(learner, booster, rows.astype(np.float32))
        assert_close(learner.predict(scipy.sparse.csr_matrix(rows)), booster.predict(rows))
        assert_close(learner.predict(pd.DataFrame(rows)), booster.predict(rows))
        assert_close(learner.explain(rows), booster.predict(rows, pred_contrib=True))
        one_by_one = [learner.predict(row[None])[0] for row in rows[-40:]]
        assert_close(one_by_one, booster.predict(rows[-40:]))
    with pytest.raises(xgboost().core.XGBoostError, match="needs graftboost"):
        in_xgboost(learner.to_bytes())


def test_xgboost_reads_a_model_of_counts():
    counts = np.random.default_rng(0).poisson(2, size=(600, 2)).astype(float)
    booster = train({}, counts, np.sin(counts).sum(axis=1))
    rows = np.vstack([counts, counts + 0.5])
    assert_close(in_xgboost(load(booster).to_bytes()).inplace_predict(rows), booster.predict(rows))


@pytest.mark.parametrize("params", [{}, FOREST, {"linear_tree": True}], ids=str)
def test_labels_with_an_offset_keep_their_digits(params, tmp_path):
    booster = train(params, label=1e6 + 4 * SIGNAL.astype(float))
    learner = saved_again(load(booster), tmp_path)
    np.testing.assert_allclose(learner.predict(X), booster.predict(X), atol=1e-4, rtol=0)
    np.testing.assert_allclose(learner.explain(X).sum(axis=1), booster.predict(X), atol=0.1, rtol=0)


def frame_and_label():
    rng = np.random.default_rng(0)
    towns, sizes, shops = rng.integers(3, size=(3, len(X)))
    frame = pd.DataFrame(
        {
            "x": X[:, 0],
            "constant": pd.Categorical(["same"] * len(X)),
            "town": pd.Categorical.from_codes(towns, ["Zürich", "Bern", "a b"]),
            "größe": pd.Categorical.from_codes(sizes, ["s", "m", "l"], ordered=True),
            "shop": pd.Categorical.from_codes(shops, [2, 0, 10]),
        }
    )
    return frame, SIGNAL + (towns == 1) + sizes + 2 * (shops == 0)


@pytest.mark.parametrize("dropped", [[], ["größe"], ["größe", "constant"]])
def test_frames_are_matched_by_the_names_of_their_categories(dropped, tmp_path):
    frame, label = frame_and_label()
    frame = frame.drop(columns=dropped)
    booster = train({}, frame, label, rounds=10)
    learner = saved_again(load(booster), tmp_path)
    assert learner.feature_names == tuple(frame.columns)
    other = frame.assign(
        town=frame["town"].cat.set_categories(["Basel", "Bern", "Zürich"]).fillna("Basel"),
        shop=frame["shop"].cat.reorder_categories([10, 2, 0]),
    )
    assert_same_predictions(learner, booster, other)
    assert learner.fit(gb.Dataset(frame, label), 1).num_rounds == 11


def test_a_column_of_integers_can_be_categorical_beside_named_ones():
    frame, label = frame_and_label()
    frame = frame[["shop", "town"]].astype({"shop": int})
    booster = train({}, frame, label, categorical_feature=["shop", "town"])
    assert_same_predictions(load(booster), booster, frame)


def test_categories_that_fit_two_columns_are_given_to_neither():
    frame, label = frame_and_label()
    frame = frame[["town", "größe"]].assign(count=CLASS)
    booster = train({}, frame, label)
    with pytest.warns(gb.GraftboostWarning, match="which column has the categories"):
        learner = load(booster)
    with pytest.raises(gb.DataError, match="größe"):
        learner.predict(frame)
    codes = frame.assign(größe=frame["größe"].cat.codes)
    assert_close(learner.predict(codes), booster.predict(frame))


@pytest.mark.parametrize("params", [{}, {"zero_as_missing": True}])
def test_explanations_importances_leaves_and_slices_are_lightgbms(params):
    rows = np.column_stack([X, CLASS]).astype("f4")
    booster = train(params | {"objective": "poisson"}, rows, AMOUNT, categorical_feature=[4])
    learner = load(booster)
    assert learner.feature_names is None
    assert_close(learner.explain(rows), booster.predict(rows, pred_contrib=True))
    np.testing.assert_array_equal(learner.importance("weight"), booster.feature_importance())
    np.testing.assert_allclose(
        learner.importance("total_gain"), booster.feature_importance("gain"), rtol=1e-5
    )
    splits = [tree.num_leaves - 1 for tree in trees_of(learner)]
    leaves = learner.predict(rows, output="leaf") - splits
    np.testing.assert_array_equal(leaves, booster.predict(rows, pred_leaf=True))
    part = booster.predict(rows, start_iteration=1, num_iteration=2)
    assert_close(learner[1:3].predict(rows), part)


def test_a_model_of_no_trees():
    booster = lgb.Booster({"objective": "binary", "verbose": -1}, lgb.Dataset(X, SIGN))
    assert_close(load(booster).predict(X), 0.5)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \n"),
        lambda text: text.replace("\n\n", "\n").rstrip(),
        lambda text: text[: text.index("\npandas_categorical")],  # As the command line writes it
    ],
)
def test_a_file_as_editors_and_other_front_ends_save_it(change):
    text, expected = text_of("4.7.0-linear_tree"), np.load(FOLDER / "4.7.0-linear_tree.npz")
    assert_close(load(change(text)).predict(expected["X"]), expected["prediction"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version=v4", "version=v5", "version 'v5'"),
        ("objective=regression", "objective=novel", "link is not known"),
        ("objective=regression", "objective=regression cube", "unknown option 'cube'"),
        ("objective=regression", "objective=binary sigmoid:0", "sigmoid of 0"),
        ("objective=regression", "objective=multiclass num_class:3", "num_class"),
        ("max_feature_idx=4", "max_feature_idx=2000000000", "5 values for 'feature_names'"),
        ("Column_1 ", "Column_0 ", "feature name twice"),
        ("tree_sizes=", "tree_sizes=1 ", "lists 4 trees"),
        ("Tree=1", "Tree=2", "where tree 1 should be"),
        ("num_leaves=8", "num_leaves=2000000000", "tree 0 has 8 values for 'leaf_value'"),
        ("num_cat=7\n", "", "before 2.0.5"),
        ("split_feature=1", "split_feature=5", "5 in 'split_feature', outside 0 to 4"),
        ("left_child=2", "left_child=7", "7 in 'left_child'"),
        ("left_child=2 5", "left_child=2 0", "cycle"),
        ("left_child=2", "left_child=1", "two branches"),
        ("right_child=1 ", "right_child=", "6 values for 'right_child'"),
        ("threshold=0", "threshold=9", "do not match its 7 sets"),
        ("threshold=0", "threshold=nan", "NaN in 'threshold'"),
        ("cat_boundaries=0 1", "cat_boundaries=0 3", "do not rise"),
        ("leaf_value=2.", "leaf_value=2,", "bad number in 'leaf_value'"),
        ("leaf_value=2.", "leaf_value=" + "9" * 50, "beyond the range of float32"),
        (":null", ":[[1, 1]]", "distinct"),
        (":null", ":" + "[" * 100_000, "damaged"),
        (":null", ":[[1], [1], [1]]", "could fit"),
    ],
    ids=lambda text: text[:30],
)
def test_damage_is_named(old, new, message):
    with pytest.raises(ModelFileError, match=message):
        load(text_of("4.7.0-categorical").replace(old, new, 1))


def test_an_old_forest_whose_link_is_in_doubt_is_refused():
    text = re.sub(r"(?m)^leaf_value=.*", lambda line: line[0].replace("-", ""), text_of("2.2.3-rf"))
    with pytest.raises(ModelFileError, match="margins or predictions"):
        load(text)


def test_a_truncated_file_is_refused():
    text = text_of("4.7.0-categorical").rstrip()
    # Without its last line, the file is a whole one from the command line.
    whole = range(text.index("end of parameters") + 17, text.index("pandas_categorical") + 1)
    for size in {*range(0, len(text), 11), *range(len(text) - 60, len(text))} - set(whole):
        with pytest.raises(ModelFileError):
            load(text[:size])


@pytest.mark.parametrize("name", NAMES)
def test_a_mutated_file_is_refused_or_usable(name):
    rows, rng = np.load(FOLDER / f"{name}.npz")["X"], np.random.default_rng(0)
    margins(load(text_of(name)), rows)
    pieces = re.split(rb"([ =:\n])", re.sub(r"(?m)^\[.*\n", "", text_of(name)).encode())
    words = b"0 1 -1 2 7 -9 0.5 nan inf -inf 1e300 2147483647 4294967295 x \xff".split()
    words += [b"", b"\n", b"9" * 5000]
    refused = 0
    tracemalloc.start()
    try:
        for _ in range(200):
            mutant = list(pieces)
            mutant[rng.integers(len(pieces))] = words[rng.integers(len(words))]
            try:
                learner = gb.Learner.load(b"".join(mutant))
            except ModelFileError:
                refused += 1
            else:
                assert len(margins(learner, rows)) == len(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused > 50
    assert peak < 50e6
