"""The `graftboost` command."""

from graftboost.cli.app import main

__all__ = ["main"]
