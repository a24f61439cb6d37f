"""Questions about calls, and what a rule, a guardrail or an approver can say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Question:
    """A call that waits for its approval, or a question of `ask_user`.

    Attributes:
        id: What an answer must name.
        run_id: The run to answer.
        text: What the call would do, or the question itself.
        tool: The tool. For a sub-agent's question it is the one that started the sub-agent.
        arguments: Its arguments.
        reasons: Why it is asked about.
        is_open: It asks for words, and not for a yes or no.
        options: Words to choose from.
    """

    id: str
    run_id: str
    text: str
    tool: str
    arguments: dict[str, Any]
    reasons: tuple[str, ...]
    is_open: bool
    options: tuple[str, ...]


@dataclass(frozen=True)
class Approve:
    """An approver's yes: by whom, perhaps with other arguments, and perhaps for such calls until the task ends."""

    by: str | None = None
    arguments: Mapping[str, Any] | None = None
    always: bool = False


@dataclass(frozen=True)
class Deny:
    """A no. For a call or a result, the model gets the reason. An approver can say by whom."""

    reason: str = ""
    by: str | None = None


@dataclass(frozen=True)
class Ask:
    """The call needs an approval, for this reason."""

    reason: str


def read_question(pending: dict[str, Any]) -> Question:
    asked = pending["question"]
    return Question(
        id=pending["call"],
        run_id=pending["run"],
        text=asked["action"],
        tool=pending["tool"],
        arguments=pending["arguments"],
        reasons=tuple(asked.get("reasons", ())),
        is_open=asked.get("is_open", False),
        options=tuple(asked.get("options", ())),
    )


def write_answer(answer: object, question: str | None = None) -> dict[str, Any]:
    match answer:
        case None:
            return {"approval": "later"}
        case bool():
            return write_answer(Approve() if answer else Deny(), question)
        case str():
            return {"call": question, "approval": {"reply": answer}}
        case Deny(reason, by):
            return {"call": question, "approval": {"no": reason or None}, "by": by}
        case Approve(by, arguments, always):
            return {"call": question, "approval": "always" if always else "yes", "by": by, "arguments": arguments}
    raise TypeError(f"an approver must return True, False, Approve, Deny, words or None, not {type(answer).__name__}")
