"""A task under way."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._bridge import Taker, callee
from ._generics import Output_co
from ._host import Host, enclosing_call
from ._operation import Operation
from ._result import Result
from ._streams import ClientStream, Stream, client_form
from ._updates import Update, read_updates
from .errors import BusyError, StoppedError, UsageError

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._conversation import Conversation


class Task(Operation[Result[Output_co]]):
    """A task that has begun. `await` it or call `wait()` for its `Result`, or first iterate over it for its updates.

    It is cancelled by `cancel()`, by the end of a `with` block round it, and by a Ctrl-C or a cancellation of whoever
    waits for it. It is then recorded as interrupted, and can be resumed. To drop it does nothing.
    """

    def __init__(
        self, conversation: Conversation[Any, Output_co], host: Host, start: Callable[[Taker], _native.Task]
    ) -> None:
        self.conversation = conversation
        self._own_host, self._is_cancelled = host, False
        results: list[Result[Output_co]] = []

        def read(report: dict[str, Any]) -> Result[Output_co]:
            results[:] = results or [Result(report, conversation, host.tool_errors)]
            return results[0]

        begun: list[_native.Task] = []
        super().__init__(lambda done: begun.append(start(done)), read, host)
        self._native = begun[0]

    @property
    def run_id(self) -> str:
        return self.conversation.id

    def cancel(self) -> None:
        """Stops it. Async tools are cancelled, but for irreversible ones, and every open call gets a result."""
        if self._is_under_way():
            self._is_cancelled = True
            self._native.cancel()

    def started(self) -> Operation[None]:
        """Ends once the message or the answer is in the journal, or raises the reason why it is not.

        A server can choose its status code by that, before it streams.
        """

        def start(done: Taker) -> None:
            def relay(has_started: str, _: None) -> None:
                if json.loads(has_started)["ok"]:
                    done(has_started, None)
                    return
                self._is_seen = True
                self._ended.add_done_callback(lambda ended: done(json.dumps(ended.result()), None))

            self._native.started(callee(relay))

        return Operation(start, lambda _: None, self._own_host)

    def wait(self) -> Result[Output_co]:
        """Blocks until it has ended or paused."""
        self._block_on(self, cancels=True)
        return self._conclude()

    def __await__(self) -> Generator[Any, None, Result[Output_co]]:
        yield from self._follow(self).__await__()
        return self._conclude()

    def __iter__(self) -> Iterator[Update]:
        return iter(Stream(self, "updates", read_updates))

    def __aiter__(self) -> AsyncIterator[Update]:
        return aiter(Stream(self, "updates", read_updates))

    def text(self) -> Stream[str]:
        """The model's words as they come. A blank line parts two messages, and follows one that does not count."""
        gap = ""

        def read(event: dict[str, Any]) -> Iterator[str]:
            nonlocal gap
            if event["type"] == "text":
                yield gap + event["text"]
            gap = "" if event["type"] == "text" else "\n\n"

        return Stream(self, client_form("events", [], is_typed=False), read)

    def partial_outputs(self) -> Stream[Any]:
        """A typed answer as far as it has come, as plain JSON values. The last field of each may be unfinished."""
        form = client_form("events", [], is_typed=True)
        return Stream(self, form, lambda event: [event["value"]] if event["type"] == "partial" else [])

    def for_client(self, *, show_tools: Iterable[str] = ()) -> ClientStream:
        """What a customer may see of it. No tool is even named, but for those in `show_tools`."""
        return ClientStream(self, show_tools)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._block_on(self, cancels=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
        await self._end_of()

    def _block_on(self, news: Operation[Any], *, cancels: bool) -> None:
        with self._own_host.blocking():
            try:
                news._block(self._cancel_with_the_caller if cancels else None)
            except BaseException:
                if cancels:
                    self._give_up()
                    self._block()
                raise

    def _cancel_with_the_caller(self) -> None:
        """A plain tool that waits for another agent cannot be interrupted, so this is done for it."""
        if (call := enclosing_call.get(None)) and call.is_cancelled:
            self.cancel()

    async def _follow(self, news: Operation[Any]) -> None:
        from asyncio import CancelledError

        try:
            await news._end_of()
        except CancelledError:
            self._give_up()
            await self._end_of()
            raise

    def _give_up(self) -> None:
        """The caller then waits for the end, so that the run can be resumed at once. A second interrupt cuts that."""
        self._is_seen = True
        self.cancel()

    def _failure(self) -> BaseException | None:
        failure = super()._failure()
        # A cancel can come before the task has taken the run, or while it only follows another's.
        if self._is_cancelled and self._own_host.error is None and isinstance(failure, (BusyError, UsageError)):
            return StoppedError("the task was cancelled before it had taken the run")
        if failure is not None:
            return failure
        result = self._read(self._ended.result()["ok"])
        return None if result.status == "waiting" else result._error()

    def __repr__(self) -> str:
        return f"Task(run_id={self.run_id!r}, done={self.done()})"
