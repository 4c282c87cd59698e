"""Random forests: one round of `n_estimators` trees side by side."""

from typing import Any, Self

from graftboost.core.base.errors import warn
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.sklearn.classifier import XGBClassifier
from graftboost.xgboost.sklearn.model import XGBModel, XGBRegressor


class _Forest(XGBModel):
    @keywords_preferred
    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        warn(
            f"`{type(self).__name__}` is deprecated in XGBoost, in favour of `num_parallel_tree`.",
            FutureWarning,
        )
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )
        self._refuse_watching()

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the Booster's parameters, where `n_estimators` is `num_parallel_tree`."""
        return {**super().get_xgb_params(), "num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        """Return 1."""
        return 1

    def _refuse_watching(self) -> None:
        if self.early_stopping_rounds is not None or self.callbacks is not None:
            raise NotImplementedError(
                "A random forest is one round, so it has no `early_stopping_rounds` or `callbacks`."
            )

    def _fit(self, *arguments: Any) -> Self:
        self._refuse_watching()
        if self.num_parallel_tree not in (None, super().get_num_boosting_rounds()):
            warn("A random forest has `n_estimators` trees; `num_parallel_tree` is not used.")
        return super()._fit(*arguments)


class XGBRFRegressor(_Forest, XGBRegressor):
    """An XGBRegressor that is a random forest."""


class XGBRFClassifier(_Forest, XGBClassifier):
    """An XGBClassifier that is a random forest."""
