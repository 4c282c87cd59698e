"""The linear booster."""

import attrs

from graftboost import parameter, shardwise
from graftboost.extend import Array, LinearBooster, LinearModel, Round, derive_key


@attrs.frozen(kw_only=True)
class Linear(LinearBooster):
    """Fits a generalised linear model with elastic-net penalties, one pass in each round.

    Once a round moves no coefficient by more than `tolerance`, and a trial round would not either,
    further rounds are counted but change nothing.

    Training keeps a copy of the features by column with the `Dataset`: 4 bytes a cell, or 8 bytes a
    non-zero for sparse matrices and for tables that are at least four fifths zero or missing. For a
    sparse matrix, the time and memory of training and prediction follow the non-zeros. The
    exception is one whose named columns are in another order than the model's: it is read in dense
    blocks.
    """

    updater: str = parameter("shotgun", "What fits the coefficients: `shotgun` or `coord_descent`.")
    tolerance: float = parameter(
        0.0,
        "Stop changing the model once a round moves no coefficient by more; 0 never stops.",
        at_least=0,
    )

    def updater_names(self) -> tuple[str, ...]:
        return (self.updater,)

    @shardwise
    def boost(self, model: LinearModel, step: Round) -> LinearModel:
        if step.context.device != "cpu" and "warned of device" not in step.workspace:
            step.workspace["warned of device"] = True
            step.context.warn("The linear booster runs on the CPU, whatever the device.")
        gradients = step.gradients(step.margin)
        if self._has_converged(model) and self._stays_converged(model, gradients, step):
            return attrs.evolve(model, num_rounds=model.num_rounds + 1)
        return self.fit_coefficients(model, gradients, step)

    def _has_converged(self, model: LinearModel) -> bool:
        return self.tolerance > 0 and model.last_change <= self.tolerance

    def _stays_converged(self, model: LinearModel, gradients: Array, step: Round) -> bool:
        """Whether a trial round stays within the tolerance too.

        It need not be if the data, the objective or the penalties have changed. The trial is
        repeated only when one of its inputs differs, so that a skipped round costs next to nothing.
        """
        inputs = (
            self,
            step.updaters,
            step.context.seed,
            model.coefficients.tobytes(),
            gradients.tobytes(),
        )
        if step.data.targets.shard.maximum(step.workspace.get("converged for") != inputs):
            key = derive_key(step.context.seed, "trial")
            if not self._has_converged(self.updated(model, gradients.copy(), key, step)):
                return False
            step.workspace["converged for"] = inputs
        return True
