import bz2
import csv
import gzip
import lzma
import sys
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graftboost as gb
from support import assert_same_trees, train

CLEAN = "size,wood,dry,price\n1.5,élm,true,10\n1234.25,ash,false,20\n,élm,true,30\n-4,,false,40\n"
CELLS = [[1.5, 1, 1], [1234.25, 0, 0], [np.nan, 1, 1], [-4, np.nan, 0]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return gb.Dataset.from_file(tmp_path / name, **options)

    return read


def cells(data):
    return data.features.read(slice(None))


def assert_clean(data):
    np.testing.assert_array_equal(cells(data), CELLS)
    assert data.label.tolist() == [10, 20, 30, 40]
    assert data.feature_names == ("size", "wood", "dry")
    assert data.schema.levels[1].names == ("ash", "élm")


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("30\n", "30\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "signs": CLEAN.replace("1.5", "+15e-1").replace("-4", "\u22124"),
    "empty rows": "\n" + CLEAN.replace("20\n", "20\n\n  \n,,,\n") + ",,,\n\n",
    "title": "Timber, 2024\n\n" + CLEAN,
    "title above semicolons": "Timber, sold, 2024\n\n" + SEMICOLONS,
    "padded title": "Timber,,,\n,,,\n" + CLEAN,
    "title of two lines": '"Timber\nsold",,,\n' + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "saved index": "".join(map("{},{}".format, ["", 0, 1, 5, 3], CLEAN.splitlines(True))),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("ash", '"ash"').replace("size", '"size"').replace("1.5", '"1.5"'),
    "accents": CLEAN.replace("élm", unicodedata.normalize("NFD", "élm"), 1),
    "booleans": CLEAN.replace("true", "TRUE"),
    **{
        word: CLEAN.replace("\n,", f"\n{word},") for word in ("NA", "n/a", "?", "None", "#N/A", "-")
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, name):
    assert_clean(read(SAVED[name], label="price"))
    if name == "trailing delimiter":
        assert_clean(read(SAVED[name], label=-1))
    if name != "empty rows":
        np.testing.assert_array_equal(cells(read(SAVED[name], ignore="price")), CELLS)
        np.testing.assert_array_equal(cells(read(SAVED[name]))[:, :3], CELLS)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("t.csv.gz", gzip.compress),
        ("t.csv.bz2", bz2.compress),
        ("t [1].CSV.XZ", lzma.compress),
        ("t.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files(read, name, pack):
    packed = pack(CLEAN.encode())
    assert_clean(read(packed, name, label="price"))
    for damaged in (packed[:-12], CLEAN):
        with pytest.raises(gb.DataError, match="damaged"):
            read(damaged, name)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace(",", " "), {"delimiter": " "}),
        (CLEAN.replace("ash", "'ash'"), {"quote": "'"}),
        (CLEAN.replace("\n,", "\nlost,"), {"na_values": "lost"}),
        ('a,b,"c,d\n\n' + CLEAN, {"skip_rows": 2}),
        (CLEAN.partition("\n")[2], {"header": False, "names": ["size", "wood", "dry", "price"]}),
    ],
)
def test_dialect_options(read, content, options):
    assert_clean(read(content, "table.dat", label=-1, format="csv", **options))


def test_decimal_commas_in_every_cell_are_not_delimiters(read):
    assert cells(read("a;b\n1,5;2,5\n3,5;4,5\n")).tolist() == [[1.5, 2.5], [3.5, 4.5]]
    assert cells(read("1,5;2,5\n3,5;4,5\n", header=False)).tolist() == [[1.5, 2.5], [3.5, 4.5]]


