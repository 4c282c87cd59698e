"""The checks of a row or column sampler."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.contracts.sampler import ColumnSample, SampleRequest
from graftboost.core.learner import Learner
from graftboost.testing.case import ROUNDS, Case, require

_DRAWS = 200
_MOST_STANDARD_ERRORS = 5


def check_draws(case: Case) -> None:
    require(bool(case.components.samplers), "The booster and its updaters use no sampler.")
    for role, (name, sampler) in case.components.samplers.items():
        for request in _requests(case, role):
            first, second = (_parts(sampler.sample(_copy(request))) for _ in range(2))
            require(
                len(first) == len(second) and all(map(np.array_equal, first, second)),
                f"The sampler {name!r} answers one request in two ways. Draw from request.key, "
                "and remember only in request.state.",
            )


def check_unbiased(case: Case) -> None:
    """Weights must leave the sums of gradients right on average. A mask promises no such thing."""
    name, sampler = case.components.samplers["row_sampler"]
    last = _requests(case, "row_sampler")[-1]
    samples = [sampler.sample(_copy(last, seed)) for seed in range(_DRAWS)]
    if any(rows is None or np.asarray(rows).dtype == np.bool_ for rows in samples):
        return
    sizes = np.abs(last.gradients, dtype=np.float64).sum(axis=0)
    for part, size in zip(("gradients", "hessians"), sizes.T, strict=True):
        totals, expected = np.array(samples) @ size, size.sum()
        allowed = _MOST_STANDARD_ERRORS * totals.std() / np.sqrt(_DRAWS) + 1e-4 * expected
        require(
            abs(totals.mean() - expected) <= allowed,
            f"The weights of the sampler {name!r} give {part} whose sizes add up to "
            f"{totals.mean():.6g} on average, not {expected:.6g}.",
        )


def _requests(case: Case, role: str) -> list[SampleRequest]:
    """Train, and return what the sampler of that role was asked."""
    sampler, requests = case.components.samplers[role][1], []

    class Recording:
        def __getattr__(self, name: str) -> Any:
            return getattr(sampler, name)

        def sample(self, request: SampleRequest) -> Any:
            requests.append(_copy(request))
            return sampler.sample(request)

    samplers = {**case.components.samplers, role: (case.components.samplers[role][0], Recording())}
    Learner(attrs.evolve(case.components, samplers=samplers)).fit(case.data, ROUNDS, progress=False)
    require(bool(requests), "The booster never asks the sampler: it does not call fit_trees.")
    return requests


def _copy(request: SampleRequest, seed: int | None = None) -> SampleRequest:
    context = request.context if seed is None else attrs.evolve(request.context, seed=seed)
    gradients, state = request.gradients.copy(), dict(request.state)
    return attrs.evolve(request, gradients=gradients, state=state, context=context)


def _parts(sample: Any) -> list[Any]:
    parts = attrs.astuple(sample) if isinstance(sample, ColumnSample) else [sample]
    return [np.array(part) for part in parts]  # Copies, since a sampler may reuse its buffer


CHECKS = {"draws": check_draws, "unbiased": check_unbiased}
