"""Compiling on a thread of its own, so that the caller can answer Ctrl-C.

One call into LLVM can last many seconds, and an interrupt that lands in one of LLVM's callbacks is
lost. An interrupted caller leaves the compilation running, and the next call finds its result.
"""

import atexit
import concurrent.futures
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from graftboost.core.compute.pool import leave_if_abandoned

_SECONDS_BETWEEN_LOOKS = 0.1
# Python keeps frames in chunks of 16 KB, and maps and unmaps one at each call across their border,
# which numba's deep recursion makes all the time. A frame of over 1 MB gets a chunk of 2 MB.
_ROOMY_FRAME = 132_000


def interruptible(compile_for: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the method by which a dispatcher compiles for the arguments of a call."""

    def compile_aside(*arguments: Any, **keywords: Any) -> Any:
        result: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def work() -> None:
            try:
                result.set_result(compile_for(*arguments, **keywords))
            except BaseException as error:
                result.set_exception(error)

        work.__code__ = work.__code__.replace(co_stacksize=_ROOMY_FRAME)
        if _holds_a_lock() or not _started(work):
            return compile_for(*arguments, **keywords)
        while not concurrent.futures.wait([result], _SECONDS_BETWEEN_LOOKS).done:
            leave_if_abandoned()
        return result.result()

    return compile_aside


def _holds_a_lock() -> bool:
    """Whether this thread is compiling or importing, for which another might wait for ever."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return global_compiler_lock.is_locked() or "<frozen importlib._bootstrap>" in files


def _started(work: Callable[[], None]) -> bool:
    try:
        threading.Thread(target=work, name="graftboost compiler", daemon=True).start()
    except RuntimeError:  # The system allows no more threads, or Python is shutting down.
        return False
    return True


@atexit.register
def _let_compiling_finish() -> None:
    """An ordinary exit destroys LLVM's globals. After an uncaught Ctrl-C, Python skips that."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        with global_compiler_lock:
            pass
