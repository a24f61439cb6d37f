"""The command's system prompts, for an agent with the built-in tools."""

from . import _native

STANDARD = _native.STANDARD_PROMPT
"""For a small model."""
STRONG = _native.STRONG_PROMPT
"""For a strong one."""
