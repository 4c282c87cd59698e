"""Errors that occur only on a cluster."""

from graftboost.core.learner import Learner
from graftboost.plugins.errors import GraftboostError


class ClusterError(GraftboostError, RuntimeError):
    """Training on the cluster cannot go on. `learner` holds the rounds that were finished."""

    learner: Learner | None = None


class Interrupted(ClusterError):
    """A worker has gone or cannot be reached, or the client has ended the job."""
