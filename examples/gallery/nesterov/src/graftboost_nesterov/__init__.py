"""Accelerated gradient boosting (Biau, Cadre and Rouvière, 2019)."""

import functools
import math

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import GBTree


@attrs.frozen(kw_only=True)
class Nesterov(GBTree):
    """Repeats most of the last round's move, and fits the new trees where that leads."""

    keeps_exact_margins = False

    @gb.shardwise
    def boost(self, model, step):
        if step.gradients_are_fixed or self.process_type == "update" or not is_own(model):
            raise gb.ParameterError(
                "The booster 'nesterov' needs an objective, and continues only its own models."
            )
        start, place = step.starting_margin(), (step.data, step.workspace, step.context)
        total, move = self.fold_rounds(advance, (0, 0), model, *place)
        step.margin[:] = start + total + momentum(model.num_rounds) * move
        grown = super().boost(model, step)
        step.margin[:] = start + self.fold_rounds(advance, (0, 0), grown, *place)[0]
        return grown.reweighted(weights_after(grown.num_rounds))

    def select(self, model, rounds):
        """Give the trees the weights that they had after the last of those rounds."""
        weights = weights_after(max(rounds, default=-1) + 1)
        return model.select(rounds).reweighted(weights[list(rounds)])

    def margin_to_score(self, model, intercept, data, starting_margin, workspace, context):
        """Walk only the new trees, although every round changes all weights."""
        if not is_own(model):
            return None
        margin = starting_margin()
        margin += self.fold_rounds(advance, (0, 0), model, data, workspace, context)[0]
        return margin


def advance(carry, added, index):
    """Return the sum of all moves and the last one, after the round that `added` these values."""
    total, move = carry
    move = momentum(index) * move + added
    return total + move, move


def momentum(index):
    """Return the share of the last move that a round repeats. It rises from 0 towards 1."""
    return momenta(1 << index.bit_length())[index]


@functools.cache
def momenta(count):
    sequence = [0.0]
    while len(sequence) <= count:
        sequence.append((1 + math.sqrt(1 + 4 * sequence[-1] ** 2)) / 2)
    return np.maximum(0, (np.array(sequence[:-1]) - 1) / sequence[1:])


def weights_after(count):
    """Return each round's weight: 1, plus the shares in which later rounds have repeated it."""
    # Round 1 repeats nothing of round 0. `shares` is how much of its move each round from 1 on has.
    shares = np.cumprod(np.append(1, momenta(1 << count.bit_length())[2:count]))
    return np.append(1, np.cumsum(shares[::-1])[::-1] / shares)[:count]


def is_own(model):
    """Whether the weights are this booster's. Those of a slice without the first round are not."""
    first = zip(model.rounds[:2], weights_after(model.num_rounds), strict=False)
    return all(math.isclose(members[0].weight, weight, rel_tol=1e-6) for members, weight in first)
