"""The same programs, run on XGBoost and on our layer."""

import copy
import io
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import KFold

import graftboost.xgboost as ours
from support import classes_of, table, xgboost

X, Y = table(rows=400, columns=4, levels=8)
X_VALID, Y_VALID = table(rows=200, columns=4, levels=8, seed=1)
CLASSES = classes_of(Y, 3)
FRAME = pd.DataFrame(
    {"size": X[:, 0], "kind": pd.Categorical(np.array(list("abc"))[CLASSES]), "n": CLASSES % 2}
)
GROUPS = [10, 30] * 10
MODELS = {
    "regression": ({}, Y),
    "binary": ({"objective": "binary:logistic"}, Y > 0),
    "softmax": ({"objective": "multi:softmax", "num_class": 3, "num_parallel_tree": 2}, CLASSES),
    "softprob": ({"objective": "multi:softprob", "num_class": 3}, CLASSES),
    "vector": ({"multi_strategy": "multi_output_tree"}, np.c_[Y, -Y]),
    "quantiles": ({"objective": "reg:quantileerror", "quantile_alpha": np.array([0.2, 0.8])}, Y),
    "exact": ({"tree_method": "exact", "eta": 0.1, "monotone_constraints": (1, 0, 0, -1)}, Y),
}


def fit(xgb, data=None, rounds=3, params=None, **options):
    params = {"nthread": 1, "max_depth": 2, **(params or {})}
    data = xgb.DMatrix(X, Y) if data is None else data
    return xgb.train(params, data, rounds, **{"verbose_eval": False, **options})


