"""Split rules: against the built-in gain, the reference grower and LightGBM."""

import pickle

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost.extend import SplitRule
from support import assert_same_trees, margins, table, train, trees_of
from support.processes import run_python
from support.shards import on_shards, shard_of
from support.tree_problems import assert_engine_grows_the_reference_trees, random_problem

X, Y = table(600, 4)
DOSE = np.random.default_rng(1).uniform(size=600)
DATA = gb.Dataset(X, Y, fields={"dose": DOSE})


@attrs.frozen
class Restated(SplitRule):
    def gain(self, left, right, parent, feature):
        return left.score + right.score - parent.score


@attrs.frozen
class Dosed(SplitRule):
    """It uses every part of the contract."""

    pull: float = gb.parameter(0.5, at_least=0)
    fields = ("dose",)
    sums = ("dose", "dosed_gradient", "weight")
    counts_rows = True

    def row_sums(self, row):
        return row.weight * row.dose, row.gradient * row.dose, row.weight

    def leaf_value(self, node):
        own = -node.dosed_gradient / (node.dose + 1) + node.newton_step
        return (own + self.pull * node.parent_value) / (2 + node.depth / node.rows)

    def gain(self, left, right, parent, feature):
        size = left.weight * right.weight / parent.weight
        return size * (left.value - right.value) ** 2 * (1 + feature.draw)

    def is_candidate(self, place, feature):
        return (place + feature.start + feature.stop + feature.count) % 3 != 0


def problem(seed):
    rng = np.random.default_rng(seed)
    return rng, *random_problem(rng, [40, 300][seed % 2], [2, 5, 9][seed % 3])


@pytest.mark.parametrize("seed", range(20))
def test_restating_the_gain_gives_the_built_in_model(seed):
    _, data, params = problem(seed)
    plain = gb.Learner.create(params).fit(data, 3)
    assert_same_trees(gb.Learner.create(params, split_rule=Restated()).fit(data, 3), plain)


@pytest.mark.parametrize("seed", range(16))
def test_the_engine_follows_a_rule_as_the_reference_does(seed):
    rng, data, params = problem(seed)
    data = data.with_fields(fields={"dose": rng.uniform(size=data.num_rows)})
    assert_engine_grows_the_reference_trees(data, {**params, "split_rule": Dosed()}, 1)


@pytest.mark.parametrize("seed", range(12))
def test_the_engine_follows_the_built_in_rules_as_the_reference_does(seed):
    rng, data, params = problem(seed)
    options = {
        "extra_trees": True,
        "path_smooth": 9,
        "feature_contri": rng.choice([0, 0.3, 1, 2], data.num_features),
        "monotone_penalty": 1.5,
        "cegb_penalty_split": 0.002,
    }
    params |= {name: value for name, value in options.items() if rng.random() < 0.6}
    assert_engine_grows_the_reference_trees(data, params, 1)


@pytest.mark.parametrize("growth", [{}, {"grow_policy": "lossguide", "max_leaves": 20}], ids=str)
def test_threads_bundles_batches_and_workers_do_not_change_the_model(growth):
    rows = 40_000
    features, label = table(rows, 6)
    features = np.c_[features, np.eye(12)[np.arange(rows) % 12]].astype(np.float32)
    label, dose = label + features[:, 7], np.arange(rows) % 7 / 7
    data = gb.Dataset(features, label, fields={"dose": dose})
    batches = (
        {"data": features[part], "label": label[part], "fields": {"dose": dose[part]}}
        for part in np.split(np.arange(rows), 4)
    )

    def fit(data, **more):
        params = {"split_rule": Dosed(), "subsample": 0.8, "nthread": 1, **growth, **more}
        return gb.Learner.create(params).fit(data, 2)

    expected = fit(data)
    assert trees_of(expected)[0].num_nodes > 20
    others = [fit(data, nthread=3), fit(data, enable_bundle=False)]
    others += [fit(gb.Dataset.from_batches(batches))]
    others += on_shards(2, [0, 900, 25_000, rows], lambda shard: fit(shard_of(data, shard)))
    for other in others:
        assert_same_trees(other, expected)


