"""The conversation, in a form that belongs to no vendor."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _native
from ._json import expect
from .errors import UsageError


@dataclass(frozen=True)
class Image:
    """A picture for the model, in a prompt or as a tool's result. `data` is Base64."""

    media_type: str
    data: str = field(repr=False)

    @classmethod
    def from_bytes(cls, content: bytes) -> Image:
        """Reads a PNG, JPEG, GIF or WebP, and scales it down if it is more than the services take."""
        return cls(*_native.read_image(bytes(expect("content", content, (bytes, bytearray, memoryview), "bytes"))))

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Image:
        """The same from a file."""
        with open(path, "rb") as file:
            return cls.from_bytes(file.read())


@dataclass(frozen=True)
class Call:
    """A model's request to run one tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""


@dataclass(frozen=True)
class ToolResult:
    """What a call came to. It is `unknown` if the process died while the call ran."""

    call_id: str
    name: str
    text: str
    status: Literal["ok", "failed", "denied", "interrupted", "unknown"] = "ok"
    images: Sequence[Image] = ()


@dataclass(frozen=True)
class Message:
    """One turn. The assistant's has words and calls; the user's has the results of those calls, words and images."""

    role: Literal["user", "assistant"]
    text: str = ""
    calls: Sequence[Call] = ()
    results: Sequence[ToolResult] = ()
    images: Sequence[Image] = ()


def read_call(call: dict[str, Any]) -> Call:
    return Call(call["name"], call["arguments"], call["id"])


def read_result(result: dict[str, Any]) -> ToolResult:
    return ToolResult(result["call"], result["tool"], result["text"], result["status"], _images_in(result))


def read_reply(parts: list[dict[str, Any]]) -> Message:
    text = "".join(part["text"] for part in parts if part["type"] == "text")
    return Message("assistant", text, tuple(read_call(part) for part in parts if part["type"] == "call"))


def read_messages(messages: list[dict[str, Any]]) -> list[Message]:
    return [
        read_reply(turn["parts"])
        if turn["role"] == "assistant"
        else Message("user", turn["text"], results=tuple(map(read_result, turn["results"])), images=_images_in(turn))
        for turn in messages
    ]


def _images_in(holder: dict[str, Any]) -> tuple[Image, ...]:
    return tuple(Image(**image) for image in holder.get("images", ()))


def write_parts(text: str, calls: Iterable[Call]) -> list[dict[str, Any]]:
    words = [{"type": "text", "text": text}] if text else []
    return [*words, *({"type": "call", **vars(expect("a call", call, Call, "a Call"))} for call in calls)]


def write_messages(messages: Iterable[Message | Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [_write(_from_chat(turn) if isinstance(turn, Mapping) else turn) for turn in messages]


def _from_chat(turn: Mapping[str, Any]) -> Message:
    if not isinstance(turn.get("content"), str) or turn.get("tool_calls"):
        raise UsageError('a dict in the history must be {"role": ROLE, "content": TEXT}; for calls, use a Message')
    return Message(turn.get("role", ""), turn["content"])


def _write(turn: Message) -> dict[str, Any]:
    expect("a message", turn, Message, "a Message or a dict")
    if turn.role == "assistant" and not (turn.results or turn.images):
        return {"role": "assistant", "model": "", "parts": write_parts(turn.text, turn.calls)}
    if turn.role == "user" and not turn.calls:
        results = [{**vars(result), "call": result.call_id, "tool": result.name} for result in turn.results]
        return {"role": "user", "text": turn.text, "results": results, "images": turn.images}
    raise UsageError(
        f"a message with the role {turn.role!r} cannot be sent as it is; the user's has results and images, "
        "the assistant's has calls, and a system prompt goes in `instructions`"
    )
