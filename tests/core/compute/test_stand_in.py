"""When NumPy does a kernel's work. Each new StandIn plays a new process."""

import itertools

import numba
import pytest

from graftboost.core.compute.draws import fill_uniform
from graftboost.core.compute.jit import disk_cache_of
from graftboost.core.compute.stand_in import ALWAYS_COMPILE, StandIn

BUDGET = 1600
needs_disk = pytest.mark.skipif(not disk_cache_of(fill_uniform), reason="Stock numba keeps nothing")


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.delenv(ALWAYS_COMPILE)


def new_process():
    return StandIn(fill_uniform, BUDGET)


def does(stand_in, work):
    if is_taken := stand_in.takes(lambda: True):
        stand_in.charge(work)
    return is_taken


def jobs_until_compiling(stand_in, work):
    return next(count for count in itertools.count() if not does(stand_in, work))


@pytest.mark.parametrize("work", [1, 100, 400])
def test_numpy_works_until_the_budget_is_spent(work):
    assert jobs_until_compiling(new_process(), work) == BUDGET // work


@needs_disk
def test_processes_share_the_budget_however_little_each_does():
    assert [does(new_process(), 1) for _ in range(18)] == [True] * 16 + [False] * 2


@needs_disk
@pytest.mark.parametrize("is_forced", [False, True])
def test_once_the_kernel_is_needed_every_process_uses_it(is_forced, monkeypatch):
    first = new_process()
    assert does(first, 1)
    monkeypatch.setenv(ALWAYS_COMPILE, str(int(is_forced)))
    assert not first.takes(lambda: is_forced)
    monkeypatch.delenv(ALWAYS_COMPILE)
    assert not does(first, 1)
    assert not does(new_process(), 1)


def test_with_nowhere_to_write_a_process_has_its_own_budget(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    assert [jobs_until_compiling(new_process(), 100) for _ in range(2)] == [16, 16]
