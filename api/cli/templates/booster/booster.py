"""The booster."""

import attrs

import graftboost as gb
from graftboost.extend import GBTree


@attrs.frozen(kw_only=True)
class Fading(GBTree):
    """Gives each round's trees less weight than those of the round before."""

    fading: float = gb.parameter(0.99, "Each round's factor on the weight.", above=0, at_most=1)

    @gb.shardwise  # It reads no rows itself, so each Dask worker can run it.
    def boost(self, model, step):
        before, weight = step.margin.copy(), self.fading**model.num_rounds
        grown = super().boost(model, step).rounds[-1]
        members = tuple(attrs.evolve(member, weight=weight) for member in grown)
        result = attrs.evolve(model, rounds=(*model.rounds, members))

        step.margin[:] = before  # It must end as the margin of the model that is returned.
        last_round = range(model.num_rounds, result.num_rounds)
        self.add_margin(result, last_round, step.data, step.margin, step.context)
        return result
