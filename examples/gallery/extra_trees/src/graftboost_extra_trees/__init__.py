"""Extremely randomised splits (Geurts, Ernst and Wehenkel, 2006)."""

import attrs

from graftboost.extend import SplitRule


@attrs.frozen
class RandomThreshold(SplitRule):
    """Tries one threshold for each feature, drawn from those within the node's own rows."""

    def is_candidate(self, place, feature):
        return place == feature.start + int(feature.draw * (feature.stop - feature.start))
