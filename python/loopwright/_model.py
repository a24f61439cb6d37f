"""Models, by name."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._json import dumps, expect
from ._messages import Message, read_reply, write_messages
from ._operation import Operation, in_rust
from .errors import ModelError


class Model:
    """A model with settings of its own. Where it needs none, its name will do.

    Its key and its address are found as the command finds them, at first use: in the environment, in `.env`, in
    `config.toml`, or from `loopwright login`. With `base_url` or `api_key`, no file is read.

    Args:
        name: `PROVIDER:NAME`, or `"local"` for the one in the process. By default, the command's choice.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        temperature: float | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = expect("a model's name", name, (str, type(None)), 'a string such as "anthropic:NAME"')
        spec = {"name": name, "base_url": base_url, "api_key": api_key, "temperature": temperature}
        self._native = _native.Model.named(dumps({**spec, "headers": headers or {}, "extra_body": extra_body}))

    def reply(
        self,
        messages: Iterable[Message | Mapping[str, Any]],
        *,
        tools: Iterable[Mapping[str, Any]] = (),
        instructions: str = "",
    ) -> Operation[Message]:
        """Asks it once, with no loop, retry or journal. A tool is a `name`, a `description` and `parameters`."""
        asked = dumps({"system": instructions, "messages": write_messages(messages), "tools": list(tools)})
        # The callback keeps this model, and so a function that it stands for.
        return Operation(in_rust(self._native.reply, asked), self._read_reply)

    def _read_reply(self, replied: dict[str, Any]) -> Message:
        if "Err" in replied:
            cause, message = replied["Err"]
            raise ModelError(message, cause)
        reply = read_reply(replied["Ok"])
        calls = (dataclasses.replace(call, id=call.id or f"call_{os.urandom(6).hex()}") for call in reply.calls)
        return dataclasses.replace(reply, calls=tuple(calls))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def as_model(model: str | Model | None) -> Model:
    expect("model", model, (str, Model, type(None)), 'a name such as "anthropic:NAME", or a Model')
    return model if isinstance(model, Model) else Model(model)
