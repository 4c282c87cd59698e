"""Moved to target_input.py."""

from graftboost.core.data.target_input import FIELDS, fields_of, targets_from

__all__ = ["FIELDS", "fields_of", "targets_from"]
