"""Hooks for PyInstaller, which finds them through the entry point `pyinstaller40`."""


def hook_folders() -> list[str]:
    """Return the folders that have the hooks."""
    return list(__path__)
