"""What the checks share."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import keeping_warnings
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.wiring import wire

ROUNDS = 10


class Case:
    """The parameters and the data under test."""

    def __init__(self, params: Mapping[str, Any], data: Dataset) -> None:
        self.params, self.data = params, data
        self.components = wire(params)

    def train(self, rounds: int, threads: int = 1) -> Learner:
        learner = Learner.create(self.params).set_params(nthread=threads)
        if self.params.get("process_type") == "update":  # There must be trees to revise.
            growing = {"process_type": None, "updater": None, "validate_parameters": False}
            with keeping_warnings():
                grown = Learner.create({**self.params, **growing}).fit(self.data, ROUNDS)
            learner.restore(grown[: ROUNDS if rounds else 0].snapshot())
        return learner.fit(self.data, rounds, progress=False)

    @functools.cached_property
    def trained(self) -> Learner:
        return self.train(ROUNDS)

    def margins(self, learner: Learner) -> Array:
        """Predict anew, on a Dataset for which the Learner has no margins at hand."""
        return learner.predict(self.data.with_fields(), output="margin")

    def weighted_and_repeated(self) -> tuple[Dataset, Dataset, Array]:
        """Return the data with whole weights, the same as repeated rows, and each copy's row."""
        require(self.data.group is None, "Rows of queries cannot be repeated; skip this check.")
        counts = np.arange(self.data.num_rows) % 7 % 4
        rows = np.repeat(np.arange(len(counts)), counts)
        plain = self.data.with_fields(weight=None)
        return plain.with_fields(weight=counts), plain.subset(rows), rows


def require(condition: Any, fault: str) -> None:
    """Unlike `assert`, this holds under `python -O` too."""
    if not np.all(condition):
        raise AssertionError(fault)


def require_close(found: Any, expected: Any, fault: str, tolerance: float = 1e-4) -> None:
    """Compare to within a share of each value and of the typical one. NaN is never close."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    require(found.shape == expected.shape, f"{fault}: shape {found.shape} for {expected.shape}.")
    is_close = np.abs(found - expected) <= tolerance * (np.abs(expected) + np.abs(expected).mean())
    place = np.argmin(is_close)
    require(is_close, f"{fault}: {found.flat[place]:.7g} for {expected.flat[place]:.7g}.")
