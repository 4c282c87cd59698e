from graftboost.core.matrix.binned import BinnedFeatures as LaneFeatures

__all__ = ["LaneFeatures"]