def test_an_ambiguous_mark_takes_an_option(read):
    for content in ("a;b\n1.500;1\n", "a;b\n1,500;1\n", 'a,b\n"1,500",1\n', 'a,b\n1.500,"1,2"\n'):
        with pytest.raises(gb.DataError, match=r"'a' has '1.500' in row 1.*decimal="):
            read(content)
    assert cells(read("a;b\n1.500;1\n", decimal=","))[0, 0] == 1500
    assert cells(read("a;b\n1.500;1\n", decimal="."))[0, 0] == 1.5
    assert cells(read("a,b\n1.500,1\n"))[0, 0] == 1.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-4", "about 4"), "'size' has 'about 4' in row 4.*categorical"),
        (CLEAN.replace("-4", "#DIV/0!"), "na_values"),
        ("a,price\n$1,1\n$2,2\n", r"'a' has '\$1'"),
        ("a,price\n1%,1\n2%,2\n", "'a' has '1%'"),
        ("a,price\n" + "unknown,1\n" * 90 + "1,1\n2,2\n", "'a' has 'unknown'"),
        ("a,price\n" + "1.5,1\n" * 30_000 + "x,2\n", "'x' in row 30001"),
        ("a;b;price\n1,5;2.5;1\n", "decimal comma.*decimal point"),
        ("a,price\n01/02/2024,1\n", "date_format"),
        ("a,price\n2024-02-30,1\n", "valid"),
        ("a,price\n2024-01-25,1\n2024-01-26,1\n0000-00-00,1\n", "'0000-00-00' in row 3"),
        ("a,price\n25/01/2024,1\n26/01/2024,1\nTBD,1\n27/01/2024,1\n", "'TBD' in row 3"),
        ("a,price\n2024-01-25 10:00Z,1\n2024-01-25 11:00,1\n", "11:00' in row 2.*zones"),
        (",a,price\n2024-01-01,1,1\n2024-01-02,2,2\n", "Column 1 has values but no name"),
        (",a,price\n2024-01-01 10:00:00,1,1\n", "Column 1 has values but no name"),
        ("a,price\nJan-64,1\nFeb-64,2\n", "'Jan-64'.*date_format"),
        ("a,price\n" + "1964-01,1\n" * 9 + "soon,1\n", "'soon' in row 10"),
        ("a,price\n" + "".join(f"{kg} kg,1\n" for kg in range(30)), "'a' has '0 kg'"),
        (",a,price\n1.5,1,1\n1.5,2,2\n", "Column 1 has values but no name"),
        ("a,price\nash,1\nelm,2.5\nTotal,3.5\n", "total of 'price'"),
        ("a,price\n1,2\n3,4\n5,6,7\n8,9,10\n", "Line: 4"),
        ("T\n\n" + CLEAN.replace("false,20", "20"), "Line: 5"),
        (CLEAN.replace("ash", '"ash'), "quote"),
        (CLEAN.partition("\n")[2], "header=False"),
        (CLEAN.replace("price", "prices"), "Did you mean 'prices'"),
        (CLEAN.replace("dry", "size"), "'size' is repeated"),
        (CLEAN.replace(",30", ","), "label column 'price' has no value in row 3"),
        (CLEAN.encode("cp1252"), "encoding="),
        ("a,price\n", "no rows"),
        ("", "empty"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_names_the_cause(read, content, message):
    with pytest.raises(gb.DataError, match=message):
        read(content, label="price")


@pytest.mark.parametrize(
    "names",
    [
        ["Ash", "ash", "ash."],
        ["36 months", "60 months"],
        [f"{row}{seat}" for row in range(10, 20) for seat in "ABCDEF"],
        [f"{year}-{(year + 1) % 100:02}" for year in range(2005, 2020)],
        ["1", "many", "none at all", "some"],
        ["Shell", "Total"],
        ["0%", "1 - 10%", "100%"],
        ["1<=X<4", "<1", ">=7"],
    ],
    ids=lambda names: names[-1],
)
def test_words_are_categories_as_in_a_frame(read, names):
    data = read("a,y\n" + "".join(f"{name},1\n" for name in names), label="y")
    assert data.schema.levels[0].names == tuple(names)


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("rows", [(10, 50), (10, 11), (0, 299), (250, 260)])
def test_stray_quotes_do_not_swallow_rows(read, place, rows):
    table = [["a", "b", "c", str(row)] for row in range(300)]
    table[rows[0]][place], table[rows[1]][place] = '"big', 'pipe 3"'
    text = "".join(",".join(row) + "\n" for row in [["a", "b", "c", "y"], *table])
    with pytest.raises(gb.DataError, match="quote=''"):
        read(text, label="y")
    assert read(text, label="y", quote="").label.tolist() == list(range(300))


@given(
    texts=st.lists(st.text('ab ,;|\t"\n#', max_size=8), min_size=1, max_size=6),
    copies=st.sampled_from([1, 80]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_each_row_that_the_csv_module_wrote_comes_back(
    tmp_path_factory, texts, copies, delimiter, quoting
):
    rows = [[text, row, text[::-1]] for row, text in enumerate(texts * copies)]
    path = tmp_path_factory.mktemp("written") / "t.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["p", "y", "q"], *rows])
    assert gb.Dataset.from_file(path, "y").label.tolist() == list(range(len(rows)))
    assert cells(gb.Dataset.from_file(path))[:, 1].tolist() == list(range(len(rows)))


def test_prose_may_look_like_rows_now_and_then(read):
    text = "kind,text\n" + 'ham,"See you\nlater"\n' * 9 + 'spam,"Win\nnow, today"\n'
    assert read(text, label="kind", classes=["ham", "spam"]).num_rows == 10
    with pytest.raises(gb.DataError, match="joins 22 lines"):
        read(text + 'ham,"big\n' + "ham,a\n" * 20 + 'ham,3"\n')


def test_a_quote_within_a_cell_and_a_cell_of_several_lines(read):
    data = read('item,y\npipe 3",1\n"Dear Sir,\nyes, we ""can""",2\npipe 4",3\n', label="y")
    assert data.schema.levels[0].names == ('Dear Sir,\nyes, we "can"', 'pipe 3"', 'pipe 4"')


@pytest.mark.parametrize(
    ("content", "gaps"),
    [
        ("a,b\n1,1\n,\n90,2\n", [False, True, False]),
        ("a,b\n,\n1,1\n\n90,2\n,\n\n", [True, False, False, True]),
        ("a\tb\n1\t1\n\t\n", [False, True]),
        ('a\n\n1\n""\n2\n\n', [True, False, True, False, True]),
        ("a,b\n,\n", [True]),
    ],
)
def test_without_a_label_an_empty_row_is_a_row(read, content, gaps):
    assert np.isnan(cells(read(content))).all(axis=1).tolist() == gaps


@pytest.mark.parametrize(("row", "words"), [(3, 70_000), (0, 1_500_000), (500, 1_500_000)])
def test_a_long_cell(read, row, words):
    lines = [f"{'w ' * (words if at == row else 2)},{at},{at}.5\n" for at in range(600)]
    data = read("text,x,y\n" + "".join(lines), label="y", ignore="text")
    assert cells(data)[:, 0].tolist() == list(range(600))


def test_a_file_of_words_without_a_header_keeps_its_first_row(read):
    options = {"label": -1, "classes": ["kept", "sold"]}
    rows = "ash,wet,sold\nelm,dry,kept\nash,dry,sold\nelm,wet,kept\n" * 5
    assert read(rows, **options).num_rows == 20
    assert read("wood,state,fate\n" + rows, **options).num_rows == 20
    for doubtful in ("oak,wet,sold\n" + rows, "ash,wet,sold\nelm,dry,kept\n"):
        with pytest.raises(gb.DataError, match="header=False"):
            read(doubtful, **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("ann,rome,?\nbob,oslo,1\ncy,bern,2\n", {}),
        ("ann,,,,\nbob,oslo,a,b,c\ncy,bern,d,e,f\n", {}),
        ("ann,rome\nbob,oslo\n", {"names": ["name", "city"]}),
    ],
)
def test_a_first_row_that_may_be_data_is_not_lost(read, content, options):
    with pytest.raises(gb.DataError, match="header=False"):
        read(content, **options)
    assert read(content, header=False, **options).num_rows == content.count("\n")


def test_a_row_of_data_is_not_taken_for_the_header(read):
    with pytest.raises(gb.DataError, match="'sold' looks like data"):
        read("wood,fate\nash,kept\nelm,sold\noak,sold\n", label="sold")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("size  wood  y\n 1.5   ash  1\n12.0   elm  2\n", {}),
        ("size wood y\n1.5 ash 1\n12 elm 2\n", {}),
        ("   size wood  y\n0   1.5  ash  1\n1  12.0  elm  2\n", {}),
        ('1.5    "ash tree"\t1  \n12.0   "elm tree"\t2\n', {"header": False}),
        (" 1.5   ash  1\n12.0   elm  2\n", {"header": False, "delimiter": " "}),
    ],
)
def test_columns_aligned_with_blanks(read, content, options):
    data = read(content, "table.txt", label=-1, **options)
    assert cells(data).tolist() == [[1.5, 0], [12, 1]]
    assert data.label.tolist() == [1, 2]


