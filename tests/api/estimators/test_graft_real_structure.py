"""On real tables with repeated rows or in time, the reported loss is near the delivered one."""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from graftboost.sklearn import GraftClassifier
from support import shared_data


def losses(train, new):
    """Return the loss that a fit reports, and the one on new rows."""
    model = GraftClassifier(n_jobs=1).fit(train.drop(columns="target"), train.target)
    delivered = log_loss(new.target, model.predict_proba(new.drop(columns="target")))
    return model.validation_scores_["logloss"], delivered


def test_six_near_copies_of_each_person():
    adult = pd.read_parquet(shared_data("adult.parquet"))
    train = adult.iloc[np.arange(2000).repeat(6)].reset_index(drop=True)
    train["hours_per_week"] += np.random.default_rng(0).integers(-2, 3, len(train))
    reported, delivered = losses(train, adult[20_000:])
    assert delivered < 0.36  # A constant gets 0.55.
    assert reported > 0.8 * delivered


def test_flights_in_order_of_time():
    flights = pd.read_parquet(shared_data("flights.parquet"))[::4]
    days = pd.to_datetime({"year": 2013, "month": flights.month, "day": flights.day})
    table = flights.assign(when=days).sort_values("when").drop(columns=["month", "day", "weekday"])
    is_past = table.when < "2013-10-01"
    reported, delivered = losses(table[is_past], table[~is_past])
    assert delivered < 0.51  # A constant gets 0.532.
    assert reported > 0.9 * delivered
