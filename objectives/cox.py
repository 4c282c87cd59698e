"""Cox's proportional hazards."""

import attrs
import numpy as np

from graftboost import DataError, Targets
from graftboost.extend import Array, CompiledObjective, GradientRequest
from graftboost.kernels import exp, kernel, kernel_input, read_only
from graftboost.objectives.log_link import LogLink

# Below this, the square of a hazard relative to the largest would underflow.
_LEAST_LOG_HAZARD = -300.0
# If the trees can order all times, spreading the margins lowers the loss without end. A squared
# penalty beyond this size stops that before 88, where float32 hazard ratios overflow.
_LARGEST_FREE_MARGIN = 64.0


def _timeline(targets: Targets) -> tuple[Array, Array]:
    """Return each row's index among the sorted distinct times, and each time's event weight."""

    def build() -> tuple[Array, Array]:
        _, time_of_row = np.unique(np.abs(targets.label), return_inverse=True)
        weight = 1.0 if targets.weight is None else targets.weight
        return time_of_row, np.bincount(time_of_row, (targets.label > 0) * weight)

    return targets.derived(_timeline, None, build)


@attrs.frozen
class Cox(LogLink, CompiledObjective):
    """Cox's partial likelihood for times, negative if censored; predicts the hazard ratio.

    Tied times follow Breslow, and a weight counts as so many copies of its row.

    Trees that can put all times in order would spread the margins without end, so a squared penalty
    holds them near ±64.
    """

    default_metric = "cox-nloglik"

    def check_targets(self, targets: Targets) -> None:
        targets.require_one_column()
        targets.require_labels(
            targets.label != 0, "times other than 0, positive for events and negative if censored"
        )
        if not _timeline(targets)[1].any():
            raise DataError("Labels must include an event, but all that have weight are censored.")

    def intercept(self, targets: Targets) -> Array:
        return np.zeros(1)  # Only ratios of hazards matter.

    def write_pairs(self, request: GradientRequest) -> None:
        margin, targets = request.margin, request.targets
        time_of_row, events = _timeline(targets)
        lowest, largest = float(margin.min()), float(margin.max())
        _cox_gradients(
            read_only(np.ascontiguousarray(margin[:, 0])),
            largest,
            min(max(lowest, 0.0), largest),
            targets.label,
            kernel_input(margin, targets, targets.weight),
            time_of_row,
            events,
            np.empty(len(margin)),
            np.zeros((len(events), 2)),
            request.pairs[0],
        )


@kernel
def _cox_gradients(
    margin: Array,
    largest: float,
    centre: float,
    label: Array,
    weight: Array,
    time_of_row: Array,
    events: Array,
    hazards: Array,
    sums: Array,
    pairs: Array,
) -> None:
    """`events` is (times,) and `pairs` (rows, 2). Scratch: `hazards` (rows,), `sums` (times, 2).

    Margins are penalised for their distance from `centre`: zero, unless all lie to one side of it.
    """
    for row in range(len(margin)):
        hazards[row] = exp(max(np.float64(margin[row]) - largest, _LEAST_LOG_HAZARD))
    for row in range(len(margin)):
        sums[time_of_row[row], 0] += hazards[row] * (weight[row] if len(weight) else 1.0)
    # The total hazard of the risk set at each time.
    for time in range(len(events) - 2, -1, -1):
        sums[time, 0] += sums[time + 1, 0]
    # Over the events up to each time, the sums of its reciprocal and of that squared.
    first = second = 0.0
    for time in range(len(events)):
        reciprocal = 1.0 / sums[time, 0] if events[time] else 0.0
        first += events[time] * reciprocal
        second += events[time] * reciprocal * reciprocal
        sums[time, 0], sums[time, 1] = first, second
    for row in range(len(margin)):
        hazard, time = hazards[row], time_of_row[row]
        expected = hazard * sums[time, 0]
        scale = weight[row] if len(weight) else 1.0
        distance = margin[row] - centre
        excess = distance - min(max(distance, -_LARGEST_FREE_MARGIN), _LARGEST_FREE_MARGIN)
        # A row of weight w gets the summed hessians of w copies, each with a margin of its own.
        hessian = max(expected - min(scale, 1.0) * hazard * hazard * sums[time, 1], 0.0)
        pairs[row, 0] = (expected - (label[row] > 0) + excess) * scale
        pairs[row, 1] = (hessian + (excess != 0)) * scale
