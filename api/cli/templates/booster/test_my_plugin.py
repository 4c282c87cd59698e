import graftboost as gb
from graftboost import testing

DATA = testing.example_data("real")


def test_the_booster_keeps_its_contract():
    testing.check_booster({"booster": "my-plugin"}, DATA)


def test_late_rounds_change_little():
    learner = gb.Learner.create(booster="my-plugin", fading=0.5).fit(DATA, 20)
    assert abs(learner.predict(DATA) - learner[:10].predict(DATA)).max() < 0.01
