"""Fitting a regression in each leaf of a tree."""
