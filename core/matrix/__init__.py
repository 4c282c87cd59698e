"""The forms of a Dataset that updaters train on: its binned matrix, and its columns."""
