"""The extension module. Its source is in crates/loopwright-python. Every `bytes` but an image's is JSON."""

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias, final

from typing_extensions import Self

__all__ = [
    "STANDARD_PROMPT",
    "STREAM_HEADERS",
    "STRONG_PROMPT",
    "VERSION",
    "Agent",
    "Conversation",
    "Journal",
    "Model",
    "Reader",
    "Request",
    "Servers",
    "Task",
    "Tool",
    "connect",
    "read_chat_request",
    "read_image",
    "take_job",
]

# Takes a job. It must not block: what does, it returns.
_Callee: TypeAlias = Callable[[str, Any], Callable[[], None] | None]

VERSION: Final[str]
STANDARD_PROMPT: Final[str]
STRONG_PROMPT: Final[str]
STREAM_HEADERS: Final[list[tuple[str, str]]]

def connect(bell: int, warn: _Callee) -> None: ...
def take_job() -> tuple[_Callee, str, Request | None] | None: ...
def read_chat_request(body: bytes) -> tuple[str, str]: ...
def read_image(bytes: bytes) -> tuple[str, str]: ...

@final
class Request:
    @property
    def is_cancelled(self) -> bool: ...
    def answer(self, reply: bytes) -> None: ...
    def progress(self, label: str, done: int, total: int) -> None: ...
    def note(self, key: str, value: bytes) -> None: ...
    def recall(self, key: str) -> str | None: ...

@final
class Model:
    @staticmethod
    def named(spec: bytes) -> Model: ...
    @staticmethod
    def scripted(name: str, script: bytes) -> Model: ...
    @staticmethod
    def function(name: str, function: bytes, host: _Callee) -> Model: ...
    def requests(self) -> str: ...
    def reply(self, asked: bytes, done: _Callee) -> None: ...

@final
class Tool:
    @staticmethod
    def function(spec: bytes) -> Tool: ...
    @staticmethod
    def built_in(which: bytes) -> list[tuple[str, Tool]]: ...
    @staticmethod
    def agent(agent: Agent, name: str, description: str) -> Tool: ...
    @staticmethod
    def expert(model: Model) -> Tool: ...

@final
class Journal:
    @staticmethod
    def in_memory() -> Journal: ...
    @staticmethod
    def in_folder(folder: str) -> Journal: ...
    @staticmethod
    def in_postgres(url: str) -> Journal: ...
    def ask(self, query: bytes, done: _Callee) -> None: ...
    def disconnect(self) -> None: ...

@final
class Servers:
    def __new__(cls, json: bytes, workspace: str) -> Self: ...
    def close(self, done: _Callee) -> None: ...

@final
class Agent:
    def __new__(
        cls,
        spec: bytes,
        models: Sequence[Model],
        tools: Sequence[Tool],
        journal: Journal,
        servers: Servers | None,
        colleagues: Sequence[Agent],
    ) -> Self: ...

@final
class Conversation:
    def __new__(cls, id: str | None) -> Self: ...
    @property
    def id(self) -> str: ...
    def start(self, agent: Agent, model: Model | None, spec: bytes, host: _Callee, done: _Callee) -> Task: ...
    def ask(self, agent: Agent, query: bytes, host: _Callee, done: _Callee) -> None: ...

@final
class Task:
    def cancel(self) -> None: ...
    def started(self, done: _Callee) -> None: ...
    def read(self, form: bytes) -> Reader: ...

@final
class Reader:
    def next(self, done: _Callee) -> None: ...
