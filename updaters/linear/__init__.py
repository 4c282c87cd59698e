"""Coordinate descent for linear models."""
