"""Objectives of which only the loss is written: from a symbolic formula to compiled gradients."""