@attrs.frozen
class Treated(SplitRule):
    """With a `factor` of 1, its sums are those of a subset of the rows."""

    factor: float = 1.0
    fields = ("treatment",)
    sums = ("own_gradient", "own_hessian")

    def row_sums(self, row):
        return self.factor * row.gradient * row.treatment, row.hessian * row.treatment

    def gain(self, left, right, parent, feature):
        own = left.own_gradient / (left.own_hessian + 1) - right.own_gradient / right.hessian
        return (left.score + right.score - parent.score) * (1 + own**2)


@pytest.mark.parametrize(("share", "columns"), [(0.4, 5), (0.9, 70), (1, 9)])
def test_the_shortcut_for_a_subset_of_rows_changes_no_bit(share, columns):
    features, label = table(30_000, columns, levels=0)
    treatment = np.random.default_rng(1).random(len(label)) < share
    # The other rows' gradients are larger, so the subset's would have a finer scale of their own.
    data = gb.Dataset(features, label * (2 - treatment), fields={"treatment": treatment})
    short, general = (
        gb.Learner.create(split_rule=Treated(factor), colsample_bytree=0.9).fit(data, 3)
        for factor in (1, -1)
    )
    assert_same_trees(short, general)


def test_a_rule_reads_the_fields_of_the_data_at_hand():
    other = DATA.with_fields(fields={"dose": 1 - DOSE})
    learner = gb.Learner.create(split_rule=Dosed()).fit(DATA, 1)
    fresh = pickle.loads(pickle.dumps(learner))
    assert_same_trees(learner.fit(other, 1), fresh.fit(other, 1))


@pytest.mark.parametrize("params", [{"split_rule": "dosed", "pull": 2}, {"split_rule": Dosed(2)}])
def test_a_rule_is_saved_with_the_model(params):
    gb.registry.split_rules.register("dosed")(Dosed)
    try:
        content = gb.Learner.create(params).fit(DATA, 2).to_bytes()
        resumed = gb.Learner.load(content).fit(DATA, 2)
    finally:
        gb.registry.split_rules.unregister("dosed")
    assert_same_trees(resumed, gb.Learner.create(split_rule=Dosed(2)).fit(DATA, 4))
    with pytest.raises(gb.PluginError, match=r"needs 'dosed'.*came from"):
        gb.Learner.load(content)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tree_method": "exact"}, "'Dosed' would be ignored"),
        ({"booster": "gblinear"}, "'Dosed' would be ignored"),
        ({"extra_trees": True}, "'extra_trees' cannot be combined with 'split_rule'"),
        ({"linear_tree": True}, "'linear_tree' would replace"),
        ({"updater": "hist,refresh"}, "'refresh' would replace"),
        ({"split_rule": Dosed}, "a name or a SplitRule instance"),
        ({"split_rule": "dosde"}, "dosde"),
        ({"split_rule": None, "feature_contri": [1, 2]}, "2 items for 4 features"),
    ],
)
def test_what_cannot_follow_a_rule_is_refused(params, message):
    with pytest.raises(gb.GraftboostError, match=message):
        gb.Learner.create({"split_rule": Dosed(), **params}).fit(DATA, 1)


