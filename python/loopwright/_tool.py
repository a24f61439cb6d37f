"""Tools: a function, with a schema from its hints and a description from its docstring."""

from __future__ import annotations

import inspect
import string
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._hints import Parameters, name_of, source_of, to_text
from ._host import Callback
from ._json import dumps, expect
from ._messages import Image
from ._settings import ToolOptions, check_names
from .errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._agent import Agent


class Tool:
    """Something that a model can call. `Agent.tool` makes one; make your own to give it options in `Agent(tools=…)`.

    An async function runs on the caller's event loop, and a plain one in a thread. The model sees a string that it
    returns as it is, an `Image` as a picture, and any other value as JSON.
    """

    name: str
    # What Rust is given: a tool of its own, or the agent and the description from which to make one.
    _source: _native.Tool | tuple[Agent[Any, Any], str]
    _condition: Callback | None = None
    _keeps: object = None

    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        if not callable(function):
            raise TypeError(f"a tool must be a function, not {type(function).__name__}; give options by keyword")
        if inspect.isasyncgenfunction(function):
            raise TypeError(f"the tool {name_of(function)} must return its result, and not yield it")
        check_names(options, ToolOptions.__annotations__)
        if options.get("read_only") and options.get("irreversible"):
            raise UsageError("a tool cannot be both read_only and irreversible")
        self.name = options.get("name", name_of(function))
        description, descriptions = _read_docstring(function)
        parameters = Parameters(function, descriptions)
        run = Callback(function, parameters.call, _write_result, may_retry=True, failure=f"the tool {self.name} failed")
        question = _question(options.get("requires_approval", False), parameters)
        spec = {
            "function": run.number,
            "name": self.name,
            "description": options.get("description", description),
            "parameters": parameters.schema,
            "question": question and question.number,
            **{trait: options.get(trait, False) for trait in ("read_only", "irreversible", "idempotent")},
        }
        self._source, self._keeps = _native.Tool.function(dumps(spec)), (run, question)
        if (when := options.get("when")) is not None:
            check_takes(when, "ctx")
            self._condition = Callback(when, when, bool)

    @classmethod
    def _of(cls, name: str, source: _native.Tool | tuple[Agent[Any, Any], str], keeps: object = None) -> Tool:
        tool = cls.__new__(cls)
        tool.name, tool._source, tool._keeps = name, source, keeps
        return tool

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


def takes(function: Callable[..., Any], *arguments: str) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def check_takes(function: Callable[..., Any], *arguments: str) -> None:
    if not takes(function, *arguments):
        raise TypeError(f"{name_of(function)} must be a function that takes ({', '.join(arguments)})")


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter, in Google's, NumPy's or Sphinx's style."""
    text = inspect.getdoc(source_of(function)) or ""
    if "\n" not in text:
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    returns = f"Returns: {parsed.returns.description}" if parsed.returns and parsed.returns.description else ""
    description = "\n".join(filter(None, [(parsed.description or "").strip(), returns]))
    return description, {one.arg_name: one.description for one in parsed.params if one.description}


def _question(wording: bool | str, parameters: Parameters) -> Callback | None:
    if expect("requires_approval", wording, (bool, str), "True, False or a question") is False:
        return None
    template = wording if isinstance(wording, str) else ""
    for _, field, _, _ in string.Formatter().parse(template):
        if field is not None and field.split("[")[0] not in parameters.defaults:
            raise UsageError(f"the question has {{{field}}}, and the tool has no such parameter")

    def word(_: object, arguments: dict[str, Any]) -> str | None:
        return template.format_map(parameters.defaults | arguments) or None

    return Callback(word, word, lambda text: text)


def _write_result(value: object) -> tuple[str, list[Image]]:
    items = list(value) if isinstance(value, (list, tuple)) else [value]
    if images := [item for item in items if isinstance(item, Image)]:
        return "\n".join(to_text(item) for item in items if not isinstance(item, Image)), images
    return to_text(value), []
