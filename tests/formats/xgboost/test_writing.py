"""Our files: read back by us, by XGBoost and by Treelite."""

import json
import pickle
import tempfile

import attrs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.model.tree import Forest, LinearLeaves, Member
from graftboost.extend import Levels
from graftboost.formats.xgboost import tree_writing
from support import losses, train, trees_of, xgboost
from support.files import (
    CODES,
    KINDS,
    X,
    assert_same_model,
    fitted,
    in_xgboost,
    with_trees,
    with_unseen_codes,
    y,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated:UserWarning")
FORMATS = ["json", "ubj"]


def assert_others_agree(learner, format, data=X, treelite_too=True, **types):
    content, expected = learner.to_bytes(format), learner.predict(data)
    matrix = xgboost().DMatrix(data, **types)
    np.testing.assert_allclose(in_xgboost(content).predict(matrix), expected, 1e-5, 1e-5)
    if treelite_too:
        treelite = pytest.importorskip("treelite")
        with tempfile.TemporaryDirectory() as folder:
            learner.save(path := f"{folder}/model.{format}")
            model = treelite.frontend.load_xgboost_model(path)
        values = treelite.gtil.predict(model, data, nthread=1).reshape(len(data), -1)
        if values.size > expected.size:  # Treelite gives multi:softmax's probabilities.
            values = values.argmax(axis=1)
        np.testing.assert_allclose(values.reshape(expected.shape), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model(kind, format):
    learner, _ = fitted(kind)
    learner.attributes.update({"note": 'é "\\b\n', "graftboost": "mine"})
    loaded = gb.Learner.load(learner.to_bytes(format))
    assert_same_model(loaded, learner)
    assert (loaded.params, loaded.attributes) == (learner.params, learner.attributes)
    fields = KINDS[kind][1]
    types = {key: fields[key] for key in fields if key == "feature_types"}
    assert_others_agree(
        learner,
        format,
        fields["data"],
        kind not in ("linear", "names", "debiased"),
        **types,
    )


@pytest.mark.filterwarnings("ignore:With several expectiles")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.parametrize("objective", [*losses.OBJECTIVES, "rank:map", "rank:pairwise"])
def test_every_objective(objective, booster, format):
    params = losses.params_for(objective, booster=booster)
    learner = gb.Learner.create(params).fit(gb.Dataset(X, **losses.fields_for(objective, y)), 3)
    assert_same_model(gb.Learner.load(learner.to_bytes(format)), learner)
    unlike = ("reg:expectileerror", "reg:quantileerror")  # Treelite lacks one and sorts neither.
    assert_others_agree(learner, format, X, booster == "gbtree" and objective not in unlike)


@pytest.mark.parametrize("tree_method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("is_dense", [False, True])
def test_xgboost_predicts_a_sparse_matrix_as_we_do(tree_method, is_dense):
    matrix = scipy.sparse.random(600, 8, 0.3, "csr", dtype="f4", random_state=0)
    matrix.data -= 0.4
    label, params = matrix[:, :3].toarray().sum(axis=1), {"tree_method": tree_method}
    learner = train(matrix.toarray() if is_dense else matrix, label, 10, params)
    assert_others_agree(learner, "json", matrix, treelite_too=False)


@pytest.mark.parametrize("format", ["ubj", "json"])
def test_trees_that_need_different_notes_come_back_from_different_batches(format, monkeypatch):
    codes = fitted("codes", 2)[0]
    plain, categorical = trees_of(train(CODES, y, 1))[0], trees_of(codes)[0]
    plain = attrs.evolve(plain, feature=plain.feature.clip(plain.left > 0))
    exact = attrs.evolve(plain, gain=np.float32(plain.gain), cover=np.float32(plain.cover))
    is_split = plain.left > 0
    kinds = [
        exact,
        plain,
        attrs.evolve(exact, gain=np.where(is_split, 1e300, 0)),
        attrs.evolve(exact, cover=exact.cover + 0.1),
        attrs.evolve(exact, cover=exact.cover + 0.1 * is_split),
        attrs.evolve(exact, zero_is_missing=is_split),
        attrs.evolve(exact, wide_threshold=np.where(is_split, 0.1, np.nan)),
        categorical,
        *trees_of(with_unseen_codes()[0])[:2],
    ]
    forest = Forest(4, 1, tuple((Member(tree, 0),) for tree in kinds))
    codes.restore(attrs.evolve(codes.snapshot(), model=forest))
    whole = codes.to_bytes(format)
    monkeypatch.setattr(tree_writing, "_NODES_AT_ONCE", 1)
    assert codes.to_bytes(format) == whole
    assert_same_model(gb.Learner.load(whole), codes)


def test_xgboost_recodes_frames_by_our_names():
    learner, _ = fitted("names")
    frame = KINDS["names"][1]["data"].copy()
    for name in ("colour", "size"):
        frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories[::-1])
    assert_others_agree(learner, "ubj", frame, treelite_too=False)


@pytest.mark.parametrize("names", [[0.5, 1.5], [True, False], pd.interval_range(0, 2)])
def test_names_that_xgboost_has_no_type_for(names):
    frame = pd.DataFrame({"a": pd.Categorical.from_codes(1 * (y > 0), names)})
    learner = train(frame, y, 2)
    frame["a"] = frame["a"].cat.reorder_categories(names[::-1])
    loaded = gb.Learner.load(gb.Learner.load(learner.to_bytes()).to_bytes("json"))
    np.testing.assert_array_equal(loaded.predict(frame), learner.predict(frame))


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.parametrize("score", [1e-9, 1 - 1e-7, 0.9997])
def test_an_intercept_that_a_probability_cannot_hold(score, booster):
    params = {"objective": "binary:logistic", "base_score": score, "booster": booster}
    learner = train(X, y > 0, 2, params | {"eta": 1e-9, "verbosity": 0})
    assert_same_model(gb.Learner.load(learner.to_bytes()), learner)
    theirs = in_xgboost(learner.to_bytes()).predict(xgboost().DMatrix(X), output_margin=True)
    np.testing.assert_allclose(theirs, learner.predict(X, output="margin"), atol=1e-5)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("threshold", [np.inf, -np.inf])
def test_infinite_thresholds(threshold, format):
    def change(tree):
        return attrs.evolve(tree, threshold=np.append(threshold, tree.threshold[1:]))

    learner = with_trees(fitted("sampled")[0], change)
    assert_same_model(gb.Learner.load(learner.to_bytes(format)), learner)
    assert_others_agree(learner, format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("params", [None, {"multi_strategy": "multi_output_tree"}], ids=str)
def test_xgboost_takes_an_unseen_code_for_missing_as_we_do(params, format):
    learner, rows = with_unseen_codes(params)
    sides = np.concatenate([tree.default_left[tree.is_categorical] for tree in trees_of(learner)])
    assert set(sides) == {False, True}
    types = list(learner.feature_types)
    assert_others_agree(learner, format, rows, params is None, feature_types=types)
    booster, data = (
        in_xgboost(learner.to_bytes(format)),
        xgboost().DMatrix(rows, feature_types=types),
    )
    for content in (learner.to_bytes(format), booster.save_raw()):
        assert_same_model(gb.Learner.load(content), learner)
    leaves = (
        learner.predict(rows, output="leaf")[:, 0],
        booster.predict(data, pred_leaf=True)[:, 0],
    )
    assert len(set(zip(*leaves, strict=True))) == len(set(leaves[0])) == len(set(leaves[1]))
    if params is None:
        values = booster.predict(data, pred_contribs=True)
        np.testing.assert_allclose(values, learner.explain(rows), atol=1e-4)
        data.set_label(y)
        longer = xgboost().train(
            {"nthread": 1}, data.slice(np.arange(1, 400, 4)), 1, xgb_model=booster
        )
        again = gb.Learner.load(longer.save_raw())
        np.testing.assert_allclose(again.predict(rows), longer.predict(data), atol=1e-5)


def test_a_split_that_lists_no_category():
    def change(tree):
        return attrs.evolve(tree, category_words=0 * tree.category_words)

    learner = with_trees(fitted("codes")[0], change)
    assert_same_model(gb.Learner.load(learner.to_bytes()), learner)
    fields = KINDS["codes"][1]
    assert_others_agree(learner, "ubj", fields["data"], feature_types=fields["feature_types"])


def test_children_that_are_not_side_by_side():
    learner, data = fitted("codes")
    with_trees(learner, lambda tree: attrs.evolve(tree, left=tree.right, right=tree.left))
    loaded, fields = gb.Learner.load(learner.to_bytes()), KINDS["codes"][1]
    np.testing.assert_array_equal(loaded.predict(data), learner.predict(data))
    assert_others_agree(learner, "ubj", fields["data"], feature_types=fields["feature_types"])


def test_rounds_of_different_shapes_and_no_rounds():
    learner, data = fitted("vector", 0)
    assert_same_model(gb.Learner.load(learner.to_bytes()), learner)
    assert_others_agree(learner, "ubj", treelite_too=False)
    learner.update(data).set_params(multi_strategy=None, num_parallel_tree=2).update(data)
    assert_same_model(gb.Learner.load(learner.to_bytes()), learner)
    assert_others_agree(learner, "ubj", treelite_too=False)


def _linear_leaves(tree):
    nodes = np.arange(tree.num_nodes)
    linear = LinearLeaves(
        starts=np.arange(tree.num_nodes + 1),
        features=nodes % 4,
        coefficients=nodes[:, None] / 7,
        intercepts=tree.value / 3,
        centres=nodes[:, None] / 9,
    )
    return attrs.evolve(tree, linear=linear)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "change", [_linear_leaves, lambda tree: attrs.evolve(tree, zero_is_missing=tree.left > 0)]
)
def test_trees_that_xgboost_would_misread(change, format):
    learner = with_trees(fitted("dart")[0], change)
    assert_same_model(gb.Learner.load(learner.to_bytes(format)), learner)
    with pytest.raises(xgboost().core.XGBoostError, match="needs graftboost"):
        in_xgboost(learner.to_bytes(format))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("wide", ["features", "labels"])
def test_float64_survives_saving_and_pickling(wide, format):
    seconds = np.arange(200.0)
    features = seconds[:, None] + (1.7e9 if wide == "features" else 0)
    labels = seconds // 10 % 2 * 20 + (1.7e9 + 0.25 if wide == "labels" else 0)
    learner = train(features, labels, 30)
    np.testing.assert_allclose(learner.predict(features), labels, rtol=0, atol=1)
    for twin in (gb.Learner.load(learner.to_bytes(format)), pickle.loads(pickle.dumps(learner))):
        assert_same_model(twin, learner)
        np.testing.assert_array_equal(
            twin.predict(features), learner.predict(features), strict=True
        )
    with pytest.raises(xgboost().core.XGBoostError, match="needs graftboost"):
        in_xgboost(learner.to_bytes(format))


def test_a_model_in_the_middle_of_its_revision():
    learner, data = fitted("sampled")
    learner.set_params(
        process_type="update", updater="refresh", colsample_bynode=None, max_depth=None
    )
    loaded = gb.Learner.load(learner.fit(data, 2).to_bytes("json"))
    assert_same_model(loaded, learner)
    assert_same_model(loaded.fit(data, 3), learner.fit(data, 3))


def test_a_model_remembers_its_base_margin():
    loaded = gb.Learner.load(train(X, y, 2, base_margin=y / 2).to_bytes())
    with pytest.raises(gb.DataError, match="base_margin"):
        loaded.predict(X)


def test_our_notes_are_dropped_once_xgboost_has_changed_the_model():
    xgb, (learner, _) = xgboost(), fitted("sampled")
    booster = in_xgboost(learner.to_bytes())
    assert_same_model(gb.Learner.load(booster.save_raw("json")), learner)
    booster = xgb.train({"nthread": 1}, xgb.DMatrix(X, y), 2, xgb_model=booster)
    loaded = gb.Learner.load(booster.save_raw())
    assert (loaded.num_rounds, loaded.attributes) == (7, {})
    np.testing.assert_allclose(loaded.predict(X), booster.predict(xgb.DMatrix(X)), atol=1e-5)


def test_the_name_chooses_the_format_and_the_content_is_recognised(tmp_path):
    learner, _ = fitted("sampled")
    for name, format, start in [
        ("a.JSON", None, b'{"'),
        ("b", None, b"{L"),
        ("c.ubj", "json", b'{"'),
    ]:
        learner.save(tmp_path / name, format)
        assert (tmp_path / name).read_bytes().startswith(start)
        assert_same_model(gb.Learner.load(str(tmp_path / name)), learner)
    with pytest.raises(gb.NotFittedError):
        gb.Learner.create().save(tmp_path / "d")
    learner.attributes["count"] = 3
    with pytest.raises(gb.ParameterError, match="must be strings"):
        learner.to_bytes()


def test_a_file_says_nothing_of_the_machine():
    content = train(X, y, 1, {"n_jobs": 1, "device": "cpu", "eta": 0.1}).to_bytes()
    assert gb.Learner.load(content).params == {"eta": 0.1}
    changed = gb.Learner.load(content, nthread=1, learning_rate=0.2)
    assert changed.params == {"nthread": 1, "learning_rate": 0.2}


def test_a_later_format_version_is_refused():
    document = json.loads(fitted("sampled")[0].to_bytes("json"))
    attributes = document["learner"]["attributes"]
    facts = json.loads(attributes["graftboost"])
    attributes["graftboost"] = json.dumps(facts | {"format_version": 99})
    with pytest.raises(gb.ModelFileError, match="Upgrade graftboost"):
        gb.Learner.load(json.dumps(document).encode())


def test_xgboost_sends_an_unseen_code_the_way_of_the_spare():
    learner, rows = with_unseen_codes()
    view = learner.view()
    schema = attrs.evolve(view.schema, levels={0: Levels(37, has_spare=True)})
    learner = gb.Learner.load(attrs.evolve(view, schema=schema))
    assert any(36 in tree.right_categories(at) for tree in trees_of(learner) for at in range(3))
    content = learner.to_bytes()
    assert_same_model(gb.Learner.load(content), learner)
    theirs = in_xgboost(content).inplace_predict(rows)
    np.testing.assert_allclose(theirs, learner.predict(rows), atol=1e-5)
