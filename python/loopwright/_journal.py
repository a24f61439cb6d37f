"""Stored runs."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _native
from ._decisions import Question, read_question
from ._json import dumps, expect
from ._operation import Operation, in_rust
from ._result import Status
from ._updates import Event
from .errors import UsageError

T = TypeVar("T")

_open: weakref.WeakSet[Journal] = weakref.WeakSet()


@dataclass(frozen=True)
class RunInfo:
    """A run at a glance. It has no `status` while a task goes on, or if its process died. `updated` is a Unix time."""

    id: str
    title: str
    status: Status | None
    steps: int
    tokens: int
    cost_usd: float | None
    updated: float


@dataclass(frozen=True)
class Rewound:
    """What a rewind did to the files: `conflicts` were not put back, and `gaps` say where the record falls short."""

    restored: list[str]
    removed: list[str]
    uncertain: list[str]
    conflicts: dict[str, str]
    gaps: list[str]


class Journal:
    """Every event of every run. It is opened at first use, by each process for itself.

    Args:
        place: A folder, for SQLite, or a `postgres://` address. Without one it is in memory, where it keeps 16 MB of
            finished runs.
    """

    def __init__(self, place: str | os.PathLike[str] | None = None) -> None:
        expect("journal", place, (str, os.PathLike, type(None)), "a folder, a postgres:// address or a Journal")
        if place is None:
            self._native = _native.Journal.in_memory()
        elif (text := os.fspath(place)).startswith(("postgres://", "postgresql://")):
            self._native = _native.Journal.in_postgres(text)
        elif "://" in text or not text:
            raise UsageError("a journal is a folder or a postgres:// address; leave it out for one in memory")
        else:
            self._native = _native.Journal.in_folder(os.path.abspath(os.path.expanduser(text)))
            _open.add(self)

    def runs(self) -> Operation[list[RunInfo]]:
        """All runs but those of sub-agents, the latest first."""
        return self._ask("runs", _read_runs)

    def waiting(self) -> Operation[list[Question]]:
        """The questions that wait for an answer, in all runs, the oldest first."""
        return self._ask("waiting", lambda waiting: list(map(read_question, waiting)))

    def abandoned(self) -> Operation[list[RunInfo]]:
        """The runs whose process died in the middle of a task. `Conversation.join` takes one over."""
        return self._ask("abandoned", _read_runs)

    def events(self, run_id: str) -> Operation[list[Event]]:
        """The events of a run, from its start."""
        return self._ask({"events": {"run_id": run_id}}, lambda events: [Event(one["type"], one) for one in events])

    def fork(self, run_id: str, step: int, new_id: str | None = None) -> Operation[str]:
        """Makes a run that shares the first `step` steps of another, and gives its id. Files are not touched."""
        return self._ask({"fork": {"run_id": run_id, "step": step, "new_id": new_id}}, str)

    def rewind(self, run_id: str, step: int) -> Operation[Rewound]:
        """Puts a run back to the end of a step. If its agent took `snapshots`, the files go back too."""
        return self._ask({"rewind": {"run_id": run_id, "step": step}}, lambda rewound: Rewound(**rewound))

    def delete(self, run_id: str) -> Operation[None]:
        """Deletes a run and those of its sub-agents, but keeps whatever a fork still needs."""
        return self._ask({"delete": {"run_id": run_id}}, lambda _: None)

    def _ask(self, query: object, read: Callable[[Any], T]) -> Operation[T]:
        return Operation(in_rust(self._native.ask, dumps(query)), read)


def _read_runs(runs: list[dict[str, Any]]) -> list[RunInfo]:
    same = "id", "title", "status", "steps", "tokens", "cost_usd"
    return [RunInfo(**{name: run[name] for name in same}, updated=run["updated"] / 1000) for run in runs]


def _disconnect_all() -> None:
    """No connection to SQLite may be carried across a fork."""
    for journal in list(_open):
        journal._native.disconnect()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_disconnect_all)
