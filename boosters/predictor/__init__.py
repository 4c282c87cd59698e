"""From a model to margins."""
