"""Work that goes on in Rust, for callers that are async and callers that are not."""

from __future__ import annotations

import concurrent.futures
import contextlib
import inspect
import json
import os
from collections.abc import Callable, Coroutine, Generator, Iterator
from typing import Any, Generic, TypeVar

from . import _bridge, errors
from ._bridge import Taker
from ._host import Host

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# On Windows, and after `_thread.interrupt_main`, Ctrl-C is seen only between two waits.
SECONDS_BETWEEN_LOOKS = 0.1

ERRORS: dict[str, type[errors.Error]] = {
    "usage": errors.UsageError,
    "no_such_run": errors.NoSuchRunError,
    "busy": errors.BusyError,
    "stale": errors.StaleError,
    "refused": errors.RefusedError,
    "lost": errors.LostError,
    "store": errors.JournalError,
    "unfinished": errors.JournalError,
}


def in_rust(method: Callable[..., T], *arguments: object) -> Callable[[Taker], T]:
    """The start of an operation, from a method whose last argument is told of the end."""
    return lambda done: method(*arguments, _bridge.callee(done))


class Operation(Coroutine[Any, Any, T_co], Generic[T_co]):
    """Work that has begun. For what it comes to, `await` it or call `wait()`. It goes on if you do neither."""

    def __init__(self, start: Callable[[Taker], None], read: Callable[[Any], T_co], host: Host | None = None) -> None:
        self._read, self._host, self._process, self._is_seen = read, host, os.getpid(), False
        self._ended: concurrent.futures.Future[dict[str, Any]] = concurrent.futures.Future()
        # So that a waiter who is cancelled does not cancel it for the others.
        self._ended.set_running_or_notify_cancel()
        self._drivers: dict[object, Generator[Any, None, T_co]] = {}
        start(self._end)

    def done(self) -> bool:
        """Whether it has ended."""
        return self._ended.done()

    def wait(self) -> T_co:
        """Blocks until it has ended, and gives what it came to."""
        with self._host.blocking() if self._host else contextlib.nullcontext():
            self._block()
        return self._conclude()

    def __await__(self) -> Generator[Any, None, T_co]:
        yield from self._end_of().__await__()
        return self._conclude()

    def send(self, value: Any, /) -> Any:
        """With `throw` and `close`, this makes it a coroutine, which `asyncio.run` and `create_task` insist on."""
        with self._driver() as driver:
            return driver.send(value)

    def throw(self, error: Any, *more: Any) -> Any:
        with self._driver() as driver:
            if inspect.getgeneratorstate(driver) == inspect.GEN_CREATED:
                self._give_up()
            return driver.throw(error, *more)

    def close(self) -> None:
        pass

    @contextlib.contextmanager
    def _driver(self) -> Iterator[Generator[Any, None, T_co]]:
        """Unlike a plain coroutine, it can be driven by several of asyncio's tasks."""
        import asyncio

        waiter = asyncio.current_task()
        driver = self._drivers.pop(waiter, None) or self.__await__()
        yield driver
        self._drivers[waiter] = driver

    def _give_up(self) -> None:
        """Its waiter has been interrupted."""

    def _end(self, message: str, _: None) -> None:
        self._ended.set_result(json.loads(message))

    def _is_under_way(self) -> bool:
        if not self.done() and self._process != os.getpid():
            raise errors.UsageError("this was started before the process was forked; join its conversation instead")
        return not self.done()

    def _block(self, between_waits: Callable[[], None] | None = None) -> None:
        while self._is_under_way():
            if between_waits:
                between_waits()
            concurrent.futures.wait([self._ended], SECONDS_BETWEEN_LOOKS)

    async def _end_of(self) -> None:
        import asyncio

        if self._is_under_way():
            await asyncio.wrap_future(self._ended)

    def _conclude(self) -> T_co:
        self._is_seen = True
        if (failure := self._failure()) is not None:
            raise failure
        return self._read(self._ended.result()["ok"])

    def _failure(self) -> BaseException | None:
        ended = self._ended.result()
        if self._host and self._host.error is not None:
            return self._host.error
        return ERRORS.get(ended["error"], errors.Error)(ended["message"]) if "error" in ended else None

    def __del__(self) -> None:
        if not self._is_seen and self.done() and self._process == os.getpid():
            failure = self._failure()
            if failure is not None and not isinstance(failure, errors.StoppedError):
                _bridge.log.error("nobody waited for work that has failed", exc_info=failure)
