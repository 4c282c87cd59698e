import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def sales():
    """Return a frame of text, dates and numbers, each with missing values, and an amount."""
    rng = np.random.default_rng(0)
    city, size = rng.choice(["Oslo", "Lima", "Kyōto"], 500), rng.normal(size=500)
    day = pd.Timestamp("2020-01-01 08:30:15") + pd.to_timedelta(rng.integers(700, size=500), "D")
    amount = 2 * (city == "Lima") * size + 2 * (day.day_of_week > 4) + size + rng.random(500)
    frame = pd.DataFrame({"city": city, "day": day, "size": size})
    frame = frame.mask(rng.random(frame.shape) < 0.1).assign(rooms=rng.integers(5, size=500))
    return frame, amount + frame["rooms"].to_numpy() / 4
