"""What an agent may spend and do, and the options of a tool and of a task."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from ._context import RunContext
    from ._messages import Image, Message
    from ._model import Model

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one task may spend, with its sub-agents. `retries` is for one request. Time spent paused is left out."""

    steps: int = 100
    tokens: int | None = None
    cost_usd: float | None = None
    seconds: int | None = None
    retries: int = 5


@dataclass(frozen=True, kw_only=True)
class RunLimits:
    """What all the tasks of one run may spend together."""

    steps: int | None = None
    tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True)
class Policy:
    """What is allowed without a question. The modes and rules are those of the command's options of these names.

    A rule is `TOOL` or `TOOL(PATTERN)`, with `*`. Deny wins, in every mode.
    """

    mode: Literal["plan", "ask", "auto", "full"] = "auto"
    allow: Collection[str] = ()
    deny: Collection[str] = ()
    ask: Collection[str] = ()
    allow_dir: Collection[str | os.PathLike[str]] = ()
    allow_net: Collection[str] = ()
    allow_env: Collection[str] = ()


class ToolOptions(TypedDict, total=False):
    """Unless it says otherwise, a tool is taken to change anything: it runs alone, and not again after a crash."""

    name: str
    """By default the function's."""
    description: str
    """By default the function's docstring."""
    read_only: bool
    """It changes nothing, so it runs beside others, and again after a crash."""
    irreversible: bool
    """Each call needs an approval. Once it has started, no cancel or time limit cuts it short."""
    idempotent: bool
    """After a crash it runs again, with the same `RunContext.idempotency_key`."""
    requires_approval: bool | str
    """Each call needs an approval, in every mode. A string words the question: `"Refund {dollars} dollars?"`."""
    when: Callable[[RunContext[Any]], bool | Awaitable[bool]]
    """Whether the tool is offered. It is asked before each step."""


class Options(TypedDict, total=False):
    """Settings for one task. All but `model`, `headers` and `wait_for_turn` are stored, and hold when it goes on."""

    model: str | Model
    instructions: str
    """Added to the agent's."""
    temperature: float
    tool_choice: str
    """`"auto"`, `"none"`, `"required"`, or the name of the tool to call first."""
    headers: Mapping[str, str]
    extra_body: Mapping[str, Any]
    effort: Effort
    max_output_tokens: int
    limits: Limits
    run_limits: RunLimits
    wait_for_turn: float
    """The seconds to wait while another task has the run, before `BusyError`."""


class PromptOptions(Options, total=False):
    """With those, what can come with a prompt."""

    history: Iterable[Message | Mapping[str, Any]]
    """The earlier messages with which a new run begins."""
    message_id: str
    """Makes it safe to send twice. If the run has had it, the task that it began is followed."""
    attachments: Mapping[str, str]
    """Texts, by name."""
    images: Iterable[Image]


class RunOptions(PromptOptions, total=False):
    """With those, the run that the task is for."""

    run_id: str
    """By default a new one."""


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """A type checker holds `**options` to its TypedDict. This does the same where none has run."""
    for name in given:
        if name not in known:
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(known)}")
