"""The exceptions. All that loopwright raises are `Error`s, but for the `TypeError` of a wrong argument."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ._result import Result

Cause = Literal["rate_limit", "key", "quota", "unavailable", "too_long", "bad_request", "refusal", "guardrail"]


class ModelRetry(Exception):
    """Raise this in a tool or a check. The model gets the message as it is, and tries again."""


class Error(Exception):
    """The base of the others. Each message has the cause and the next step."""


class UsageError(Error, ValueError):
    """Something was set up or asked for wrongly. Nothing was started."""


class NoSuchRunError(Error, LookupError):
    """No run has this id."""


class BusyError(Error):
    """Another task is going on in this run. `wait_for_turn` waits for it."""


class StaleError(Error):
    """An answer is for a question that no longer waits."""


class JournalError(Error):
    """The journal cannot be read or written. Once it can, the run can be resumed."""


class LostError(JournalError):
    """This process was out of touch with the journal for too long, and another may have taken the run over."""


class NoAnswerError(Error):
    """A task has no answer, or none of the type that was asked for.

    Attributes:
        cause: What went wrong, if a model, its service or a guardrail was the reason.
        result: What the task came to, with its conversation. `None` if none began.
    """

    def __init__(self, message: str, cause: Cause | None = None, result: Result[Any] | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        # A pool of processes pickles exceptions, and a conversation belongs to one process.
        return type(self), (str(self), self.cause)


class ModelError(NoAnswerError):
    """The model or its service failed, after every retry and fallback."""


class LimitError(NoAnswerError):
    """The task reached a limit on its steps, tokens, cost or time."""


class StuckError(NoAnswerError):
    """The model made no progress, or kept giving answers that were sent back."""


class RefusedError(NoAnswerError):
    """A guardrail refused the prompt or the answer."""


class StoppedError(NoAnswerError):
    """The task was cancelled. It can be resumed."""


class WaitingError(NoAnswerError):
    """The output was asked for, and the task waits for an approval."""
