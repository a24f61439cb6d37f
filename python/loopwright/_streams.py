"""Reading a task as it goes: for the program, and for a customer."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from . import _native
from ._json import dumps, expect
from ._operation import Operation, in_rust

if TYPE_CHECKING:
    from ._task import Task

T_co = TypeVar("T_co", covariant=True)


class Stream(Generic[T_co]):
    """Items for `for` or `async for`. A task has one stream, in the form that is asked for first."""

    def __init__(
        self, task: Task[Any], form: object, read: Callable[[Any], Iterable[T_co]], *, is_for_a_client: bool = False
    ) -> None:
        self._task, self._read, self._is_for_a_client = task, read, is_for_a_client
        self._reader = task._native.read(dumps(form))

    def __iter__(self) -> Iterator[T_co]:
        while True:
            news = self._next()
            self._task._block_on(news, cancels=not self._is_for_a_client)
            if (items := news._conclude()) is None:
                break
            for item in items:
                yield from self._read(item)
        if not self._is_for_a_client:
            self._task.wait()

    async def __aiter__(self) -> AsyncIterator[T_co]:
        while True:
            news = self._next()
            await (news._end_of() if self._is_for_a_client else self._task._follow(news))
            if (items := news._conclude()) is None:
                break
            for item in items:
                for one in self._read(item):
                    yield one
        if not self._is_for_a_client:
            await self._task

    def _next(self) -> Operation[list[Any] | None]:
        self._task._is_under_way()
        return Operation(in_rust(self._reader.next), lambda items: items)


class ClientStream:
    """What a customer may see of a task: the model's words, that it waits, and how it ended.

    No error is raised or shown, and the task goes on if the client leaves.
    """

    HEADERS: ClassVar[Mapping[str, str]] = dict(_native.STREAM_HEADERS)
    """The headers of a response that carries any of the three protocols."""

    def __init__(self, task: Task[Any], show_tools: Iterable[str]) -> None:
        self._task = task
        self._show_tools = [show_tools] if isinstance(show_tools, str) else list(show_tools)

    def events(self) -> Stream[dict[str, Any]]:
        """The events, each with a `type`."""
        return self._stream("events")

    def sse(self) -> Stream[str]:
        """The same as the frames of a response with server-sent events."""
        return self._stream("sse")

    def ag_ui(self, request: ChatRequest) -> Stream[str]:
        """The same in AG-UI's events."""
        return self._stream({"ag_ui": {"thread": request.thread, "run": request.run}})

    def vercel(self) -> Stream[str]:
        """The same as a UI message stream, which the Vercel AI SDK's `useChat` reads."""
        return self._stream("vercel")

    def _stream(self, protocol: object) -> Stream[Any]:
        form = client_form(protocol, self._show_tools, is_typed=self._task.conversation._output.schema is not None)
        return Stream(self._task, form, lambda item: [item], is_for_a_client=True)


def client_form(protocol: object, show_tools: list[str], *, is_typed: bool) -> object:
    return {"client": {"protocol": protocol, "show_tools": show_tools, "is_typed": is_typed}}


class ChatRequest:
    """The body of a request from a client of AG-UI or of the Vercel AI SDK. Give it as a prompt.

    A client sends the whole conversation, and can forge that. So only the user's last message is taken, and only once.

    Attributes:
        thread: The client's name for the conversation. Before you use it in a run's id, tie it to who has signed in.
        run: AG-UI's name for this request.
    """

    def __init__(self, body: Mapping[str, Any]) -> None:
        self._body = expect("body", body, Mapping, "the request's JSON, as a dict")
        self.thread, self.run = _native.read_chat_request(dumps(body))
