"""The forms of a Dataset that updaters train on: its binned matrix, and its columns.

`layout.py` decides how the bin indices are stored, `encoding.py` writes them, and `binned.py` holds
the result. `linear_columns.py` is for the linear booster.
"""
