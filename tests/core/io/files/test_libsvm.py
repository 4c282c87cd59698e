import gzip

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import graftboost as gb


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "rows.svm.gz").write_bytes(gzip.compress(text.encode()))
        return gb.Dataset.from_file(tmp_path / "rows.svm.gz", **options)

    return read


def cells(data):
    return data.features.read(slice(None)).tolist()


@pytest.mark.parametrize("first_index", [0, 1])
def test_what_scikit_learn_writes_is_read_back(tmp_path, monkeypatch, first_index):
    monkeypatch.setattr("graftboost.core.io.files.text._BLOCK_CHARACTERS", 500)
    X = scipy.sparse.random(200, 30, 0.1, "csr", random_state=0)
    y, path = np.arange(200) % 3, str(tmp_path / "rows.libsvm")
    dump_svmlight_file(X, y, path, zero_based=not first_index, query_id=np.arange(200) // 50)
    data = gb.Dataset.from_file(path, first_index=first_index)
    assert cells(data) == X.toarray().astype(np.float32).tolist()
    assert data.label.tolist() == y.tolist()
    assert data.targets.group_starts.tolist() == [0, 50, 100, 150, 200]


def test_comments_gaps_signs_and_any_order(read):
    data = read("\ufeff# top\r\n+1  2:+.5\t0:1e1 # doc:7\r\n\r\n-1\n# end")
    assert cells(data) == [[10, 0, 0.5], [0, 0, 0]]
    assert data.label.tolist() == [1, -1]
    assert read("1:2\n0:1 1:3\n").label is None


def test_an_index_is_the_same_column_in_every_file(read):
    training, test = read("1 0:5 1:6 3:7\n0 1:2\n"), "1 1:6\n"
    assert cells(read(test, num_features=training.num_features)) == [[0, 6, 0, 0]]


def test_a_model_has_a_file_read_with_its_own_columns(read):
    training = read("0 1:5 4:1\n9 2:5\n" * 20, first_index=1)
    model = gb.Learner.create().fit(training, 30)
    np.testing.assert_allclose(model.predict(read("2:5\n1:5\n")), [9, 0], atol=0.1)
    with pytest.raises(gb.DataError, match="Line 1 has the index 5"):
        model.predict(read("5:1\n"))
    # An array does not tell whether its first column is index 0 or index 1.
    of_array = gb.Learner.create().fit(gb.Dataset(cells(training), training.label), 1)
    with pytest.raises(gb.DataError, match="3 columns"):
        of_array.predict(read("2:5\n"))


def test_the_values_of_a_repeated_index_add_up(read):
    assert cells(read("1 2:1 0:4 2:3\n0 1:1\n")) == [[4, 0, 4], [0, 1, 0]]


def test_doubles_are_not_rounded(read):
    data = read("1700000000.25 0:500000001\n1700000020.5 0:500000002\n")
    assert data.features.read_wide(slice(None)).tolist() == [[500000001], [500000002]]
    assert data.label.tolist() == [1700000000.25, 1700000020.5]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 1:1\n1 2000000000:1\n", {}, "Line 2 has the index 2000000000.*num_features"),
        ("1 99999999999999999999:1\n", {}, "Line 1 has the index"),
        ("1 1:1\n\n1 5:1\n", {"num_features": 5}, "Line 3 has the index 5"),
        ("1 0:1\n", {"first_index": 1}, "Line 1 has the index 0"),
        ("1 qid:1 1:1\n1 1:1\n", {}, "Line 2 has no qid"),
        ("1 1:1\n1:1\n", {}, "Line 2 has no label"),
        ("nan 1:1\n", {}, "line 1 is NaN"),
        ("# nothing\n", {}, "no rows"),
        *[
            (f"1 1:1\n{line}\n", {}, "Line 2 is not")
            for line in ("1 -1:1", "1 1.5:1", "1 2:", "1,2 1:1", "1 2 3", "a 1:1")
        ],
    ],
)
def test_bad_lines_are_named(read, text, options, message):
    with pytest.raises(gb.DataError, match=message):
        read(text, **options)


def test_column_options_are_refused(read):
    with pytest.raises(gb.ParameterError, match="'label' is not an option for libsvm"):
        read("1 1:1\n", label="y")
