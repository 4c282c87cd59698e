"""A booster that builds on the built-in one."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import GBTree, derive_key, uniform_draws


@attrs.frozen(kw_only=True)
class BayesianBootstrap(GBTree):
    """Fits each round's trees to rows with random, exponentially distributed weights."""

    temperature: float = gb.parameter(
        1.0, "The power to which the weights are raised; 0 is plain boosting.", at_least=0
    )

    def boost(self, model, step):
        key = derive_key(step.context.seed, model.num_rounds, "bootstrap")
        weights = (-np.log1p(-uniform_draws(key, step.data.num_rows))) ** self.temperature

        def reweighted(margin):
            return (step.gradients(margin) * weights[:, None]).astype(np.float32)

        return super().boost(model, attrs.evolve(step, gradients=reweighted))
