"""Explaining a model: SHAP values, importances and dumps."""
