"""Compiles on a background thread, so that the caller can respond to Ctrl-C.

One call into LLVM can last many seconds, and an interrupt that arrives in one of LLVM's callbacks
is lost. An interrupted caller leaves the compilation running, and the next call uses its result.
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

_POLL_SECONDS = 0.1
# CPython allocates its frame stack in 16 KB chunks, and maps or unmaps one whenever a call crosses
# a chunk's end, as numba's deep recursion does all the time. Giving the thread's first frame this
# many slots (just over 1 MB) gets a 2 MB chunk, with room for all the frames after it.
_FIRST_FRAME_SLOTS = 132_000


def interruptible(compile_for: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the method by which a dispatcher compiles for the arguments of a call."""

    def compile_in_background(*arguments: Any, **keywords: Any) -> Any:
        result: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def work() -> None:
            try:
                result.set_result(compile_for(*arguments, **keywords))
            except BaseException as error:
                result.set_exception(error)

        work.__code__ = work.__code__.replace(co_stacksize=_FIRST_FRAME_SLOTS)
        if _holds_a_lock() or not _started(work):
            return compile_for(*arguments, **keywords)
        while not concurrent.futures.wait([result], _POLL_SECONDS).done:
            leave_if_abandoned()
        return result.result()

    return compile_in_background


def _holds_a_lock() -> bool:
    """Whether this thread is compiling or importing, so that a background one could deadlock."""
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
    """Wait, since exiting destroys LLVM's globals. An exit by uncaught Ctrl-C does not."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        with global_compiler_lock:
            pass
