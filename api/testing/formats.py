"""The checks of a format of model files."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError
from graftboost.core.contracts.model_format import ModelFormat
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, model_files, registries
from graftboost.core.model.traits import TRAITS
from graftboost.testing.case import Case, require, require_close

Predict = Callable[[bytes, Array], Any]

_CUTS = 50


class FormatCase:
    """A format, the model that its author chose, and perhaps another program that predicts."""

    def __init__(self, name: str, case: Case, predict: Predict | None) -> None:
        self.name, self.case, self.predict = name, case, predict
        self.format = registries.formats.get(name)()
        self.can_read = type(self.format).read is not ModelFormat.read
        self.rows = case.data.features.read_wide(slice(None))

    @functools.cached_property
    def content(self) -> bytes:
        return self.case.trained.to_bytes(self.name)

    def load(self, content: bytes) -> Learner:
        return Learner.load(self.format.read(content))

    def compare(self, learner: Learner, content: bytes, rows: Array, subject: str) -> None:
        """Require that all who read the file predict as the Learner does."""
        expected = learner.predict(rows)
        if self.can_read:
            found = self.load(content).predict(rows)
            require_close(found, expected, f"{subject} predicts otherwise once loaded", 1e-5)
        if self.predict:
            found = np.reshape(self.predict(content, rows), expected.shape)
            require_close(found, expected, f"{subject} predicts otherwise in `predict`", 1e-5)


def check_writing(case: FormatCase) -> None:
    again = case.case.trained.to_bytes(case.name)
    require(case.content, "The file is empty.")
    require(again == case.content, "The same model gives another file the second time.")


def check_suffixes(case: FormatCase) -> None:
    suffixes = case.format.suffixes
    require(not isinstance(suffixes, str), "`suffixes` must be a tuple of strings.")
    for suffix in suffixes:
        chosen = model_files.format_for(f"model.{suffix.removeprefix('.')}")
        require(chosen == case.name, f"A name that ends in {suffix!r} gets the format {chosen!r}.")


def check_predictions(case: FormatCase) -> None:
    require(
        case.can_read or case.predict,
        "The format cannot read its files, so pass `predict`, which runs the program that does.",
    )
    case.compare(case.case.trained, case.content, case.rows, "The model")


def check_traits(case: FormatCase) -> None:
    unknown = set(case.format.supports or ()) - TRAITS
    require(not unknown, f"`supports` has {sorted(unknown)}, but the traits are {sorted(TRAITS)}.")
    for description, learner, rows in _other_models():
        try:
            content = learner.to_bytes(case.name)
        except ModelFileError:
            continue
        case.compare(learner, content, rows, f"A model with {description} is not refused, and")


def check_recognition(case: FormatCase) -> None:
    if case.can_read:
        require(case.format.recognises(case.content), "It does not recognise its own file.")
    if not case.format.is_last_resort:
        for content in (b"\0", b"Not a model.", bytes(range(255, -1, -1))):
            require(not case.format.recognises(content), f"It recognises {content[:16]!r}.")


def check_damage(case: FormatCase) -> None:
    if not case.can_read:
        return
    expected = case.case.trained.predict(case.rows)
    for size in np.linspace(1, len(case.content) - 1, _CUTS, dtype=int):
        try:
            loaded = case.load(case.content[:size])
        except Exception:  # `Learner.load` turns any error of a plugin's into a ModelFileError.
            continue
        fault = f"A file cut to {size} of its {len(case.content)} bytes loads as another model"
        require_close(loaded.predict(case.rows), expected, fault, 1e-5)


def _other_models() -> Iterator[tuple[str, Learner, Array]]:
    """Yield models that a format is likely to get wrong, each with rows to predict."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(40, size=400), rng.normal(size=(400, 2))])
    label = rows[:, 0] % 3 + rows[:, 1] - (rows[:, 2] > 0)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    rows, two = rows.astype(np.float32).astype(np.float64), np.column_stack([label, label**2])
    # The parameters, and the arguments of the Dataset
    kinds: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "missing values": ({}, {}),
        "a link": ({"objective": "binary:logistic"}, {"label": label > 0}),
        "weighted trees": ({"booster": "dart", "rate_drop": 0.5, "one_drop": True}, {}),
        "two outputs": ({"num_parallel_tree": 2}, {"label": two}),
        "vector leaves": ({"multi_strategy": "multi_output_tree"}, {"label": two}),
        "linear leaves": ({"linear_tree": True}, {}),
        "the linear booster": ({"booster": "gblinear"}, {}),
        "categories": ({}, {"feature_types": ["c", "q", "q"]}),
        "a missing marker": ({}, {"data": np.nan_to_num(rows, nan=-9), "missing": -9}),
        "float64 thresholds": ({}, {"data": np.add(rows, 2**31)}),
    }
    for description, (params, given) in kinds.items():
        fields = {"data": rows, "label": label, **given}
        learner = Learner.create(params, nthread=1).fit(Dataset(**fields), 3, progress=False)
        yield description, learner, fields["data"]


CHECKS = {
    "writing": check_writing,
    "suffixes": check_suffixes,
    "predictions": check_predictions,
    "traits": check_traits,
    "recognition": check_recognition,
    "damage": check_damage,
}
