import logging
import os

import pytest

import graftboost as gb
from graftboost.core.base import machine
from support import table, train
from support.processes import run_python


def context(**params):
    return gb.Learner.create(params).context


@pytest.fixture
def six_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(machine, "cgroup_quota", lambda: None)
    for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def gpus(monkeypatch):
    return lambda count: monkeypatch.setattr(machine, "visible_gpus", lambda: count)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("cpu", "cpu"),
        ("cuda", "cuda:0"),
        ("gpu", "cuda:0"),
        ("cuda:1", "cuda:1"),
        ("gpu:1", "cuda:1"),
    ],
)
def test_device_strings(given, expected, gpus):
    gpus(2)
    assert context(device=given).device == expected


@pytest.mark.parametrize(
    "device", ["", "CUDA", "cuda:", "cuda:-1", "cuda:x", "cpu:0", "tpu", "gpu:1 ", 0]
)
def test_bad_device_strings(device):
    with pytest.raises(gb.ParameterError, match="'device' must be"):
        context(device=device)


def test_without_a_gpu_the_cpu_is_used():
    printed = run_python(
        """
        import warnings, graftboost as gb
        with warnings.catch_warnings(record=True) as caught:
            print(gb.Learner.create(device="cuda:1").set_params(eta=0.1).context.device)
        print(*[warning.message for warning in caught])
        """,
        CUDA_VISIBLE_DEVICES="",
    )
    assert printed == "cpu\nNo GPU is visible, so the CPU is used."


def test_an_ordinal_too_high_wraps_or_fails(gpus):
    gpus(2)
    with pytest.warns(gb.GraftboostWarning, match="only 2 GPUs"):
        assert context(device="cuda:5").device == "cuda:1"
    with pytest.raises(gb.ParameterError, match="only 2 GPUs"):
        context(device="cuda:5", fail_on_invalid_gpu_id=True)


def test_gpu_id_is_deprecated(gpus):
    gpus(2)
    with pytest.warns(FutureWarning, match="gpu_id"):
        assert context(gpu_id=-1).device == "cpu"
    with pytest.warns(FutureWarning, match="gpu_id"):
        learner = gb.Learner.create(gpu_id=1)
    assert learner.context.device == "cuda:1"
    assert learner.set_params(device="cpu").context.device == "cpu"
    with pytest.raises(gb.ParameterError, match="Both 'device' and 'gpu_id'"):
        context(gpu_id=0, device="cpu")


@pytest.mark.parametrize(
    ("quota", "asked", "expected"),
    [(None, 0, 6), (None, -1, 6), (None, 9, 9), (4, 0, 4), (4, 9, 4), (4, 2, 2)],
)
def test_threads_follow_affinity_and_quota(quota, asked, expected, six_cores, monkeypatch):
    monkeypatch.setattr(machine, "cgroup_quota", lambda: quota)
    assert context(n_jobs=asked).threads == expected


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
@pytest.mark.parametrize(
    ("limit", "expected"),
    [("1", 1), (" 3 ", 3), ("4,2", 4), ("64", 6), ("0", 6), ("-1", 6), ("", 6), ("all", 6)],
)
def test_the_environment_limits_the_default(variable, limit, expected, six_cores, monkeypatch):
    monkeypatch.setenv(variable, limit)
    assert (context().threads, context(nthread=5).threads) == (expected, 5)


def test_joblibs_workers_keep_to_their_limit():
    printed = run_python(
        """
        import joblib, graftboost as gb
        count = joblib.delayed(lambda: gb.Learner.create().context.threads)
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            print(joblib.Parallel(2)([count()]))
        """
    )
    assert printed == "[1]"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, None),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        (
            "3:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "400000\n", "cpu/a/cpu.cfs_period_us": "100000\n"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_cgroup_quota_is_read(membership, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.cgroup_quota(tmp_path) == expected


@pytest.mark.parametrize(
    ("verbosity", "levels"), [(1, set()), (2, {logging.INFO}), (3, {logging.INFO, logging.DEBUG})]
)
def test_verbosity_filters_the_log(verbosity, levels, caplog):
    train(*table(50), 2, {"verbosity": verbosity})
    assert {record.levelno for record in caplog.records if record.name == "graftboost"} == levels


def test_verbosity_shows_without_any_logging_set_up(monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger("graftboost"), "propagate", False)
    context(verbosity=2).log(logging.INFO, "round %d", 7)
    assert capsys.readouterr().err == "round 7\n"


def test_verbosity_zero_silences_warnings(gpus, recwarn):
    gpus(0)
    assert context(device="cuda", verbosity=0).device == "cpu"
    assert not recwarn
