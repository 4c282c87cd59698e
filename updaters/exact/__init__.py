"""The `exact` updater, which tries a threshold between every two neighbouring values."""
