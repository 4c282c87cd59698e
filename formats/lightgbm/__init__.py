"""LightGBM's text models."""
