"""The built-in callbacks."""

import logging
import math
import numbers
import os
import warnings
from collections.abc import Callable, Sequence

from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.contracts.callback import Callback, Scores, Training
from graftboost.core.learner import model_files
from graftboost.core.learner.best_round import BestRound, Watched, watched_metrics
from graftboost.core.model.snapshot import Snapshot


class EarlyStopping(Callback):
    """Stop after `rounds` rounds without improvement, and keep the model of the best round.

    It watches `metric` on the evaluation set `data`; by default, the last of each. A score must
    beat the best by more than `min_delta` to count. A run that is resumed on the same set goes on
    from the best round that the model's attributes name.

    The best round is scored again first. If it gets another score, as on other rows or with another
    metric, early stopping starts afresh. It also does from a dart or linear checkpoint of file
    format 1 that is past its best round, as that file does not hold the best model. Until training
    ends, the attribute "best_rounds" holds what is needed to bring the best model back: dart's
    weights, a linear model's coefficients and the objective's state.
    """

    _best: BestRound | None

    def __init__(
        self,
        rounds: int,
        *,
        metric: str | None = None,
        data: str | None = None,
        min_delta: float = 0.0,
    ) -> None:
        self._patience = _positive("The rounds of early stopping", rounds)
        if not min_delta >= 0:
            raise ParameterError(f"'min_delta' must be >= 0; got {min_delta!r}.")
        self._wanted_metric, self._wanted_data, self._min_delta = metric, data, float(min_delta)

    def before_training(self, training: Training) -> None:
        learner, start = training.learner, training.rounds.start
        data = _choose("evaluation set", self._wanted_data, training.eval_names)
        metric = _choose("metric", self._wanted_metric, tuple(learner.metrics))
        if self._wanted_metric is None and "eval_metric" not in learner.params:
            _require_metrics_of_checkpoint(training)
        self._watched = Watched(data, metric, self._min_delta)
        self._sign = 1 if learner.metrics[metric].higher_is_better else -1
        self._learner, self._last_scored, self._best = learner, learner.snapshot(), None

        def score_of(snapshot: Snapshot) -> float:
            return training.scores_of(snapshot)[data][metric]

        if start == learner.num_rounds:  # Not so when process_type=update starts over at round 0.
            self._best = BestRound.noted_in(learner, self._watched, score_of)
        if self._best is not None and start - 1 - self._best.index >= self._patience:
            training.rounds = range(start, start)  # The resumed run had already stopped.

    def note_best_round(self, training: Training) -> BestRound:
        """Note the best round so far in the model, for checkpoints and in case of an interrupt."""
        (data, metric, min_delta), best = self._watched, self._best
        score = training.scores[data][metric]
        if best is None or self._sign * (score - best.score) > min_delta:
            best = BestRound(self._watched, training.round, score, training.learner.snapshot())
        best.note_in(training.learner)
        return best

    def after_round(self, training: Training) -> bool:
        data, metric, _ = self._watched
        if math.isnan(training.scores[data][metric]):
            raise DataError(f"Cannot stop early: {metric} on {data!r} is NaN.")
        self._best, self._last_scored = self.note_best_round(training), training.learner.snapshot()
        return training.round - self._best.index >= self._patience

    def after_training(self, training: Training) -> None:
        best, self._best = self._best, None
        if best is not None:
            best.mark_as_final(training.learner.restore(best.snapshot))
            log = training.learner.context.log
            log(logging.INFO, "Kept round %d, which scored %g", best.index, best.score)

    def close(self) -> None:
        if self._best is not None:  # Training has raised.
            # A round that was never scored may have been the best, so a resumed run must redo it.
            if self._learner.num_rounds > self._last_scored.model.num_rounds:
                self._learner.restore(self._last_scored)
            self._best.note_in(self._learner)
        self._best = None
        del self._learner, self._last_scored, self._watched


