"""Early stopping's best round, noted in a model's attributes so that training can be resumed.

`best_iteration` and `best_score` are XGBoost's attributes. They are not enough to bring the best
model back, as later rounds reweight dart's trees, replace a linear model's coefficients and move
the objective's state. So while training runs, `best_rounds` holds a line of JSON with those for
each callback that stops early. Files, pickles and copies all keep attributes.
"""

import base64
import functools
import json
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.linear_model import LinearModel
from graftboost.core.state import Snapshot
from graftboost.core.tree import Forest, Member

if TYPE_CHECKING:
    from graftboost.core.learner import Learner

BEST_ROUNDS = "best_rounds"

# A linear model's score on a cluster depends on how the rows are divided, within rounding.
_SAME_SCORE = 1e-5


@attrs.frozen(eq=False, slots=False)
class BestRound:
    """A round's index, score and model. `watcher` tells one callback's best from another's."""

    index: int
    score: float
    snapshot: Snapshot
    watcher: str

    @classmethod
    def noted_in(
        cls, learner: "Learner", watcher: str, score_of: Callable[[Snapshot], float]
    ) -> "BestRound | None":
        """Return the best round that the attributes name, if it gets the same score again.

        It does not on another evaluation set or metric, and then there is nothing to go on from.
        """
        for note in _notes(learner.attributes, watcher):
            try:
                index, score = int(note["index"]), float(note["score"])
                snapshot = _rebuilt(learner.snapshot(), note)
            except (KeyError, TypeError, ValueError):  # The note is not of this model.
                continue
            if math.isclose(score_of(snapshot), score, rel_tol=_SAME_SCORE):
                return cls(index, score, snapshot, watcher)
        return None

    def note_in(self, learner: "Learner") -> None:
        """Note all that resuming needs. Each new round clears the notes."""
        self.mark(learner)
        is_past = learner.num_rounds > self.index + 1
        own = self._whole_line if is_past else self._short_line
        others = [
            line
            for line in learner.attributes.get(BEST_ROUNDS, "").splitlines()
            if not line.startswith(json.dumps({"watcher": self.watcher})[:-1])
        ]
        learner.attributes[BEST_ROUNDS] = "\n".join([*others, own])

    def mark(self, learner: "Learner") -> None:
        """Set XGBoost's two attributes."""
        learner.attributes.update(best_iteration=str(self.index), best_score=repr(self.score))

    @property
    def _facts(self) -> dict[str, Any]:
        return {"watcher": self.watcher, "index": self.index, "score": self.score}

    @property
    def _short_line(self) -> str:
        return json.dumps(self._facts)

    @functools.cached_property
    def _whole_line(self) -> str:
        model, facts = self.snapshot.model, self._facts
        facts["objective_state"] = {
            name: _as_text(array) for name, array in self.snapshot.objective_state.items()
        }
        if isinstance(model, LinearModel):
            facts.update(coefficients=_as_text(model.coefficients), last_change=model.last_change)
        elif isinstance(model, Forest):
            weights = np.array([member.weight for members in model.rounds for member in members])
            if (weights != 1).any():
                facts["weights"] = _as_text(weights)
        return json.dumps(facts)


def _notes(attributes: dict[str, str], watcher: str) -> Iterator[dict[str, Any]]:
    """Yield the watcher's own note first. A file from elsewhere has only XGBoost's attributes."""
    if "best_iteration" not in attributes:
        return
    try:
        notes = [json.loads(line) for line in attributes.get(BEST_ROUNDS, "").splitlines()]
        notes.sort(key=lambda note: note["watcher"] != watcher)
    except (KeyError, TypeError, ValueError, RecursionError):
        notes = []
    yield from notes or [
        {"index": attributes["best_iteration"], "score": attributes.get("best_score")}
    ]


def _rebuilt(latest: Snapshot, note: dict[str, Any]) -> Snapshot:
    """Undo what the rounds since the noted one have done to the model."""
    model, rounds = latest.model, int(note["index"]) + 1
    if not 0 < rounds <= model.num_rounds:
        raise ValueError("There is no such round.")
    if rounds == model.num_rounds:
        return latest
    if isinstance(model, LinearModel):
        coefficients = _from_text(*note["coefficients"]).reshape(model.coefficients.shape)
        model = LinearModel(coefficients, rounds, float(note["last_change"]))
    else:
        model = model.select(range(rounds))
    if isinstance(model, Forest) and "objective_state" in note:
        count = sum(map(len, model.rounds))
        weights = _from_text(*note["weights"]) if "weights" in note else np.ones(count)
        remaining = iter(weights.reshape(count).tolist())
        reweighted = [
            tuple(_weighted(member, next(remaining)) for member in members)
            for members in model.rounds
        ]
        model = attrs.evolve(model, rounds=tuple(reweighted))
    known = dict(note.get("objective_state", {}))
    state = {name: _from_text(*text) for name, text in known.items()}
    return attrs.evolve(latest, model=model, objective_state=state)


def _weighted(member: Member, weight: float) -> Member:
    return member if member.weight == weight else attrs.evolve(member, weight=weight)


def _as_text(array: Array) -> tuple[str, tuple[int, ...], str]:
    array = np.asarray(array)
    return array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()


def _from_text(dtype: str, shape: list[int], content: str) -> Array:
    return np.frombuffer(base64.b64decode(content), dtype).reshape(shape)
