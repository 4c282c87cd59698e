"""An explainable boosting machine: a sum of one function of each feature, boosted in turn."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import Booster, feature_values


@attrs.frozen(eq=False)
class Additive:
    """`edges` cut each feature into bins. Each of `steps` is what one round adds to all bins."""

    edges: tuple[np.ndarray, ...] = ()
    steps: tuple[np.ndarray, ...] = ()

    @property
    def num_rounds(self):
        return len(self.steps)

    def select(self, rounds):
        return Additive(self.edges, tuple(self.steps[index] for index in rounds))

    def shapes(self):
        """Return each feature's function, as (bins, outputs). Bin 0 is for missing values."""
        return np.split(sum(self.steps), np.cumsum([len(it) + 2 for it in self.edges])[:-1])

    def bins(self, data):
        """Yield the rows' bins for each feature."""
        for edges, values in zip(self.edges, feature_values(data, unrounded=True).T, strict=True):
            yield np.where(np.isnan(values), 0, 1 + edges.searchsorted(values, "right"))


@attrs.frozen(kw_only=True)
class Ebm(Booster):
    """Fits a stump to each feature in each round, from the gradients that the last one left."""

    learning_rate: float = gb.parameter(0.1, "Shrinks each stump.", aliases=["eta"], at_least=0)
    max_bin: int = gb.parameter(256, "The most bins of a numeric feature.", at_least=2)

    def start(self, num_features, num_outputs):
        return Additive()

    def boost(self, model, step):
        levels = step.data.schema.levels
        model = Additive(model.edges or tuple(self.edges(step.data)), model.steps)
        stumps = []
        for feature, bins in enumerate(model.bins(step.data)):
            count, pairs = len(model.edges[feature]) + 2, step.gradients(step.margin)
            sums = [[np.bincount(bins, part, count) for part in output.T] for output in pairs]
            stumps.append(np.column_stack([self.stump(*it, feature in levels) for it in sums]))
            step.margin[:] += stumps[-1][bins]
        model = Additive(model.edges, (*model.steps, np.concatenate(stumps)))
        # Round the margin as prediction does, so that a resumed run gives the same model.
        step.margin[:] = step.starting_margin()
        self.add_margin(model, range(model.num_rounds), step.data, step.margin, step.context)
        return model

    def add_margin(self, model, rounds, data, margin, context):
        if rounds:
            for shape, bins in zip(model.select(rounds).shapes(), model.bins(data), strict=True):
                margin += shape[bins]

    def edges(self, data):
        for feature, values in enumerate(feature_values(data, unrounded=True).T):
            if feature in data.schema.levels:
                yield np.arange(1.0, data.schema.levels[feature].count)
            else:
                known = np.sort(values[~np.isnan(values)])
                yield np.unique(known[:: len(known) // self.max_bin + 1])[1:]

    def stump(self, gradient, hessian, is_categorical):
        """Return a value for each bin: one for missing values, and one for each side of a cut."""
        bins = np.arange(1, len(gradient))
        if is_categorical:
            bins = bins[np.argsort(gradient[bins] / (hessian[bins] + 1))]
        g, h = gradient[bins].cumsum(), hessian[bins].cumsum()
        cut = np.argmax(g**2 / (h + 1) + (g[-1] - g) ** 2 / (h[-1] - h + 1))
        side = np.zeros(len(gradient), int)
        side[bins] = 1 + (np.arange(len(bins)) > cut)
        weights = -np.bincount(side, gradient) / (np.bincount(side, hessian) + 1)
        return self.learning_rate * weights[side]
