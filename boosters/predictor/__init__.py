"""From a model to margins. Start at packing.py, which also explains how missing values go."""
