"""The binary models that XGBoost wrote up to release 3.0."""
