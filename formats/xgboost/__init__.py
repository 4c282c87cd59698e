"""XGBoost's model files, whose schema is also our own."""
