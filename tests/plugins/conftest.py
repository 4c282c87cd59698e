import sys
import textwrap

import pytest

from graftboost.core.learner.registries import discovery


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
