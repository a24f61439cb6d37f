"""What a tool, a guardrail or a check is told of its task."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from ._generics import DepsT
from ._json import dumps
from .errors import UsageError

if TYPE_CHECKING:
    from . import _native
    from ._hints import Output


@dataclass(frozen=True)
class RunContext(Generic[DepsT]):
    """A tool gets this in the parameter that is annotated with it. The model does not see that parameter.

    Attributes:
        deps: What the program knows and the model must not choose, such as who has signed in. It is not stored.
        run_id: The run. In a sub-agent's tool it is the sub-agent's.
        call_id: The call, if there is one.
        idempotency_key: This call's alone, and the same on any machine and after any crash.
        workspace: The folder where tools work.
    """

    deps: DepsT
    run_id: str = ""
    call_id: str = ""
    idempotency_key: str = ""
    workspace: str = "."
    _request: _native.Request | None = field(default=None, repr=False)
    _output: Output | None = field(default=None, repr=False)

    @property
    def is_cancelled(self) -> bool:
        """Whether the task has been stopped. A plain function cannot be interrupted, so a slow one should look."""
        return self._request is not None and self._request.is_cancelled

    def progress(self, label: str, done: int = 0, total: int = 0) -> None:
        """Tells whoever streams the task how far slow work has come. A `total` of 0 is unknown."""
        if self._request:
            self._request.progress(label, done, total)

    def note(self, key: str, value: Any) -> None:
        """Keeps a JSON value for later calls of the run. It is stored with the result, so it survives a restart."""
        self._running().note(key, dumps(value))

    def recall(self, key: str, default: Any = None) -> Any:
        """What this or an earlier call of the run has noted."""
        value = self._running().recall(key)
        return default if value is None else json.loads(value)

    def _running(self) -> _native.Request:
        if self._request is None:
            raise UsageError("this context belongs to no task, so it has no notes")
        return self._request
