"""The estimators' parameters, and which of them are the Booster's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from graftboost.estimators.base import Estimator, seed_from
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.callback import TrainingCallback
from graftboost.xgboost.sklearn.callables import split_metrics

ArrayLike: TypeAlias = Any

DEFAULT_N_ESTIMATORS = 100

_NOT_FOR_THE_BOOSTER = (
    "callbacks",
    "early_stopping_rounds",
    "enable_categorical",
    "feature_types",
    "feature_weights",
    "importance_type",
    "missing",
    "n_estimators",
)


class Parameters(Estimator):
    """XGBModel's constructor. None leaves a parameter at the Booster's default."""

    @keywords_preferred
    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: Any = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: np.random.RandomState | np.random.Generator | int | None = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Mapping[str, int] | Sequence[int] | str | None = None,
        interaction_constraints: Sequence[Sequence[str | int]] | str | None = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: ArrayLike | None = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: str | Callable[..., float] | Sequence[Any] | None = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        **kwargs: Any,
    ) -> None:
        self._keep(locals())

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the Booster's parameters. Functions are not among them."""
        given = self.get_params(deep=False)
        params = {name: given[name] for name in given if name not in _NOT_FOR_THE_BOOSTER}
        params["random_state"] = seed_from(params["random_state"])
        params["eval_metric"] = split_metrics(params["eval_metric"])[0]
        if callable(params["objective"]):
            params["objective"] = None
        return params

    def get_num_boosting_rounds(self) -> int:
        """Return how many rounds `fit` adds, unless it stops early."""
        return DEFAULT_N_ESTIMATORS if self.n_estimators is None else self.n_estimators
