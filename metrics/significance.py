"""The approximate median significance of particle physics."""

import attrs
import numpy as np

from graftboost import DataError, Metric, Targets, parameter
from graftboost.extend import Array
from graftboost.metrics.classification import binary_labels

_EXTRA_BACKGROUND = 10.0


@attrs.frozen(kw_only=True)
class MedianSignificance(Metric):
    """The approximate median significance of the best-scored share of rows, as in `ams@0.15`.

    `ams@r` is sqrt(2((s + b + 10) ln(1 + s / (b + 10)) - s)), where s and b are the weights of the
    positive and negative rows in the best-scored share r. `ams`, `ams@0`, `ams@1` and a share of
    less than one row take the best threshold. It does not use queries.
    """

    ams_ratio: float = parameter(
        0.0,
        "The share of rows selected; none or all asks for the best threshold.",
        at_least=0,
        at_most=1,
    )

    higher_is_better = True
    suffix_parameter = "ams_ratio"

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        rows = targets.num_rows
        if not prediction.shape == targets.label.shape == (rows,):
            raise DataError("It needs one label and one prediction for each row.")
        targets.require(~np.isnan(prediction), prediction, "Predictions must not be NaN")
        order = np.argsort(-prediction, kind="stable")
        is_signal = binary_labels(targets)[order] > 0.5
        weight = 1.0 if targets.weight is None else targets.weight[order].astype(np.float64)
        signal, background = np.cumsum(is_signal * weight), np.cumsum(~is_signal * weight)
        # In float32, as XGBoost has it: float64 makes 0.29 of 100 rows 28.
        selected = int(np.float32(self.ams_ratio) * np.float32(rows))
        if 0 < selected < rows:
            last_rows = np.array([selected - 1])
        else:
            ranked = prediction[order]
            last_rows = np.flatnonzero(ranked[1:] != ranked[:-1])
        signal, background = signal[last_rows], background[last_rows] + _EXTRA_BACKGROUND
        squares = 2 * ((signal + background) * np.log1p(signal / background) - signal)
        return float(np.sqrt(squares.max(initial=0)))
