"""Fast gradient boosting in pure Python, built as a plugin framework.

The names in `__all__` are the public API. The packages below this one are not.
"""

import sys as _sys

from graftboost import registry
from graftboost.core.base.errors import (
    DataError,
    DeviceError,
    DeviceMemoryError,
    GraftboostWarning,
    ModelFileError,
    NotFittedError,
    ParameterError,
)
from graftboost.core.base.parameters import parameter
from graftboost.core.contracts.callback import Callback, Training
from graftboost.core.contracts.metric import MeanMetric, Metric
from graftboost.core.contracts.model_format import ModelFormat
from graftboost.core.contracts.objective import Objective, StepLimits
from graftboost.core.contracts.placement import shardwise
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner import pickling as _pickling
from graftboost.core.learner.callbacks import (
    Checkpoint,
    EarlyStopping,
    LearningRateSchedule,
    PrintScores,
)
from graftboost.core.learner.cross_validation import CrossValidation, cv
from graftboost.core.learner.lightgbm_params import params_from_lightgbm
from graftboost.plugins.errors import GraftboostError, PluginError
from graftboost.plugins.hooks import hookimpl

__version__ = "0.1.0"

__all__ = [
    "Callback",
    "Checkpoint",
    "CrossValidation",
    "DataError",
    "Dataset",
    "DeviceError",
    "DeviceMemoryError",
    "EarlyStopping",
    "GraftboostError",
    "GraftboostWarning",
    "Learner",
    "LearningRateSchedule",
    "MeanMetric",
    "Metric",
    "ModelFileError",
    "ModelFormat",
    "NotFittedError",
    "Objective",
    "ParameterError",
    "PluginError",
    "PrintScores",
    "StepLimits",
    "Targets",
    "Training",
    "cv",
    "hookimpl",
    "parameter",
    "params_from_lightgbm",
    "registry",
    "shardwise",
]

_pickling.use_public_paths(__name__)
_sys.meta_path.append(_pickling.OldModuleFinder())
