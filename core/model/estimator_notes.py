"""What a Learner needs to know of the record that a Graft estimator keeps among its attributes."""

import json
from collections.abc import Mapping

import attrs

from graftboost.core.data.schema import Schema

RECORD = "graftboost.auto"

_DAMAGE = (ValueError, TypeError, LookupError, RecursionError)


def has_derived_features(attributes: Mapping[str, str]) -> bool:
    """The record has a schema of its own just if the user's columns are not the features."""
    try:
        return RECORD in attributes and json.loads(attributes[RECORD])["schema"] is not None
    except _DAMAGE:
        return True


def with_users_names(schema: Schema, attributes: Mapping[str, str]) -> Schema:
    """Name the categories that the Learner gets as codes, and the derived columns of an array."""
    try:
        record = json.loads(attributes[RECORD])
        known = record["schema"]["levels"]
        levels = {
            at: attrs.evolve(
                own, names=known[str(at)]["names"], has_spare=known[str(at)]["has_spare"]
            )
            for at, own in schema.levels.items()
        }
        return attrs.evolve(schema, levels=levels).renamed(schema.names or record.get("names"))
    except _DAMAGE:  # There is no record, or nothing is derived.
        return schema
