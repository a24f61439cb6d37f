"""The threads that take Rust's jobs.

One at a time leads: it waits for jobs and hands them out. When a job blocks, as a plain function may, the leader does
it itself, and another thread takes the lead. All are daemons, so a tool that hangs cannot keep the program from ending.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

from . import _native

log = logging.getLogger("loopwright")

IDLE_SECONDS = 30.0

# Takes a job's message and its request, if it has one. It must not block: what does, it returns.
Taker = Callable[[str, Any], Callable[[], None] | None]

_takers: dict[int, Taker] = {}
_numbers = itertools.count()


def callee(taker: Taker, *, is_permanent: bool = False) -> _native.Callee:
    """`taker` for Rust. It is kept for as long as Rust may have a job for it."""
    if not is_permanent:
        _connect()
    number = next(_numbers)
    _takers[number] = taker
    return _native.Callee(number, is_permanent)


_WARN = callee(lambda text, _: log.warning("%s", text), is_permanent=True)


class _Bridge:
    def __init__(self) -> None:
        self._bell, rusts_end = socket.socketpair()
        self._bell.setblocking(True)
        rusts_end.setblocking(False)
        _native.connect(rusts_end.detach(), _WARN)
        self._lead = threading.Lock()
        self._counting = threading.Lock()
        self._free = 0
        self._add_thread()

    def _add_thread(self) -> None:
        threading.Thread(target=self._work, name="loopwright", daemon=True).start()

    def _count_free(self, change: int) -> int:
        with self._counting:
            self._free += change
            return self._free

    def _work(self) -> None:
        while self._work_once():
            pass

    def _work_once(self) -> bool:
        """False if this thread is no longer needed."""
        self._count_free(1)
        if not self._lead.acquire(timeout=IDLE_SECONDS):
            return self._count_free(-1) == 0
        try:
            work = self._hand_out_jobs()
        finally:
            self._lead.release()
        if self._count_free(-1) == 0:
            # With no thread to be had, the next job waits for this one.
            with contextlib.suppress(RuntimeError):
                self._add_thread()
        work()
        return True

    def _hand_out_jobs(self) -> Callable[[], None]:
        """Gives the first that blocks."""
        while True:
            job = _native.take_job()
            if job is None:
                self._bell.recv(4096)
                continue
            try:
                if (message := job.message) is None:
                    del _takers[job.callee]
                elif work := _takers[job.callee](message, job.take_request()):
                    return work
            except Exception:
                log.exception("loopwright has a bug")


_bridge: _Bridge | None = None
_connecting = threading.Lock()


def _connect() -> None:
    """Makes sure that this process has its runtime and its threads."""
    global _bridge
    with _connecting:
        _bridge = _bridge or _Bridge()


def _forget_the_parents() -> None:
    global _bridge, _connecting
    _bridge, _connecting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents)
