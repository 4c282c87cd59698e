"""Many rounds in one call, and a round's trees at once, give the model of one tree at a time."""

import attrs
import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.extend import ElementwiseObjective, GBTree
from graftboost.samplers.rows import Uniform
from graftboost.updaters.hist.cpu import engine
from graftboost.updaters.hist.grower import export, state
from support import assert_same_trees, classes_of, margins, table, trees_of

ROUNDS = 30


@pytest.fixture
def further(monkeypatch):
    """List how many trees each run of further rounds has made."""
    counts, grow = [], engine.Engine.grow_further

    def counted(self, rounds):
        trees = grow(self, rounds)
        counts.append(len(trees))
        return trees

    monkeypatch.setattr(engine.Engine, "grow_further", counted)
    return counts


def assert_same_as_singly(data, params, rounds=ROUNDS):
    at_once, singly = gb.Learner.create(params).fit(data, rounds), gb.Learner.create(params)
    for _ in range(rounds):
        singly.update(data)
    assert at_once.num_rounds == rounds
    assert_same_trees(at_once, singly)
    np.testing.assert_array_equal(margins(at_once, data), margins(singly, data))
    return at_once


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"objective": "binary:logistic", "is_unbalance": True, "nthread": 1},
        {"objective": "count:poisson", "colsample_bytree": 0.5, "colsample_bynode": 0.7, "seed": 3},
        {"objective": "reg:tweedie", "monotone_constraints": {1: 1}, "alpha": 0.3},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40},
    ],
    ids=str,
)
def test_further_rounds_give_the_same_model(rows, params, further):
    X, y = table(rows, 7, levels=None)
    X[:, 0] = np.floor(np.abs(X[:, 0]) * 20)
    X = np.column_stack([X, 1.7e9 + 9 * y])  # A column that needs float64
    label, weight = np.float32(y > 0.5) if "objective" in params else y, 1 + np.arange(rows) % 3
    data = gb.Dataset(X, label, weight=weight, base_margin=y / 9, feature_types=["c"] + ["q"] * 7)
    assert_same_as_singly(data, params)
    assert sum(further) > ROUNDS / 2


def test_further_rounds_stop_for_lack_of_room_and_go_on(further, monkeypatch):
    monkeypatch.setattr(state, "_FIRST_NODE_CAPACITY", 3)
    data = gb.Dataset(*table(3000, 5))
    learner = assert_same_as_singly(data, {"max_depth": 14, "eta": 0.02, "gamma": 0.1}, 150)
    assert sum(tree.num_nodes for tree in trees_of(learner)) > 3 * export._SPARE_NODES
    assert sum(further) > 100
    assert_same_as_singly(data, {"max_depth": 1}, 150)
    assert export.MOST_TREES in further


def test_a_step_that_needs_a_check_gets_an_ordinary_round(further):
    X, y = table(400, 4, levels=None)
    params = {"objective": "reg:gamma", "eta": 1.9, "lambda": 0, "min_child_weight": 0}
    learner = assert_same_as_singly(gb.Dataset(X, np.exp(y)), {**params, "max_depth": 3}, 60)
    assert max(np.abs(tree.value).max() for tree in trees_of(learner)[3:]) > 2
    assert len(further) > 1
    assert sum(further) > 0


@attrs.frozen
class Squared(ElementwiseObjective):
    """Its gradient is NaN once a margin is beyond the limit."""

    limit: float = np.inf
    default_metric = "rmse"

    @staticmethod
    def derivatives(margin, label, constants):
        return (margin - label if margin < constants[0] else np.nan), 1.0

    def constants(self):
        return (self.limit,)


@attrs.frozen
class Changing(Squared):
    def constants_by_output(self, request):
        return [(100.0 + request.round,)]


def test_a_failure_in_further_rounds_keeps_those_before(further):
    data, params = gb.Dataset(*table()), {"objective": Squared(1.5), "eta": 0.05}
    at_once, singly = gb.Learner.create(params), gb.Learner.create(params)
    with pytest.raises(gb.GraftboostError, match="finite"):
        at_once.fit(data, 200)
    assert sum(further) > 5
    with pytest.raises(gb.GraftboostError, match="finite"):
        singly.fit(data, 200, evals={"train": data})
    assert_same_trees(at_once, singly)


@attrs.frozen(kw_only=True)
class EveryFifth(Uniform):
    def sample(self, request):
        return request.draw(0.5) if request.round % 5 == 4 else None


