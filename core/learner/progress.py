"""The progress bar."""

import warnings

from graftboost.core.contracts.callback import Callback, Training
from graftboost.core.learner.callbacks import format_scores


class ProgressBar(Callback):
    """Shows rounds done, time left and the latest scores. A bar with a `title` goes when done."""

    def __init__(self, title: str | None = None) -> None:
        self._title = title

    def before_training(self, training: Training) -> None:
        with warnings.catch_warnings(action="ignore"):  # Without ipywidgets, text does as well.
            from tqdm.auto import tqdm

        rounds, title = len(training.rounds), self._title
        self._bar = tqdm(total=rounds, unit="round", desc=title, leave=title is None)

    def after_round(self, training: Training) -> None:
        self._bar.set_postfix_str(format_scores(training.scores), refresh=False)
        self._bar.update()

    def close(self) -> None:
        self._bar.close()
