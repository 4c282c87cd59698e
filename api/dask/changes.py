"""Telling the client a new model without repeating the trees that it has."""

from typing import NamedTuple

import attrs

from graftboost.core.contracts.objective import ObjectiveState
from graftboost.core.state import Snapshot
from graftboost.core.tree import Forest, Member, Tree


class _Regrown(NamedTuple):
    """A forest that keeps some rounds. In the others, a number stands for an earlier tree."""

    kept: int
    rounds: list[list[tuple[Tree | int, int, float]]]
    rest: Forest


class Change(NamedTuple):
    model: object
    objective_state: ObjectiveState


def change_between(old: Snapshot, new: Snapshot) -> Change:
    before, after = old.model, new.model
    if not isinstance(after, Forest):
        return Change(after, new.objective_state)
    pairs = enumerate(zip(before.rounds, after.rounds, strict=False))
    common = min(before.num_rounds, after.num_rounds)
    kept = next((index for index, (was, now) in pairs if was != now), common)
    earlier = before.members(range(kept, before.num_rounds))
    places = {id(member.tree): place for place, member in enumerate(earlier)}
    rounds = [
        [(places.get(id(it.tree), it.tree), it.first_output, it.weight) for it in members]
        for members in after.rounds[kept:]
    ]
    return Change(_Regrown(kept, rounds, attrs.evolve(after, rounds=())), new.objective_state)


def changed(old: Snapshot, change: Change) -> Snapshot:
    model = change.model
    if isinstance(model, _Regrown):
        earlier = old.model.members(range(model.kept, old.model.num_rounds))
        rounds = [
            tuple(
                Member(earlier[tree].tree if isinstance(tree, int) else tree, first_output, weight)
                for tree, first_output, weight in members
            )
            for members in model.rounds
        ]
        model = attrs.evolve(model.rest, rounds=(*old.model.rounds[: model.kept], *rounds))
    return attrs.evolve(old, model=model, objective_state=change.objective_state)
