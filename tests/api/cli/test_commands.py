import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from graftboost.auto import AutoModel
from support import table, train_xgboost, xgboost

X, SIGNAL = table(rows=200, columns=3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
    id=[f"{row:03}" for row in range(200)],
    shop=[f"s{row % 20}" for row in range(200)],
    kind=np.where(SIGNAL > 0, "yes", "no"),
    amount=SIGNAL,
)
TRAIN = "train data.csv --label kind --ignore id --ignore amount --out model.ubj"


@pytest.fixture(autouse=True)
def _data_file(cli):
    FRAME.to_csv("data.csv", index=False)


def test_train_predict_eval_and_inspect_agree(cli):
    report = cli(TRAIN)
    assert "classification" in report
    assert "logloss" in report
    assert report.split("by gain:")[1].split()[0] == "a"
    FRAME.iloc[::-1, ::-1].drop(columns="kind").to_csv("new.csv", index=False)
    cli("predict model.ubj new.csv --keep id --out found.parquet")
    found = pd.read_parquet("found.parquet")[::-1]
    assert list(found) == ["id", "prediction", "probability_no", "probability_yes"]
    assert found["id"].tolist() == FRAME["id"].tolist()
    error = (found["prediction"].to_numpy() != FRAME["kind"]).mean()
    assert error < 0.2
    assert float(cli("eval model.ubj data.csv --metric error").split()[1]) == pytest.approx(error)
    assert "no, yes" in cli("inspect model.ubj")


def test_parameters_come_from_toml_and_set_wins(cli, tmp_path):
    (tmp_path / "p.toml").write_text("n_estimators = 3\nmax_depth = 5\nmonotone_constraints.a = 1")
    cli(f"{TRAIN} --config p.toml --set max_depth=2 --set eval_metric=auc --set eval_metric=error")
    model = AutoModel.load("model.ubj")
    assert (model.num_rounds, model.params["max_depth"]) == (3, 2)
    assert model.params["monotone_constraints"] == {"a": 1}
    assert list(model.learner.metrics) == ["auc", "error"]


def test_a_validation_file_gives_the_scores(cli):
    FRAME[:50].to_parquet("valid.parquet")
    report = cli(f"{TRAIN} --valid valid.parquet --set eta=0.5 --read delimiter=,")
    assert " ".join(cli("eval model.ubj valid.parquet").split()) in " ".join(report.split())


@pytest.mark.parametrize(
    ("label", "more", "task"),
    [
        (SIGNAL, "", "regression"),
        (np.arange(200) % 3 + 5, "", "classification"),
        (SIGNAL > 0, "", "classification"),
        (np.arange(200) % 3, " --set objective=count:poisson", "regression"),
        (np.arange(200) % 3, " --task regression", "regression"),
        (np.arange(200) % 3, " --qid q", "ranking"),
    ],
)
def test_the_task_is_inferred(cli, label, more, task):
    FRAME[["a"]].assign(y=label, q=np.arange(200) // 10).to_csv("data.csv", index=False)
    cli(f"train data.csv --label y --rounds 2 --out m.json{more}")
    assert AutoModel.load("m.json").task == task
    cli("eval m.json data.csv")
    if task == "classification":
        found = pd.read_csv(io.StringIO(cli("predict m.json data.csv")))["prediction"]
        assert found.dtype == label.dtype
        assert set(found) <= set(label)


def test_later_files_are_read_as_the_training_file_was(cli):
    codes = np.arange(200) % 4
    frame = pd.DataFrame({"zip": codes + 7, "gap": -9, "y": codes * 1.5})
    frame.loc[:99, "gap"], frame.loc[:99, "y"] = -20, frame["y"][:100] + 9
    frame.to_csv("data.csv", index=False)
    cli("train data.csv --label y --categorical zip --read na_values=-9 --rounds 60 --out m.ubj")
    found = pd.read_csv(io.StringIO(cli("predict m.ubj data.csv")))
    np.testing.assert_allclose(found["prediction"], frame["y"], atol=0.5)


def predictions(cli, file, more=""):
    return pd.read_csv(io.StringIO(cli(f"predict m.ubj {file}{more}")))["prediction"].to_numpy()


def test_the_decimal_mark_is_remembered(cli):
    lines = [f"{p:,}".replace(",", ".") + f"\t{p // 100},5\n" for p in range(100, 5000, 10)]
    Path("t.tsv").write_text("price\ty\n" + "".join(lines))
    Path("new.csv").write_text("price\n4.990\n")
    cli("train t.tsv --label y --rounds 60 --out m.ubj")
    last = predictions(cli, "t.tsv")[-1]
    assert last > 45
    assert predictions(cli, "new.csv") == [last]
    in_python = AutoModel.load("m.ubj").predict(gb.Dataset.from_file("new.csv"))
    np.testing.assert_allclose(in_python, [last], rtol=1e-6)


def test_the_date_order_is_remembered(cli):
    days = pd.date_range("2024-01-01", periods=200)
    pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "y": days.month + 0.5}).to_csv("t.csv")
    Path("new.csv").write_text("day,y\n02/06/2024,6.5\n06/02/2024,2.5\n")
    cli("train t.csv --label y --valid new.csv --rounds 100 --out m.ubj")
    np.testing.assert_allclose(predictions(cli, "new.csv"), [6.5, 2.5], atol=0.3)
    assert float(cli("eval m.ubj new.csv --metric mae").split()[1]) < 0.3


