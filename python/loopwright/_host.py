"""Running the program's functions for one task: in its caller's context variables, and on its caller's event loop."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import itertools
import json
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _loops, _native
from ._bridge import log
from ._context import RunContext
from ._json import dumps
from .errors import ModelRetry, UsageError

if TYPE_CHECKING:
    import asyncio

    from ._hints import Output

enclosing_call: contextvars.ContextVar[_native.Request] = contextvars.ContextVar("loopwright call")

_ABORTED = dumps("aborted")
_numbers = itertools.count()
_callbacks: weakref.WeakValueDictionary[int, Callback] = weakref.WeakValueDictionary()


class Callback:
    """A function of the program's, as Rust calls it: by a number, and with JSON.

    Args:
        function: The program's function.
        invoke: Calls it, given a `RunContext` and Rust's arguments.
        encode: Turns what it returns into JSON values.
        may_retry: Whether `ModelRetry` means anything here.
        failure: What to log if it raises and the task goes on. Without this, the task stops and its caller gets the
            exception.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        invoke: Callable[..., Any],
        encode: Callable[[Any], Any],
        *,
        may_retry: bool = False,
        failure: str | None = None,
    ) -> None:
        self.is_async = inspect.iscoroutinefunction(function)
        self.invoke, self.encode, self.may_retry, self.failure = invoke, encode, may_retry, failure
        self.number = next(_numbers)
        _callbacks[self.number] = self


class Host:
    """Takes the calls of one task. Rust keeps it, and so all that is in `keeps`, for as long as the task lasts."""

    def __init__(
        self,
        *,
        deps: object = None,
        run_id: str = "",
        workspace: str = ".",
        output: Output | None = None,
        raises_tool_errors: bool = False,
        keeps: object = None,
    ) -> None:
        self.deps, self.run_id, self.workspace, self.output = deps, run_id, workspace, output
        self.raises_tool_errors = raises_tool_errors
        self.error: BaseException | None = None
        self.tool_errors: list[Exception] = []
        self._keeps = keeps
        self._variables = contextvars.copy_context()
        self._loop = _loops.running()
        self._lock = threading.Lock()
        self._queued: list[_Job] = []
        # An event loop refers to its tasks only weakly.
        self._tasks: dict[asyncio.Task[None], _Job] = {}

    def __call__(self, message: str, request: _native.Request | None) -> Callable[[], None] | None:
        """Takes a call or, with no request, the news that one has been cancelled."""
        if request is None:
            if self._tasks:
                self._wake()
            return None
        job = _Job(self, json.loads(message), request, self._variables.copy())
        if job.callback.is_async:
            self.schedule(job)
            return None
        return job.run_in_thread

    def schedule(self, job: _Job) -> None:
        self._queued.append(job)
        self._wake()

    @contextlib.contextmanager
    def blocking(self) -> Iterator[None]:
        """For a caller that blocks until the task has news. Its own loop can then run none of the task's functions."""
        with _loops.blocking():
            with self._lock:
                if self._loop is not None and _loops.is_stalled(self._loop):
                    if self._tasks:
                        raise UsageError("a tool of this task is on an event loop that would not run; use `await`")
                    self._loop = None
            if self._queued:
                self._wake()
            yield

    def _wake(self) -> None:
        with self._lock:
            if self._loop is not None:
                with contextlib.suppress(RuntimeError):  # It has been closed.
                    self._loop.call_soon_threadsafe(self._serve, self._loop)
                    return
            self._loop = _loops.background()
            self._loop.call_soon_threadsafe(self._serve, self._loop)

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        while loop is self._loop and self._queued:
            job = self._queued.pop(0)
            task = job.variables.run(loop.create_task, job.run_on_loop())
            self._tasks[task] = job
            task.add_done_callback(self._forget)
        for task, job in list(self._tasks.items()):
            if task.get_loop() is loop and job.request.is_cancelled and not job.was_cancelled:
                job.was_cancelled = task.cancel()

    def _forget(self, task: asyncio.Task[None]) -> None:
        # One that was cancelled has given no answer.
        self._tasks.pop(task).request.answer(_ABORTED)


class _Job:
    """One call of one function."""

    def __init__(
        self, host: Host, message: dict[str, Any], request: _native.Request, variables: contextvars.Context
    ) -> None:
        self.host, self.request, self.variables = host, request, variables
        self.callback = _callbacks[message["function"]]
        self.was_cancelled = False
        scope = message["scope"] or {"run": host.run_id, "call": "", "key": None, "workspace": host.workspace}
        facts = scope["run"], scope["call"], scope["key"] or "", scope["workspace"]
        context = RunContext(host.deps, *facts, _request=request, _output=host.output)
        self._begin: Callable[[], Any] = functools.partial(self.callback.invoke, context, *message["arguments"])

    def run_in_thread(self) -> None:
        if self.request.is_cancelled:
            return self.request.answer(_ABORTED)
        self.variables.run(enclosing_call.set, self.request)
        try:
            value = self.variables.run(self._begin)
            if inspect.isawaitable(value):
                # A lambda or a decorator can hide an async function.
                self._begin = lambda: value
                self.host.schedule(self)
            else:
                self._succeed(value)
        except BaseException as error:
            self.variables.run(self._fail, error)

    async def run_on_loop(self) -> None:
        from asyncio import CancelledError

        if self.request.is_cancelled:
            return
        try:
            begun: Awaitable[Any] = self._begin()
            self._succeed(await begun)
        except (CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            self._fail(error)

    def _succeed(self, value: object) -> None:
        self.request.answer(dumps({"returned": self.callback.encode(value)}))

    def _fail(self, error: BaseException) -> None:
        host, callback = self.host, self.callback
        if isinstance(error, ModelRetry) and callback.may_retry:
            self.request.answer(dumps({"retry": _words_of(error)}))
        elif isinstance(error, Exception) and callback.failure and not host.raises_tool_errors:
            log.error("%s", callback.failure, exc_info=error)
            host.tool_errors.append(error)
            self.request.answer(dumps({"failed": f"{type(error).__name__}: {_words_of(error)}".removesuffix(": ")}))
        else:
            if host.error is None:
                host.error = error
            self.request.answer(_ABORTED)


def _words_of(error: Exception) -> str:
    try:
        return str(error)
    except Exception:
        return ""
