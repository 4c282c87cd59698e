import signal

import pytest
from hypothesis import settings

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Seeded and quick. No deadline, since an example may be the first to compile a kernel.
settings.register_profile(
    "graftboost", derandomize=True, deadline=None, max_examples=40, database=None
)
settings.load_profile("graftboost")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share fixtures in one process, and begin with the longest groups."""
    slow_folders = ("cuda", "on_dask")
    for item in items:
        folder = item.path.parent.name
        name = folder if folder in slow_folders else f"{folder}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(name))
    items.sort(key=lambda item: item.path.parent.name not in slow_folders)