def test_vector_leaves_and_absent_fields_are_refused_by_name():
    learner = gb.Learner.create(split_rule=Dosed(), multi_strategy="multi_output_tree")
    with pytest.raises(gb.ParameterError, match=r"'Dosed'.*multi_output_tree"):
        learner.fit(DATA.with_fields(label=np.c_[Y, Y]), 1)
    with pytest.raises(gb.GraftboostError, match=r"'Dosed'.*'dose'"):
        train(X, Y, 1, {"split_rule": Dosed()})


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"gain": lambda self, left, right, parent, feature: left.size}, "cannot be compiled"),
        ({"leaf_value": lambda self, node: np.nan}, "not finite"),
        ({"sums": ("hessian",)}, "new names"),
        ({"sums": "count"}, "new names"),
        ({"sums": ("a",), "row_sums": lambda self, row: (np.inf,)}, "beyond float32"),
        ({"sums": ("a", "b"), "row_sums": lambda self, row: (1.0,)}, "for each name"),
    ],
)
def test_a_faulty_rule_is_named(members, message):
    with pytest.raises(gb.PluginError, match=f"split rule 'Faulty'.*{message}"):
        train(X, Y, 1, {"split_rule": type("Faulty", (SplitRule,), members)()})


def lightgbm_and_ours(options, rounds, features, label):
    lightgbm = pytest.importorskip("lightgbm")
    shared = {"learning_rate": 0.3, "max_depth": 4, "min_data_in_leaf": 10, "reg_lambda": 1}
    theirs = {"num_leaves": 16, "verbose": -1, "num_threads": 1, "min_data_in_bin": 1}
    peer = lightgbm.train(shared | theirs | options, lightgbm.Dataset(features, label), rounds)
    return peer, train(features, label, rounds, shared | options)


@pytest.mark.parametrize(
    "options",
    [
        {"path_smooth": 30},
        {"feature_contri": [0.1, 1, 3, 0]},
        {"cegb_penalty_split": 0.02, "cegb_tradeoff": 2},
        {"monotone_penalty": 0.9, "monotone_constraints": [0, 0, 1, 0]},
        {"monotone_penalty": 2.5, "monotone_constraints": [1, 0, 0, 0]},
        {"path_smooth": 5, "feature_contri": [0.5, 1, 2, 1], "cegb_penalty_split": 0.01},
        {"feature_contri": [0.1, 1, 3, 1], "cegb_penalty_split": 0.01},
    ],
    ids=str,
)
def test_an_option_gives_lightgbms_model(options):
    features, label = table(2000, 4, missing=0)
    peer, ours = lightgbm_and_ours(options, 3, features, label)
    np.testing.assert_allclose(margins(ours, features), peer.predict(features), atol=1e-4)
    constraints = {"monotone_constraints": options.get("monotone_constraints", [0] * 4)}
    _, plain = lightgbm_and_ours(constraints, 3, features, label)
    assert np.abs(margins(plain, features) - margins(ours, features)).max() > 0.01


def test_extra_trees_learn_as_slowly_as_lightgbms():
    features, label = table(2000, 4, missing=0)
    errors = {False: [], True: []}
    for is_extra, seed in [(False, 0), *((True, seed) for seed in range(12))]:
        models = lightgbm_and_ours({"extra_trees": is_extra, "seed": seed}, 10, features, label)
        errors[is_extra].append([np.std(model.predict(features) - label) for model in models])
    theirs, ours = np.mean(errors[True], axis=0)
    assert ours == pytest.approx(theirs, rel=0.06)
    assert ours > 1.2 * errors[False][0][1]


def test_a_new_process_compiles_a_rule_only_once_it_is_edited(tmp_path):
    code = """
        import graftboost as gb
        from numba.core import event
        from graftboost import testing
        from rules import Rule

        with event.install_recorder("numba:compile") as compiled:
            learner = gb.Learner.create(split_rule=Rule(), eta=1, base_score=0)
            print(learner.fit(testing.example_data(), 1).predict([[0] * 4])[0])
        print(bool(compiled.buffer))
    """
    printed = []
    for value in (1.0, 1.0, 22.0):
        (tmp_path / "rules.py").write_text(
            "from graftboost.extend import SplitRule\n"
            f"def helper(): return {value}\n"
            "class Rule(SplitRule):\n"
            "    def leaf_value(self, node): return helper()\n"
        )
        printed.append(run_python(code, PYTHONPATH=tmp_path).split())
    assert [values[0] for values in printed] == ["1.0", "1.0", "22.0"]
    assert printed[1][1] == "False"
