"""The categories of a DMatrix or a Booster."""

from typing import Any

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.data.schema import Schema


@attrs.frozen
class Categories:
    """What `get_categories` returns. As a DMatrix's `feature_types`, it recodes that one's data."""

    schema: Schema
    _export_to_arrow: bool = False

    def empty(self) -> bool:
        """Whether no feature has named categories."""
        return all(levels.names is None for levels in self.schema.levels.values())

    def to_arrow(self) -> list[tuple[str, Any]]:
        """Return each feature's name and its categories in order of code, or None for numbers."""
        if not self._export_to_arrow:
            raise ParameterError("For Arrow arrays, call get_categories(export_to_arrow=True).")
        try:
            import pyarrow
        except ImportError as error:
            raise ImportError("This needs pyarrow, from graftboost's extra 'files'.") from error
        arrays = {
            feature: pyarrow.array(levels.names)
            for feature, levels in self.schema.levels.items()
            if levels.names is not None
        }
        names = self.schema.names or map(str, range(self.schema.num_features))
        return [(name, arrays.get(feature)) for feature, name in enumerate(names)]
