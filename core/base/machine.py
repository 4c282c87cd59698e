"""What this process may use: cores, memory and GPUs."""

import ctypes
import functools
import math
import os
import sys
from pathlib import Path

# joblib sets both in its worker processes, to their share of the cores.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


def usable_threads(requested: int) -> int:
    """Return the number of threads to use. The cgroup's quota caps it.

    0 asks for all the cores that CPU affinity and the environment's thread limits allow.
    """
    if requested <= 0:
        has_affinity = hasattr(os, "sched_getaffinity")
        requested = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        for variable in _THREAD_LIMITS:
            limit = os.environ.get(variable, "").partition(",")[0]  # OpenMP's may be a list.
            if limit.strip().isdecimal():
                requested = min(requested, int(limit) or requested)
    return min(requested, cgroup_quota() or requested)


@functools.cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    """Return the CPU quota of this process's cgroups, in cores, rounded up, or None."""
    limits = []
    for folder in _cgroups(root, "cpu"):
        version_1 = _read(folder / "cpu.cfs_quota_us") + " " + _read(folder / "cpu.cfs_period_us")
        match (_read(folder / "cpu.max") or version_1).split():
            case [quota, period] if quota.isdigit():  # "max" and "-1" mean no limit.
                limits.append(math.ceil(int(quota) / int(period)))
    return min(limits, default=None)


@functools.cache
def usable_memory(root: Path = Path("/")) -> float:
    """Return the bytes of memory that the machine has, or that this process's cgroups allow."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for folder in _cgroups(root, "memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit.strip().isdigit():
            limits.append(int(limit))
    return min(limits)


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


def _cgroups(root: Path, controller: str) -> set[Path]:
    """Return the folders of the cgroups, of version 1 or 2, that may limit this process."""
    mount = root / "sys/fs/cgroup"
    folders = {mount, mount / controller}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            hierarchy = mount / controller if controllers else mount
            folders.update(hierarchy / ancestor for ancestor in (group, *group.parents))
    return folders


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def has_audience() -> bool:
    """Whether someone is watching, at a terminal or in a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
