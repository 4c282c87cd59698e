import graftboost as gb
from graftboost import testing

DATA = testing.example_data("binary", rows=2000)
PARAMS = {"objective": "binary:logistic", "row_sampler": "my-plugin"}


def test_the_sampler_keeps_its_contract():
    testing.check_sampler(PARAMS, DATA)


def test_probabilities_stay_calibrated():
    learner = gb.Learner.create(PARAMS, zero_share=0.2, max_depth=2).fit(DATA, 20)
    assert abs(learner.predict(DATA).mean() - DATA.label.mean()) < 0.03
