import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend, testing
from support import assert_same_trees, table, trees_of

X, Y = table(400)
DATA = gb.Dataset(X, Y)


def rows(function, shardwise=False):
    return sampler(extend.RowSampler, function, shardwise)


def columns(function):
    return sampler(extend.ColumnSampler, function, False)


def sampler(contract, function, shardwise):
    def sample(self, request):
        return function(request)

    methods = {"sample": gb.shardwise(sample) if shardwise else sample}
    return attrs.frozen(type("Mine", (contract,), methods))()


def trained(data=DATA, **params):
    return gb.Learner.create(params).fit(data, 4)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_restated_samplers_give_the_built_in_model(method):
    own = trained(
        tree_method=method,
        row_sampler=rows(lambda request: request.draw(0.6)),
        column_sampler=columns(lambda _: extend.ColumnSample(by_tree=0.7, by_level=0.5)),
    )
    shares = {"subsample": 0.6, "colsample_bytree": 0.7, "colsample_bylevel": 0.5}
    assert_same_trees(own, trained(tree_method=method, **shares))


def test_a_samplers_weights_count_as_the_datas():
    weight, shared = np.arange(400) % 3, {"base_score": 0, "reg_lambda": 1, "min_child_weight": 1}
    own = trained(row_sampler=rows(lambda _: weight), max_depth=2, **shared)
    expected = trained(gb.Dataset(X, Y, weight=weight), max_depth=2, **shared)
    np.testing.assert_allclose(own.predict(X), expected.predict(X), atol=1e-4)


@pytest.mark.parametrize("updater", ["hist", "approx", "exact", "reference"])
def test_each_tree_splits_only_on_its_own_features(updater):
    one = columns(lambda request: extend.ColumnSample(features=np.arange(6) == request.round))
    trees = trees_of(trained(updater=updater, column_sampler=one, max_depth=2))
    assert [set(it.feature[it.left != extend.LEAF]) for it in trees] == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize(
    ("role", "faulty", "message"),
    [
        ("row", rows(lambda _: np.arange(10)), "each of 400 rows"),
        ("row", rows(lambda _: np.full(400, -1.0)), "at least 0"),
        ("row", rows(lambda _: np.full(400, np.nan)), "finite"),
        ("row", rows(lambda request: request.draw(np.ones(3))), "one a row"),
        ("row", rows(lambda request: request.draw(np.full(400, np.nan))), "NaN"),
        ("row", rows(lambda request: request.draw(np.nan)), "NaN"),
        ("column", columns(lambda _: [0, 1]), "ColumnSample of 6"),
        ("column", columns(lambda _: extend.ColumnSample(features=[True])), "ColumnSample of 6"),
        ("column", columns(lambda _: extend.ColumnSample(features=[0, 1])), "boolean mask"),
        ("column", columns(lambda _: extend.ColumnSample(by_node=0)), "by_node"),
    ],
)
def test_a_faulty_sample_is_refused_by_name(role, faulty, message):
    with pytest.raises(gb.PluginError, match=f"{role} sampler 'Mine'.*{message}"):
        trained(**{f"{role}_sampler": faulty})


def test_a_sampler_cannot_edit_the_gradients():
    with pytest.raises(ValueError, match="read-only"):
        trained(row_sampler=rows(lambda request: request.gradients.fill(0)))


def test_a_sampler_of_the_other_kind_is_refused():
    with pytest.raises(gb.ParameterError, match="RowSampler"):
        gb.Learner.create(row_sampler="colsample")


@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.5, "bagging_freq": 3, "colsample_bynode": 0.5},
        {"row_sampler": "goss"},
        {"row_sampler": "gradient_based", "subsample": 0.4},
    ],
)
def test_built_in_samplers_pass_the_checks(params):
    testing.check_sampler(params, DATA)


@pytest.mark.parametrize(
    ("check", "faulty"),
    [
        ("draws", rows(lambda _, rng=np.random.default_rng(0): rng.random(400) < 0.5)),  # noqa: B008
        ("unbiased", rows(lambda request: request.draw(0.5) * 1.8)),
        ("shards", rows(lambda request: request.data.label > request.data.label.mean(), True)),
    ],
)
def test_the_checks_find_a_faulty_sampler(check, faulty):
    others = {"draws", "unbiased", "shards"} - {check}
    slow = {"learning", "margins", "save and load", "determinism", "learnt state"}
    with pytest.raises(AssertionError, match=rf"^\[{check}\] .*(Mine|shardwise)"):
        testing.check_sampler({"row_sampler": faulty}, DATA, skip=others | slow)


def test_a_sampler_sees_the_margin_so_far_and_cannot_change_it():
    seen = []

    def note(request):
        assert not request.margin.flags.writeable
        seen.append(request.margin[:, 0].copy())

    learner = gb.Learner.create(row_sampler=rows(note)).fit(DATA, 3)
    np.testing.assert_array_equal(seen[2], learner[:2].predict(X, output="margin"))
