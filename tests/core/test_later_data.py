"""A table in memory is read by the model's schema, and not by its own types."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graftboost as gb
from graftboost.sklearn import GraftRegressor


def fitted(data):
    return gb.Learner.create(eta=1, reg_lambda=0, nthread=1).fit(data, 6)


def on_frame(values):
    """Return a model that predicts each value's place in the list."""
    frame = pd.concat([pd.DataFrame({"x": values})] * 10, ignore_index=True)
    return fitted(gb.Dataset(frame, np.tile(np.arange(len(values)), 10)))


def on_file(path, cells, **options):
    path.write_text("x;y\n" + "".join(f"{cell};{at}\n" for at, cell in enumerate(cells)) * 10)
    return gb.Learner.load(fitted(gb.Dataset.from_file(path, "y", **options)).to_bytes())


def places(model, data):
    return model.predict(data).round().tolist()


@pytest.mark.parametrize("names", [["250", "250.0", "250.00", "V58"], ["1.1", "1.10", "nan", "2"]])
def test_text_in_an_array_of_objects_is_matched_as_text(names):
    model, cells = on_frame(names), np.array(names, object)[:, None]
    assert places(model, cells) == [0, 1, 2, 3]
    assert [places(model, row[None])[0] for row in cells] == [0, 1, 2, 3]
    assert places(model, gb.Dataset(cells[:3]).subset([1, 0])) == [1, 0]
    assert model.evaluate({"set": gb.Dataset(cells[:3], [0, 1, 2])})["set"]["rmse"] < 1e-3


def test_an_estimator_matches_such_text_too():
    names = [f"1.{minor}" for minor in range(1, 12)]  # Enough for target statistics
    frame, label = pd.DataFrame({"x": pd.Categorical(names * 20)}), np.tile(np.arange(11), 20)
    model = GraftRegressor(n_estimators=20).fit(frame, label)
    np.testing.assert_array_equal(model.predict(frame.to_numpy()), model.predict(frame))


@pytest.mark.parametrize("as_known", [pd.Categorical, lambda ids: list(map(str, ids))])
def test_integers_beyond_float64_name_categories_exactly(as_known):
    ids = [2**60, 2**60 + 1, 2**60 + 2]
    model, frame = on_frame(as_known(ids)), pd.DataFrame({"x": ids})
    for data in (frame, frame.to_numpy(), frame.to_numpy(object), pl.from_pandas(frame)):
        assert places(model, data) == [0, 1, 2]
    with_gap = pa.table({"x": [*ids, None]})
    for data in (with_gap, with_gap.to_pandas(types_mapper=pd.ArrowDtype)):
        assert places(model, data)[:3] == [0, 1, 2]


def test_an_edit_to_such_integers_is_noticed():
    ids = np.tile([[2**60], [2**60 + 1]], (500, 1))
    model, data = on_frame(pd.Categorical(ids[:2, 0])), gb.Dataset(ids)
    model.predict(data)
    ids[1] -= 1
    with pytest.raises(gb.DataError, match="was changed"):
        model.predict(data)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["10:00:00", "11:00:00"], {}),
        (["2024-01", "2024-02"], {}),
        (["1/25/2024", "1/2/2024", "2/1/2024"], {}),
        (["1,5", "2,375", "900", "2.375"], {}),
        (["1", "?", "3", "5"], {}),
        (["1", "2", "-9", "3"], {"na_values": ["-9"]}),
        (["1,5", "2", "-9,9", "3"], {"na_values": ["-9,9"]}),
        (["Na", "K", "NA", "Cl"], {}),
    ],
)
def test_a_frame_of_the_training_file_is_read_as_the_file_was(tmp_path, cells, options):
    model = on_file(path := tmp_path / "train.csv", cells, **options)
    expected, text = list(range(len(cells))), pd.DataFrame({"x": cells})
    by_pandas = pd.read_csv(path, sep=";").drop(columns="y")[: len(cells)]
    by_polars = pl.read_csv(path, separator=";").drop("y")[: len(cells)]
    for data in (by_pandas, by_polars, text, text.astype("category"), text.to_numpy()):
        assert places(model, data) == expected
    assert [places(model, text[at : at + 1])[0] for at in expected] == expected


def test_a_number_in_na_values_is_missing_in_any_table(tmp_path):
    model = on_file(tmp_path / "train.csv", ["1", "2", "-9", "3"], na_values=["-9"])
    for data in (
        pd.DataFrame({"x": [-9.0]}),
        *[np.array([[-9.0]])] * 6,
    ):  # Repeats take the quick path.
        assert places(model, data) == [2]


def test_text_that_the_training_file_could_not_hold_is_refused(tmp_path):
    model = on_file(tmp_path / "train.csv", ["1,5", "2,5"])
    with pytest.raises(gb.DataError, match=r"'x' has '1.5' in row 3 .* decimal=','"):
        model.predict(pd.DataFrame({"x": ["2,5", "2,5", "1.5"]}))


def test_further_training_learns_no_word_for_missing_as_a_category(tmp_path):
    model = on_file(tmp_path / "train.csv", ["a", "b", "?"], na_values=["?"])
    model.fit(gb.Dataset(pd.DataFrame({"x": ["a", "?", "c"]}), [0, 2, 3]), 1)
    assert model.snapshot().schema.levels[0].names == ("a", "b", "c")
