"""Model files: reading what XGBoost and LightGBM wrote, and writing what XGBoost reads."""
