"""The subcommand. typer makes its arguments and its help from the function."""

from pathlib import Path

import graftboost as gb


def top_features(model: Path, count: int = 5) -> None:
    """Print a model's most important features."""
    learner = gb.Learner.load(model)
    importance = learner.importance()
    names = learner.feature_names or [f"f{place}" for place in range(len(importance))]
    for place in importance.argsort()[::-1][:count]:
        print(f"{names[place]}\t{importance[place]:.6g}")
