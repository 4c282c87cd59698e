"""What the Graft estimators and the XGBoost-style ones share. Nothing here is public."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("The estimators need scikit-learn, from graftboost's extra 'sklearn'.")
