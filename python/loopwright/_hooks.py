"""The decorators by which an agent gets the program's functions. Each function can be plain or async."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, overload

from ._context import RunContext
from ._decisions import Approve, Ask, Deny, Question, read_question, write_answer
from ._generics import DepsT
from ._hints import name_of
from ._host import Callback
from ._json import expect
from ._messages import Call, ToolResult, read_call, read_result
from ._settings import ToolOptions
from ._tool import Tool, check_takes, takes
from .errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

if TYPE_CHECKING:
    MaybeAsync: TypeAlias = T | Awaitable[T]
    Instructions: TypeAlias = (
        Callable[[], MaybeAsync[str | None]] | Callable[[RunContext[DepsT]], MaybeAsync[str | None]]
    )
    TextGuardrail: TypeAlias = Callable[[RunContext[DepsT], str], MaybeAsync[str | Deny | None]]
    CallGuardrail: TypeAlias = Callable[[RunContext[DepsT], Call], MaybeAsync[Mapping[str, Any] | Ask | Deny | None]]
    ResultGuardrail: TypeAlias = Callable[[RunContext[DepsT], Call, ToolResult], MaybeAsync[str | Deny | None]]
    Rule: TypeAlias = Callable[[RunContext[DepsT], Call], MaybeAsync[Ask | Deny | None]]
    Approver: TypeAlias = Callable[[RunContext[DepsT], Question], MaybeAsync[bool | str | Approve | Deny | None]]
    Check: TypeAlias = Callable[[RunContext[DepsT], Any], object]


def _read_output(context: RunContext[Any], text: str, is_typed: bool) -> Any:
    return context._output.read(text) if is_typed and context._output else text


_OUTPUT_TYPE = Callback(_read_output, _read_output, lambda _: None, may_retry=True)


class Hooks(Generic[DepsT]):
    """The part of `Agent` that takes functions. If one that is not a tool raises, the task stops and raises that."""

    def __init__(self) -> None:
        self._tools: list[Tool] = []
        self._callbacks: list[tuple[str, Callback]] = [("output_type", _OUTPUT_TYPE)]

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
        """Offers a function to the model, as `@agent.tool` or `@agent.tool(read_only=True)`."""

        def offer(function: F) -> F:
            self.add_tool(Tool(function, **options))
            return function

        return offer if function is None else offer(function)

    def add_tool(self, tool: Tool | Callable[..., Any]) -> None:
        """Offers a tool that has been made already, such as a built-in one or another agent."""
        new = tool if isinstance(tool, Tool) else Tool(tool)
        if any(known.name == new.name for known in self._tools):
            raise UsageError(f"the agent has a tool named {new.name!r} already; give each its own name")
        self._tools.append(new)

    def instructions(self, function: Instructions[DepsT], /) -> Instructions[DepsT]:
        """Adds what a function returns to the system prompt, whenever a task starts or goes on. It may take `ctx`."""
        write: Callable[..., Any] = function
        if takes(write):
            self._add("instructions", write, lambda _: write(), _write_instructions)
        else:
            self._add("instructions", write, write, _write_instructions, "ctx")
        return function

    def rule(self, function: Rule[DepsT], /) -> Rule[DepsT]:
        """Has `function(ctx, call)` judge each call. It returns `Ask`, `Deny`, or `None` for no objection."""
        ruling = _ruling(function, Ask, Deny)
        self._add("rule", function, lambda ctx, call: function(ctx, read_call(call)), ruling, "ctx", "call")
        return function

    def approver(self, function: Approver[DepsT], /) -> Approver[DepsT]:
        """Has `function(ctx, question)` answer questions, where otherwise the task would pause.

        It returns `True`, `False`, `Approve` or `Deny`; words, for `ask_user`; or `None` to pause after all.
        """

        def ask(context: RunContext[DepsT], call: dict[str, Any], question: dict[str, Any]) -> Any:
            place = {"run": context.run_id, "call": question.get("id", call["id"]), "question": question}
            return function(context, read_question({**place, "tool": call["name"], "arguments": call["arguments"]}))

        self._add("approver", function, ask, write_answer, "ctx", "question")
        return function

    def on_prompt(self, function: TextGuardrail[DepsT], /) -> TextGuardrail[DepsT]:
        """A guardrail: `function(ctx, prompt)` returns another prompt, `Deny` or `None`."""
        self._add("on_prompt", function, function, _ruling(function, str, Deny), "ctx", "prompt")
        return function

    def on_call(self, function: CallGuardrail[DepsT], /) -> CallGuardrail[DepsT]:
        """A guardrail: `function(ctx, call)` returns other arguments, `Ask`, `Deny` or `None`."""
        ruling = _ruling(function, Mapping, Ask, Deny)
        self._add("on_call", function, lambda ctx, call: function(ctx, read_call(call)), ruling, "ctx", "call")
        return function

    def on_result(self, function: ResultGuardrail[DepsT], /) -> ResultGuardrail[DepsT]:
        """A guardrail: `function(ctx, call, result)` returns another text, `Deny` or `None`."""

        def screen(context: RunContext[DepsT], call: dict[str, Any], result: dict[str, Any]) -> Any:
            return function(context, read_call(call), read_result(result))

        self._add("on_result", function, screen, _ruling(function, str, Deny), "ctx", "call", "result")
        return function

    def on_answer(self, function: TextGuardrail[DepsT], /) -> TextGuardrail[DepsT]:
        """A guardrail: `function(ctx, answer)` returns another answer, `Deny` or `None`."""
        self._add("on_answer", function, function, _ruling(function, str, Deny), "ctx", "answer")
        return function

    def check(self, function: Check[DepsT], /) -> Check[DepsT]:
        """Shows `function(ctx, output)` each answer. `ModelRetry` sends it back to the model, up to three times."""

        def look(context: RunContext[DepsT], text: str, is_typed: bool) -> Any:
            return function(context, _read_output(context, text, is_typed))

        def ignore(value: object) -> None:
            if value is False or isinstance(value, Deny):
                raise TypeError(f"to send an answer back, {name_of(function)} must raise ModelRetry with the reason")

        self._add("check", function, look, ignore, "ctx", "output")
        return function

    def _add(
        self,
        seam: str,
        function: Callable[..., Any],
        invoke: Callable[..., Any],
        encode: Callable[[Any], Any],
        *parameters: str,
    ) -> None:
        check_takes(function, *parameters)
        self._callbacks.append((seam, Callback(function, invoke, encode, may_retry=seam == "check")))


def _write_instructions(text: object) -> object:
    return expect("instructions", text, (str, type(None)), "a string") or ""


def _ruling(function: Callable[..., Any], *kinds: type) -> Callable[[object], object]:
    """Anything that it may not return, such as `False`, is an error: it could have been meant as a no."""

    def write(value: object) -> object:
        wanted = ", ".join(kind.__name__ for kind in kinds)
        match expect(f"what {name_of(function)} returns", value, (*kinds, type(None)), f"{wanted} or None"):
            case None:
                return "allow"
            case Ask(reason):
                return {"ask": str(reason)}
            case Deny(reason):
                return {"deny": str(reason or "That is not allowed.")}
        return {"rewrite": value}

    return write
