"""Registries filled from entry points and pluggy hooks. Nothing here knows about boosting."""
