"""The files of the kernel disk cache, for CPU and GPU kernels alike.

numba's own cache goes stale when a callee in another file changes, raises when it cannot write,
never recovers from a truncated file, and lets two processes mix up signatures through its index.
Here each signature has its own file, with a checksum, and files are replaced atomically. After any
failure the kernel is simply compiled again.
"""

import functools
import hashlib
import logging
import sys
from pathlib import Path

from graftboost.core.base.atomic import replacing
from graftboost.core.base.machine import has_audience

logger = logging.getLogger("graftboost.cache")
logger.setLevel(logging.INFO)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read_entry(path: Path, stamp: bytes = b"") -> bytes | None:
    """Return a file's payload, or None if it is absent, damaged, or written with another stamp."""
    try:
        content = path.read_bytes()
    except OSError as error:
        logger.debug("Cannot read %s: %r", path, error)
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == hashlib.sha256(stamp + payload).digest() else None


def write_entry(path: Path, payload: bytes, stamp: bytes = b"") -> bool:
    """Write a file, and return whether that worked. `stamp` identifies the kernel's source."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(hashlib.sha256(stamp + payload).digest() + payload)
    except OSError as error:
        logger.debug("Cannot write %s: %r", path, error)
        return False
    return True


@functools.cache
def announce_compiling() -> None:
    """Tell a user who is watching, once per process, why the first call is slow."""
    if has_audience():
        print("\rgraftboost is compiling code that it has not run here before.", file=sys.stderr)
