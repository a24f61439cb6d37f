"""The extension module. Its source is in crates/loopwright-python. Every `bytes` but an image's is JSON."""

from collections.abc import Sequence
from typing import Final, final

from typing_extensions import Self

__all__ = [
    "STANDARD_PROMPT",
    "STREAM_HEADERS",
    "STRONG_PROMPT",
    "VERSION",
    "Agent",
    "Callee",
    "Conversation",
    "Job",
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

VERSION: Final[str]
STANDARD_PROMPT: Final[str]
STRONG_PROMPT: Final[str]
STREAM_HEADERS: Final[list[tuple[str, str]]]

def connect(bell: int, warn: Callee) -> None: ...
def take_job() -> Job | None: ...
def read_chat_request(body: bytes) -> tuple[str, str]: ...
def read_image(bytes: bytes) -> tuple[str, str]: ...

@final
class Callee:
    def __new__(cls, number: int, is_permanent: bool) -> Self: ...

@final
class Job:
    @property
    def callee(self) -> int: ...
    @property
    def message(self) -> str | None: ...
    def take_request(self) -> Request | None: ...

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
    def function(name: str, function: bytes, host: Callee) -> Model: ...
    def requests(self) -> str: ...
    def reply(self, asked: bytes, done: Callee) -> None: ...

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
    def ask(self, query: bytes, done: Callee) -> None: ...
    def disconnect(self) -> None: ...

@final
class Servers:
    def __new__(cls, json: bytes, workspace: str) -> Self: ...
    def close(self, done: Callee) -> None: ...

@final
class Agent:
    def __new__(
        cls,
        spec: bytes,
        models: Sequence[Model],
        tools: Sequence[Tool],
        journal: Journal,
        servers: Servers,
        colleagues: Sequence[Agent],
    ) -> Self: ...

@final
class Conversation:
    def __new__(cls, id: str | None) -> Self: ...
    @property
    def id(self) -> str: ...
    def start(self, agent: Agent, model: Model | None, spec: bytes, host: Callee, done: Callee) -> Task: ...
    def ask(self, agent: Agent, query: bytes, host: Callee, done: Callee) -> None: ...

@final
class Task:
    def cancel(self) -> None: ...
    def started(self, done: Callee) -> None: ...
    def read(self, form: bytes) -> Reader: ...

@final
class Reader:
    def next(self, done: Callee) -> None: ...