@pytest.mark.parametrize(
    "format",
    ["%Y-%m", "%Y/%m", "%b %Y", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%B %d, %Y", "%Y/%m/%d"],
)
def test_dates_and_months_that_leave_no_doubt(read, format):
    days = pd.to_datetime(
        ["1964-01-01", "1964-02-01", "1971-12-25" if "%d" in format else "1971-12-01"]
    )
    data = read(pd.DataFrame({"t": days.strftime(format), "y": 1}).to_csv(index=False), label="y")
    assert data.features.read_wide(slice(None))[:, 0].tolist() == [day.timestamp() for day in days]


def test_one_column_of_dates_tells_the_order_of_another(read):
    assert cells(read("a,b\n13/01/1970,02/01/1970\n")).tolist() == [[12 * 86400, 86400]]
    assert cells(read("a,b\n01/13/1970,02/01/1970\n")).tolist() == [[12 * 86400, 31 * 86400]]


def test_times_are_the_seconds_that_a_frame_gives(read):
    text = "day,at,zoned,clock,local\n"
    text += "1970-01-02,1970-01-01 00:01:01.5,1970-01-01T02:00+01:00,1:02,03/01/1970\nNA,,,,\n"
    found = cells(read(text, date_format="%d/%m/%Y"))
    np.testing.assert_array_equal(found, [[86400, 61.5, 3600, 3720, 172800], [np.nan] * 5])
    with pytest.raises(gb.DataError, match="31/02/2024"):
        read("day\n31/02/2024\n", date_format="%d/%m/%Y")


def test_text_labels_are_numbered_by_classes_alone(read):
    text = "a,b\n1,yes\n2,no\n"
    with pytest.raises(gb.DataError, match=r"classes=\['no', 'yes'\]"):
        read(text, label="b")
    assert read(text, label="b", classes=["yes", "maybe", "no"]).label.tolist() == [0, 2]
    assert read("a,b\n1,1.0\n2,-1\n", label="b", classes=[-1, 1]).label.tolist() == [1, 0]
    with pytest.raises(gb.DataError, match="'no', which is not in classes"):
        read(text, label="b", classes=["yes"])


def test_columns_play_their_parts(read):
    text = "id,shop,x,q,w,y,z\nA1,7,1,a,2,0,5\n2,12.0,2,a,2,1,6\n3,7,3,b,4,1,7\n"
    data = read(text, label=["y", "z"], weight="w", qid="q", ignore="id", categorical="shop")
    assert cells(data).tolist() == [[1, 1], [0, 2], [1, 3]]
    assert data.schema.levels[0].names == ("12", "7")
    assert data.label.tolist() == [[0, 5], [1, 6], [1, 7]]
    assert data.weight.tolist() == [2, 2, 4]
    assert data.targets.group_starts.tolist() == [0, 2, 3]
    np.testing.assert_array_equal(cells(read(text, features=["z", "x"], missing=5))[0], [np.nan, 1])


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";"},
        {"num_features": 3},
        {"format": "xlsx"},
        {"delimiter": ";;"},
        {"header": 0},
        {"delimiter": '"'},
        {"date_format": "%d%d"},
        {"date_format": "%Q"},
        {"weight": ["size", "dry"]},
        {"classes": ["a"]},
        {"label": "price", "categorical": "price"},
        {"label": "price", "features": ["price"]},
    ],
    ids=str,
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(gb.ParameterError):
        read(CLEAN, **options)


