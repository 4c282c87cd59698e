"""Adds the modules that `graftboost.xgboost` imports on first use."""

from PyInstaller.utils.hooks import collect_submodules

hiddenimports = collect_submodules("graftboost.xgboost")
