"""From a raw table to a good model, with no tuning. The estimators and the command line use it.

`fit` (fitting.py) takes these steps. Nothing here is public.

1. It reads the rows (rows.py, labels.py) and drops what no model may hold (cleaning.py).
2. It chooses columns to derive (recipes.py, combining.py, constraints.py) and derives them
   (encoding.py, statistics.py, arithmetic.py).
3. Within the user's limits (plan.py), it tries parameters (search.py, rules.py) on folds
   (candidates.py, offsets.py), and joins the best into one forest (averaging.py).
4. It measures the errors of held-out rows (uncertainty.py, calibration.py, spread.py).

The result is an `AutoModel` (model.py), whose encoding and classes are saved in the model file
(record.py) or restated for other formats (export.py). continuing.py adds rounds to one.
"""

from graftboost.auto.fitting import fit
from graftboost.auto.model import AutoModel

__all__ = ["AutoModel", "fit"]