def test_an_absent_file_or_library_is_named(read, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        gb.Dataset.from_file(tmp_path / "absent.csv")
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ImportError, match="extra 'files'"):
        read(CLEAN)


def test_a_file_trains_like_its_frame(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "wood": rng.choice(["ash", "elm"], 300)})
    y = frame.x + (frame.wood == "ash")
    data = read(frame.assign(y=y).to_csv(index=False, sep=";", decimal=","), label="y")
    assert_same_trees(train(frame, y, 3), gb.Learner.create().fit(data, 3))


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}], ids=str)
def test_doubles_are_not_rounded(read, dialect):
    frame = pd.DataFrame({"id": 10**15 + np.arange(50), "x": 1e9 + np.arange(50) / 7})
    data = read(frame.assign(y=frame.x).to_csv(index=False, **dialect), label="y")
    np.testing.assert_array_equal(data.features.read_wide(slice(None)), frame)
    np.testing.assert_array_equal(data.label, frame.x)


@pytest.mark.parametrize("gap", ["", "NA,1\n"])
@pytest.mark.parametrize("first", [2**60, 2**63, 10**20])
def test_integers_that_doubles_would_merge(read, first, gap):
    text = f"id,y\n{first},1\n{first + 1},2\n{gap}"
    with pytest.raises(gb.DataError, match=r"'id' are beyond 2\*\*53"):
        read(text, label="y")
    assert read(text, label="y", categorical="id").schema.levels[0].count == 2


