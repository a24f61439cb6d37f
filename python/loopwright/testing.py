"""Aids for testing a program that uses an agent, with no model and no network."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._bridge import callee
from ._host import Callback, Host
from ._journal import Journal
from ._json import dumps, expect
from ._messages import Call, Message, read_messages, write_parts
from ._model import Model
from ._tool import check_takes
from .errors import Cause

# A model serves many tasks, so each of its calls gets a host of its own.
_HOST_ONE_CALL = callee(lambda message, request: Host()(message, request), is_permanent=True)


@dataclass(frozen=True)
class Failure:
    """An attempt on a model that fails. After a transient one the loop tries again."""

    message: str
    is_transient: bool = False
    cause: Cause | None = None


@dataclass(frozen=True)
class Request:
    """What a model was asked. A tool is a `name`, a `description` and `parameters`."""

    instructions: str
    messages: list[Message]
    tools: list[dict[str, Any]]


Reply = str | Call | Sequence[str | Call] | Failure


class Scripted(Model):
    """A model that plays back replies, and keeps the requests that it got. When they have run out, it fails."""

    def __init__(self, *replies: Reply, name: str = "scripted:model") -> None:
        self.name = name
        self._native = _native.Model.scripted(name, dumps([_write_reply(reply) for reply in replies]))

    @property
    def requests(self) -> list[Request]:
        """The requests so far."""
        return [_read_request(request) for request in json.loads(self._native.requests())]


class FunctionModel(Model):
    """A model whose replies come from `function(request)`. An async one runs on an event loop of loopwright's."""

    def __init__(
        self, function: Callable[[Request], Reply | Awaitable[Reply]], *, name: str = "function:model"
    ) -> None:
        check_takes(function, "request")
        self.name = name
        self._callback = Callback(
            function, lambda _, request: function(_read_request(request)), _write_reply, failure=f"{name} failed"
        )
        self._native = _native.Model.function(name, dumps(self._callback.number), _HOST_ONE_CALL)


def crash_after(journal: Journal, events: int) -> None:
    """Lets `events` more events be recorded, and fails the one after.

    The task then stops where it is with a `JournalError`, as in a crash or on a full disk, and can be resumed.
    """
    expect("journal", journal, Journal, "a Journal, such as agent.journal")
    journal._ask({"crash_after": {"events": events}}, lambda _: None).wait()


def _read_request(request: dict[str, Any]) -> Request:
    return Request(request["system"], read_messages(request["messages"]), request["tools"])


def _write_reply(reply: Reply) -> object:
    if isinstance(reply, Failure):
        kind = "passing" if reply.is_transient else "lasting"
        return {"Err": {"kind": kind, "message": reply.message, "cause": reply.cause}}
    parts = [reply] if isinstance(reply, (str, Call)) else expect("a reply", reply, Sequence, "words or calls")
    text = "".join(part for part in parts if isinstance(part, str))
    return {"Ok": write_parts(text, (part for part in parts if not isinstance(part, str)))}
