"""The user's arguments that decide how long training runs."""

import math
import numbers
import typing
from time import monotonic
from typing import Any, Literal

import attrs

from graftboost.auto.rules import Effort, TableSize
from graftboost.core.base.errors import ParameterError
from graftboost.core.contracts.callback import Callback, Training
from graftboost.core.learner.callbacks import EarlyStopping, LearningRateSchedule
from graftboost.core.learner.splitting import Split, Splitter


@attrs.frozen(kw_only=True)
class Plan:
    """The arguments of `auto.fit` of about the same names, checked. Making one starts the clock."""

    num_rounds: int | None
    patience: int | None
    fraction: float | Literal["auto"] | None
    callbacks: tuple[Callback, ...]
    progress: bool | None
    effort: Effort
    time_limit: float | None
    _start: float = attrs.field(factory=lambda: monotonic(), init=False)

    def __attrs_post_init__(self) -> None:
        counts = {"The number of rounds": self.num_rounds, "'early_stopping_rounds'": self.patience}
        for subject, count in counts.items():
            if count is not None and not (isinstance(count, numbers.Integral) and count >= 1):
                raise ParameterError(f"{subject} must be an integer >= 1; got {count!r}.")
        share: Any = self.fraction
        is_share = isinstance(share, numbers.Real) and 0 < float(share) < 1
        if not is_share and share not in (None, "auto"):
            raise ParameterError(f"'validation_fraction' must be >= 0 and < 1; got {share!r}.")
        if self.effort not in (efforts := typing.get_args(Effort)):
            raise ParameterError(f"'effort' must be one of {efforts}; got {self.effort!r}.")
        limit: Any = self.time_limit
        if limit is not None and not (isinstance(limit, numbers.Real) and float(limit) > 0):
            raise ParameterError(f"'time_limit' must be a number of seconds > 0; got {limit!r}.")

    def callbacks_of(self, *kinds: type) -> list[Callback]:
        return [callback for callback in self.callbacks if isinstance(callback, kinds)]

    def deadline(self, share: float) -> "Deadline":
        """Return the moment at which that share of the time limit is spent."""
        return Deadline(self._start + share * (self.time_limit or math.inf))

    @property
    def asks_to_stop(self) -> bool:
        return self.patience is not None or bool(self.callbacks_of(EarlyStopping))

    @property
    def stops_early(self) -> bool:
        return self.num_rounds is None or self.asks_to_stop

    @property
    def needs_one_run(self) -> bool:
        """Whether the user counts or watches the rounds, which an average has from many runs."""
        return self.num_rounds is not None or bool(self.callbacks)

    def splits(self, splitter: Splitter, size: TableSize) -> list[Split]:
        splits = []
        if self.fraction and (self.asks_to_stop or not size.is_tiny):
            case = (self.effort, splitter.time is None)
            fraction = size.fraction(*case) if isinstance(self.fraction, str) else self.fraction
            most = size.folds(*case)
            # A learning rate schedule can drive only one Learner, so only one fold.
            most = 1 if self.callbacks_of(LearningRateSchedule) else most
            splits = splitter.splits(fraction, most)
        if self.asks_to_stop and not splits:
            raise ParameterError(
                f"Early stopping needs held-out rows, and validation_fraction={self.fraction or 0}"
                " gives none that would do. Raise it, or pass an evaluation set."
            )
        return splits


@attrs.frozen
class Deadline(Callback):
    """Stops training at a `moment` of `time.monotonic()`."""

    moment: float

    @property
    def seconds_left(self) -> float:
        return self.moment - monotonic()

    def after_round(self, training: Training) -> bool:
        return self.seconds_left <= 0
