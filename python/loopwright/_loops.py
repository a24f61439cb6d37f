"""Event loops for the async functions of a caller that has none, or that blocks its own.

They last as long as the process, so a client that one task has opened works in the next. `asyncio` takes as long to
import as all of this package, so it is imported only for a program that uses it.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_own: list[AbstractEventLoop] = []
_blocked: set[AbstractEventLoop] = set()
_lock = threading.Lock()


def running() -> AbstractEventLoop | None:
    """The loop of the calling code."""
    # Another thread may be halfway through the import.
    if get_running_loop := getattr(sys.modules.get("asyncio"), "get_running_loop", None):
        with contextlib.suppress(RuntimeError):
            loop: AbstractEventLoop = get_running_loop()
            return loop
    return None


def background() -> AbstractEventLoop:
    """One of our own. A second is made only while an async tool on the first blocks it, with `run_sync`."""
    import asyncio

    with _lock:
        loop = next((loop for loop in _own if loop not in _blocked), None)
        if loop is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="loopwright-asyncio", daemon=True).start()
            _own.append(loop)
        return loop


def is_stalled(loop: AbstractEventLoop) -> bool:
    """Whether it would do nothing while the calling code blocks."""
    return loop is running() or not (loop.is_running() or loop in _own)


@contextlib.contextmanager
def blocking() -> Iterator[None]:
    """Keeps new work from the calling code's loop."""
    loops = {loop} if (loop := running()) else set()
    _blocked.update(loops)
    try:
        yield
    finally:
        _blocked.difference_update(loops)


def _forget_the_parents() -> None:
    global _lock
    _lock = threading.Lock()
    # They stay referenced, since closing one would change the parent's selector too.
    _blocked.update(_own)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents)
