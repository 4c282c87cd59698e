"""Settings, errors and small helpers, which every other layer may use."""
