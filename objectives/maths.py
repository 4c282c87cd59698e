"""Elementary functions from +, -, * and / alone, so that every machine gives the same bits."""

from graftboost.kernels import log as log
from graftboost.kernels import softplus as softplus
from graftboost.objectives.distributions import mills_ratio as mills_ratio
