"""Values on their way to Rust."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    if dataclasses.is_dataclass(value):
        return vars(value)
    raise TypeError(f"a {type(value).__name__} cannot be given here; use strings, numbers, lists and dicts")


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def dumps(value: Any) -> bytes:
    # A file's name, or half of an emoji, can hold a lone surrogate.
    return _ENCODER.encode(value).encode(errors="replace")


def expect(name: str, value: T, kind: type | tuple[type, ...], wanted: str) -> T:
    """Gives `value` back, if it is of this kind."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
    return value
