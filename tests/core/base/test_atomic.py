"""Saves that are killed, and saves beside them."""

import concurrent.futures
import contextlib
import os
import subprocess
from types import SimpleNamespace

import pytest

from graftboost.core.base import atomic
from graftboost.core.base.atomic import replacing
from support.processes import needs_posix, python_command


def save(path, content=b"next"):
    with replacing(path) as file:
        file.write(content)


def killed_save(path, step):
    code = f"""
        import os
        from graftboost.core.base.atomic import replacing
        os.{step} = lambda *_: os._exit(9)
        with replacing({str(path)!r}) as file:
            file.write(bytes(1 << 20))
        """
    assert subprocess.run(python_command(code)).returncode == 9


@pytest.fixture(params=["nameless", "named"])
def drafts(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def test_a_save_that_is_killed_while_writing_leaves_nothing(tmp_path):
    if (nameless := atomic._open_nameless(tmp_path)) is None:
        pytest.skip("The file system has no files without names.")
    nameless.close()
    killed_save(tmp_path / "model", "fsync")
    assert os.listdir(tmp_path) == []


@needs_posix
def test_any_later_save_to_the_folder_removes_an_abandoned_draft(tmp_path):
    (tmp_path / ".notes.0123456789ab.tmp").touch()
    killed_save(tmp_path / "10.ubj", "replace")
    assert len(os.listdir(tmp_path)) == 2
    save(tmp_path / "20.ubj")
    assert sorted(os.listdir(tmp_path)) == [".notes.0123456789ab.tmp", "20.ubj"]


def test_another_machines_draft_stays_until_it_is_stale(tmp_path, monkeypatch):
    killed_save(tmp_path / "model", "replace")
    [draft] = tmp_path.iterdir()
    monkeypatch.setattr(atomic, "_MACHINE", "0" * 8)
    save(tmp_path / "model")
    assert draft.exists()
    os.utime(draft, (0, 0))
    save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]


def test_saves_at_once_do_not_harm_each_other(tmp_path, drafts):
    with replacing(path := tmp_path / "model") as slow:
        slow.write(b"slow")
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(save, [path] * 60))
        assert path.read_bytes() == b"next"
    assert (os.listdir(tmp_path), path.read_bytes()) == (["model"], b"slow")


@needs_posix
def test_a_new_file_has_the_usual_permissions_and_an_old_one_its_own(tmp_path, drafts):
    (usual := tmp_path / "usual").touch()
    save(path := tmp_path / "model")
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("refusals", "content"), [(3, b"next"), (99, b"previous")])
def test_windows_waits_a_while_for_a_reader(tmp_path, monkeypatch, refusals, content):
    def replace_once_closed(draft, target, replace=os.replace):
        if len(pauses) < refusals:
            raise PermissionError(13, "Access is denied")
        replace(draft, target)

    pauses = []
    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(atomic, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    monkeypatch.setattr(os, "replace", replace_once_closed)
    (path := tmp_path / "model").write_bytes(b"previous")
    with contextlib.nullcontext() if content == b"next" else pytest.raises(PermissionError):
        save(path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["model"], content)
