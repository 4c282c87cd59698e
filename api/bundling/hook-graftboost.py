"""Adds what PyInstaller cannot see: modules that are imported by name, and the entry points."""

from importlib import metadata

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

# Pickles name modules in these. The front ends come only if the program imports them.
_PACKAGES = ("boosters", "core", "formats", "metrics", "objectives", "samplers", "updaters")

hiddenimports = [name for it in _PACKAGES for name in collect_submodules(f"graftboost.{it}")]
datas: list[tuple[str, str]] = []
for distribution in metadata.distributions():  # graftboost itself, and every installed plugin
    entries = [it for it in distribution.entry_points if it.group.split(".")[0] == "graftboost"]
    if entries:
        hiddenimports += [entry.module for entry in entries]
        datas += copy_metadata(distribution.name)
