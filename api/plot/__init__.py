r"""Plots of a model, drawn with matplotlib. Each takes an optional `ax` and returns its Axes.

`model` is a Learner, a fitted estimator, or a `graftboost.xgboost` Booster. `data` is an array, a
frame, a sparse matrix, a Dataset or a DMatrix. It is read as that model's `predict` reads it, so
for a Booster or an `XGB` estimator a sparse matrix's absent cells are missing. Every `max_...`
argument but `max_points` takes None for no limit.

Names of features, categories, classes and evaluation sets are drawn as plain text, never as math,
LaTeX or markup. Line breaks stay, other control characters are shown as escapes such as `\t`, and a
name of over 60 characters loses its middle. Letters that the current font lacks come from any
installed font that has them.
"""

from graftboost.core.base.extras import require_extra

require_extra("matplotlib", "plot", "Plotting")

from graftboost.plot.bars import importance  # noqa: E402
from graftboost.plot.beeswarm import shap_summary  # noqa: E402
from graftboost.plot.curves import learning_curves  # noqa: E402
from graftboost.plot.dependence import partial_dependence  # noqa: E402
from graftboost.plot.trees import tree  # noqa: E402

__all__ = ["importance", "learning_curves", "partial_dependence", "shap_summary", "tree"]
