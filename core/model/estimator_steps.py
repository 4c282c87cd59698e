"""What a Graft estimator does before and after its model, as plain values for a format to write."""

import math
from typing import Literal

import attrs

from graftboost.core.base.arrays import Array
from graftboost.core.data.schema import Schema


@attrs.frozen
class Calendar:
    """Four columns from seconds since 1970, in UTC: the hour, and the day of the week (Monday is
    0), of the month and of the year.

    The seconds are float64 if `is_wide`, else float32, and half a step of that type is added to
    them first. Beyond 1e15 they are missing.
    """

    column: int
    is_wide: bool


@attrs.frozen(eq=False)
class Lookup:
    """Columns from a table, by the categories of `columns`.

    A row's key starts at 0, and each column turns it into `key * (count + 1) + code + 1`, where a
    missing category has the code -1. `values` is float32 (keys + 1, results): a row for each of
    the `keys`, and a last one for any other key.
    """

    columns: tuple[int, ...]
    keys: Array
    values: Array


@attrs.frozen
class Pair:
    """The product or ratio of two columns, in float32. It is missing unless it is finite."""

    kind: Literal["product", "ratio"]
    columns: tuple[int, ...]


@attrs.frozen(eq=False)
class WeightedSums:
    """Sums of `(value - centre) * weight` over the finite values of `columns`, in float32.

    `weights` is (columns, results). Terms are added in order. A sum is missing unless it is finite.
    """

    columns: tuple[int, ...]
    centres: Array
    weights: Array


DerivedColumns = Calendar | Lookup | Pair | WeightedSums


@attrs.frozen(eq=False, kw_only=True)
class Derivation:
    """How a model's features are made from the user's columns, which `schema` describes.

    The features are those columns, with zeros in the `replaced` ones, and then the results of each
    of `steps`. `missing` marks missing cells in the user's columns.
    """

    schema: Schema
    missing: float = math.nan
    replaced: tuple[int, ...] = ()
    steps: tuple[DerivedColumns, ...] = ()


@attrs.frozen(eq=False, kw_only=True)
class Classes:
    """How a classifier turns margins into probabilities and labels.

    The probabilities are the `link` of the margins, clipped to [0, 1]. A single output is that of
    the second of two `labels`. If `is_multilabel`, each output chooses between the two by itself.
    """

    labels: Array
    link: str | None
    is_multilabel: bool
