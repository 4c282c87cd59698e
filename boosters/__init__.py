"""The built-in boosters, and prediction from their models."""
