"""Data sets, their validation, and their binned form."""
