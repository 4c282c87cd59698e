"""Immutable models: trees, forests, linear models, and the snapshot that holds one."""
