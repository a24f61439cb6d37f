"""What a task streams while it runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._messages import Call, ToolResult, read_reply, read_result


@dataclass(frozen=True)
class TextDelta:
    """More words of the reply under way. If the attempt fails, they count for nothing."""

    text: str


@dataclass(frozen=True)
class ThoughtDelta:
    """More of the model's reasoning."""

    text: str


@dataclass(frozen=True)
class Progress:
    """Slow work, such as a download. A `total` of 0 is unknown."""

    label: str
    done: int
    total: int


@dataclass(frozen=True)
class Event:
    """An event of the journal, or other news. `data` is what a line of `loopwright run --json` has."""

    type: str
    data: dict[str, Any]


@dataclass(frozen=True)
class ChildUpdate:
    """News of a sub-agent, at any depth."""

    agent: str
    run_id: str
    update: Update


Update = TextDelta | ThoughtDelta | Progress | Call | ToolResult | Event | ChildUpdate


def read_updates(news: dict[str, Any]) -> Iterator[Update]:
    """A reply's event is followed by its calls, and that of a finished call by its result."""
    match news["type"]:
        case "text_delta":
            yield TextDelta(news["text"])
        case "thought_delta":
            yield ThoughtDelta(news["text"])
        case "progress":
            yield Progress(news["label"], news["done"], news["total"])
        case "child":
            yield from (ChildUpdate(news["agent"], news["run"], update) for update in read_updates(news["update"]))
        case kind:
            yield Event(kind, news)
            if kind == "model_replied":
                yield from read_reply(news["parts"]).calls
            elif kind == "call_finished":
                yield read_result(news)
