"""The progress bar."""

import sys
import warnings

from graftboost.core.callbacks import format_scores
from graftboost.core.contracts.callback import Callback, Training


def has_audience() -> bool:
    """Whether someone is watching, at a terminal or in a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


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