@pytest.mark.parametrize("training", ["t.parquet", "t.csv"])
def test_parquet_and_csv_of_one_table_predict_alike(cli, training):
    table = pd.DataFrame({"c": [" Private", " State", "NA"] * 60, "y": [1.5, 20.5, 60.5] * 60})
    table.to_parquet("t.parquet")
    table.to_csv("t.csv", index=False)
    cli(f"train {training} --label y --rounds 100 --out m.ubj")
    np.testing.assert_array_equal(predictions(cli, "t.csv"), predictions(cli, "t.parquet"))
    np.testing.assert_allclose(predictions(cli, "t.csv"), table["y"], atol=2)


@pytest.mark.parametrize("rows", ["1,1\n,\n90,2\n", "1,1\n90,2\n,\n"])
def test_a_prediction_for_each_row(cli, rows):
    Path("t.csv").write_text("a,b,y\n" + "".join(f"{i},{i % 3},{i}.5\n" for i in range(100)))
    Path("new.csv").write_text("a,b\n" + rows)
    cli("train t.csv --label y --rounds 2 --out m.ubj")
    assert len(predictions(cli, "new.csv")) == 3


def test_a_file_without_a_header_is_remembered(cli):
    Path("t.data").write_text("1.5,ash,wet\n9.5,elm,dry\n" * 20)
    Path("new.data").write_text("oak,damp\nelm,dry\n")
    cli("train t.data --read header=false --label f0 --rounds 100 --out m.ubj")
    assert len(predictions(cli, "t.data")) == 40
    assert predictions(cli, "new.data")[1] == pytest.approx(9.5, abs=0.5)


def test_the_first_index_of_libsvm_is_remembered(cli):
    Path("t.svm").write_text("0.5 1:5 4:1\n9.5 2:5\n" * 20)
    Path("new.svm").write_text("2:5\n1:5\n")
    cli("train t.svm --read first_index=1 --valid t.svm --rounds 100 --out m.ubj")
    in_python = gb.Learner.load("m.ubj").predict(gb.Dataset.from_file("new.svm"))
    for found in (predictions(cli, "new.svm"), in_python):
        np.testing.assert_allclose(found, [9.5, 0.5], atol=0.5)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_doubles_and_large_integers_survive(cli, ending):
    odd = np.arange(200) % 2
    frame = pd.DataFrame({"id": 500_000_001 + odd, "y": 1.7e9 + 0.25 + 20 * odd, "k": 2**60 + odd})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for label, kept in ("yk", "ky"):
        cli(f"train t.{ending} --label {label} --ignore {kept} --rounds 150 --out m.ubj")
        cli(f"predict m.ubj t.{ending} --keep {kept} --out p.{ending}")
        found = getattr(pd, f"read_{ending}")(f"p.{ending}")
        assert found[kept].tolist() == frame[kept].tolist()
        assert found["prediction"].dtype == frame[label].dtype
        assert (found["prediction"] - frame[label]).abs().max() < 0.5


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_model_of_version_1_has_its_file_read_as_it_was_then(cli, ending):
    """It took a saved index for a feature, months for words or counts, and clocks for dates."""
    days = pd.date_range("2023-01-01", periods=300)
    frame = pd.DataFrame({"month": days.to_period("M"), "day": days.strftime("%d/%m/%Y")})
    frame["clock"], frame["gap"] = [f"{row % 24}:30" for row in range(300)], [-9, -20, 1] * 100
    frame["y"] = days.month + np.arange(300) % 24 / 3 + np.arange(300) % 3 * 5
    frame.to_csv("t.csv")
    frame.to_parquet("t.parquet")
    stored = Path(__file__).parent / "fixtures" / f"version-1-{ending}"
    Path("m.ubj").write_bytes(stored.with_suffix(".ubj").read_bytes())
    expected = np.loadtxt(stored.with_suffix(".txt"))
    np.testing.assert_array_equal(predictions(cli, f"t.{ending}")[::7], expected)


