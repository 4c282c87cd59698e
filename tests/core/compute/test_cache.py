"""Each hazard of numba's own cache, tried on a small package of kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.processes import needs_posix, run_python

CALLER = """
from graftboost.core.compute.jit import kernel
from sample.callee import offset

@kernel
def shifted(value):
    return 2 * value + offset()
"""
CALLEE = """
from graftboost.core.compute.jit import subroutine

@subroutine
def offset():
    return {}
"""


class Installation:
    def __init__(self, folder):
        self.folder, self.package, self.home = folder, folder / "sample", folder / "home"
        self.package.mkdir()
        (self.package / "caller.py").write_text(CALLER)
        self.set_offset(100)

    def set_offset(self, offset):
        (self.package / "callee.py").write_text(CALLEE.format(offset))

    def run(self, argument=1, before="", cache=""):
        """Return the result, and whether it came from the disk."""
        result, hits = run_python(
            f"{before}\nfrom sample.caller import shifted\n"
            f"print(shifted({argument}), len(shifted.stats.cache_hits))",
            PYTHONPATH=self.folder,
            PYTHONDONTWRITEBYTECODE=1,
            NUMBA_CACHE_DIR=cache,
            HOME=self.home,
            XDG_CACHE_HOME=self.home,
        ).split()
        return float(result), hits == "1"

    def files(self):
        return [path for path in self.folder.rglob("sample.*") if path.is_file()]


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def test_a_change_to_a_callee_in_another_file_replaces_the_entry(installation):
    assert [installation.run(), installation.run()] == [(102, False), (102, True)]
    installation.set_offset(3000)
    assert installation.run() == (3002, False)
    assert len(installation.files()) == 1


@pytest.mark.parametrize(
    "definition",
    ["VALUE = {}", "import numpy as np; VALUE = np.arange(2000) * 0; VALUE[1000] = {}"],
)
def test_a_constant_reached_through_a_module_counts_and_other_code_does_not(
    installation, definition
):
    lookup = "constants.VALUE[1000]" if "np" in definition else "constants.VALUE"
    constants = installation.package / "constants.py"
    installation.set_offset(f"{lookup}\nfrom sample import constants")
    constants.write_text(definition.format(5))
    assert installation.run() == (7, False)
    constants.write_text("OTHER = 1\n" + definition.format(5))
    assert installation.run() == (7, True)
    constants.write_text(definition.format(6))
    assert installation.run() == (8, False)


@pytest.mark.parametrize("at_a_terminal", [True, False])
def test_compiling_is_announced_once_and_only_to_an_audience(installation, at_a_terminal):
    code = f"""
        import io, sys
        from sample.caller import shifted
        sys.stderr = io.StringIO()
        sys.stderr.isatty = lambda: {at_a_terminal}
        shifted(1), shifted(1.5)
        print(sys.stderr.getvalue())
    """
    place = {"PYTHONPATH": installation.folder, "NUMBA_CACHE_DIR": installation.home}
    notice = ["graftboost is compiling code that it has not run here before."]
    assert run_python(code, **place).splitlines() == (notice if at_a_terminal else [])
    assert run_python(code, **place) == ""


def test_a_truncated_file_heals(installation):
    installation.run()
    (file,) = installation.files()
    file.write_bytes(file.read_bytes()[:-100])
    assert [installation.run(), installation.run()] == [(102, False), (102, True)]


@needs_posix
def test_a_read_only_install_uses_the_home_or_else_no_cache(installation):
    # Files where the folders would go keep even root from writing.
    (installation.package / "__pycache__").touch()
    installation.home.touch()
    assert installation.run() == (102, False)
    installation.home.unlink()
    assert [installation.run(), installation.run()] == [(102, False), (102, True)]


@needs_posix
def test_a_full_disk_costs_only_the_cache(installation):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert installation.run(before=limit) == (102, False)
    assert installation.files() == []


def test_processes_that_compile_at_once_keep_signatures_apart(installation, tmp_path):
    cache = tmp_path / "chosen"
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda value: installation.run(value, cache=cache), [1, 1.25, 1]))
    assert installation.run(1.25, cache=cache) == (102.5, True)
    assert [file.parents[2] for file in installation.files()] == [cache, cache]


def test_a_kernel_is_saved_though_its_file_has_changed_since_the_import(installation):
    source = installation.package / "caller.py"
    edit = f"import sample.caller; open({str(source)!r}, 'w').write('@(\\n' * 9)"
    assert installation.run(before=edit) == (102, False)
    source.write_text(CALLER)
    assert installation.run() == (102, True)


@needs_posix
def test_a_kernel_without_a_source_file_is_kept_in_the_home_under_a_portable_name(tmp_path):
    code = f"""
        import os
        from graftboost.core.compute.jit import kernel
        os.chdir({str(tmp_path)!r})
        double = kernel(lambda value: 2 * value)
        print(double(4), len(double.stats.cache_hits))
    """
    place = {"NUMBA_CACHE_DIR": "", "HOME": tmp_path / "home", "XDG_CACHE_HOME": tmp_path / "home"}
    assert [run_python(code, **place), run_python(code, **place)] == ["8 0", "8 1"]
    (file,) = tmp_path.rglob("*.kernel")
    assert file.is_relative_to(tmp_path / "home")
    assert not set(file.name) & set('<>:"|?*')
