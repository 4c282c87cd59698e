"""Weighing candidates by their held-out predictions, and joining their models into one forest."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from graftboost.auto.candidates import Candidate
from graftboost.auto.encoding import Encoding
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import Forest, Member, unchecked_tree

_PICKS = 8


@attrs.frozen(eq=False)
class Blend:
    """Candidates with their weights, which add up to 1. The heaviest is first."""

    weights: dict[Candidate, float]

    @classmethod
    def of(cls, candidates: Sequence[Candidate], picks: int = _PICKS) -> "Blend":
        """Pick so many times the candidate that most improves the mean of those picked before.

        This is the ensemble selection of Caruana et al. (2004). It suits any metric.
        """
        picked: list[Candidate] = []
        for _ in range(picks if len(candidates) > 1 else 1):
            picked.append(min(candidates, key=lambda it: cls._mean_of([*picked, it]).loss))
        return cls._mean_of(picked)

    @classmethod
    def _mean_of(cls, picked: list[Candidate]) -> "Blend":
        order = sorted(dict.fromkeys(picked), key=picked.count, reverse=True)
        return cls({it: picked.count(it) / len(picked) for it in order})

    @property
    def heaviest(self) -> Candidate:
        return next(iter(self.weights))

    @property
    def margins(self) -> list[Array]:
        """The margins of each fold's held-out rows."""
        weighted = ([weight * each for each in it.margins] for it, weight in self.weights.items())
        return [functools.reduce(np.add, parts) for parts in zip(*weighted, strict=True)]

    @property
    def scores(self) -> dict[str, float]:
        return self.heaviest.scores_of(self.margins)

    @property
    def loss(self) -> float:
        """The score that decides, with its sign such that lower is better."""
        name, metric = [*self.heaviest.learners[0].metrics.items()][-1]
        return self.scores[name] * (-1 if metric.higher_is_better else 1)

    @property
    def encoding(self) -> Encoding:
        """The columns that any candidate takes. Each takes the first so many of them."""
        encodings = [candidate.encoding for candidate in self.weights]
        widest = max(encodings, key=lambda it: len(it.derived_columns()))
        replaced = (at for at in widest.replaced if all(at in it.replaced for it in encodings))
        return attrs.evolve(widest, replaced=tuple(replaced))


def averaged(
    models: Sequence[tuple[Snapshot, float]], encoding: Encoding, keeps_vector_leaves: bool
) -> Snapshot:
    """Return one forest whose margin is the weighted sum of the models'.

    Their rounds take turns, so that the first part of it is an average of their first parts.
    """
    first, schema = models[0][0], encoding.encoded_schema
    rounds = [
        (
            index / snapshot.model.num_rounds,
            tuple(it for member in members for it in _scaled(member, weight, keeps_vector_leaves)),
        )
        for snapshot, weight in models
        for index, members in enumerate(snapshot.model.rounds)
    ]
    rounds.sort(key=lambda each: each[0])
    intercept = sum(snapshot.intercept.astype(np.float64) * weight for snapshot, weight in models)
    return attrs.evolve(
        first,
        schema=schema,
        missing=encoding.missing if encoding.is_plain else np.nan,
        intercept=read_only(np.asarray(intercept, first.intercept.dtype)),
        model=Forest(schema.num_features, first.num_outputs, tuple(each for _, each in rounds)),
    )


def _scaled(member: Member, weight: float, keeps_vector_leaves: bool) -> list[Member]:
    """Scale the values, which every model format can hold, and the gains, for the importances."""
    tree = member.tree
    if (linear := tree.linear) is not None:
        scaled = {name: getattr(linear, name) * weight for name in ("intercepts", "coefficients")}
        tree = attrs.evolve(tree, linear=attrs.evolve(linear, **scaled))
    width = tree.num_outputs if keeps_vector_leaves else 1
    parts = tree.num_outputs // width
    shared = {"gain": tree.gain * (weight / parts), "cover": tree.cover / parts}
    return [
        Member(
            unchecked_tree({"value": tree.value[:, at : at + width] * weight, **shared}, tree),
            member.first_output + at,
            member.weight,
        )
        for at in range(parts)
    ]
