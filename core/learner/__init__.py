"""The Learner, which assembles the components and trains with them.

One `Learner.fit` passes through these files, in order:

    wiring          builds the objective, booster, updaters and metrics from the parameters
    initialisation  makes the model of no rounds, with its intercept
    training        loops over the rounds, and calls the callbacks
    model_input     reads each Dataset as the model's training set was read
    margins         keeps each Dataset's margin up to date
    gradients       turns the margin into gradients
    boosting        has the booster add a round from them
    evaluation      scores the evaluation sets

`cross_validation` trains a Learner for each fold. The folds come from `splitting`, which heeds the
groups and times of `structure`. The files `lightgbm_*` read LightGBM's parameters.
"""

from graftboost.core.learner.learner import Learner

__all__ = ["Learner"]
