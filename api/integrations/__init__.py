"""graftboost in other tools. Each module needs the extra of its name: `shap`, `optuna`, `mlflow`.

A module is imported on first use, since each of those packages is slow to import.
"""

import importlib
from types import ModuleType

__all__ = ["mlflow", "optuna", "shap"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
