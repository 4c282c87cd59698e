"""Files of XGBoost's releases, and of each of our format versions."""

import json

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.formats.xgboost.notes import FORMAT_VERSION
from graftboost.sklearn import GraftRegressor
from graftboost.xgboost import Booster
from support import train_xgboost, xgboost
from support.files import CODES, FIXTURES, FRAME, KINDS, X, assert_same_model, y

FILES = sorted(
    path
    for folder in ("xgboost-*", "version-*")
    for path in FIXTURES.glob(f"{folder}/*")
    if path.suffix != ".npz"
)


def edited(name, change):
    document = json.loads((FIXTURES / name).read_bytes())
    change(document)
    return gb.Learner.load(json.dumps(document).encode())


def test_each_of_our_format_versions_has_fixtures():
    for version in range(1, FORMAT_VERSION + 1):
        assert {".json", ".ubj"} <= {path.suffix for path in FIXTURES.glob(f"version-{version}/*")}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_file_predicts_as_its_writer_did_and_is_a_whole_model(path):
    expected, learner = np.load(path.with_suffix(".expected.npz")), gb.Learner.load(path)
    rows, margin = expected["X"], learner.predict(expected["X"], output="margin")
    np.testing.assert_allclose(learner.predict(rows), expected["prediction"], 1e-5, 1e-5)
    np.testing.assert_allclose(learner.explain(rows).sum(axis=-1), margin, atol=1e-4)
    assert_same_model(gb.Learner.load(learner.to_bytes()), learner)
    if "linear" not in path.name:
        first = learner.predict(rows, iteration_range=(0, 1))
        np.testing.assert_array_equal(learner[:1].predict(rows), first)

    objective, rounds = learner.params.get("objective", ""), learner.num_rounds
    label = np.arange(len(rows)) % 2
    if margin.ndim == 2 and not objective.startswith("multi:") and "ileerror" not in objective:
        label = np.resize(label, margin.shape)
    bounds = {"label_lower_bound": label + 1, "label_upper_bound": label + 2}
    more = bounds if objective == "survival:aft" else {}
    if objective.startswith("rank:"):
        more = {"qid": np.zeros(len(rows), int)}
    assert learner.update(gb.Dataset(rows, label, **more)).num_rounds == rounds + 1


@pytest.mark.filterwarnings("ignore:.*deprecated:UserWarning")
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "vector classes"])
def test_margins_and_explanations_are_xgboosts(kind):
    xgb, (params, fields) = xgboost(), KINDS[kind]
    matrix = xgb.DMatrix(**fields)
    booster = xgb.train({"nthread": 1, "verbosity": 0, **params}, matrix, 3)
    learner = gb.Learner.load(booster.save_raw())
    theirs = booster.predict(matrix, output_margin=True)
    np.testing.assert_allclose(learner.predict(fields["data"], output="margin"), theirs, atol=1e-5)
    assert learner.num_rounds == 3
    assert len(learner.objective_state) == 2 * (kind == "debiased")
    if kind in ("sampled", "forest", "dart", "codes"):
        theirs = booster.predict(matrix, pred_contribs=True)
        np.testing.assert_allclose(learner.explain(fields["data"]), theirs, atol=1e-4)


def test_unknown_categories_go_left_as_in_xgboost():
    types, rows = ["c", "q", "q", "q"], CODES.copy()
    rows[::7, 0] = np.nan
    label = y + np.nan_to_num(rows[:, 0] % 3, nan=-2)
    booster = train_xgboost(rows, label, 4, feature_types=types)
    rows[:, 0] = np.resize([-1, -0.5, 1.5, 37, 38, 64, 70_000, 2**24, 1e30, np.nan, 2], len(rows))
    learner = gb.Learner.load(booster.save_raw())
    for model in (learner, gb.Learner.load(learner.to_bytes())):
        np.testing.assert_allclose(model.predict(rows), booster.inplace_predict(rows), atol=1e-5)


def test_further_training_learns_codes_that_no_split_listed():
    codes = np.arange(400.0)[:, None] % 10
    booster = train_xgboost(codes % 2, codes % 2, 1, feature_types=["c"])
    learner = gb.Learner.load(booster.save_raw(), eta=1).fit(gb.Dataset(codes, codes[:, 0]), 5)
    np.testing.assert_allclose(learner.predict(codes), codes[:, 0], atol=0.01)


