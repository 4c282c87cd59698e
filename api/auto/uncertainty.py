"""What held-out rows tell about a model's errors."""

from graftboost.auto.model import AutoModel
from graftboost.core.base.arrays import Array
from graftboost.core.dataset import Dataset
from graftboost.core.learner.splitting import Splitter


def finished(
    model: AutoModel, splitter: Splitter, raw: Dataset | None, margin: Array | None
) -> AutoModel:
    """Note in the model how it was validated. `margin` is that of the held-out rows `raw`."""
    return model
