"""The Learner, which assembles the components and trains with them."""

from graftboost.core.learner.learner import Learner

__all__ = ["Learner"]
