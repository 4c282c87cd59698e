"""Training and prediction on a Dask cluster. See docs/dask.md."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError('graftboost.dask needs the extra "dask".') from error

from graftboost.dask.errors import ClusterError
from graftboost.dask.prediction import explain, predict
from graftboost.dask.training import fit

__all__ = ["ClusterError", "explain", "fit", "predict"]
