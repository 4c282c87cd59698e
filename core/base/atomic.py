"""Atomic file replacement: a full disk or a kill leaves the old file whole, and no stray files.

The new content is written to a *draft*, a temporary file in the same folder, which is then renamed.
On Linux the draft has no name (O_TMPFILE) until it is complete, so it vanishes if the process is
killed. A named draft is locked while its writer lives, and a later save to that folder removes any
that are unlocked.
"""

import contextlib
import os
import platform
import re
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_DRAFT = re.compile(r"\.graftboost-(?P<machine>[0-9a-f]{8})-[0-9a-f]{12}\.tmp")
_MACHINE = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
# Locks may not work across machines, so another machine's draft is removed only at this age.
_SECONDS_UNTIL_STALE = 24 * 3600
_BUFFER_BYTES = 1 << 18
_NAMES_PER_SAVE = 1000
_PAUSES_ON_WINDOWS = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0)  # Seconds

# A large folder is not listed at every save, or filling it would take quadratic time.
_saves_until_listing: dict[Path, int] = {}


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new binary file, which takes the place of `path` once the block has succeeded.

    A link keeps pointing at the file, and a file that exists keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):  # Write into a pipe or a device.
        with open(path, "wb") as stream:
            yield stream
        return
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(f".graftboost-{_MACHINE}-{secrets.token_hex(6)}.tmp")
    try:
        nameless = _open_nameless(target.parent)
        file = nameless or _open_named(draft)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if sys.platform != "win32":  # There a read-only draft could not be removed.
                with contextlib.suppress(OSError):
                    shutil.copymode(target, _link_to(file) if nameless else draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:  # Python follows the /proc link only if given a `src_dir_fd`; any will do.
                os.link(_link_to(file), draft, src_dir_fd=file.fileno())
            if sys.platform == "win32":  # Windows cannot rename an open file; others keep its lock.
                file.close()
            _rename(draft, target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _rename(draft: Path, target: Path) -> None:
    """Windows refuses while a reader or a virus scanner has either file open, so wait for it."""
    for pause in _PAUSES_ON_WINDOWS if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    return os.replace(draft, target)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """Open an O_TMPFILE file, or return None if the system or file system lacks them."""
    if not (hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd")):
        return None
    try:
        descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except OSError:
        return None
    return _locked(open(descriptor, "wb", _BUFFER_BYTES))


def _open_named(draft: Path) -> BinaryIO:
    while True:
        file = _locked(open(draft, "xb", _BUFFER_BYTES))  # noqa: SIM115
        if draft.exists():  # Else another save removed it before it was locked.
            return file
        file.close()


def _link_to(file: BinaryIO) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def _locked(file: BinaryIO) -> BinaryIO:
    """Lock a draft against removal. Windows needs no lock, since it cannot remove an open file.

    Where locking fails, so does the lock that removal takes, and the draft is still safe.
    """
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
    return file


def _remove_abandoned_drafts(folder: Path) -> None:
    if waiting := _saves_until_listing.pop(folder, 0):
        _saves_until_listing[folder] = waiting - 1
        return
    try:
        names = os.listdir(folder)
    except OSError:
        return
    if len(names) >= _NAMES_PER_SAVE:
        _saves_until_listing[folder] = len(names) // _NAMES_PER_SAVE
    for match in filter(None, map(_DRAFT.fullmatch, names)):
        with contextlib.suppress(OSError):  # It is in use, gone, or not ours to remove.
            _remove_if_abandoned(folder / match[0], is_local=match["machine"] == _MACHINE)


def _remove_if_abandoned(draft: Path, is_local: bool) -> None:
    is_stale = time.time() - draft.stat().st_mtime > _SECONDS_UNTIL_STALE
    if sys.platform == "win32":
        if is_stale:
            draft.unlink()
    elif (is_local or is_stale) and draft.is_file():
        with open(draft, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()
