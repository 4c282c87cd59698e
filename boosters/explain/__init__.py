"""Reading a tree model: SHAP values, importances and dumps."""