@attrs.frozen(kw_only=True)
class Halving(GBTree):
    def boost(self, model, step):
        grown = super().boost(model, step)
        step.margin[:] /= 2
        return grown


@pytest.mark.parametrize(
    "params",
    [
        {"objective": Changing()},
        {"objective": "reg:pseudohubererror"},
        {"objective": "reg:absoluteerror"},
        {"sampling_method": EveryFifth()},
        {"sampling_method": "goss", "eta": 0.1},
        {"subsample": 0.5},
        {"booster": Halving()},
        {"tree_method": "approx"},
        {"updater": "hist,prune"},
        {"min_data_in_leaf": 5},
    ],
    ids=str,
)
def test_whatever_may_change_between_rounds_gets_ordinary_ones(params, further):
    assert_same_as_singly(gb.Dataset(*table(500)), params, 14)
    assert not further


@pytest.mark.parametrize("count", [0, 6])
def test_a_booster_must_count_its_rounds(count):
    @attrs.frozen(kw_only=True)
    class Miscounting(GBTree):
        def boost_rounds(self, model, step, most):
            return self.boost(model, step), count

    with pytest.raises(gb.PluginError, match="must add 1 to 5 rounds"):
        gb.Learner.create(booster=Miscounting()).fit(gb.Dataset(*table(50)), 5)


def test_columns_that_become_worth_searching_are_searched(further):
    """Poisson's hessians grow, until rows of a rare column weigh enough for a leaf."""
    rng = np.random.default_rng(0)
    X = scipy.sparse.random(3000, 4000, density=0.002, format="csr", random_state=0).ceil()
    X = scipy.sparse.hstack([rng.random((3000, 1)), X], format="csr")
    y = rng.poisson(np.exp(9 * X[:, 0].toarray().ravel() - 6))
    params = {"objective": "count:poisson", "min_child_weight": 90, "enable_bundle": False}
    assert_same_as_singly(gb.Dataset(X, y), params)


def test_callbacks_see_every_round_and_a_progress_bar_needs_none(further, capsys):
    seen, data = [], gb.Dataset(*table())

    class Watcher(gb.Callback):
        def after_round(self, training):
            seen.append(training.learner.num_rounds)

    gb.Learner.create().fit(data, ROUNDS, callbacks=[Watcher()])
    assert seen == list(range(1, ROUNDS + 1))
    assert not further
    assert gb.Learner.create().fit(data, ROUNDS, progress=True).num_rounds == ROUNDS
    assert f"{ROUNDS}/{ROUNDS}" in capsys.readouterr().err
    assert further


def test_update_and_xgboosts_train_run_further_rounds(further):
    X, y = table()
    data, matrix = gb.Dataset(X, y), xgb.DMatrix(X, y)
    watched = xgb.train({}, matrix, ROUNDS, evals=[(matrix, "train")], verbose_eval=False)
    assert not further
    assert xgb.train({}, matrix, ROUNDS).save_raw() == watched.save_raw()
    assert_same_trees(gb.Learner.create().update(data, ROUNDS), watched.learner)
    assert len(further) == 2
    with pytest.raises(gb.ParameterError, match="num_rounds"):
        gb.Learner.create().update(data, -1)


@pytest.mark.parametrize("threads", [2, 6])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.6, "colsample_bytree": 0.7, "num_parallel_tree": 2},
        {"subsample": 0.5, "sampling_method": "gradient_based", "min_data_in_leaf": 3},
        {"sampling_method": "goss", "eta": 0.6},
        {"booster": "dart", "rate_drop": 0.5},
        {"eta": 40, "lambda": 0, "min_child_weight": 0},  # Rounds are retried.
    ],
    ids=str,
)
def test_trees_grown_at_once_give_the_same_model(threads, params, monkeypatch):
    X, y = table(3000, 8, levels=None)
    data, counts, decide = gb.Dataset(X, classes_of(y, 5)), [], engine.trees_at_once
    params = {"objective": "multi:softprob", **params}
    alone = gb.Learner.create(params, nthread=1).fit(data, 4)
    monkeypatch.setattr("graftboost.core.base.machine.usable_threads", lambda wanted: wanted)
    monkeypatch.setattr(
        "graftboost.updaters.hist.updater.trees_at_once",
        lambda *given: counts.append(decide(*given)) or counts[-1],
    )
    together = gb.Learner.create(params, nthread=threads).fit(data, 4)
    assert max(counts) > 1
    assert_same_trees(alone, together)
    np.testing.assert_array_equal(margins(together, data), margins(alone, X))
