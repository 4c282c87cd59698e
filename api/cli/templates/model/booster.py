"""The booster, and its model. A model made of numbers, arrays and tuples is saved as it is."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import Booster, feature_values


@attrs.frozen
class Terms:
    """For each round, a feature and its slope for each output."""

    rounds: tuple[tuple[int, tuple[float, ...]], ...] = ()

    @property
    def num_rounds(self):
        return len(self.rounds)

    def select(self, rounds):
        return Terms(tuple(self.rounds[index] for index in rounds))


@attrs.frozen
class Componentwise(Booster):
    """Adds, in each round, a slope for the one feature that lowers the loss most."""

    eta: float = gb.parameter(0.3, "The factor on each slope.", at_least=0)

    def start(self, num_features, num_outputs):
        return Terms()

    def boost(self, model, step):
        values = np.nan_to_num(feature_values(step.data).astype(np.float64))
        pairs = step.gradients(step.margin)
        gradient, hessian = pairs[..., 0] @ values, pairs[..., 1] @ values**2 + 1
        feature = int((gradient**2 / hessian).sum(axis=0).argmax())
        slopes = -self.eta * gradient[:, feature] / hessian[:, feature]
        result = Terms((*model.rounds, (feature, tuple(slopes.tolist()))))
        last_round = range(model.num_rounds, result.num_rounds)
        self.add_margin(result, last_round, step.data, step.margin, step.context)
        return result

    def add_margin(self, model, rounds, data, margin, context):
        for feature, slopes in model.select(rounds).rounds:
            margin += np.nan_to_num(feature_values(data, columns=np.array([feature]))) * slopes
