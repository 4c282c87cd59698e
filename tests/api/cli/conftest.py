import pytest

from graftboost.cli.app import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Run a command in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(line, fails=False):
        status, (out, err) = run(line.split(" ")), capfd.readouterr()
        assert bool(status) == fails, err
        return err if fails else out

    return call
