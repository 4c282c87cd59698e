"""The parameters that a table's size suggests. docs/defaults.md gives the reasons."""

from typing import Any

from graftboost.core.data.dataset import Dataset

TINY_ROWS = 50
MOST_ROUNDS = 2000
PATIENCE = 30


def tree_parameters(data: Dataset) -> dict[str, Any]:
    return {"eta": 0.1, "max_depth": 6, "colsample_bynode": 0.5, "reg_lambda": 3.0}
