"""Training and prediction on a Dask cluster. See docs/dask.md.

The client runs the training loop and its callbacks (`training`), and asks the cluster for each
round (`remote`, `job`). Each worker joins its partitions into a Dataset (`tables`, `pieces`),
trains on that (`worker`), and exchanges histograms with the other workers (`communicator`).
"""

from graftboost.core.base.extras import require_extra
from graftboost.core.learner.pickling import use_public_paths

require_extra("distributed", "dask", "Training on a cluster")

from graftboost.dask.errors import ClusterError  # noqa: E402
from graftboost.dask.prediction import explain, predict  # noqa: E402
from graftboost.dask.training import fit  # noqa: E402

__all__ = ["ClusterError", "explain", "fit", "predict"]

use_public_paths(__name__)
