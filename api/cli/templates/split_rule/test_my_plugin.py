import numpy as np

import graftboost as gb
from graftboost import testing

DATA = testing.example_data("real")


def test_the_rule_keeps_its_contract():
    testing.check_split_rule({"split_rule": "my-plugin", "max_depth": 3}, DATA)


def test_a_stump_is_balanced():
    learner = gb.Learner.create(split_rule="my-plugin", least_share=0.49, max_depth=1)
    _, counts = np.unique(learner.fit(DATA, 1).predict(DATA), return_counts=True)
    assert len(counts) == 2
    assert counts.min() >= 0.49 * DATA.num_rows
