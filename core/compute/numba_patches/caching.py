"""Makes numba's dispatchers load and save kernels through `core/compute/cache.py`."""

import functools
import hashlib
import os
import pickle
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from graftboost.core.compute.cache import announce_compiling, logger, read_entry, write_entry
from graftboost.core.compute.fingerprint import fingerprint, fingerprint_modules

# These modules decide how a function is compiled, so editing one makes every cached kernel stale.
_PATCHES = "graftboost.core.compute.numba_patches"
_COMPILER_DIGEST = fingerprint_modules(
    "graftboost.core.compute.jit",
    "graftboost.core.compute.references",
    _PATCHES,
    *sorted(it.name for it in pkgutil.iter_modules(sys.modules[_PATCHES].__path__, f"{_PATCHES}.")),
)


class KernelCache(NullCache):  # type: ignore[misc]
    """The disk cache of one kernel, with a file for each signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Windows allows no angle brackets in a file's name, as in `<locals>` and `<lambda>`.
        self._name = re.sub("[<>]", "", f"{function.__module__}.{function.__qualname__}")
        self._function = function
        self._source = function.__code__.co_filename

    @functools.cached_property
    def _stamp(self) -> bytes:
        """A hash of the source. It waits for the first call, when all callees are defined."""
        return hashlib.sha256(_COMPILER_DIGEST + fingerprint(self._function)).digest()

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # numba would call `refresh` here, which loads all that compiling needs, SciPy included.
        rtsys.initialize(target_context)
        for path in self._paths(signature):
            try:
                if payload := read_entry(path, self._stamp):
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
            except Exception as error:
                logger.debug("Cannot load %s: %r", path, error)
        announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses, valid in this process only.
            return
        # The annotation quotes the source file, which may have changed since it was imported.
        self._write(signature, serialize.dumps(result._replace(type_annotation=None)._reduce()))

    def read_notes(self) -> list[bytes]:
        """Return what `write_note` has kept in each place. It goes stale with the kernel."""
        return [note for path in self._paths("note") if (note := read_entry(path, self._stamp))]

    def write_note(self, note: bytes) -> None:
        self._write("note", note)

    def _write(self, signature: Any, payload: bytes) -> None:
        for path in self._paths(signature):
            if write_entry(path, payload, self._stamp):
                return

    def _paths(self, signature: Any) -> list[Path]:
        """Return the places to try: NUMBA_CACHE_DIR, or else `__pycache__` and the user's cache."""
        codegen = cpu_target.target_context.codegen()
        versions = (numba.__version__, np.__version__, sys.version_info[:2])
        variant = repr((signature, codegen.magic_tuple(), config.BOUNDSCHECK, int(config.OPT)))
        name = f"{self._name}-{_short_digest(f'{variant}{versions}')}.kernel"
        version = self._stamp.hex()[:16]  # For folders that versions of graftboost may share
        if config.CACHE_DIR:
            return [Path(config.CACHE_DIR, "graftboost", version, name)]
        users = platformdirs.user_cache_path("graftboost", appauthor=False)
        if not os.path.isfile(self._source):  # It is in a zip file, a bundle or a notebook.
            return [users / version / name]
        folder = Path(self._source).parent
        return [folder / "__pycache__" / name, users / _short_digest(str(folder)) / name]


def _short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
