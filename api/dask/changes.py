"""Telling the client a new model without repeating the trees that it has."""

from typing import NamedTuple

import attrs

from graftboost.core.model.snapshot import ObjectiveState, Snapshot
from graftboost.core.model.tree import Forest, Member, Tree


class _Regrown(NamedTuple):
    """A forest as its rounds that are new or changed, by index.

    In place of a tree, a number stands for that tree of the round as it was.
    """

    num_rounds: int
    rounds: dict[int, list[tuple[Tree | int, int, float]]]
    rest: Forest


class Change(NamedTuple):
    model: object
    objective_state: ObjectiveState


def change_between(old: Snapshot, new: Snapshot) -> Change:
    before, after = old.model, new.model
    if not isinstance(after, Forest):
        return Change(after, new.objective_state)
    rounds = {}
    for index in [*after.rounds_unlike(before), *range(before.num_rounds, after.num_rounds)]:
        earlier = before.rounds[index] if index < before.num_rounds else ()
        places = {member.tree: place for place, member in enumerate(earlier)}
        rounds[index] = [
            (places.get(it.tree, it.tree), it.first_output, it.weight) for it in after.rounds[index]
        ]
    model = _Regrown(after.num_rounds, rounds, attrs.evolve(after, rounds=()))
    return Change(model, new.objective_state)


def changed(old: Snapshot, change: Change) -> Snapshot:
    model = change.model
    if isinstance(model, _Regrown):
        rounds = list(old.model.rounds[: model.num_rounds])
        rounds += [()] * (model.num_rounds - len(rounds))
        for index, members in model.rounds.items():
            rounds[index] = tuple(
                Member(rounds[index][tree].tree if isinstance(tree, int) else tree, output, weight)
                for tree, output, weight in members
            )
        model = attrs.evolve(model.rest, rounds=tuple(rounds))
    return attrs.evolve(old, model=model, objective_state=change.objective_state)
