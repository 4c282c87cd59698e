"""What this process may use: cores and GPUs."""

import ctypes
import functools
import math
import os
import sys
from pathlib import Path


def usable_threads(requested: int) -> int:
    """Return the threads to run; 0 asks for all cores. The cgroup's quota caps either."""
    if requested <= 0:
        has_affinity = hasattr(os, "sched_getaffinity")
        requested = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(requested, cgroup_quota() or requested)


@functools.cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    """Return the cores' worth of time that this process's cgroups allow, if they set a limit."""
    mount = root / "sys/fs/cgroup"
    folders = {mount, mount / "cpu"}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            hierarchy = mount / "cpu" if controllers else mount
            folders.update(hierarchy / ancestor for ancestor in (group, *group.parents))
    limits = []
    for folder in folders:
        version_1 = _read(folder / "cpu.cfs_quota_us") + " " + _read(folder / "cpu.cfs_period_us")
        match (_read(folder / "cpu.max") or version_1).split():
            case [quota, period] if quota.isdigit():  # "max" and "-1" mean no limit.
                limits.append(max(1, math.floor(int(quota) / int(period))))
    return min(limits, default=None)


def visible_gpus() -> int:
    """Count the CUDA devices that this process can see. Only the driver is loaded for that."""
    if simulates_gpu():
        return 1
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    has_failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if has_failed else count.value


def simulates_gpu() -> bool:
    """Whether numba's CUDA simulator is to stand in for a GPU."""
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0")


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