def assert_same(own, theirs):
    if isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(own, theirs, atol=1e-3, rtol=1e-4)
    elif isinstance(theirs, dict):
        assert list(own) == list(theirs)
        assert_same(list(own.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        assert type(own) is type(theirs)
        for one, other in zip(own, theirs, strict=True):
            assert_same(one, other)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_allclose(own, theirs, atol=1e-3, strict=True)
    else:
        assert own == (pytest.approx(theirs, abs=1e-3) if isinstance(theirs, float) else theirs)


def rounded(text):
    return re.sub(r"-?\d+\.\d+", lambda number: f"{float(number[0]):.2f}", text)


PROGRAMS = []
program = PROGRAMS.append


@program
def metrics_in_a_set(xgb):
    return xgb.cv({"max_depth": 2}, xgb.DMatrix(X, Y), 2, metrics={"mae"})


@program
def going_on_from_a_file_of_no_rounds(xgb):
    files = [fit(xgb, rounds=0, params=given).save_raw() for given in ({}, {"base_score": 2})]
    boosters = [fit(xgb, xgb_model=file) for file in files]
    return [(booster.inplace_predict(X), booster.attributes()) for booster in boosters]


@program
def position_biases_in_the_configuration(xgb):
    params = {"objective": "rank:ndcg", "lambdarank_unbiased": True}
    booster = fit(xgb, xgb.DMatrix(X, Y > 0, group=GROUPS), 1, params)
    booster.load_config(config := booster.save_config())
    objective = json.loads(config)["learner"]["objective"]
    return objective["ti+"][:3], objective["tj-"][:3]


@program
def borrowed_bins_before_the_groups(xgb):
    data = xgb.QuantileDMatrix(X, Y, weight=np.arange(1, 21), ref=xgb.QuantileDMatrix(X))
    data.set_group(GROUPS)
    return data.get_weight(), fit(xgb).predict(data)


@program
def pruning_nothing_leaves_the_file_as_it_was(xgb):
    grown = fit(xgb)
    pruned = fit(xgb, params={"process_type": "update", "updater": "prune"}, xgb_model=grown)
    return pruned.save_raw() == grown.save_raw()


@program
def a_histogram_of_no_bins(xgb):
    return fit(xgb, rounds=6).get_split_value_histogram("f0", bins=0)


@program
def fields(xgb):
    data = xgb.DMatrix(X, np.c_[Y, Y], feature_names=list("abcd"), feature_weights=[1, 2, 3, 4])
    empty = data.get_weight(), data.get_group(), data.get_base_margin()
    data.set_weight(np.arange(20) + 1)
    data.set_float_info("label_lower_bound", Y)
    data.set_float_info("label_upper_bound", Y + 1)
    data.set_base_margin(np.arange(800))
    data.set_info(qid=np.repeat(np.arange(20), GROUPS), feature_types=["q", "int", "float", "q"])
    names = ("label", "weight", "base_margin", "label_upper_bound", "feature_weights")
    sizes = data.num_row(), data.num_col(), data.num_nonmissing(), data.get_group()
    described = data.feature_names, data.feature_types, data.get_uint_info("group_ptr")
    return empty, [data.get_float_info(name) for name in names], sizes, described


@program
def kinds_of_input(xgb):
    columns = pd.MultiIndex.from_product([["a", "b"], [1, 2]])
    stored_zeros = scipy.sparse.csr_matrix(([0.0, 2, 0], [0, 1, 2], [0, 2, 3]))
    inputs = [X.tolist(), X.astype(">f8").astype(float)[::2], FRAME, FRAME["size"], X[:0]]
    inputs += [pd.DataFrame(X, columns=columns), stored_zeros, stored_zeros.tocsc()]
    matrices = [xgb.DMatrix(data) for data in inputs] + [xgb.DMatrix(X, missing=-2)]
    return [
        (m.feature_names, m.feature_types, m.num_nonmissing(), m.get_data().toarray())
        for m in matrices
    ]


@program
def slices_of_rows(xgb):
    part = xgb.DMatrix(X, Y, weight=np.abs(Y), base_margin=Y / 2).slice(np.arange(300, 50, -1))
    return part.get_weight(), part.get_data().toarray(), fit(xgb, part).predict(part)


@program
def absent_cells_are_missing(xgb):
    sparse = scipy.sparse.csr_matrix(np.nan_to_num(X))
    booster = fit(xgb, xgb.DMatrix(sparse, Y), 5)
    narrow = booster.predict(xgb.DMatrix(sparse[:, :3]))
    return narrow, booster.inplace_predict(sparse), booster.inplace_predict(X, missing=0)


@program
def categories(xgb):
    data = xgb.DMatrix(FRAME, Y)
    booster, later = fit(xgb, data), FRAME.copy()
    later["kind"] = later["kind"].cat.reorder_categories(list("cab"))
    recoded = xgb.DMatrix(later, feature_types=booster.get_categories())
    listed = data.get_categories(export_to_arrow=True).to_arrow()
    names = [(name, values and values.to_pylist()) for name, values in listed]
    binned = booster.predict(xgb.QuantileDMatrix(later))
    return (
        names,
        binned,
        booster.inplace_predict(later),
        booster.predict(recoded),
        booster.feature_types,
    )


@program
def batches(xgb):
    class Batches(xgb.DataIter):
        start = 0

        def reset(self):
            self.start = 0

        def next(self, input_data):
            if self.start == len(X):
                return False
            rows = slice(self.start, self.start + 100)
            input_data(data=X[rows], label=Y[rows], weight=np.abs(Y[rows]))
            self.start += 100
            return True

    data = xgb.QuantileDMatrix(Batches())
    valid, scores = xgb.QuantileDMatrix(X_VALID, Y_VALID, ref=data), {}
    booster = fit(xgb, data, evals=[(valid, "valid")], evals_result=scores)
    return data.get_weight(), data.get_quantile_cut()[0], booster.predict(valid), scores


@program
def early_stopping(xgb):
    data, scores = xgb.DMatrix(X, Y), {}
    evals = [(data, "train"), (xgb.DMatrix(X_VALID, -Y_VALID), "valid")]
    options = {"params": {"eval_metric": ["mae", "rmse"]}, "evals": evals, "rounds": 20}
    first = fit(xgb, data, early_stopping_rounds=3, evals_result=scores, **options)
    stopper = xgb.callback.EarlyStopping(
        rounds=2, data_name="train", min_delta=0.05, save_best=True
    )
    second = fit(xgb, data, callbacks=[stopper], xgb_model=first, **options)
    results = [(b.best_iteration, b.best_score, b.num_boosted_rounds()) for b in (first, second)]
    return scores, results, stopper.stopping_history, stopper.best_scores


@program
def custom_code(xgb):
    def softmax(margin, data):
        chances = np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True)
        return chances - np.eye(3)[data.get_label().astype(int)], 2 * chances * (1 - chances)

    def first_margin(margin, data):
        return [("low", margin[:, 0].min()), ("high", margin[:, 0].max())]

    data, scores = xgb.DMatrix(X, CLASSES), {}
    options = {"obj": softmax, "custom_metric": first_margin, "evals_result": scores}
    booster = fit(xgb, data, params={"num_class": 3}, evals=[(data, "a")], **options)
    return scores, booster.predict(data, output_margin=True)


@program
def reduced_gradients(xgb):
    class Reduced(xgb.objective.TreeObjective):
        def __call__(self, iteration, y_pred, dtrain):
            return y_pred - dtrain.get_label(), np.ones_like(y_pred)

        def split_grad(self, iteration, grad, hess):
            return grad[:, 0], hess[:, 0]

    data = xgb.DMatrix(X, np.c_[Y, CLASSES, Y**2], base_margin=np.ones((400, 3)))
    return fit(xgb, data, 3, {"multi_strategy": "multi_output_tree"}, obj=Reduced()).predict(data)


@program
def rounds_by_hand(xgb):
    data = xgb.DMatrix(X, Y, feature_names=list("abcd"))
    booster = xgb.Booster([("max_depth", 2), ("eval_metric", "mae")], [data])
    before = booster.predict(data), booster.num_features(), booster.feature_names
    booster.update(data, 0)
    booster.set_param("eta", 0.1)
    booster.set_param({"learning_rate": 0.9, "eval_metric": "rmse"})
    booster.boost(data, 1, grad=booster.predict(data) - Y, hess=np.ones(400))
    line = booster.eval_set([(data, "a"), (data, "b")], 7, lambda p, d: ("mean", p.mean()))
    return before, rounded(line), booster.predict(data)


@program
def schedules_and_logs(xgb):
    lines, data = [], xgb.DMatrix(X, Y)
    monitor = xgb.callback.EvaluationMonitor(period=3, logger=lines.append)
    schedule = xgb.callback.LearningRateScheduler([0.9, 0.1, 0.5, 0.2, 0.3])
    fit(xgb, data, 5, evals=[(data, "train")], callbacks=[monitor, schedule])
    return [rounded(line) for line in lines]


@program
def cross_validation(xgb):
    params, data = {"max_depth": 2, "nthread": 1}, xgb.DMatrix(X, Y)
    by_class = xgb.DMatrix(X, Y > 0.5)
    queries = xgb.DMatrix(X, CLASSES, group=GROUPS)
    return [
        xgb.cv(params, data, 3, seed=3, metrics=["mae", "rmse"]),
        xgb.cv(params, data, 2, folds=KFold(2), as_pandas=False),
        xgb.cv(params, data, 9, shuffle=False, early_stopping_rounds=2, maximize=True),
        xgb.cv({**params, "objective": "binary:logistic"}, by_class, 2, stratified=True, seed=5),
        xgb.cv({**params, "eval_metric": "ndcg"}, queries, 2, nfold=4),
    ]


@program
def copies_and_slices(xgb):
    data, booster = xgb.DMatrix(X, Y), fit(xgb, rounds=6)
    booster.set_attr(kept=1, dropped=2)
    booster.set_attr(dropped=None)
    twins = [copy.copy(booster), pickle.loads(pickle.dumps(booster)), booster[1:5:2], booster[...]]
    twins += [xgb.Booster({"max_depth": 1}, model_file=booster.save_raw("json")), *booster]
    twins = [xgb.train({}, data, 1, xgb_model=twin) for twin in twins]
    return [(twin.attributes(), twin.predict(data)) for twin in twins]


@program
def files_hold_no_training_parameters(xgb):
    data, saved = xgb.DMatrix(X, Y), fit(xgb, params={"eta": 0.9, "eval_metric": "mae"}).save_raw()
    booster = xgb.train({"max_depth": 1}, data, 1, xgb_model=saved)
    return rounded(booster.eval(data))


@program
def revising(xgb):
    params = {"process_type": "update", "updater": "refresh"}
    booster = xgb.train(params, xgb.DMatrix(X_VALID, Y_VALID), 3, xgb_model=fit(xgb))
    return xgb.train(params, xgb.DMatrix(X, -Y), 3, xgb_model=booster).inplace_predict(X)


@program
def reading(xgb):
    booster, text = fit(xgb, xgb.DMatrix(FRAME[["size", "kind"]], Y), 2), io.StringIO()
    booster.dump_model(text)
    kinds = ("weight", "gain", "cover", "total_gain", "total_cover")
    scores = [booster.get_score(importance_type=kind) for kind in kinds]
    histogram = booster.get_split_value_histogram("size")
    return rounded(text.getvalue()), scores, histogram, booster.trees_to_dataframe()


@program
def explanations(xgb):
    return xgb.interpret.shap_values(fit(xgb), X, iteration_range=(0, 2))


@pytest.mark.parametrize("run", PROGRAMS, ids=lambda run: run.__name__)
@pytest.mark.filterwarnings("ignore:.*updater. parameter", "ignore:Parameter .max_depth. has no")
def test_a_program_gives_the_same_results(run):
    assert_same(run(ours), run(xgboost()))


@pytest.mark.parametrize("model", MODELS)
def test_predictions_have_xgboosts_values_and_shapes(model):
    def run(xgb):
        params, label = MODELS[model]
        booster, probe = fit(xgb, xgb.DMatrix(X, label), params=params), xgb.DMatrix(X[:5])
        flags = [{}, {"output_margin": True}, {"pred_contribs": True}, {"pred_interactions": True}]
        flags += [{"iteration_range": (1, 2)}] + [{"pred_leaf": True}] * (model != "vector")
        return [booster.predict(probe, strict_shape=s, **f) for f in flags for s in (False, True)]

    assert_same(run(ours), run(xgboost()))


@pytest.mark.parametrize("model", [*MODELS, "linear"])
def test_configurations_have_xgboosts_shape_and_go_both_ways(model):
    params, label = MODELS.get(model, ({"booster": "gblinear", "max_depth": None}, Y))
    both = [fit(xgb, xgb.DMatrix(X, label), 1, params) for xgb in (ours, xgboost())]
    own, theirs = (json.loads(booster.save_config())["learner"] for booster in both)
    assert list(own) == list(theirs)
    assert own["learner_train_param"] == theirs["learner_train_param"]
    for key in own["gradient_booster"].keys() - {"updater"}:
        assert own["gradient_booster"][key] == theirs["gradient_booster"][key]
    assert own["generic_param"].items() <= theirs["generic_param"].items()

    for source in both:
        loaded = ours.Booster({"gamma": 5}, model_file=both[0].save_raw())
        loaded.load_config(source.save_config())
        assert loaded.save_config() == both[0].save_config()
    both[1].load_config(both[0].save_config())


MISTAKES = {
    "flat data": lambda xgb: xgb.DMatrix(Y),
    "no data": lambda xgb: xgb.DMatrix({1: 2}),
    "infinity": lambda xgb: xgb.DMatrix([[np.inf]]),
    "text column": lambda xgb: xgb.DMatrix(pd.DataFrame({"a": ["x"]})),
    "categories off": lambda xgb: xgb.DMatrix(FRAME, enable_categorical=False),
    "short label": lambda xgb: xgb.DMatrix(X, Y[:7]),
    "negative weight": lambda xgb: xgb.DMatrix(X, weight=Y),
    "repeated name": lambda xgb: xgb.DMatrix(X, feature_names=list("aabc")),
    "unknown field": lambda xgb: xgb.DMatrix(X).get_float_info("other"),
    "sliced groups": lambda xgb: xgb.DMatrix(X, group=GROUPS).slice([1]),
    "no data file": lambda xgb: xgb.DMatrix("absent.txt?format=libsvm"),
    "no model file": lambda xgb: xgb.Booster(model_file="absent.json"),
    "no model": lambda xgb: xgb.Booster().save_raw(),
    "bad model": lambda xgb: xgb.Booster(model_file=1),
    "bad objective": lambda xgb: fit(xgb, params={"objective": "other"}),
    "bad rate": lambda xgb: fit(xgb, params={"eta": -1}),
    "array to train": lambda xgb: fit(xgb, X),
    "array to predict": lambda xgb: fit(xgb).predict(X),
    "array to score": lambda xgb: fit(xgb, evals=[(X, "a")]),
    "nothing to watch": lambda xgb: fit(xgb, early_stopping_rounds=1),
    "other bins": lambda xgb: fit(xgb, xgb.QuantileDMatrix(X, Y, max_bin=4)),
    "approx on bins": lambda xgb: fit(xgb, xgb.QuantileDMatrix(X, Y), 1, {"tree_method": "approx"}),
    "no names": lambda xgb: fit(xgb, xgb.DMatrix(FRAME, Y)).predict(xgb.DMatrix(X[:, :3])),
    "other order": lambda xgb: fit(xgb, xgb.DMatrix(FRAME, Y)).inplace_predict(FRAME.iloc[:, ::-1]),
    "too many rounds": lambda xgb: fit(xgb).inplace_predict(X, iteration_range=(0, 9)),
    "round beyond": lambda xgb: fit(xgb)[3],
    "empty slice": lambda xgb: fit(xgb)[1:1],
    "named round": lambda xgb: fit(xgb)["a"],
    "no best round": lambda xgb: fit(xgb).best_iteration,
    "no feature map": lambda xgb: fit(xgb).get_dump("absent.txt"),
    "bad setting": lambda xgb: xgb.set_config(verbosity=9),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_raise_xgboosts_types(mistake):
    xgb = xgboost()
    with pytest.raises((ValueError, TypeError, IndexError, AttributeError)) as theirs:
        MISTAKES[mistake](xgb)
    xgb.set_config(verbosity=1)  # XGBoost keeps a setting that it has refused.
    is_xgboosts = theirs.type is xgb.core.XGBoostError
    with pytest.raises(ValueError if is_xgboosts else theirs.type) as own:
        MISTAKES[mistake](ours)
    assert isinstance(own.value, ours.core.XGBoostError) or not is_xgboosts


def fit_frame(xgb):
    return fit(xgb, xgb.DMatrix(FRAME, Y))


# By the words that programs look for in the message.
KEY_WORDS = {
    "early stopping is used": lambda xgb: fit(xgb).best_score,
    "Label contains NaN, infinity or a value too large": lambda xgb: xgb.DMatrix(X, Y * np.nan),
    "sample weight": lambda xgb: xgb.QuantileDMatrix(X, Y, weight=np.ones(7)),
    "consistent": MISTAKES["other bins"],
    "should be used as a reference": lambda xgb: fit(xgb, evals=[(xgb.QuantileDMatrix(X, Y), "a")]),
    "equal to the number of query groups": lambda xgb: fit(
        xgb, xgb.DMatrix(X, CLASSES, group=GROUPS, weight=Y**2), 1, {"objective": "rank:ndcg"}
    ),
    "data type doesn't match": lambda xgb: fit_frame(xgb).inplace_predict(FRAME.assign(kind=1)),
    "index type must match": lambda xgb: fit_frame(xgb).inplace_predict(
        FRAME.assign(kind=pd.Categorical(CLASSES))
    ),
    "doesn't": lambda xgb: fit_frame(xgb).get_split_value_histogram("kind"),
    "contains whitespace": lambda xgb: fit(xgb, params={"max depth": 1}),
    "Constrained features": lambda xgb: fit(
        xgb, xgb.DMatrix(FRAME, Y), 1, {"monotone_constraints": {"other": 1}}
    ),
    "Please reshape": MISTAKES["flat data"],
    "Not supported type for data": lambda xgb: xgb.DMatrix(object()),
    "DataFrame.dtypes": MISTAKES["categories off"],
    "Duplicate column names": lambda xgb: xgb.DMatrix(pd.DataFrame(X, columns=list("aabc"))),
    "must have the same length": lambda xgb: xgb.DMatrix(X, feature_types=["q"]),
    "Invalid shape": lambda xgb: xgb.DMatrix(X, weight=X),
    "Either one of `group` or `qid`": lambda xgb: xgb.DMatrix(X, group=GROUPS, qid=Y * 0),
    "slice does not support group": MISTAKES["sliced groups"],
    "Invalid cache item": MISTAKES["array to train"],
    "Invalid training matrix": lambda xgb: fit(xgb).update(X, 0),
    "Invalid type for the `evals`": MISTAKES["array to score"],
    "not both": lambda xgb: fit(xgb).boost(xgb.DMatrix(X), 0, grad=Y, hess=Y, fobj=print),
    "One type of prediction at a time": lambda xgb: fit(xgb).predict(
        xgb.DMatrix(X), pred_leaf=True, pred_contribs=True
    ),
    "only defined when early stopping": MISTAKES["no best round"],
    "Unknown feature importance type": lambda xgb: fit(xgb).get_score(importance_type="other"),
    "2 different `feature_weights`": lambda xgb: xgb.XGBRegressor(feature_weights=[1] * 4).fit(
        X, Y, feature_weights=[1] * 4
    ),
    "`early_stopping_rounds`": lambda xgb: xgb.XGBRFRegressor(early_stopping_rounds=1),
}


@pytest.mark.parametrize("words", KEY_WORDS)
def test_messages_have_xgboosts_key_words(words):
    kinds = Exception  # And then the one that XGBoost has raised
    for xgb in (xgboost(), ours):
        with pytest.raises(kinds, match=words) as error:
            KEY_WORDS[words](xgb)
        kinds = ValueError if error.type.__name__ == "XGBoostError" else error.type


def test_xgboosts_error_is_a_value_error():
    assert issubclass(ours.core.XGBoostError, ValueError)


def test_keyword_arguments_may_come_by_position():
    def run(xgb):
        with pytest.warns(FutureWarning, match="weight"):
            data = xgb.DMatrix(X, Y > 0, Y**2)
        with pytest.warns(FutureWarning, match="evals"):
            booster = xgb.train({"objective": "binary:logistic"}, data, 1, [(data, "train")])
        with pytest.warns(FutureWarning, match="output_margin"):
            return booster.predict(data, True)

    assert_same(run(ours), run(xgboost()))


def test_sparse_pandas_columns_get_a_warning():
    for xgb in (ours, xgboost()):
        with pytest.warns(UserWarning, match="Sparse arrays from pandas"):
            xgb.DMatrix(pd.DataFrame({"a": pd.arrays.SparseArray([0, 1, 0])}))


def test_text_files_are_read_alike(tmp_path):
    (tmp_path / "a.txt").write_text("1 qid:1 1:0 3:2.5\n0 qid:1 2:1\n2 qid:4 1:7\n")
    (tmp_path / "a.csv").write_text("1,0,2.5\n0,,1\n2,7,3\n")
    uris = ["a.txt?format=libsvm", "a.txt?format=libsvm&indexing_mode=1"]
    uris += ["a.csv?format=csv", "a.csv?format=csv&label_column=0"]

    def run(xgb):
        matrices = [xgb.DMatrix(f"{tmp_path}/{uri}") for uri in uris]
        return [
            (m.get_data().toarray(), m.num_nonmissing(), m.get_label(), m.get_group())
            for m in matrices
        ]

    assert_same(run(ours), run(xgboost()))
