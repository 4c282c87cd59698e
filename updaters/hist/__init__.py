"""The histogram method, behind the updaters `hist` and `approx`."""
