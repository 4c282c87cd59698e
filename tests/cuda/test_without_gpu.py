"""Running this folder's other tests where there is no GPU: simulated, and compiled but emulated."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import pytest

import graftboost as gb
from graftboost.core.base import machine
from graftboost.core.data.target_input import targets_from
from support import ROOT, table, train
from support.plugins import KINDS, learner_with
from support.processes import run_python
from support.shards import on_shards

# These take logarithms for feature weights, or a formula's functions, from NVIDIA's library.
CALLERS_OF_LIBDEVICE = ("begin_tree", "plan_builds", "prepare_builds", "formula")

needs_numba_cuda = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="the extra 'cuda' is not installed"
)


def run_device_tests(*options, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-x", "tests/cuda", "--ignore", __file__]
    paths = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [*command, "-p", "no:cacheprovider", "-k", "not real_libraries", *options],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": paths, **environment},
        capture_output=True,
        text=True,
        timeout=1500,
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert "no GPU is visible" not in result.stdout


def declared_kernels():
    folders = ("boosters", "core", "objectives", "updaters")
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        module = ".".join(["graftboost", *path.relative_to(ROOT).with_suffix("").parts])
        for name in re.findall(r"@device_kernel\(.*\)\s+def (\w+)", path.read_text("utf-8")):
            yield f"{module}.{name}"


@needs_numba_cuda
def test_on_the_simulator():
    run_device_tests(NUMBA_ENABLE_CUDASIM="1")


@needs_numba_cuda
@pytest.mark.skipif(sys.platform != "linux", reason="the emulated driver uses Linux's C library")
def test_every_kernel_compiles_and_its_code_runs(tmp_path):
    report = tmp_path / "kernels.json"
    options = ("-p", "support.emulated_gpu")
    run_device_tests(*options, EMULATED_REPORT=str(report), NUMBA_ENABLE_CUDASIM="0")
    compiled = json.loads(report.read_text())
    assert {name for name, _, _ in compiled} == set(declared_kernels())
    for name, ptx, parameters in compiled:
        assert ".target sm_90" in ptx
        (signature,) = re.findall(r"\.entry \w+\((.*?)\)", ptx, re.DOTALL)
        assert re.findall(r"\.param \.[ufb](\d+)", signature) == ["64"] * parameters, name
        assert parameters * 8 <= 4096, name
        # Without a rounding mode, the assembler is free to fuse a product with a sum.
        assert not re.search(r"\b(mul|add|sub)\.f(32|64)", ptx), name
        if not name.endswith(CALLERS_OF_LIBDEVICE):
            assert not re.search(r"\bfma\.|approx", ptx), name
    histograms = next(ptx for name, ptx, _ in compiled if name.endswith("add_rows"))
    assert "atom.shared.add.u32" in histograms
    assert ".cas" not in histograms


def test_the_cpu_loads_nothing_of_cuda():
    printed = run_python(
        """
        import sys, numpy as np, graftboost as gb
        X = np.arange(40.0).reshape(20, 2)
        gb.Learner.create(subsample=0.5).fit(gb.Dataset(X, X[:, 0]), 2).predict(X)
        print([name for name in sys.modules if name.startswith(("numba.cuda", "cuda"))])
        """
    )
    assert printed == "[]"


def test_a_gpu_without_the_extra(monkeypatch):
    monkeypatch.setattr(machine, "visible_gpus", lambda: 8)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="extra 'cuda'"):
        train(*table(20), 1, {"device": "cuda:7"})


@pytest.mark.parametrize("kind", KINDS)
def test_a_plugin_that_cannot_run_on_a_gpu_is_refused_by_name(monkeypatch, kind):
    monkeypatch.setattr(machine, "visible_gpus", lambda: 1)
    declared = {} if kind == "split rule" else {"cannot_run_on": ("cuda",)}
    learner = learner_with(kind, {"device": "cuda"}, **declared)
    with pytest.raises(gb.ParameterError, match=f"The {kind} 'Mine' cannot run on a GPU"):
        learner.fit(gb.Dataset(*table(40)), 0)
    with pytest.raises(gb.PluginError, match=f"The {kind} 'Mine' must have a tuple"):
        learner_with(kind, {"device": "cuda"}, cannot_run_on="gpu").update(gb.Dataset(*table(40)))


def test_distributed_training_is_refused(monkeypatch):
    monkeypatch.setattr(machine, "visible_gpus", lambda: 1)
    X, y = table(40)

    def work(shard):
        rows = shard.numbers()
        data = gb.Dataset(X[rows]).replace(targets=targets_from(20, {"label": y[rows]}, shard))
        gb.Learner.create(device="cuda").fit(data, 1)

    with pytest.raises(gb.ParameterError, match="Distributed training cannot use a GPU"):
        on_shards(2, [0, 20, 40], work)
