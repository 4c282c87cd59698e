"""Pickles of version 1 open although classes have moved, and new ones name public paths."""

import importlib
import pickle
import pickletools
from pathlib import Path

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend
from support import pickled
from support.processes import run_python

# The release of version 1 wrote this, with `support.pickled.write`.
FIXTURE = Path(__file__).with_name("fixtures") / "version-1-classes.pickle"
STORED, EXPECTED = pickle.loads(FIXTURE.read_bytes())


def old(name):
    return pickle.loads(STORED[name])


def modules_named_in(content):
    texts = (text for _, text, _ in pickletools.genops(content) if isinstance(text, str))
    return {text for text in texts if text.partition(".")[0] == "graftboost"}


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_model_predicts_as_it_did(name):
    rows = pickled.FRAME if name in ("plugin of trees", "estimator") else pickled.X
    model = old(name)
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each.predict(rows), EXPECTED[name])
    if isinstance(model, gb.Learner):
        assert model.fit(gb.Dataset(rows, pickled.y), 2).num_rounds == 5
    elif name == "xgboost estimator":  # Its callbacks still stop it early.
        assert model.fit(rows, pickled.y, eval_set=[(rows, -pickled.y)]).best_iteration == 0


def test_old_trees_get_the_fields_added_since():
    snapshot = old("plugin of trees").snapshot()
    tree = snapshot.model.inner.rounds[0][0].tree
    assert type(tree) is extend.Tree
    assert np.isnan(tree.wide_threshold).all()
    assert snapshot.zero_columns is None
    assert snapshot.schema.levels[1].names == ("a", "b", "c")


@pytest.mark.filterwarnings("ignore:Parameter 'sampling_method' has no effect")
def test_old_components_have_every_field_of_today():
    today = pickled.components()
    for key, component in old("components").items():
        assert type(component) is type(today[key])
        if attrs.has(type(component)):
            assert attrs.asdict(component) == attrs.asdict(today[key]), key


def test_old_callbacks_work_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learner = pickled.fit_with(old("callbacks"))
    assert len(learner.history["opposite"]["rmse"]) == 3
    expected = pickled.fit_with(pickled.used_callbacks()[:-1]).predict(pickled.X)
    np.testing.assert_array_equal(gb.Learner.load("model.ubj").predict(pickled.X), expected)


def test_old_errors_are_those_of_today():
    assert {type(error) for error in old("errors")} == {type(error) for error in pickled.errors()}


def test_all_that_cloudpickle_names_for_a_plugin_is_found():
    assert old("public names").items() <= pickled.public_names().items()
    assert old("declaration") == pickled.declaration()


def test_old_pickles_open_with_nothing_imported_before():
    printed = run_python(
        f"""
        import pickle
        stored, _ = pickle.load(open({str(FIXTURE)!r}, "rb"))
        print(type(pickle.loads(stored["callbacks"])[0]), pickle.loads(stored["approx"]).num_rounds)
        """
    )
    assert printed == "<class 'graftboost.EarlyStopping'> 3"


def test_new_pickles_name_public_classes_by_their_public_paths():
    classes = [it for it in pickled.public_names().values() if isinstance(it, type)]
    public = {"graftboost", "graftboost.extend", "graftboost.formula"}
    assert modules_named_in(pickle.dumps(classes)) == public
    callbacks = pickled.used_callbacks()
    assert modules_named_in(pickle.dumps([pickled.fit_with([]), callbacks])) == {"graftboost"}


def test_an_old_module_holds_only_what_pickles_name():
    with pytest.raises(ImportError):
        from graftboost.core.state import first_snapshot  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("graftboost.core.wiring")
