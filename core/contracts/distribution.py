"""The distributions that an objective predicts."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.plugins.errors import PluginError


@attrs.frozen(eq=False)
class Distribution:
    """A distribution for each row, with the methods of a frozen SciPy distribution.

    `parameters` has a float64 (rows,) array for each name. `frozen` is SciPy's own object. A
    method's argument is one number, one for each row, or (any, 1) to get (any, rows) results.
    """

    parameters: dict[str, Array]
    frozen: Any = attrs.field(repr=False)

    @classmethod
    def of(cls, objective: Any, margin: Array) -> "Distribution":
        """Return the distributions for a `margin` under that `objective`."""
        if not objective.predicts_distribution:
            raise ParameterError(
                f"The objective {type(objective).__name__} predicts no distribution. "
                "Train with one that does, such as objective='dist:normal'."
            )
        names, values = objective.output_names, objective.inverse_link(margin.astype(np.float64))
        columns = values.T if values.ndim == 2 else values[None]
        if len(names) != len(columns):
            raise PluginError(
                f"The objective {type(objective).__name__} must name its distribution's "
                f"{len(columns)} parameters in output_names; got {names!r}."
            )
        return cls(dict(zip(names, columns, strict=True)), objective.distribution(*columns))

    def logpdf(self, label: Any) -> Any:
        """Return the log density at `label`; for counts, the log probability."""
        return getattr(self.frozen, "logpmf" if self._is_discrete else "logpdf")(label)

    def pdf(self, label: Any) -> Any:
        """Return the density at `label`; for counts, the probability."""
        return getattr(self.frozen, "pmf" if self._is_discrete else "pdf")(label)

    def __getattr__(self, name: str) -> Any:
        """Offer SciPy's other methods: `mean`, `std`, `ppf`, `cdf`, `interval`, `rvs` and so on."""
        if name.startswith("_") or name == "frozen":  # Unpickling asks before there are fields.
            raise AttributeError(name)
        return getattr(self.frozen, name)

    @property
    def _is_discrete(self) -> bool:
        return hasattr(self.frozen, "logpmf")