@pytest.mark.parametrize("name", ["Total", "", "All", "Summe", "Gesamt"])
@pytest.mark.parametrize("rows", [3, 30])
def test_a_row_of_totals_is_known_by_its_sums(read, name, rows):
    a, y = np.arange(rows) * 3 + 1.1, np.arange(rows) ** 2 + 7
    text = pd.DataFrame({"firm": "shop", "a": a, "y": y}).to_csv(index=False)
    with pytest.raises(gb.DataError, match="total of 'a'"):
        read(f"{text}{name},{a.sum():.1f},{y.sum()}\n", label="y")
    assert read(f"{text}{name},{a.sum() + 9},{y.sum() + 20}\n", label="y").num_rows == rows + 1


@pytest.mark.parametrize(
    "column", [[1, 2, 3], [0, 0, 1, 0, 1], [1, -1, 1, 1, -1, 1], 2.0 ** np.arange(-5, 16)], ids=len
)
def test_a_last_row_that_is_a_sum_by_chance_is_data(read, column):
    text = pd.DataFrame({"a": column, "y": column}).to_csv(index=False)
    assert read(text, label="y").num_rows == len(column)


@pytest.mark.parametrize(
    "text", ["x\r\r\n1\r\r\n\r\r\n2\r\r\n", "x\r\n1\r\n\r\n2\r\n\x1a", "x\r1\r\r2\x1a"], ids=repr
)
def test_old_line_ends_and_ctrl_z_add_no_rows(read, text):
    np.testing.assert_array_equal(cells(read(text))[:, 0], [1, np.nan, 2])


def test_times_of_day_with_am_and_pm(read):
    found = cells(read("t\n12:05 AM\n1:05 am\n12:05 PM\n1:05:30\u202fPM\n11:00pm\n12:05\n"))
    assert (found[:, 0] / 60).tolist() == [5, 65, 725, 785.5, 1380, 725]


@pytest.mark.parametrize("time", ["01:00:00 UTC", "02:00:00 +0100", "00:00:00.000 -01:00"])
def test_zones_as_databases_export_them(read, time):
    data = read(f"t\n1970-01-01 {time}\n")
    assert cells(data).tolist() == [[3600]]
    assert data.schema.kinds == {0: "dates with a time zone"}


@pytest.mark.parametrize("name", ["job=12", "c0=7", "job[12]", "it's é {1}"])
def test_the_temporary_folder_may_have_any_name(read, tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / name))
    assert_clean(read(CLEAN, label="price"))