def test_text_stays_text_and_numbers_stay_numbers(cli):
    texts = ["=1+1", "+a", "-a", "@a", "\t=a", " =a", "-1+1", "-2.5", "plain"]
    frame = pd.DataFrame({"=x": texts, "a": -np.arange(1, 10), "y": ["=a", "-b", "c"] * 3})
    frame.to_csv("data.csv", index=False)
    cli("train data.csv --label y --ignore =x --out m.ubj")
    header, *rows = csv.reader(io.StringIO(cli("predict m.ubj data.csv --keep =x --keep a")))
    assert header[0] == "'=x"
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:-2]] + texts[-2:]
    assert [row[1] for row in rows] == list(map(str, frame["a"]))
    assert {row[2] for row in rows} == {"'=a", "'-b", "c"}


def test_control_characters_do_not_reach_the_terminal(cli):
    frame = pd.DataFrame({"\x1b[2Ja": X[:, 0], "y": np.where(SIGNAL > 0, "\x9b1", "\u202eb")})
    frame.to_parquet("odd.parquet")
    shown = cli("train odd.parquet --label y --rounds 2 --out m.ubj") + cli("inspect m.ubj")
    shown += cli("predict m.ubj \x1b.csv", fails=True)
    assert "\\x1b[2Ja" in shown
    assert shown.replace("\n", "").isprintable()


def test_cross_validation_scores_unseen_rows(cli):
    lines = cli("cv data.csv --label amount --ignore id --ignore kind --folds 3 --rounds 30")
    scores = pd.read_csv(io.StringIO(lines), sep=r"\s+", skiprows=1, index_col="fold")["rmse"]
    assert scores["mean"] == pytest.approx(scores[["1", "2", "3"]].mean(), rel=1e-4)
    assert 0.4 < scores["mean"] < 0.9 * SIGNAL.std()


def test_xgboosts_models_work_on_tables_and_libsvm(cli, tmp_path):
    features = np.where(np.abs(X) < 0.5, 0, X)
    booster = train_xgboost(features, SIGNAL, feature_names=["a", "b", "c"])
    booster.save_model("theirs.ubj")
    FRAME.assign(**dict(zip("abc", features.T, strict=True))).to_csv("data.csv", index=False)
    cells = ([f"{at}:{v}" for at, v in enumerate(row) if v == v] for row in features)
    (tmp_path / "data.svm").write_text("\n".join(" ".join(["1", *row]) for row in cells))
    cli("convert theirs.ubj ours.json")
    expected = booster.inplace_predict(features)
    for files in ("theirs.ubj data.csv", "ours.json data.csv", "ours.json data.svm"):
        found = pd.read_csv(io.StringIO(cli(f"predict {files}")))
        np.testing.assert_allclose(found["prediction"], expected, atol=1e-5)
    again = xgboost().Booster(model_file="ours.json").inplace_predict(features)
    np.testing.assert_allclose(again, expected, atol=1e-6)
    assert "rmse" in cli("eval theirs.ubj data.csv --label amount")
    assert "gbtree" in cli("inspect theirs.ubj")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "trian"),
        ("train data.csv --label kind", "--out"),
        ("train data.csv --out o.ubj --ignore id", "--label"),
        ("train none.csv --label kind --out o.ubj", "none.csv"),
        ("train data.csv --label knd --out o.ubj", "Did you mean 'kind'"),
        ("train data.csv --label kind --out none/o.ubj", "does not exist"),
        ("train data.csv --label kind --out data.csv", "also an input"),
        ("train data.csv --label id --categorical id --out o.ubj", "200 different values"),
        (f"{TRAIN} --set eta", "NAME=VALUE"),
        (f"{TRAIN} --set eta=-1", "eta"),
        (f"{TRAIN} --set max_dept=2", "max_depth"),
        (f"{TRAIN} --rounds x", "--rounds"),
        (f"{TRAIN} --task sorting", "sorting"),
        (f"{TRAIN} --task regression", "real numbers"),
        (f"{TRAIN} --config data.csv", "not TOML"),
        (f"{TRAIN} --read path=x", "path"),
        ("cv data.csv --label kind --folds 500", "500 folds"),
        ("predict data.csv data.csv --out o.csv", "Cannot load"),
        ("predict good.ubj data.csv --out o.csv", "no column 'z'"),
        ("predict good.ubj data.csv --out o.xlsx", ".parquet"),
        ("eval good.ubj data.csv --metric nope", "nope"),
        ("inspect none.ubj", "none.ubj"),
        ("convert good.ubj o.txt", ".json"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, tmp_path, line, message):
    gb.Learner.create().fit(gb.Dataset(X, SIGNAL, feature_names=list("abz")), 1).save("good.ubj")
    [complaint] = cli(line, fails=True).splitlines()
    assert message in complaint
    assert "Unexpected" not in complaint
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "good.ubj"]


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from graftboost.cli.app import run; run(['--help']); "
        "assert not {'numba', 'pyarrow', 'duckdb', 'narwhals'} & set(sys.modules)"
    )
    assert b"predict" in subprocess.check_output([sys.executable, "-c", code])


