"""The checks of a booster's own model."""

import contextlib

from graftboost.core.base.errors import ParameterError
from graftboost.core.model.named_arrays import NamedArrays
from graftboost.testing.case import ROUNDS, Case, require, require_close


def check_named_arrays(case: Case) -> None:
    for learner in (case.train(0), case.trained):
        NamedArrays.of(learner.view().model)


def check_rounds(case: Case) -> None:
    for count, learner in ((0, case.train(0)), (ROUNDS, case.trained)):
        found = learner.num_rounds
        require(found == count, f"After {count} rounds, the model's num_rounds is {found}.")


def check_immutability(case: Case) -> None:
    learner = case.train(ROUNDS // 2)
    earlier, expected = learner.snapshot(), case.margins(learner)
    learner.fit(case.data, 1, progress=False)
    require(
        case.margins(learner.restore(earlier)) == expected,
        "A round changes the model that it was given, which early stopping holds on to.",
    )


def check_slicing(case: Case) -> None:
    half = ROUNDS // 2
    expected, fault = case.margins(case.train(half)), f"must predict as a model of {half} rounds"
    with contextlib.suppress(ParameterError):  # A model may keep only the sum of its rounds.
        part = case.trained[:half]
        require(part.num_rounds == half, f"A slice of {half} rounds has {part.num_rounds}.")
        require_close(case.margins(part), expected, f"A slice {fault}")
        found = case.trained.predict(case.data, output="margin", iteration_range=(0, half))
        require_close(found, expected, f"An iteration_range {fault}")


CHECKS = {
    "named arrays": check_named_arrays,
    "rounds": check_rounds,
    "immutability": check_immutability,
    "slicing": check_slicing,
}
