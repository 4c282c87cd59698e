"""A file that is given to a model is read as the model's training data was."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from support import assert_same_trees

PLACE = np.arange(120) % 3
LABEL = np.array([1.5, 20.5, 60.5])[PLACE]
DAYS = pd.to_datetime(["2024-01-02", "2024-02-01", "2024-03-04"])
COLUMNS = {
    "spaces": [" ash", "ash", "ash "],
    "case": ["a", "A", "b"],
    "words for missing": ["NA", "null", "EU"],
    "empty text": ["", "a", "b"],
    "digits": ["01", "1", "1.0"],
    "digits and a word": ["1", "2", "many"],
    "dates as text": ["01/02/2024", "02/01/2024", "03/03/2024"],
    "booleans as text": ["true", "TRUE", "false"],
    "integer categories": pd.Categorical([30, 10, 20]),
    "fraction categories": pd.Categorical([0.125, 1.125, 2.0]),
    "boolean categories": pd.Categorical([True, False, None]),
    "float32": np.float32([0.1, 0.2, 0.3]),
    "integers and a gap": pd.array([500_000_001, 500_000_002, None]),
    "booleans and a gap": pd.array([True, False, None]),
    "dates": DAYS.date,
    "seconds": DAYS[0] + pd.to_timedelta([0, 1, 2.5], "s"),
    "zoned": DAYS.tz_localize("America/Denver"),
    "months": DAYS.to_period("M"),
    "durations": pd.to_timedelta([-1.5, 5, 100], "h"),
    "clocks": [datetime.time(hour, 30) for hour in (1, 9, 17)],
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, *label, **options):
    Path("t.csv").write_text(text, "utf-8", newline="")
    return gb.Dataset.from_file("t.csv", *label, **options)


def saved_model(data):
    gb.Learner.create(nthread=1).fit(data, 30).save("m.json")
    return gb.Learner.load("m.json")


def files_of(name):
    frame = pd.DataFrame({"c": pd.Series(COLUMNS[name]).array[PLACE], "y": LABEL})
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv", index=False)
    frame.to_csv("german.csv", index=False, sep=";", decimal=",")
    return frame


@pytest.mark.parametrize("name", COLUMNS)
def test_a_model_of_a_frame_or_of_parquet_predicts_their_csv(name):
    frame = files_of(name)
    for training in (gb.Dataset(frame[["c"]], LABEL), gb.Dataset.from_file("t.parquet", "y")):
        model = saved_model(training)
        for file in ("t.parquet", "t.csv", "german.csv"):
            found = model.predict(gb.Dataset.from_file(file, "y", reference=model))
            np.testing.assert_allclose(found, LABEL, atol=0.1)
        if name not in ("digits and a word", "dates as text"):  # These need the reference.
            found = model.predict(gb.Dataset.from_file("t.csv", "y"))
            np.testing.assert_allclose(found, LABEL, atol=0.1)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_model_of_a_csv_predicts_its_parquet_and_its_frame(name):
    frame = files_of(name)
    options = {"categorical": "c"} if name in ("digits and a word", "dates as text") else {}
    training = gb.Dataset.from_file("t.csv", "y", **options)
    model = saved_model(training)
    for data in (gb.Dataset.from_file("t.parquet", "y"), frame[["c"]]):
        np.testing.assert_array_equal(model.predict(data), model.predict(training))


def test_the_decimal_mark_holds_for_prediction_evaluation_and_training():
    first = "x\ty\n" + "1.000\t1.000\n2.000\t3.000\n0,5\t0\n" * 20
    later = "x\ty\n" + "1.000\t1.000\n2.000\t3.000\n" * 20
    model, told = (saved_model(read(first, "y")) for _ in range(2))
    np.testing.assert_allclose(model.predict(read("x\n1.000\n2.000\n")), [1000, 3000], atol=1)
    assert model.evaluate({"later": read(later, "y")})["later"]["rmse"] < 1
    assert_same_trees(model.fit(read(later, "y"), 2), told.fit(read(later, "y", decimal=","), 2))


def test_a_file_that_shows_another_mark_is_read_by_it():
    model = saved_model(read("x;y\n" + "1,5;1\n1.500;9\n" * 20, "y"))
    np.testing.assert_allclose(model.predict(read("x\n1.5\n1500\n")), [1, 9], atol=0.1)
    with pytest.raises(gb.DataError, match="decimal="):
        model.predict(read("x,y\n1.500,1\n", "y"))


def test_the_date_order_is_remembered_unless_a_file_shows_another():
    rows = "01/02/2024,13/01/2024,1\n02/01/2024,13/01/2024,9\n"
    model = saved_model(read("a,b,y\n" + rows * 20, "y"))
    for row, expected in [
        ("01/02/2024,01/01/2024", 1),
        ("01/02/2024,01/13/2024", 9),
        ("2024-01-02,2024-01-13", 9),
    ]:
        found = model.predict(read(f"a,b\n{row}\n", reference=model))
        np.testing.assert_allclose(found, [expected], atol=0.1)
    with pytest.raises(gb.DataError, match=r"day may come first or second.*reference"):
        read("a,b\n01/02/2024,01/01/2024\n")


def test_options_are_remembered():
    text = "x:size:y\n" + '-9:"3:1\n-20:4":9\n0:5:20\n' * 20
    training = read(text, "y", delimiter=":", quote="", na_values="-9")
    model = saved_model(training)
    later = read(text, reference=model)
    assert np.isnan(later.features.read(slice(None))[0, 0])
    np.testing.assert_array_equal(model.predict(later), model.predict(training))


def test_a_flaw_among_numbers_is_refused_even_if_it_is_the_only_cell():
    model = saved_model(read("x,y\n1,1\n2,2\n", "y"))
    with pytest.raises(gb.DataError, match=r"'tall'.*was numeric in training"):
        model.predict(read("x\ntall\n"))
    assert model.predict(read("x\n?\n")) == model.predict([[np.nan]])


def test_further_training_learns_a_category_that_looks_like_a_number():
    model = saved_model(read("c,y\n" + "a,1\nb,2\n" * 20, "y"))
    model.fit(read("c,y\n" + "07,30\n7,60\n" * 20, "y"), 30)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"c": ["07", "7"]})), [30, 60], atol=0.1)


def test_a_dataset_keeps_its_rows_and_fields_when_it_is_read_again():
    model = saved_model(read("x\ty\n" + "1.000\t1\n2.000\t3\n0,5\t0\n" * 20, "y"))
    data = read("x\ty\n1.000\t7\n2.000\t7\n", "y").subset([1, 1, 0]).with_fields(label=[3, 3, 1])
    Path("t.csv").unlink()
    assert model.evaluate({"data": pickle.loads(pickle.dumps(data))})["data"]["rmse"] < 0.01


def test_a_large_file_that_has_changed_is_not_read_again(monkeypatch):
    monkeypatch.setattr("graftboost.core.io.files.source._MOST_KEPT_BYTES", 0)
    model = saved_model(read("x\ty\n" + "1.000\t1\n0,5\t0\n" * 20, "y"))
    plain, doubtful = read("x\n1000\n"), read("x\n1.000\n")
    np.testing.assert_array_equal(model.predict(plain), model.predict(doubtful))
    doubtful = read("x\n1.000\n")
    Path("t.csv").write_text("x\n5\n")
    with pytest.raises(gb.DataError, match="changed or gone"):
        model.predict(doubtful)


@pytest.mark.parametrize("categorical", [None, "x"])
@pytest.mark.parametrize(("marker", "cell"), [("-9", "-9.0"), ("-9.0", "-9"), ("-9", "-9,00")])
def test_a_numeric_marker_is_missing_however_it_is_written(marker, cell, categorical):
    text = "x;y\n" + f"1;0\n2;10\n{marker};20\n" * 20
    model = saved_model(read(text, "y", na_values=marker, categorical=categorical))
    later = read(f"x;y\n{cell};1\n1;1\n", "y", reference=model)
    assert np.isnan(later.features.read(slice(None))[:, 0]).tolist() == [True, False]
    np.testing.assert_allclose(model.predict(read(f"x;y\n{cell};1\n", "y")), [20], atol=0.1)


@pytest.mark.parametrize("convert", [list, lambda days: pd.Categorical(pd.to_datetime(days))])
def test_categories_that_are_dates_match_after_a_spreadsheet_rewrote_them(convert):
    days = pd.Series(convert(["2024-01-02", "2024-01-25", "2024-02-01"])).array[PLACE]
    model = saved_model(gb.Dataset(pd.DataFrame({"x": days}), LABEL))
    for cells in (
        "1/2/2024\n1/25/2024\n2/1/2024",
        "02.01.2024\n25.01.2024\n2024-02-01",
        '"Jan 2, 2024"\n"Jan 25, 2024"\n"Feb 1, 2024"',
    ):
        for options in ({}, {"reference": model}, {"categorical": "x"}):
            if options or "-" not in cells:
                found = model.predict(read(f"x\n{cells}\n", **options))
                np.testing.assert_allclose(found, LABEL[:3], atol=0.1)
    for cell in ("1/2/2024", "1/25/24"):
        with pytest.raises(gb.DataError, match=f"{cell}.*date_format") as caught:
            read(f"x\n{cell}\n", reference=model)
        assert "reference" not in str(caught.value)


def test_categories_that_are_months_match_by_a_date_format():
    months = np.array(["2024-01", "2024-02", "other"])[PLACE]
    model = saved_model(gb.Dataset(pd.DataFrame({"x": months}), LABEL))
    later = read("x\nJan-24\nFeb-24\nother\n", reference=model, date_format="%b-%y")
    np.testing.assert_allclose(model.predict(later), LABEL[:3], atol=0.1)


def test_an_error_does_not_ask_for_the_reference_that_was_passed():
    model = saved_model(read("x,y\n1.125,1\n9.5,2\n", "y"))
    with pytest.raises(gb.DataError, match=r"decimal=','\.$"):
        read("x;k\n1,125;a\n", reference=model)


@pytest.mark.parametrize("first", ["1,,,", "1,2,,", ",2,,", ",,,", "1,2,3,"])
@pytest.mark.parametrize("rows", [0, 1, 50])
def test_a_first_row_with_gaps_is_no_title_if_training_had_no_header(first, rows):
    model = saved_model(read("1,2,3,4,0\n5,6,7,8,10\n" * 9, -1, header=False))
    text = f"{first}\n" + "5,6,7,8\n" * (rows or first == ",,,")
    expected = model.predict(np.genfromtxt(text.splitlines(), delimiter=",", ndmin=2))
    np.testing.assert_array_equal(model.predict(read(text, reference=model)), expected)


@pytest.mark.parametrize("name", ["case", "float32", "zoned", "integer categories"])
def test_a_header_alone_gives_no_predictions(name):
    model = saved_model(gb.Dataset(files_of(name)[["c"]], LABEL))
    assert model.predict(read("c\n")).shape == (0,)
    assert model.predict(read("id,c\n", reference=model)).shape == (0,)
