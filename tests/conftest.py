import os
import signal
import sys
import textwrap

import pytest
from hypothesis import settings

from graftboost.core.learner.registries import discovery

# Even with a cold cache, the tests are to run the kernels, and not NumPy in their place.
os.environ["GRAFTBOOST_ALWAYS_COMPILE"] = "1"

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# MLflow would report its use over the network. It reads this when it is imported.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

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


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Lay a distribution of one module out as pip would, and let this process find it."""
    monkeypatch.syspath_prepend(tmp_path)
    names, found_before = [], dict(vars(discovery))

    def install(name, entry_points, source):
        metadata = tmp_path / f"{name}-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(entry_points)
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        names.append(name)
        vars(discovery).clear()
        discovery.__init__()

    yield install
    vars(discovery).clear()
    vars(discovery).update(found_before)
    for name in names:
        sys.modules.pop(name, None)