def test_set_wins_over_toml_under_any_alias(cli, tmp_path):
    (tmp_path / "p.toml").write_text(
        'learning_rate = 0.9\nlambda = 7\nmax_depth = 2\ndevice = "cpu"\nscale_pos_weight = 2'
    )
    cli(f"{TRAIN} --config p.toml --set eta=0.25 --set reg_lambda=3 --set num_round=2")
    params = AutoModel.load("model.ubj").params
    expected = {"eta": 0.25, "reg_lambda": 3, "max_depth": 2, "scale_pos_weight": 2}
    assert expected.items() <= params.items()
    assert not params.keys() & {"learning_rate", "lambda", "verbosity"}


def test_the_rows_of_a_query_need_not_be_adjacent(cli):
    mixed = FRAME[["a", "b", "shop"]].assign(grade=np.digitize(SIGNAL, [0, 1]))
    mixed.to_csv("mixed.csv", index=False)
    mixed.iloc[np.argsort(np.arange(200) % 20, kind="stable")].to_csv("sorted.csv", index=False)
    reports = [
        cli(f"train {file} --label grade --qid shop --valid {file} --rounds 3 --out m.ubj").replace(
            file, ""
        )
        + cli(f"eval m.ubj {file}")
        + cli(f"cv {file} --label grade --qid shop --rounds 3 --folds 2")
        for file in ("mixed.csv", "sorted.csv")
    ]
    assert "ndcg" in reports[0]
    assert reports[0] == reports[1]


def test_a_kept_feature_stays_as_it_was_written(cli):
    rows = [f"{at % 7:03},2024-05-{1 + at % 28:02},{at % 5}" for at in range(60)]
    Path("data.csv").write_text("\n".join(["code,day,y", *rows]))
    cli("train data.csv --label y --rounds 3 --out m.ubj")
    _, *found = csv.reader(io.StringIO(cli("predict m.ubj data.csv --keep code --keep day")))
    assert [row[:2] for row in found] == [row.split(",")[:2] for row in rows]


def test_a_lightgbm_model_finds_columns_with_spaces(cli):
    lightgbm = pytest.importorskip("lightgbm")
    frame = pd.DataFrame(X[:, :2], columns=["net size", "age"])
    theirs = lightgbm.train({"verbose": -1}, lightgbm.Dataset(frame, SIGNAL), 5)
    theirs.save_model("model.txt")
    frame[["age", "net size"]].to_csv("data.csv", index=False, na_rep="NA")
    found = pd.read_csv(io.StringIO(cli("predict model.txt data.csv")))
    np.testing.assert_allclose(found["prediction"], theirs.predict(frame), atol=1e-5)


def test_a_header_alone_gives_a_header_alone(cli):
    cli(f"{TRAIN} --rounds 2")
    FRAME[:0].to_csv("new.csv", index=False)
    printed = cli("predict model.ubj new.csv --keep id")
    assert list(csv.reader(io.StringIO(printed))) == [
        ["id", "prediction", "probability_no", "probability_yes"]
    ]


def test_a_headerless_file_may_start_with_gaps(cli):
    Path("bare.csv").write_text("1,2,3,4,0.5\n5,6,7,8,10\n" * 20)
    cli("train bare.csv --label f4 --read header=false --rounds 2 --out model.ubj")
    Path("new.csv").write_text("1,2,,\n5,6,7,8\n")
    assert len(cli("predict model.ubj new.csv").splitlines()) == 3
