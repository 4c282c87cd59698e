"""A driver or a GPU that is too old is named when the device is opened, before any compiling."""

import pytest

import graftboost as gb

hardware = pytest.importorskip(
    "graftboost.core.cuda.hardware",
    reason="needs the extra 'cuda', and not its simulator",
    exc_type=ImportError,
)


@pytest.fixture
def open_gpu(monkeypatch):
    api = pytest.importorskip("cuda.bindings.driver")
    ok = api.CUresult.CUDA_SUCCESS

    def open_gpu(driver, major, minor):
        numbers = {"MAJOR": major, "MINOR": minor}
        calls = {
            "cuInit": lambda _: (ok,),
            "cuDriverGetVersion": lambda: (ok, driver),
            "cuDeviceGet": lambda ordinal: (ok, ordinal),
            "cuDeviceGetAttribute": lambda wanted, _: (ok, numbers.get(wanted.name[-5:], 2048)),
            "cuDevicePrimaryCtxRetain": lambda _: (ok, 1),
        }
        for name, call in calls.items():
            monkeypatch.setattr(api, name, call)
        monkeypatch.setattr(hardware, "api", api)
        return hardware.Hardware(1)

    return open_gpu


def test_an_old_driver(open_gpu):
    with pytest.raises(gb.DeviceError, match=r"driver is too old: it supports CUDA 12\.4.*CUDA 13"):
        open_gpu(12040, 9, 0)


def test_an_old_gpu(open_gpu):
    with pytest.raises(gb.DeviceError, match=r"cuda:1 is too old.* is 7\.0.*needs 7\.5"):
        open_gpu(13000, 7, 0)


def test_the_oldest_that_will_do(open_gpu):
    assert open_gpu(13000, 7, 5).most_threads == 2048
