"""Models and formats."""

from graftboost.core.model.tree import LEAF, Forest, Member, Tree

__all__ = ["LEAF", "Forest", "Member", "Tree"]
