import copy
import pickle
import weakref

import numpy as np
import pytest

import graftboost as gb

OWNERS = pytest.mark.parametrize(
    "part", [lambda data: data, lambda data: data.targets, lambda data: data.features]
)


def small():
    return gb.Dataset(np.eye(3), [0, 1, 2])


@OWNERS
def test_a_value_is_built_once_for_the_latest_settings(part):
    owner = part(small())
    first = owner.derived("x", 1, object)
    assert owner.derived("x", 1, object) is first
    assert owner.derived("y", 1, object) is not first
    assert owner.derived("x", 2, object) is not first
    assert owner.derived("x", 1, object) is not first


@OWNERS
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_and_pickles_start_with_no_values(part, clone):
    owner = part(small())
    kept = owner.derived("x", None, lambda: lambda: "cannot be pickled")
    assert clone(owner).derived("x", None, lambda: "new") == "new"
    assert owner.derived("x", None, object) is kept


@OWNERS
def test_a_value_is_freed_with_its_owner(part):
    owner = part(small())
    value = weakref.ref(owner.derived("x", None, lambda: np.zeros(1)))
    assert value() is not None
    del owner
    assert value() is None
