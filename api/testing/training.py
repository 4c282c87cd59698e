"""The checks of whole training runs, which any objective, booster or updater must pass."""

import pickle
from typing import Any

from graftboost.core.contracts.booster import Explains
from graftboost.core.learner import Learner
from graftboost.testing import updaters
from graftboost.testing.case import ROUNDS, Case, require, require_close


def check_learning(case: Case) -> None:
    before, after = (
        learner.evaluate({"data": case.data})["data"] for learner in (case.train(0), case.trained)
    )
    require(bool(after), "There is no metric to judge by.")
    # A metric such as the error rate may well stand still while another improves.
    may_stay = before != after
    for name, metric in case.trained.metrics.items():
        progress = (after[name] - before[name]) * (1 if metric.higher_is_better else -1)
        require(
            progress > 0 or (progress == 0 and may_stay),
            f"{ROUNDS} rounds took {name} from {before[name]:.6g} to {after[name]:.6g}.",
        )


def check_margins(case: Case) -> None:
    learner = case.train(ROUNDS)
    margins = case.margins(learner)
    kept = learner.predict(case.data, output="margin")
    require_close(kept, margins, "Training must keep the margins that the model predicts")
    if isinstance(case.components.booster, Explains):
        require_close(learner.explain(case.data).sum(axis=-1), margins, "SHAP values must add up")


def check_save_and_load(case: Case) -> None:
    learner, expected = case.train(ROUNDS // 2), case.margins(case.trained)
    # A file cannot hold an instance of a class that is not registered, so its user passes it again.
    saved = learner.view().params
    unsaved = {name: value for name, value in case.params.items() if _is_unsaved(saved.get(name))}
    copies = [Learner.load(learner.to_bytes(), **unsaved)]
    try:
        copies.append(pickle.loads(pickle.dumps(learner)))
    except (AttributeError, pickle.PicklingError):
        if not any(map(_is_local, case.params.values())):
            raise
    for loaded in copies:
        fresh = case.data.with_fields()
        require(
            loaded.predict(fresh) == learner.predict(fresh), "A loaded model predicts otherwise."
        )
        loaded.set_params(nthread=1).fit(fresh, ROUNDS - ROUNDS // 2, progress=False)
        require(case.margins(loaded) == expected, "A loaded model trains on otherwise.")


def check_determinism(case: Case) -> None:
    expected = case.margins(case.trained)
    for threads, change in ((1, "A second run"), (2, "A run on two threads")):
        found = case.margins(case.train(ROUNDS, threads))
        require(found == expected, f"{change} with the same seed gives another model.")


def _is_unsaved(saved: Any) -> bool:
    if isinstance(saved, list):
        return any(map(_is_unsaved, saved))
    return isinstance(saved, dict) and "unsaved" in saved


def _is_local(value: Any) -> bool:
    """Whether its class was defined inside a function, such as a test, where pickle cannot look."""
    if isinstance(value, list | tuple):
        return any(map(_is_local, value))
    return "<locals>" in type(value).__qualname__


CHECKS = {
    "learning": check_learning,
    "margins": check_margins,
    "save and load": check_save_and_load,
    "determinism": check_determinism,
    **updaters.CHECKS,
}
