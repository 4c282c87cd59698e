"""An edit to the array behind a Dataset is never half seen."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import graftboost as gb
from graftboost.core.compute import checksums
from support import table

X, y = table(5000)
EDITED_ROW = 7  # Not among the few that every call compares


def refused():
    return pytest.raises(gb.DataError, match="was changed")


def dense(values):
    return values, lambda: values.__setitem__((EDITED_ROW, 0), 9)


def sparse(values):
    matrix = scipy.sparse.csr_array(values)
    return matrix, lambda: matrix.data.__setitem__(EDITED_ROW, 9)


HOLDERS = {
    "float32": lambda: dense(X.astype(np.float32)),
    "float64 by columns": lambda: dense(np.asfortranarray(X, np.float64)),
    "strided": lambda: dense(np.repeat(X, 2, axis=1)[:, ::2]),
    "bytes": lambda: dense((X > 0).astype(np.int8)[:, :3].copy()),
    "csr": lambda: sparse(X.astype(np.float32)),
    "csr of doubles": lambda: sparse(X.astype(np.float64) / 3),
}
USES = {
    "predict": lambda learner, data, _: learner.predict(data),
    "explain": lambda learner, data, _: learner.explain(data),
    "evaluate": lambda learner, data, _: learner.evaluate({"data": data}),
    "fit again": lambda learner, data, _: learner.fit(data, 1),
    "fit another": lambda _, data, __: gb.Learner.create().fit(data, 1),
    "new labels": lambda _, data, __: gb.Learner.create().fit(data.with_fields(label=-y), 1),
    "subset": lambda _, data, __: gb.Learner.create().fit(data.subset(slice(100)), 1),
    "binned": lambda _, data, __: data.binned(),
    "save": lambda _, data, folder: data.save(folder / "data.gbd"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_edit_to_one_cell_is_refused_in_any_holder(holder):
    values, edit = HOLDERS[holder]()
    data = gb.Dataset(values, y)
    learner = gb.Learner.create().fit(data, 2)
    np.testing.assert_allclose(learner.predict(data), learner.predict(values), atol=1e-6)
    edit()
    with refused():
        learner.predict(data)


@pytest.mark.parametrize("use", USES)
def test_every_use_refuses_it(use, tmp_path):
    values, edit = dense(X.copy())
    data = gb.Dataset(values, y)
    learner = gb.Learner.create().fit(data, 2)
    edit()
    with refused():
        USES[use](learner, data, tmp_path)


def test_an_edited_evaluation_set_is_named():
    values, edit = dense(X.copy())
    evals = {"valid": gb.Dataset(values, y)}
    learner = gb.Learner.create().fit(gb.Dataset(X, y), 2, evals=evals)
    edit()
    with pytest.raises(gb.DataError, match=r"'valid'.*was changed"):
        learner.evaluate(evals)


def test_a_round_that_reads_the_edited_values_is_not_kept():
    values, edit = dense(X.copy())
    data, learner = gb.Dataset(values, y), gb.Learner.create(booster="dart", rate_drop=1)
    learner.update(data).update(data)
    edit()
    with refused():
        learner.update(data)
    assert learner.num_rounds == 2


def test_an_edit_is_seen_while_nothing_is_kept():
    values, edit = dense(X.copy())
    data, learner = gb.Dataset(values, y), gb.Learner.create().fit(gb.Dataset(X, y), 5)
    before = learner.predict(data)
    edit()
    np.testing.assert_array_equal(learner.predict(data), learner.predict(values))
    assert learner.predict(data)[EDITED_ROW] != before[EDITED_ROW]


def test_a_buffer_that_is_refilled_before_the_first_fit_is_refused():
    data = gb.Dataset(values := X.copy(), y)
    values[:] = 0
    with refused():
        gb.Learner.create().fit(data, 1)


def test_a_binned_dataset_needs_the_array_no_longer():
    values, edit = dense(X.copy())
    data = gb.Dataset(values, y).binned()
    edit()
    learner = gb.Learner.create().fit(data, 2)
    np.testing.assert_allclose(learner.predict(data), learner.predict(X), atol=1e-6)


def test_rounds_on_bins_make_no_pass_over_the_array(monkeypatch):
    passes, checksum = [], checksums.checksum
    monkeypatch.setattr(checksums, "checksum", lambda *given: passes.append(1) or checksum(*given))
    data = gb.Dataset(X, y)
    learner = gb.Learner.create().fit(data, 5, evals={"valid": gb.Dataset(X.copy(), y)})
    assert len(passes) == 2
    for _ in range(5):
        learner.update(data)
    assert len(passes) <= 3


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(["u1", "f2", "f4", "f8"]), st.sampled_from("CF"), st.data())
def test_the_checksum_shows_any_swap_of_unequal_rows(dtype, order, data):
    values = np.eye(3)[np.random.default_rng(0).integers(3, size=701)].astype(dtype, order=order)
    rows = data.draw(st.lists(st.integers(0, 700), min_size=2, max_size=2))
    before = checksums.checksum(values, 1)
    values[rows] = values[rows[::-1]]
    assert (checksums.checksum(values, 2) == before) == np.array_equal(*values[rows])


def test_the_checksum_covers_every_block_on_any_number_of_threads():
    values = np.zeros((700_001, 3), np.float32)
    seen = {checksums.checksum(values, threads) for threads in (1, 2, 5)}
    assert len(seen) == 1
    for row in (0, 174_761, 174_762, 700_000):
        values[row, 2] = 1
        seen.add(checksums.checksum(values, 2))
    assert len(seen) == 5
