import graftboost as gb
from graftboost import testing

DATA = testing.example_data("real")


def test_the_metric_keeps_its_contract():
    testing.check_metric({"eval_metric": "my-plugin"}, DATA)


def test_an_outlier_counts_no_more_than_the_cap():
    learner = gb.Learner.create(eval_metric="my-plugin", error_cap=3).fit(DATA, 2)
    outliers = DATA.with_fields(label=DATA.label + 1000)
    assert learner.evaluate({"outliers": outliers})["outliers"]["my-plugin"] == 3
