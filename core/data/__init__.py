"""Data sets and their validation."""
