"""Moved to `worker`."""

from graftboost.dask.worker import RoundRunner

Routine = RoundRunner
