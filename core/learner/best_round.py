"""Early stopping's best round, noted in a model's attributes so that training can be resumed.

XGBoost's attributes `best_iteration` and `best_score` are not enough to bring the best model back:
later rounds reweight dart's trees and replace a linear model's coefficients. So until training
ends, the attribute `best_rounds` keeps those too, in a line of JSON for each callback that stops
early. Files, pickles and copies all carry attributes.
"""

import base64
import functools
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import Forest, Member

BEST_ROUNDS = "best_rounds"

# A linear model's score on a cluster depends on how the rows are divided, within rounding.
_SAME_SCORE = 1e-5


class HasAttributes(Protocol):
    """The part of a Learner that this module uses."""

    attributes: dict[str, str]

    @property
    def num_rounds(self) -> int: ...

    def snapshot(self) -> Snapshot: ...

    def __getitem__(self, rounds: slice) -> "HasAttributes": ...


class Watched(NamedTuple):
    """The score that a callback stops early on. It identifies that callback's note."""

    data: str
    metric: str
    min_delta: float


@attrs.frozen(eq=False, slots=False)
class BestRound:
    """A round's index, score and model."""

    watched: Watched
    index: int
    score: float
    snapshot: Snapshot

    @classmethod
    def noted_in(
        cls, learner: HasAttributes, watched: Watched, score_of: Callable[[Snapshot], float]
    ) -> "BestRound | None":
        """Return the best round that the attributes name, if it gets the same score again.

        It does not on other rows or with another metric, and then there is nothing to go on from.
        """
        attributes = learner.attributes
        if "best_iteration" not in attributes:
            return None
        # The callback's own note comes first. Another's may serve if the set has been renamed.
        notes = sorted(_notes(learner), key=lambda note: note["watched"] != watched)
        without_note = {
            "index": attributes["best_iteration"],
            "score": attributes.get("best_score"),
        }
        for note in notes or [without_note]:
            try:
                index, score = int(note["index"]), float(note["score"])
                snapshot = _rebuilt(learner, note)
            except (
                KeyError,
                TypeError,
                ValueError,
                OverflowError,
            ):  # The note is for another model.
                continue
            if math.isclose(score_of(snapshot), score, rel_tol=_SAME_SCORE):
                return cls(watched, index, score, snapshot)
        return None

    def note_in(self, learner: HasAttributes) -> None:
        """Write what resuming needs into the attributes, replacing this callback's last note."""
        self._mark(learner)
        lines = learner.attributes.get(BEST_ROUNDS, "").splitlines()
        others = [line for line in lines if not line.startswith(self._start_of_line)]
        is_past = learner.num_rounds > self.index + 1
        own = self._line_with_model if is_past else self._line({})
        learner.attributes[BEST_ROUNDS] = "\n".join([*others, own])

    def mark_as_final(self, learner: HasAttributes) -> None:
        """Leave only XGBoost's two attributes, as training has ended."""
        learner.attributes.pop(BEST_ROUNDS, None)
        self._mark(learner)

    def _mark(self, learner: HasAttributes) -> None:
        learner.attributes.update(best_iteration=str(self.index), best_score=repr(self.score))

    @functools.cached_property
    def _start_of_line(self) -> str:
        return json.dumps({"watched": self.watched}).removesuffix("}")

    def _line(self, more: dict[str, Any]) -> str:
        facts = {"watched": self.watched, "index": self.index, "score": self.score}
        return json.dumps(facts | more)

    @functools.cached_property
    def _line_with_model(self) -> str:
        model = self.snapshot.model
        facts: dict[str, Any] = {}
        if isinstance(model, LinearModel):
            facts.update(coefficients=_as_text(model.coefficients), last_change=model.last_change)
        elif isinstance(model, Forest):
            weights = np.array([member.weight for members in model.rounds for member in members])
            facts["weights"] = _as_text(weights) if (weights != 1).any() else None
        return self._line(facts)


def watched_metrics(learner: HasAttributes) -> list[str]:
    """Return the metrics that an unfinished run was stopping early on."""
    return [str(note["watched"].metric) for note in _notes(learner)]


def _notes(learner: HasAttributes) -> list[dict[str, Any]]:
    """Users can edit attributes, so lines that cannot be read count as none."""
    try:
        notes = map(json.loads, learner.attributes.get(BEST_ROUNDS, "").splitlines())
        return [{**note, "watched": Watched(*note["watched"])} for note in notes]
    except (KeyError, TypeError, ValueError, RecursionError):
        return []


def _rebuilt(learner: HasAttributes, note: dict[str, Any]) -> Snapshot:
    """Undo what the rounds since the noted one have done to the model."""
    latest = learner.snapshot()
    model, rounds = latest.model, int(note["index"]) + 1
    if not 0 < rounds <= model.num_rounds:
        raise ValueError("There is no such round.")
    if rounds == model.num_rounds:
        return latest
    if isinstance(model, LinearModel):
        coefficients = _from_text(*note["coefficients"]).reshape(model.coefficients.shape)
        model = LinearModel(coefficients, rounds, float(note["last_change"]), model.is_wide)
    else:
        model = learner[:rounds].snapshot().model
    if isinstance(model, Forest) and "weights" in note:
        count = sum(map(len, model.rounds))
        weights = _from_text(*note["weights"]) if note["weights"] else np.ones(count)
        remaining = iter(weights.reshape(count).tolist())
        reweighted = [
            tuple(_weighted(member, next(remaining)) for member in members)
            for members in model.rounds
        ]
        model = attrs.evolve(model, rounds=tuple(reweighted))
    return attrs.evolve(latest, model=model, states=latest.states.after(rounds))


def _weighted(member: Member, weight: float) -> Member:
    return member if member.weight == weight else attrs.evolve(member, weight=weight)


def _as_text(array: Array) -> tuple[str, tuple[int, ...], str]:
    array = np.asarray(array)
    return array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()


def _from_text(dtype: str, shape: list[int], content: str) -> Array:
    return np.frombuffer(base64.b64decode(content), dtype).reshape(shape)