class PrintScores(Callback):
    """Print the evaluation scores every `period` rounds, and those of the last round."""

    def __init__(self, period: int = 1) -> None:
        self._period = _positive("'period'", period)

    def after_round(self, training: Training) -> None:
        if training.round % self._period == 0:
            self._print(training)

    def after_training(self, training: Training) -> None:
        if training.rounds and training.round % self._period != 0:
            self._print(training)

    def _print(self, training: Training) -> None:
        print(f"[{training.round}] {format_scores(training.scores)}", flush=True)


class LearningRateSchedule(Callback):
    """Set the learning rate before each round from `rates`: a list, or a function of its index.

    The Learner gets its own rate back when training ends, and is saved and copied with that.
    """

    def __init__(self, rates: Callable[[int], float] | Sequence[float]) -> None:
        self._rates = rates

    def before_training(self, training: Training) -> None:
        if not callable(self._rates) and len(self._rates) < training.rounds.stop:
            raise ParameterError(
                f"The schedule has {len(self._rates)} learning rates, "
                f"but training runs to {training.rounds.stop} rounds."
            )
        self._learner, given = training.learner, training.learner.params
        self._learner.begin_schedule("eta", given.get("eta", given.get("learning_rate")))

    def before_round(self, training: Training) -> None:
        rates, index = self._rates, training.round
        training.learner.set_params(eta=rates(index) if callable(rates) else rates[index])

    def close(self) -> None:
        self._learner.end_schedule("eta")
        del self._learner


class Checkpoint(Callback):
    """Save the model every `period` rounds and when training ends, each time atomically.

    "{rounds}" in the `path` stands for the model's number of rounds, and so keeps every file.
    """

    def __init__(self, path: str | os.PathLike[str], period: int = 10) -> None:
        self._path, self._period = os.fspath(path), _positive("'period'", period)

    def before_training(self, training: Training) -> None:
        folder = os.path.dirname(os.path.abspath(self._path))
        if not os.path.isdir(folder):
            raise ParameterError(f"The folder for checkpoints, {folder!r}, does not exist.")
        model_files.format_for(self._path)  # A suffix that cannot be written fails now.

    def after_round(self, training: Training) -> None:
        if (training.round + 1) % self._period == 0:
            self._save(training)

    def after_training(self, training: Training) -> None:
        self._save(training)

    def _save(self, training: Training) -> None:
        training.learner.save(self._path.replace("{rounds}", str(training.learner.num_rounds)))


class ProgressBar(Callback):
    """Shows rounds done, time left and the latest scores. One with a `title` is erased after."""

    def __init__(self, title: str | None = None) -> None:
        self._title = title

    def before_training(self, training: Training) -> None:
        with warnings.catch_warnings(action="ignore"):  # tqdm warns if a notebook lacks ipywidgets.
            from tqdm.auto import tqdm

        rounds, title = len(training.rounds), self._title
        self._bar = tqdm(total=rounds, unit="round", desc=title, leave=title is None)

    def after_round(self, training: Training) -> None:
        self._bar.set_postfix_str(format_scores(training.scores), refresh=False)
        self._bar.update()

    def close(self) -> None:
        self._bar.close()


def format_scores(scores: Scores) -> str:
    """Put a round's scores on one line."""
    return "  ".join(
        f"{name}-{metric}: {score:.6g}"
        for name, by_metric in scores.items()
        for metric, score in by_metric.items()
    )


def _require_metrics_of_checkpoint(training: Training) -> None:
    """Refuse to resume on the default metric in place of one that the file could not store."""
    for metric in watched_metrics(training.learner):
        if metric not in training.learner.metrics:
            raise ParameterError(
                f"This checkpoint was stopping early on the metric {metric!r}, which the Learner "
                "lacks. Set 'eval_metric', as in Learner.load(path, eval_metric=...)."
            )


def _positive(subject: str, value: int) -> int:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise ParameterError(f"{subject} must be an integer >= 1; got {value!r}.")
    return value


def _choose(kind: str, wanted: str | None, available: tuple[str, ...]) -> str:
    if not available:
        raise ParameterError(f"Early stopping needs at least one {kind}.")
    if wanted is not None and wanted not in available:
        raise ParameterError(f"Early stopping finds no {kind} {wanted!r} among {available}.")
    return wanted or available[-1]
