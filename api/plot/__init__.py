"""Plots of a model, drawn with matplotlib. Each takes an optional `ax` and returns its Axes."""

from graftboost.core.base.extras import require_extra

require_extra("matplotlib", "plot", "Plotting")

from graftboost.plot.bars import importance  # noqa: E402
from graftboost.plot.beeswarm import shap_summary  # noqa: E402
from graftboost.plot.curves import learning_curves  # noqa: E402
from graftboost.plot.dependence import partial_dependence  # noqa: E402
from graftboost.plot.trees import tree  # noqa: E402

__all__ = ["importance", "learning_curves", "partial_dependence", "shap_summary", "tree"]
