import json

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base.parameters import parameters_of
from graftboost.core.base.routing import Router
from graftboost.core.learner.wiring import RowSamplerChoice
from support import table, train_xgboost

EXPECTILES = {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.9]}


@attrs.frozen
class Sample:
    count: int = gb.parameter(1, at_least=0)
    rate: float = gb.parameter(0.5, aliases=["speed"], above=0, at_most=1)
    flag: bool = True
    signs: tuple[int, ...] = ()
    limit: float | None = None


def build(**given):
    return Router({}, given).build(Sample)


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("count", "3", 3),
        ("count", "3.0", 3),
        ("count", 3.0, 3),
        ("count", np.int8(3), 3),
        ("count", 2**63 - 1, 2**63 - 1),
        ("rate", "1e-1", 0.1),
        ("rate", np.float32(0.25), 0.25),
        ("flag", "0", False),
        ("flag", "True", True),
        ("flag", np.False_, False),
        ("signs", "(1,-1)", (1, -1)),
        ("signs", "(1,)", (1,)),
        ("signs", np.array([1, 0]), (1, 0)),
        ("signs", 1, (1,)),
        ("limit", "2", 2.0),
    ],
)
def test_values_are_read(name, given, expected):
    found = getattr(build(**{name: given}), name)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *[("count", value) for value in (3.7, "3.7", True, "many", -1, [1], np.inf)],
        *[("rate", value) for value in (0, 1.5, np.nan, "nan")],
        *[("flag", value) for value in (2, "no", 0.5)],
        *[("signs", value) for value in ("(1,", [0.5], {1: 1})],
        ("limit", np.inf),
    ],
)
def test_bad_values_are_refused_by_name(name, given):
    with pytest.raises(gb.ParameterError, match=f"'{name}' must be"):
        build(**{name: given})


def test_a_class_checks_its_range_when_built_directly():
    with pytest.raises(gb.ParameterError, match=r"'rate' must be a finite number > 0 and <= 1"):
        Sample(rate=2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, "Unknown parameter 'max_dept'. Did you mean 'max_depth'"),
        ({"learning_rat": 3}, "Did you mean 'learning_rate'"),
        ({"learning_rate": -1}, "'learning_rate' must be a finite number >= 0; got -1"),
        ({"max_bin": 65_536}, "'max_bin' must be an integer >= 2 and <= 65535"),
        ({"grow_policy": "losguide"}, "Did you mean 'lossguide'"),
        ({"eta": 0.1, "learning_rate": 0.2}, "one parameter"),
        ({"objective": "binary:logistc"}, "Did you mean 'binary:logistic'"),
        ({"objective": len}, "instance of Objective"),
        ({"eval_metric": "rmse@3"}, "takes no suffix"),
        ({"eval_metric": "error@x"}, "must be a finite number"),
        ({"n_estimators": 5}, "num_rounds"),
        ({"updater": "hist,hist"}, "out of place"),
        ({"process_type": "update"}, "'hist' grows them"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises(gb.GraftboostError, match=message):
        gb.Learner.create(params)


def test_a_change_replaces_the_same_parameter_under_any_name():
    learner = gb.Learner.create({"lambda": 2}, eta=0.1).set_params(learning_rate=0.2)
    assert learner.params == {"lambda": 2, "learning_rate": 0.2}
    assert learner.set_params(reg_lambda=None).params == {"learning_rate": 0.2}


def test_a_parameter_of_an_unused_component_warns():
    with pytest.warns(gb.GraftboostWarning, match="'scale_pos_weight' has no effect") as caught:
        learner = gb.Learner.create(objective="multi:softprob", scale_pos_weight=2)
    assert caught[0].filename == __file__
    learner.set_params(eta=0.1)  # It is said once.


def test_a_change_that_leaves_a_parameter_unused_warns():
    learner = gb.Learner.create(scale_pos_weight=2)
    with pytest.warns(gb.GraftboostWarning, match="'scale_pos_weight' has no effect"):
        learner.set_params(objective="multi:softprob")


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "approx", "updater": "hist"},
        {"use_rmm": 1},
        {"sampling_method": "gradient_based"},
    ],
)
def test_what_xgboost_takes_but_changes_nothing_here_warns(params):
    with pytest.warns(gb.GraftboostWarning, match=f"'{next(iter(params))}' has no effect"):
        gb.Learner.create(params)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"skip_drop": 0.5}, "without 'rate_drop'"),
        ({**EXPECTILES, "monotone_constraints": [1]}, "binds the gaps"),
    ],
)
def test_combinations_that_disappoint_warn(params, message):
    with pytest.warns(gb.GraftboostWarning, match=message):
        gb.Learner.create(params)


def test_unknown_parameters_can_be_made_warnings():
    with pytest.warns(gb.GraftboostWarning, match="Unknown parameter 'colour'"):
        gb.Learner.create(colour="red", validate_parameters=False)


def test_defaults_are_xgboosts():
    config = json.loads(train_xgboost(*table(50), 1).save_config())["learner"]["gradient_booster"]
    theirs = {
        **config["tree_train_param"],
        **config["gbtree_model_param"],
        **config["dart_train_param"],
    }
    kinds = [gb.registry.updaters.get("hist"), gb.registry.boosters.get("dart"), RowSamplerChoice]
    kinds += map(gb.registry.samplers.get, ["uniform", "colsample"])
    fields = [field for kind in kinds for field in parameters_of(kind)]
    ours = {name: field for field in fields for name in field.spellings}
    compared = [name for name in theirs if name in ours and ours[name].default is not None]
    assert len(compared) >= 25
    for name in compared:
        assert ours[name].structure(name, theirs[name]) == pytest.approx(ours[name].default), name
