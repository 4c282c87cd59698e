"""From a raw table to a good model, with no tuning. The estimators and the command line use it.

`fit` (fitting.py) reads the rows (rows.py, labels.py), chooses columns to derive (recipes.py) and
derives them (encoding.py, statistics.py). It then tries parameters (rules.py) in short pilot runs
(pilots.py) on held-out rows (splitting.py), and trains the final `AutoModel` (model.py), whose
encoding and classes are saved in the model file (record.py). Nothing here is public.
"""

from graftboost.auto.fitting import fit
from graftboost.auto.model import AutoModel

__all__ = ["AutoModel", "fit"]
