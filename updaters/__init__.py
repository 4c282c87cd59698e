"""The built-in updaters."""
