"""Objectives of which only the loss is written: from a symbolic formula to compiled gradients."""

from functools import partial

from graftboost.core.learner.pickling import find_moved

__getattr__ = partial(find_moved, __name__)  # For old pickles, in which this path is a module
