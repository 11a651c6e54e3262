"""Forking a process in which other threads are at work.

A fork copies only the thread that asks for it. A lock that another thread holds at that moment,
such as the one on a module that it is importing, stays locked in the copy for ever.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback

LOCK = threading.RLock()
"""Held while a model's file runs or the algebra does: sys.modules, SymPy and Pint are global."""
_MOST_SECONDS = 10.0


def _is_importing() -> bool:
    """Whether another thread is within the import of cobond's modules or an installed package's."""
    for thread, innermost in sys._current_frames().items():
        for frame, _ in traceback.walk_stack(innermost) if thread != threading.get_ident() else ():
            spec = frame.f_globals.get("__spec__") if frame.f_code.co_name == "<module>" else None
            if getattr(spec, "_initializing", False):
                file = frame.f_code.co_filename
                if "-packages" in file or frame.f_globals["__name__"].startswith("cobond"):
                    return True
    return False


def _before_fork() -> None:
    LOCK.acquire()
    deadline = time.monotonic() + _MOST_SECONDS
    while _is_importing() and time.monotonic() < deadline:
        time.sleep(0.002)


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
