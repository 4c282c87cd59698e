"""Where and how a Learner runs: seed, threads, device and verbosity."""

import logging
import re

import attrs

from graftboost.core.base import errors, machine
from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import parameter

logger = logging.getLogger("graftboost")
if logger.level == logging.NOTSET:
    logger.setLevel(logging.DEBUG)  # Each Learner filters by its own verbosity.

_LOWEST_LEVEL = (logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG)
_DEVICE = re.compile(r"cpu|(?:cuda|gpu)(?::(?P<ordinal>[0-9]{1,4}))?")


@attrs.frozen(kw_only=True)
class ContextParameters:
    """Seed, threads, device and verbosity."""

    seed: int = parameter(0, "Seed of every random draw.", aliases=["random_state"])
    nthread: int = parameter(
        0,
        "Threads; 0 or -1 means all that CPU affinity, the cgroup quota, `OMP_NUM_THREADS` and "
        "`NUMBA_NUM_THREADS` allow.",
        aliases=["n_jobs"],
        at_least=-1,
        at_most=1024,
    )
    device: str | None = parameter(None, "`cpu` (when unset), `cuda`, `cuda:N`, `gpu` or `gpu:N`.")
    gpu_id: int | None = parameter(None, "Deprecated: use `device`. -1 is the CPU.", at_least=-1)
    fail_on_invalid_gpu_id: bool = parameter(
        False, "Raise for an ordinal beyond the visible GPUs, instead of wrapping around."
    )
    verbosity: int = parameter(
        1,
        "0 hides warnings and the progress bar, 1 shows them, 2 logs progress, 3 logs details.",
        at_least=0,
        at_most=3,
    )
    seed_per_iteration: bool = parameter(
        False, "Draws always depend on the seed and the round alone, so both values act alike."
    )


@attrs.frozen(kw_only=True)
class Context:
    """The resolved settings that every component is handed. `device` is "cpu" or "cuda:N"."""

    seed: int = 0
    threads: int = 1
    device: str = "cpu"
    verbosity: int = 1

    @classmethod
    def resolve(cls, parameters: ContextParameters) -> "Context":
        """Resolve the `parameters` against this machine's cores and GPUs."""
        context = cls(
            seed=parameters.seed,
            threads=machine.usable_threads(parameters.nthread),
            verbosity=parameters.verbosity,
        )
        ordinal = _requested_gpu(parameters, context)
        if ordinal is None:
            return context
        visible = machine.visible_gpus()
        if visible == 0:
            context.warn("No GPU is visible, so the CPU is used.")
            return context
        if ordinal >= visible:
            shortage = f"There is no cuda:{ordinal}, as only {visible} GPUs are visible"
            if parameters.fail_on_invalid_gpu_id:
                raise ParameterError(f"{shortage}.")
            ordinal %= visible
            context.warn(f"{shortage}; using cuda:{ordinal}.")
        return attrs.evolve(context, device=f"cuda:{ordinal}")

    def warn(self, message: str, category: type[Warning] = errors.GraftboostWarning) -> None:
        """Issue `message` as a Python warning of that `category`, unless the verbosity is 0."""
        if self.verbosity > 0:
            errors.warn(message, category)

    def log(self, level: int, message: str, *arguments: object) -> None:
        """Log `message` % `arguments` to the `graftboost` logger, if `level` is wanted."""
        if level < _LOWEST_LEVEL[self.verbosity] or not logger.isEnabledFor(level):
            return
        if logger.hasHandlers():
            logger.log(level, message, *arguments)
        else:  # Without a handler, logging would drop all that is below a warning.
            record = logger.makeRecord(logger.name, level, "", 0, message, arguments, None)
            logging.StreamHandler().handle(record)


def _requested_gpu(parameters: ContextParameters, context: Context) -> int | None:
    if parameters.gpu_id is not None:
        if parameters.device is not None:
            raise ParameterError("Both 'device' and 'gpu_id' are given. Use 'device' alone.")
        context.warn("'gpu_id' is deprecated. Use 'device', as in device='cuda:0'.", FutureWarning)
        return parameters.gpu_id if parameters.gpu_id >= 0 else None
    if parameters.device in (None, "cpu"):
        return None
    match = _DEVICE.fullmatch(str(parameters.device))
    if match is None:
        raise ParameterError(
            "Parameter 'device' must be 'cpu', 'cuda', 'cuda:N', 'gpu' or 'gpu:N'; "
            f"got {parameters.device!r}."
        )
    return int(match["ordinal"] or 0)
