"""A disk cache for compiled kernels, in place of numba's own.

numba's cache goes stale when a callee in another file changes, raises when it cannot write, never
recovers from a truncated file, and lets two processes mix up signatures through its index. Here
each signature has its own checksummed file, replaced atomically, and any failure means compiling.
This leans on private parts of numba; tests/core/compute/test_cache.py guards them.
"""

import functools
import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

from graftboost.core.base.atomic import replacing
from graftboost.core.base.machine import has_audience
from graftboost.core.compute.fingerprint import fingerprint

_logger = logging.getLogger("graftboost.cache")
_logger.setLevel(logging.INFO)
# These files settle how a function is compiled.
_HERE = Path(__file__).parent
_COMPILER_FILES = (
    _HERE / "jit.py",
    _HERE / "references.py",
    *sorted(_HERE.glob("numba_patches/*.py")),
)
_COMPILER_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _COMPILER_FILES))).digest()
_DIGEST_SIZE = hashlib.sha256().digest_size


class KernelCache(NullCache):  # type: ignore[misc]
    """The compiled forms of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._function = function
        self._folder = Path(function.__code__.co_filename).parent

    @functools.cached_property
    def _stamp(self) -> bytes:
        """Taken at the first call, when all that the function refers to has been defined."""
        return hashlib.sha256(_COMPILER_DIGEST + fingerprint(self._function)).digest()

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Not `refresh`, as numba would: that loads all that compiling needs, SciPy included.
        rtsys.initialize(target_context)
        for path in self._paths(signature, target_context.codegen()):
            try:
                content = path.read_bytes()
                checksum, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
                if checksum == self._checksum(payload):
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
            except Exception as error:
                _logger.debug("Cannot load %s: %r", path, error)
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Addresses hold in this process only.
            return
        payload = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(self._checksum(payload) + payload)
                return
            except OSError as error:
                _logger.debug("Cannot write %s: %r", path, error)

    def _checksum(self, payload: bytes) -> bytes:
        """Cover the code too, so that stale files fail as damaged ones do, and get replaced."""
        return hashlib.sha256(self._stamp + payload).digest()

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        versions = (numba.__version__, np.__version__, sys.version_info[:2])
        variant = repr((signature, codegen.magic_tuple(), config.BOUNDSCHECK, int(config.OPT)))
        name = f"{self._name}-{_short_digest(f'{variant}{versions}')}.kernel"
        if config.CACHE_DIR:  # Different versions of graftboost may share it.
            return [Path(config.CACHE_DIR, "graftboost", self._stamp.hex()[:16], name)]
        installation = _short_digest(str(self._folder))
        return [
            self._folder / "__pycache__" / name,
            Path(platformdirs.user_cache_dir("graftboost"), installation, name),
        ]


@functools.cache
def _announce_compiling() -> None:
    if has_audience():
        print("\rgraftboost is compiling code that it has not run here before.", file=sys.stderr)


def _short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
