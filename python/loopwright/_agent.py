"""An agent: a model, its tools and its rules."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from . import _native
from ._conversation import Conversation, Prompt, Replay
from ._generics import DepsT, Output_co, WithDefaults
from ._hints import output_of
from ._hooks import Hooks
from ._journal import Journal
from ._json import dumps, expect
from ._model import Model, as_model
from ._operation import Operation, in_rust
from ._result import Result
from ._settings import Effort, Limits, Policy, RunLimits, RunOptions, check_names
from ._task import Task
from ._tool import Tool
from ._updates import Event
from .errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Self, TypeForm, Unpack

    from ._hooks import Instructions

T = TypeVar("T")


class Agent(WithDefaults, Hooks[DepsT], Generic[DepsT, Output_co]):
    """A model, its tools and its rules. One agent serves any number of conversations, threads and event loops.

    It starts with no tools, no system prompt and a journal in memory. It connects to nothing until its first task, so
    it can be made at import, before a server forks.

    Args:
        model: `PROVIDER:NAME`, `"local"` or a `Model`. By default, the one that the command would choose.
        instructions: The system prompt: texts, and functions as for `@agent.instructions`.
        tools: Functions, `Tool`s, and those of `loopwright.tools`.
        output_type: The type of its answers: any that pydantic can read, such as a model or a dataclass.
        deps_type: The type of the `deps` that each conversation brings for its functions.
        journal: Where runs are stored: a folder, a `postgres://` address or a `Journal`.
        name: What a handoff calls it.
        fallback: The models to go on with when the first fails.
        mcp_servers: What stands under `mcpServers` in the usual JSON file, or that file.
        on_tool_error: When a tool raises, the model is told the exception (`report`) or only that there was one
            (`hide`); or else the task stops and raises it (`raise`).
        workspace: The folder where the built-in tools work.
        describe_workspace: Tells the model the top of that folder's listing.
        snapshots: Records what calls change in the files, so that `Journal.rewind` can undo it.
        until: A command that must succeed before a task counts as done.
        secrets: Keys to keep out of results, errors and the journal, as the model's is.
        stream_unchecked: Streams words before a guardrail or a check has seen them.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        instructions: str | Instructions[DepsT] | Iterable[str | Instructions[DepsT]] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        output_type: TypeForm[Output_co] = str,  # type: ignore[assignment]
        deps_type: TypeForm[DepsT] | None = None,
        journal: str | os.PathLike[str] | Journal | None = None,
        name: str = "",
        fallback: str | Model | Iterable[str | Model] = (),
        mcp_servers: Mapping[str, Mapping[str, Any]] | str | os.PathLike[str] | None = None,
        policy: Policy | None = None,
        limits: Limits | None = None,
        run_limits: RunLimits | None = None,
        on_tool_error: Literal["report", "hide", "raise"] = "report",
        workspace: str | os.PathLike[str] = ".",
        describe_workspace: bool = False,
        snapshots: bool = False,
        until: str | None = None,
        secrets: str | Iterable[str] = (),
        effort: Effort | None = None,
        context_window: int | None = None,
        max_output_tokens: int | None = None,
        stream_unchecked: bool = False,
    ) -> None:
        super().__init__()
        if on_tool_error not in ("report", "hide", "raise"):
            raise UsageError(f'on_tool_error must be "report", "hide" or "raise", not {on_tool_error!r}')
        if isinstance(until, str) and not until.strip():
            raise UsageError("until is empty; give the command that checks the work")
        self.name = name
        self.journal = journal if isinstance(journal, Journal) else Journal(journal)
        self._models = [as_model(one) for one in (model, *_one_or_many(fallback))]
        self._other_models: dict[str, Model] = {}
        self._output, self._on_tool_error = output_of(output_type), on_tool_error
        self._needs_deps = deps_type not in (None, type(None))
        self._workspace = os.path.abspath(expect("workspace", workspace, (str, os.PathLike), "a folder"))
        self._mcp_servers = _write_servers(mcp_servers or {})
        self._servers = self._new_servers()
        self._handoffs: list[tuple[Agent[Any, Any], str]] = []
        self._compiled: dict[bool, tuple[object, _native.Agent]] = {}
        sections = _one_or_many(instructions)
        self._spec = {
            "instructions": [section for section in sections if not callable(section)],
            "workspace": self._workspace,
            "describe_workspace": describe_workspace,
            "policy": expect("policy", policy or Policy(), Policy, "a Policy"),
            "limits": expect("limits", limits or Limits(), Limits, "a Limits"),
            "run_limits": expect("run_limits", run_limits or RunLimits(), RunLimits, "a RunLimits"),
            "effort": effort,
            "context_window": context_window,
            "max_output_tokens": max_output_tokens,
            "until": until,
            "secrets": _one_or_many(secrets),
            "snapshots": snapshots,
            "hide_tool_errors": on_tool_error == "hide",
            "stream_unchecked": stream_unchecked,
        }
        for section in sections:
            if callable(section):
                self.instructions(section)
        for tool in _one_or_many(tools):
            self.add_tool(tool)
        self._compile()

    @overload
    async def run(
        self, prompt: Prompt, *, deps: DepsT | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output_co]: ...
    @overload
    async def run(
        self, prompt: Prompt, *, output_type: TypeForm[T], deps: DepsT | None = None, **options: Unpack[RunOptions]
    ) -> Result[T]: ...
    async def run(self, prompt: Prompt, **options: Any) -> Result[Any]:
        """Gives a task to a new conversation, and waits until it has answered or paused. Any other end raises."""
        return await self._send(prompt, options, is_streamed=False)

    @overload
    def run_sync(
        self, prompt: Prompt, *, deps: DepsT | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output_co]: ...
    @overload
    def run_sync(
        self, prompt: Prompt, *, output_type: TypeForm[T], deps: DepsT | None = None, **options: Unpack[RunOptions]
    ) -> Result[T]: ...
    def run_sync(self, prompt: Prompt, **options: Any) -> Result[Any]:
        """The same, for code that is not async. It works within a running event loop too."""
        return self._send(prompt, options, is_streamed=False).wait()

    @overload
    def start(self, prompt: Prompt, *, deps: DepsT | None = None, **options: Unpack[RunOptions]) -> Task[Output_co]: ...
    @overload
    def start(
        self, prompt: Prompt, *, output_type: TypeForm[T], deps: DepsT | None = None, **options: Unpack[RunOptions]
    ) -> Task[T]: ...
    def start(self, prompt: Prompt, **options: Any) -> Task[Any]:
        """Gives a task to a new conversation, to stream it or to leave it running."""
        return self._send(prompt, options, is_streamed=True)

    @overload
    def conversation(
        self, run_id: str | None = None, *, deps: DepsT | None = None
    ) -> Conversation[DepsT, Output_co]: ...
    @overload
    def conversation(
        self, run_id: str | None = None, *, output_type: TypeForm[T], deps: DepsT | None = None
    ) -> Conversation[DepsT, T]: ...
    def conversation(
        self, run_id: str | None = None, *, output_type: Any = None, deps: DepsT | None = None
    ) -> Conversation[DepsT, Any]:
        """The conversation with this id, or a new one. If the journal has none, its first message will make it."""
        return Conversation(self, run_id, deps, self._output if output_type is None else output_of(output_type))

    def as_tool(self, name: str, description: str) -> Tool:
        """This agent as a sub-agent of another: in its caller's journal, and within its caller's rights and budget."""
        expect("description", description, str, "a string")
        return Tool._of(expect("name", name, str, "a string"), (self, description))

    def handoff(self, other: Agent[DepsT, Any], description: str) -> None:
        """Offers the tool `transfer_to_NAME`, which gives `other` the conversation, for this task and the later ones.

        Both need a `name`. That agent stays within the first one's policy, rules, guardrails and limits.
        """
        if not (self.name and expect("other", other, Agent, "an Agent").name) or self.name == other.name:
            raise UsageError("each agent of a handoff needs a name of its own; give it one with name=…")
        self._handoffs.append((other, expect("description", description, str, "a string")))

    def replay(self, run: Iterable[Event] | str | os.PathLike[str], *, deps: DepsT | None = None) -> Operation[Replay]:
        """Replays a run with this agent's prompt, tools, policy and rules. No model is asked, and no tool runs.

        Args:
            run: What `Journal.events` gives, or a file that `loopwright show ID --json` has written.
        """
        return self.conversation(deps=deps)._replay(run)

    def close(self) -> Operation[None]:
        """Asks its MCP servers to end. Without this they are killed with the agent. A later task starts them again."""
        servers, self._servers = self._servers, self._new_servers()
        return Operation(in_rust(servers.close), lambda _: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close().wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"Agent({self._models[0].name!r}, name={self.name!r}, tools={[tool.name for tool in self._tools]})"

    def _send(self, prompt: Prompt, options: dict[str, Any], *, is_streamed: bool) -> Task[Any]:
        check_names(options, ["deps", "output_type", *RunOptions.__annotations__])
        conversation = self.conversation(options.pop("run_id", None), deps=options.pop("deps", None))
        return conversation._send(prompt, options, is_streamed=is_streamed)

    def _other_model(self, model: str | Model) -> Model:
        """One that a task names is kept, with its connections."""
        if not isinstance(model, str):
            return as_model(model)
        return self._other_models.get(model) or self._other_models.setdefault(model, Model(model))

    def _new_servers(self) -> _native.Servers:
        return _native.Servers(self._mcp_servers, self._workspace)

    def _compile(self, *, is_first: bool = True, above: tuple[object, ...] = ()) -> _native.Agent:
        """This agent for Rust. It is made anew only if it has got more, or an agent that it uses has."""
        if self in above:
            raise UsageError("an agent cannot be its own sub-agent; use a handoff, or make a second agent")
        tools, callbacks, handoffs = list(self._tools), list(self._callbacks), list(self._handoffs)
        children = {
            tool: tool._source[0]._compile(above=(*above, self)) for tool in tools if isinstance(tool._source, tuple)
        }
        colleagues = [other._compile(is_first=False, above=above) for other in self._colleagues() if is_first]
        parts = self.name, self.journal, self._servers, tools, callbacks, handoffs, children, colleagues
        if (known := self._compiled.get(is_first)) and known[0] == parts:
            return known[1]

        spec = {
            **self._spec,
            "name": self.name,
            "callbacks": [{seam: callback.number} for seam, callback in callbacks],
            "conditions": [tool._condition and tool._condition.number for tool in tools],
            "handoffs": [(other.name, description) for other, description in handoffs],
        }
        made = [
            children[tool].as_tool(tool.name, source[1]) if isinstance(source, tuple) else source
            for tool in tools
            for source in [tool._source]
        ]
        models = [model._native for model in self._models]
        agent = _native.Agent(dumps(spec), models, made, self.journal._native, self._servers, colleagues)
        self._compiled[is_first] = parts, agent
        return agent

    def _colleagues(self) -> list[Agent[Any, Any]]:
        """Every other agent that a conversation can come to by handoffs."""
        found: list[Agent[Any, Any]] = [self]
        for agent in found:
            found.extend(dict.fromkeys(other for other, _ in agent._handoffs if other not in found))
        return found[1:]


def _one_or_many(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, (str, bytes)) else [given]


def _write_servers(given: Mapping[str, Any] | str | os.PathLike[str]) -> bytes:
    if isinstance(given, (str, os.PathLike)):
        return dumps(os.path.abspath(given))
    expect("mcp_servers", given, Mapping, 'a file, or a dict such as {"NAME": {"command": …}}')
    return dumps(given if "mcpServers" in given else {"mcpServers": given})
