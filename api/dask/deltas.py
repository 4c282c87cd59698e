"""Sending the client only what a round has changed in the model, not the trees that it has."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.states import States
from graftboost.core.model.tree import Forest, Member, Tree


class _ForestDelta(NamedTuple):
    """A forest's new or changed rounds by index, each a list of (tree, first output, weight).

    In place of a tree that the client has, there is its position in the old round. `rest` is the
    new forest without its rounds.
    """

    num_rounds: int
    rounds: dict[int, list[tuple[Tree | int, int, float]]]
    rest: Forest


class ModelDelta(NamedTuple):
    """`model` is a `_ForestDelta`, or any other kind of model whole."""

    model: Any
    states: States


def delta_between(old: Snapshot, new: Snapshot) -> ModelDelta:
    before, after = old.model, new.model
    if not isinstance(after, Forest):
        return ModelDelta(after, new.states.latest)
    rounds = {}
    for index in [*after.rounds_unlike(before), *range(before.num_rounds, after.num_rounds)]:
        earlier = before.rounds[index] if index < before.num_rounds else ()
        places = {member.tree: place for place, member in enumerate(earlier)}
        rounds[index] = [
            (places.get(it.tree, it.tree), it.first_output, it.weight) for it in after.rounds[index]
        ]
    model = _ForestDelta(after.num_rounds, rounds, attrs.evolve(after, rounds=()))
    return ModelDelta(model, new.states.latest)


def digest_of(value: Any) -> bytes:
    """Return a hash of the numbers in a delta, which are the same on all workers of a sound run."""
    if isinstance(value, np.ndarray | np.generic | int | float):
        return hashlib.sha256(np.asarray(value).tobytes()).digest()
    if attrs.has(type(value)):
        value = [getattr(value, field.name) for field in attrs.fields(type(value)) if field.init]
    elif isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    parts = value if isinstance(value, tuple | list) else ()
    return hashlib.sha256(b"".join(map(digest_of, parts))).digest()


def with_delta(old: Snapshot, delta: ModelDelta) -> Snapshot:
    model = delta.model
    if isinstance(model, _ForestDelta):
        rounds = list(old.model.rounds[: model.num_rounds])
        rounds += [()] * (model.num_rounds - len(rounds))
        for index, members in model.rounds.items():
            rounds[index] = tuple(
                Member(rounds[index][tree].tree if isinstance(tree, int) else tree, output, weight)
                for tree, output, weight in members
            )
        model = attrs.evolve(model.rest, rounds=tuple(rounds))
    return old.after_round(model, old.states.with_round(model.num_rounds, delta.states))
