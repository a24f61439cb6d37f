"""One stored conversation, and the ways to go on with it."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from . import _native
from ._bridge import callee
from ._decisions import Approve, Deny, Question, read_question, write_answer
from ._generics import DepsT, Output_co, WithDefaults
from ._hints import Output, output_of
from ._host import Host
from ._json import dumps, expect
from ._messages import Image, Message, read_messages, write_messages
from ._operation import Operation, in_rust
from ._result import Result
from ._settings import Limits, Options, PromptOptions, RunLimits, check_names
from ._streams import ChatRequest
from ._task import Task
from ._updates import Event
from .errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import TypeForm, Unpack

    from ._agent import Agent

T = TypeVar("T")
Prompt = str | ChatRequest


@dataclass(frozen=True)
class Replay:
    """How many of a run's events today's agent reproduces, and where it would first do something else, if anywhere."""

    events: int
    divergence: str | None


class Conversation(WithDefaults, Generic[DepsT, Output_co]):
    """A handle on one run, which itself is in the journal. `Agent.conversation` gives one."""

    def __init__(self, agent: Agent[DepsT, Any], run_id: str | None, deps: DepsT | None, output: Output) -> None:
        self._agent, self._deps, self._output = agent, deps, output
        self._native = _native.Conversation(expect("a run's id", run_id, (str, type(None)), "a string"))

    @property
    def id(self) -> str:
        """The run's id."""
        return self._native.id

    @overload
    async def run(self, prompt: Prompt, **options: Unpack[PromptOptions]) -> Result[Output_co]: ...
    @overload
    async def run(self, prompt: Prompt, *, output_type: TypeForm[T], **options: Unpack[PromptOptions]) -> Result[T]: ...
    async def run(self, prompt: Prompt, **options: Any) -> Result[Any]:
        """Gives the next task, and waits until it has answered or paused. Any other end raises."""
        return await self._send(prompt, options, is_streamed=False)

    @overload
    def run_sync(self, prompt: Prompt, **options: Unpack[PromptOptions]) -> Result[Output_co]: ...
    @overload
    def run_sync(self, prompt: Prompt, *, output_type: TypeForm[T], **options: Unpack[PromptOptions]) -> Result[T]: ...
    def run_sync(self, prompt: Prompt, **options: Any) -> Result[Any]:
        """The same, for code that is not async. It works within a running event loop too."""
        return self._send(prompt, options, is_streamed=False).wait()

    @overload
    def start(self, prompt: Prompt, **options: Unpack[PromptOptions]) -> Task[Output_co]: ...
    @overload
    def start(self, prompt: Prompt, *, output_type: TypeForm[T], **options: Unpack[PromptOptions]) -> Task[T]: ...
    def start(self, prompt: Prompt, **options: Any) -> Task[Any]:
        """Gives the next task, to stream it or to leave it running."""
        return self._send(prompt, options, is_streamed=True)

    def approve(
        self,
        question: Question | str,
        *,
        by: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        always: bool = False,
        **options: Unpack[Options],
    ) -> Task[Output_co]:
        """Lets a waiting call run, perhaps with other arguments, and goes on. A second such answer does nothing."""
        return self._answer(question, Approve(by, arguments, always), options)

    def deny(
        self, question: Question | str, reason: str = "", *, by: str | None = None, **options: Unpack[Options]
    ) -> Task[Output_co]:
        """Refuses a waiting call, and goes on. The model gets the reason."""
        return self._answer(question, Deny(reason, by), options)

    def reply(self, question: Question | str, text: str, **options: Unpack[Options]) -> Task[Output_co]:
        """Answers a question of `ask_user`, and goes on."""
        return self._answer(question, expect("text", text, str, "a string"), options)

    def resume(self, **options: Unpack[Options]) -> Task[Output_co]:
        """Goes on with the latest task after a stop, a failure or a crash. A finished one gives its result again."""
        return self._begin({"resume": None}, options)

    def join(self, **options: Unpack[Options]) -> Task[Output_co]:
        """Follows the latest task from its start, whichever process drives it. If that has died, takes it over."""
        return self._begin({"join": None}, options)

    def compact(self, keep: str = "", **options: Unpack[Options]) -> Task[Output_co]:
        """Has the model summarise the conversation now, with what it must keep. Its result is the last task's again."""
        return self._begin({"compact": keep}, options)

    def cancel(self) -> Operation[None]:
        """Stops the task that is under way, whichever process drives it."""
        return self._ask("cancel", lambda _: None)

    def steer(self, text: str) -> Operation[None]:
        """Leaves a message that the model gets at its next step, in whichever process, or else with the next task."""
        return self._ask({"steer": text}, lambda _: None)

    def messages(self) -> Operation[list[Message]]:
        """All that has been said, with calls and results, as `history` takes it. It is not meant for a customer."""
        return self._ask("messages", read_messages)

    def waiting(self) -> Operation[list[Question]]:
        """The questions that wait for an answer, the oldest first."""
        return self._ask("waiting", lambda waiting: list(map(read_question, waiting)))

    def _replay(self, run: Iterable[Event] | str | os.PathLike[str]) -> Operation[Replay]:
        if isinstance(run, (str, os.PathLike)):
            with open(run, encoding="utf-8") as file:
                export = file.read()
        else:
            export = b"\n".join(dumps(expect("an event", event, Event, "an Event").data) for event in run).decode()
        return self._ask({"replay": export}, lambda replayed: Replay(**replayed))

    def _send(self, prompt: Prompt, options: dict[str, Any], *, is_streamed: bool) -> Task[Any]:
        check_names(options, ["output_type", *PromptOptions.__annotations__])
        expect("the prompt", prompt, (str, ChatRequest), "a string")
        typed = self
        if "output_type" in options:
            typed = copy.copy(self)
            typed._output = output_of(options.pop("output_type"))
        attachments = expect("attachments", options.pop("attachments", None) or {}, Mapping, "texts by name")
        spec = {
            **({"text": prompt} if isinstance(prompt, str) else {"text": "", "chat": prompt._body}),
            "message_id": options.pop("message_id", None),
            "history": write_messages(options.pop("history", None) or ()),
            "attachments": list(attachments.items()),
            "images": [expect("an image", image, Image, "an Image") for image in options.pop("images", None) or ()],
            "answer_schema": typed._output.schema,
        }
        return typed._begin({"prompt": spec}, options, is_streamed=is_streamed)

    def _answer(self, question: Question | str, answer: object, options: Mapping[str, Any]) -> Task[Output_co]:
        expect("question", question, (Question, str), "a Question or its id")
        if isinstance(question, Question) and question.run_id != self.id:
            raise UsageError(f"that question is of run {question.run_id}, and this is run {self.id}")
        name = question if isinstance(question, str) else question.id
        return self._begin({"answer": write_answer(answer, name)}, options)

    def _begin(self, opening: object, given: Mapping[str, Any], *, is_streamed: bool = True) -> Task[Output_co]:
        check_names(given, Options.__annotations__)
        if self._deps is None and self._agent._needs_deps:
            raise UsageError("this agent has a deps_type, so give it deps=…")
        options = {name: value for name, value in given.items() if value is not None}
        expect("limits", options.get("limits", Limits()), Limits, "a Limits")
        expect("run_limits", options.get("run_limits", RunLimits()), RunLimits, "a RunLimits")
        if (choice := options.pop("tool_choice", "auto")) != "auto":
            options["tool_choice"] = choice if choice in ("none", "required") else {"tool": choice}
        model = self._agent._other_model(options.pop("model")) if "model" in options else None
        own = {"headers": options.pop("headers", {}), "wait_for_turn": options.pop("wait_for_turn", None)}
        spec = dumps({"opening": opening, "options": options, "is_streamed": is_streamed, **own})
        agent, host = self._agent._compile(), self._host(keeps=model)
        start = in_rust(self._native.start, agent, model._native if model else None, spec, callee(host))
        return Task(self, host, start)

    def _ask(self, query: object, read: Callable[[Any], T]) -> Operation[T]:
        host = self._host()
        return Operation(in_rust(self._native.ask, self._agent._compile(), dumps(query), callee(host)), read, host)

    def _host(self, keeps: object = None) -> Host:
        agent = self._agent
        return Host(
            deps=self._deps,
            run_id=self.id,
            workspace=agent._workspace,
            output=self._output,
            raises_tool_errors=agent._on_tool_error == "raise",
            keeps=(agent, keeps),
        )

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"
