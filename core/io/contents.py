"""All that a Dataset holds, apart from what is derived from it."""

from typing import TYPE_CHECKING, NamedTuple

from graftboost.core.base.arrays import Array
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.data.features import Features
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets

if TYPE_CHECKING:
    from graftboost.core.io.files.source import Source


class Contents(NamedTuple):
    features: Features
    schema: Schema
    targets: Targets
    is_frame: bool  # A frame's numbers are values, never the codes of named categories.
    missing: float
    mappers: BinMappers | None = None  # The bins that `Dataset.binned` fixed
    feature_weights: Array | None = None
    source: "Source | None" = None  # The file that `Dataset.from_file` read
