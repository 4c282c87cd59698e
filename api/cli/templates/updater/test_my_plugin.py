import graftboost as gb
from graftboost import testing

DATA = testing.example_data("real")


def test_the_updater_keeps_its_contract():
    testing.check_training({"updater": "hist,my-plugin"}, DATA)


def test_it_shrinks_the_values():
    plain, shrunk = (
        gb.Learner.create(updater=names).fit(DATA, 1).predict(DATA)
        for names in ("hist", "hist,my-plugin")
    )
    assert shrunk.std() < 0.8 * plain.std()
