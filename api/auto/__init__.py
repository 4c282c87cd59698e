"""From a raw table to a good model, with no tuning. Private: the front ends are built on it."""

from graftboost.auto.fitting import fit
from graftboost.auto.model import AutoModel

__all__ = ["AutoModel", "fit"]
