import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from support import assert_same_trees, table, train

X = np.random.default_rng(0).integers(0, 50, (200, 5)).astype(np.float32)
y = X[:, 0] * X[:, 1] / 100


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def with_cell(array, value):
    changed = np.array(array, float)
    changed.flat[7] = value
    return changed


def csr_in_halves(array):
    """Every cell twice, at half its value, and in falling order."""
    rows, columns = array.shape
    indices = np.tile(np.arange(columns)[::-1], 2 * rows)
    values = np.tile(array[:, ::-1] / 2, 2).ravel()
    return scipy.sparse.csr_array((values, indices, np.arange(rows + 1) * 2 * columns))


FORMS = {
    **{
        name: lambda a, name=name: a.astype(name)
        for name in ["u1", "i2", "i8", "u8", "f2", "f8", "g", ">f4", ">f8", ">i4", "O"]
    },
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "csr with duplicates": csr_in_halves,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_dtype_and_layout_is_read_by_value(form):
    expected, found = train(X, y, 3), train(form(X), y, 3)
    assert_same_trees(expected, found)
    np.testing.assert_array_equal(found.predict(form(X)), expected.predict(X))


def test_booleans_are_numbers():
    assert_same_trees(train(X > 20, y > 5, 3), train((X > 20) * 1.0, (y > 5) * 1.0, 3))


@pytest.mark.parametrize("marker", [0, 7])
def test_other_marks_of_missing_values(marker):
    expected = train(np.where(marker == X, np.nan, X), y, 3)
    assert_same_trees(expected, train(X.astype(int), y, 3, missing=marker))
    assert_same_trees(expected, train(scipy.sparse.csr_array(X), y, 3, missing=marker))
    assert_same_trees(expected, train(np.ma.masked_equal(X, marker), y, 3))


def test_a_marker_is_found_in_a_float32_array_whatever_its_own_type():
    marked = np.where(X == 7, np.float32(-999.9), X)
    expected = train(np.where(X == 7, np.nan, X), y, 3)
    assert_same_trees(expected, train(marked, y, 3, missing=np.float64(-999.9)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": with_cell(y, np.nan)}, "label must be finite.*row 7 has nan"),
        ({"label": with_cell(y, -np.inf)}, "row 7 has -inf"),
        ({"label": with_cell(y, 1e300)}, "fit in float32"),
        ({"label": y[1:]}, "length of label is 199, but the data has 200 rows"),
        ({"label": ["a"] * 200}, "label must hold real numbers"),
        ({"label": 1.0}, "label must have the shape"),
        ({"weight": with_cell(y, -1)}, "must not be negative, but row 7 has -1"),
        ({"weight": with_cell(y, np.nan)}, "weight must be finite"),
        ({"weight": y[1:]}, "length of weight"),
        ({"weight": X}, "weight must have the shape"),
        ({"weight": y * 0}, "All weights are zero"),
        ({"base_margin": y[1:]}, "length of base_margin"),
        ({"data": X[0]}, r"shape is \(5,\)"),
        ({"data": X[:, :0]}, "at least one column"),
        ({"data": [[1, 2], [3]]}, "rectangular"),
        ({"data": X.astype(complex)}, "complex"),
        ({"data": X.astype(str)}, "real numbers"),
        ({"feature_names": list("abcd")}, "4 items, but there are 5 columns"),
        ({"feature_names": list("abcda")}, "'a' is repeated"),
        ({"feature_names": range(5)}, "list of strings"),
        ({"feature_types": ["text"] * 5}, "'text'"),
        ({"data": X - 1, "feature_types": list("qcqqq")}, "categories of column 1 .* has -1"),
        ({"qid": np.arange(200) % 2}, "next to each other"),
        ({"group": [100, 99]}, "add up to the 200 rows"),
        ({"label_lower_bound": y}, "both"),
        ({"label_lower_bound": y + 1, "label_upper_bound": y}, "must not be above"),
        ({"missing": "NA"}, "missing"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(gb.DataError, match=message):
        gb.Dataset(**{"data": X, **arguments})


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_infinite_features_are_refused_in_training(value):
    with pytest.raises(gb.DataError, match=r"column 'c'.*infinite"):
        train(with_cell(X, value), y, feature_names=list("abcde"))


@pytest.mark.parametrize("index", [-1, 200, 2**30])
@pytest.mark.parametrize(
    ("form", "field"),
    [(form, "indices") for form in ("csr", "csc", "bsr")]
    + [("coo", "row"), ("coo", "col"), ("lil", "rows")],
)
def test_sparse_indices_out_of_range_are_refused(form, field, index):
    matrix = scipy.sparse.csr_array(X).asformat(form)
    (matrix.rows[0] if form == "lil" else getattr(matrix, field))[3] = index
    for kind in (gb.Dataset, xgb.DMatrix):
        with pytest.raises(gb.DataError, match="malformed"):
            kind(matrix)


def test_queries_by_id_or_size_with_a_weight_each():
    by_id = gb.Dataset(X[:5], qid=["b", "b", "a", "a", "a"], weight=[2, 3]).targets
    by_size = gb.Dataset(X[:5], group=[2, 3], weight=[2, 2, 3, 3, 3]).targets
    for targets in (by_id, by_size):
        assert [array.tolist() for array in targets.queries()] == [[0, 2, 5], [2, 3]]


def test_labels_are_copied_and_changed_features_are_noticed():
    features, label = table(100)
    data, learner = gb.Dataset(features, label), gb.Learner.create()
    label[:] = 0
    assert learner.fit(data, 1).predict(data).std() > 0
    features *= 2
    with pytest.raises(gb.DataError, match="was changed"):
        learner.update(data)


def test_named_columns_are_matched_by_name():
    learner = train(X, y, 3, feature_names=list("abcde"))
    turned = gb.Dataset(X[:, ::-1], y, feature_names=list("edcba"))
    np.testing.assert_array_equal(learner.predict(turned), learner.predict(X))
    assert_same_trees(learner.fit(turned, 2), train(X, y, 5))
    with pytest.raises(gb.DataError, match=r"Absent: \['e'\]. Unknown to the model: \['z'\]"):
        learner.predict(gb.Dataset(X, feature_names=list("abcdz")))
