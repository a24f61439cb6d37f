"""An agent loop that you can read and trust: any model, typed tools, and a journal that survives a crash.

from loopwright import Agent

agent = Agent("anthropic", instructions="Be brief.", journal="runs/")

@agent.tool
def add(a: int, b: int) -> int:
    '''Add two numbers.'''
    return a + b

print(agent.run_sync("What is 2 + 3?").output)
"""

from . import _native
from ._agent import Agent
from ._context import RunContext
from ._conversation import Conversation, Replay
from ._decisions import Approve, Ask, Deny, Question
from ._journal import Journal, Rewound, RunInfo
from ._messages import Call, Image, Message, ToolResult
from ._model import Model
from ._operation import Operation
from ._result import Result, Usage
from ._settings import Limits, Options, Policy, PromptOptions, RunLimits, RunOptions, ToolOptions
from ._streams import ChatRequest, ClientStream, Stream
from ._task import Task
from ._tool import Tool
from ._updates import ChildUpdate, Event, Progress, TextDelta, ThoughtDelta, Update
from .errors import (
    BusyError,
    Error,
    JournalError,
    LimitError,
    LostError,
    ModelError,
    ModelRetry,
    NoAnswerError,
    NoSuchRunError,
    RefusedError,
    StaleError,
    StoppedError,
    StuckError,
    UsageError,
    WaitingError,
)

__version__ = _native.VERSION

__all__ = [
    "Agent",
    "Approve",
    "Ask",
    "BusyError",
    "Call",
    "ChatRequest",
    "ChildUpdate",
    "ClientStream",
    "Conversation",
    "Deny",
    "Error",
    "Event",
    "Image",
    "Journal",
    "JournalError",
    "LimitError",
    "Limits",
    "LostError",
    "Message",
    "Model",
    "ModelError",
    "ModelRetry",
    "NoAnswerError",
    "NoSuchRunError",
    "Operation",
    "Options",
    "Policy",
    "Progress",
    "PromptOptions",
    "Question",
    "RefusedError",
    "Replay",
    "Result",
    "Rewound",
    "RunContext",
    "RunInfo",
    "RunLimits",
    "RunOptions",
    "StaleError",
    "StoppedError",
    "Stream",
    "StuckError",
    "Task",
    "TextDelta",
    "ThoughtDelta",
    "Tool",
    "ToolOptions",
    "ToolResult",
    "Update",
    "Usage",
    "UsageError",
    "WaitingError",
]