def test_frames_go_by_name_if_the_file_has_names_and_else_by_code():
    booster = train_xgboost(FRAME, y + (FRAME["size"] == 10), 3)
    document, expected = json.loads(booster.save_raw("json")), booster.inplace_predict(FRAME)
    recoded = FRAME.assign(size=FRAME["size"].cat.reorder_categories([30, 10, -20]))
    learner = gb.Learner.load(json.dumps(document).encode())
    np.testing.assert_allclose(learner.predict(recoded), expected, atol=1e-5)
    document["version"] = [3, 2, 0]
    learner = gb.Learner.load(json.dumps(document).encode())
    with pytest.raises(gb.DataError, match="cut non-ASCII names"):
        learner.predict(FRAME.assign(colour=FRAME["colour"].cat.add_categories("new")))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_matrix_is_read_as_xgboost_reads_it(form):
    matrix = scipy.sparse.csr_matrix(np.nan_to_num(X).clip(0))
    matrix.data[::5] = 0  # A stored zero is a value.
    booster, given = train_xgboost(matrix, y, 3), matrix.asformat(form)
    learner = gb.Learner.load(gb.Learner.load(booster.save_raw()).to_bytes())
    theirs = xgboost().DMatrix(matrix, y)
    for data in (given, gb.Dataset(given), gb.Dataset(given).binned(keep_raw=True)):
        np.testing.assert_allclose(learner.predict(data), booster.predict(theirs), atol=1e-5)
    leaves, values = (
        booster.predict(theirs, **{f"pred_{it}": True}) for it in ("leaf", "contribs")
    )
    np.testing.assert_array_equal(learner.predict(given, output="leaf"), leaves)
    np.testing.assert_allclose(learner.explain(given), values, atol=1e-4)

    booster = xgboost().train({"nthread": 1}, theirs, 2, xgb_model=booster)
    for data in (gb.Dataset(given, y), gb.Dataset(given, y).binned(keep_raw=True)):
        longer = learner[:].fit(data, 2)
        np.testing.assert_allclose(longer.predict(given), booster.predict(theirs), atol=1e-4)


@pytest.mark.parametrize("writer", ["xgboost", "graftboost.xgboost"])
def test_an_early_stopped_estimator_predicts_as_it_did(writer, tmp_path):
    path = tmp_path / "model.json"
    estimator = pytest.importorskip(writer).XGBRegressor(n_jobs=1, early_stopping_rounds=20)
    estimator.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False).save_model(path)
    np.testing.assert_allclose(
        GraftRegressor.load(path).predict(X), estimator.predict(X), atol=1e-5
    )
    learner = gb.Learner.load(path)
    assert learner.num_rounds - 1 == learner.best_iteration == estimator.best_iteration
    assert Booster(model_file=path).num_boosted_rounds() == learner.num_rounds + 20
    # As in the checkpoint of a further run, which is past its best round
    learner.fit(gb.Dataset(X, y), 2).attributes["best_iteration"] = "0"
    assert gb.Learner.load(learner.to_bytes()).num_rounds == learner.num_rounds


def test_an_old_estimators_file_brings_its_marker():
    rows = np.nan_to_num(X, nan=9)
    booster = train_xgboost(rows, y - 5 * (rows[:, 0] == 9), 3, missing=9)
    booster.set_attr(scikit_learn='{"n_estimators": 3, "missing": 9}')
    rows[::2, 1] = 9
    expected = booster.inplace_predict(rows, missing=9)
    assert not np.allclose(booster.inplace_predict(rows), expected)
    np.testing.assert_allclose(
        gb.Learner.load(booster.save_raw()).predict(rows), expected, atol=1e-5
    )


def test_a_snapshot_brings_its_training_parameters():
    params = {"max_depth": 2, "eta": 0.1, "reg_lambda": 3, "eval_metric": "mae"}
    booster = train_xgboost(X, y, 2, params)
    learner = gb.Learner.load(booster.__getstate__()["handle"]).fit(gb.Dataset(X, y), 2)
    assert (list(learner.metrics), "nthread" in learner.params) == (["mae"], False)
    expected = train_xgboost(X, y, 4, params).inplace_predict(X)
    np.testing.assert_allclose(learner.predict(X), expected, atol=1e-4)
    with pytest.raises(gb.ModelFileError, match="configuration"):
        gb.Learner.load(booster.save_config().encode())


def test_old_quantiles_keep_their_order():
    def reverse(document):
        document["learner"]["objective"]["quantile_loss_param"]["quantile_alpha"] = "[0.9,0.5,0.1]"
        document["learner"]["gradient_booster"]["model"]["tree_info"].reverse()

    name = "xgboost-3.0.5/multi_quantile.json"
    learner, rows = edited(name, reverse), np.random.default_rng(0).normal(size=(50, 5))
    ours = learner.predict(rows)
    np.testing.assert_array_equal(ours, gb.Learner.load(FIXTURES / name).predict(rows)[:, ::-1])
    booster = xgboost().Booster(model_file=bytearray(learner.to_bytes()))
    np.testing.assert_allclose(booster.inplace_predict(rows), ours, atol=1e-5)


def test_a_best_round_before_the_end_is_only_an_attribute():
    def note(document):
        document["learner"]["attributes"].update(best_iteration="0", best_score="0.5")

    learner = edited("xgboost-1.0.0/dart.json", note)
    assert (learner.best_iteration, learner.best_score, learner.num_rounds) == (None, None, 3)
    assert learner.attributes["best_iteration"] == "0"


def test_an_unknown_objective_is_named():
    with pytest.raises(gb.PluginError, match="'my:loss'"):
        edited(
            "xgboost-1.0.0/dart.json", lambda it: it["learner"]["objective"].update(name="my:loss")
        )
