"""What a task came to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal

from . import errors
from ._decisions import Question, read_question
from ._generics import Output_co
from ._messages import Call, read_call

if TYPE_CHECKING:
    from ._conversation import Conversation

Status = Literal["answered", "waiting", "failed", "limit", "interrupted"]

ERRORS: dict[str, type[errors.NoAnswerError]] = {
    "failed": errors.ModelError,
    "refused": errors.RefusedError,
    "limit": errors.LimitError,
    "stuck": errors.StuckError,
    "waiting": errors.WaitingError,
    "interrupted": errors.StoppedError,
}


@dataclass(frozen=True)
class Usage:
    """What a task spent, with its sub-agents. `input_tokens` has the cached ones too. A cost of `None` is unknown."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost_usd: float | None


class Result(Generic[Output_co]):
    """What a task came to. One that is returned has answered or waits; any other is the `result` of an exception.

    Attributes:
        conversation: The conversation, to go on with.
        text: The answer as it was written or, short of one, an account of what was done.
        waiting: The questions that wait, if the task has paused.
        denied: The calls that a rule or the user refused.
        tool_errors: What the task's tools raised in this process, with the tracebacks.
    """

    def __init__(
        self, report: dict[str, Any], conversation: Conversation[Any, Output_co], tool_errors: list[Exception]
    ) -> None:
        outcome, tokens = report["outcome"], report["tokens"]
        self.conversation = conversation
        self.run_id: str = outcome["run"]
        self.status: Status = report["status"]
        self.text: str = outcome["text"]
        self.steps: int = outcome["steps"]
        self.seconds: float = outcome["millis"] / 1000
        self.usage = Usage(tokens["input"], tokens["output"], tokens.get("cache_read", 0), report["cost_usd"])
        self.waiting: list[Question] = list(map(read_question, report["waiting"]))
        self.denied: list[Call] = list(map(read_call, outcome["denied"]))
        self.tool_errors = tool_errors
        self._report = report
        self._output: list[Output_co] = []

    @property
    def output(self) -> Output_co:
        """The answer, as the `output_type`. Raises `WaitingError` if the task has paused."""
        if error := self._error():
            raise error
        if not self._output:
            try:
                self._output.append(self.conversation._output.read(self.text))
            except errors.ModelRetry as problem:
                message = "the answer is not of the output_type; a guardrail changed it, or its task had another type"
                raise errors.NoAnswerError(message, None, self) from problem.__cause__
        return self._output[0]

    def _error(self) -> errors.NoAnswerError | None:
        if self.status == "answered":
            return None
        outcome = self._report["outcome"]
        return ERRORS.get(outcome["ending"]["kind"], errors.NoAnswerError)(
            self._report["problem"], outcome["cause"], self
        )

    def __getstate__(self) -> dict[str, Any]:
        """For another process. The conversation stays here: there, `agent.conversation(result.run_id)` finds it."""
        output = [self.output] if self.status == "answered" else []
        return {name: value for name, value in vars(self).items() if name != "conversation"} | {"_output": output}

    def __repr__(self) -> str:
        return f"Result(status={self.status!r}, text={self.text!r}, run_id={self.run_id!r}, steps={self.steps})"
