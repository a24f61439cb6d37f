"""From type hints to JSON Schemas, and from JSON to typed values.

pydantic does that. It takes longer to import than all the rest of a start, so it is left out while the hints are plain.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import math
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from ._context import RunContext
from .errors import ModelRetry

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}
_NOTHING = inspect.Parameter.empty


class Parameters:
    """A function's parameters: their schema, and the way from a call's arguments to them."""

    def __init__(self, function: Callable[..., Any], descriptions: dict[str, str]) -> None:
        self._function = function
        described = [_without_words(one) for one in _parameters_of(function)]
        self._all = [one for one, _ in described]
        descriptions = descriptions | {one.name: words for one, words in described if words}
        self._offered = [one for one in self._all if one.annotation is not RunContext and one.kind != one.VAR_KEYWORD]
        self.defaults = {one.name: None if one.default is _NOTHING else one.default for one in self._offered}
        takes_any = any(one.kind == one.VAR_KEYWORD for one in self._all)
        plain = {one.name: _plain_schema(one) for one in self._offered}
        if takes_any or None in plain.values():
            self.schema, self._read = self._through_pydantic(takes_any)
        else:
            required = [one.name for one in self._offered if one.default is _NOTHING]
            self.schema = {"type": "object", "properties": plain, "required": required, "additionalProperties": False}
            self._read = self._read_plain
        for name, schema in self.schema["properties"].items():
            if name in descriptions:
                schema.setdefault("description", descriptions[name])

    def call(self, context: RunContext[Any], arguments: dict[str, Any]) -> Any:
        """Calls the function. Rust has checked the arguments against the schema."""
        named = self._read(arguments) | {one.name: context for one in self._all if one.annotation is RunContext}
        positional = [named.pop(one.name, one.default) for one in self._all if one.kind == one.POSITIONAL_ONLY]
        return self._function(*positional, **named)

    def _read_plain(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # JSON has one kind of number.
        numbers, properties = {"integer": int, "number": float}, self.schema["properties"]
        return {name: numbers.get(properties[name]["type"], lambda it: it)(value) for name, value in arguments.items()}

    def _through_pydantic(self, takes_any: bool) -> tuple[dict[str, Any], Callable[[dict[str, Any]], dict[str, Any]]]:
        import pydantic

        # Under aliases, since pydantic keeps names such as `schema` and `_id` for itself.
        names = {f"field_{place}": one.name for place, one in enumerate(self._offered)}
        fields: dict[str, Any] = {
            field: (Annotated[one.annotation, pydantic.Field(alias=one.name)], _default_of(one))
            for field, one in zip(names, self._offered, strict=True)
        }
        config = pydantic.ConfigDict(extra="allow" if takes_any else "forbid")
        with _explained(f"the parameters of {name_of(self._function)}"):
            model = pydantic.create_model("Arguments", __config__=config, **fields)
            schema = model.model_json_schema()
        # A field that is left out gets the function's own default, and not pydantic's copy of it.
        own = {one.name for one in self._offered if not isinstance(one.default, pydantic.fields.FieldInfo)}
        bound = _bound_keywords(self._function)

        def read(arguments: dict[str, Any]) -> dict[str, Any]:
            with _sent_back("Bad arguments: {}. Fix them and call again."):
                values = model.model_validate_json(json.dumps(arguments))
            given = {name: getattr(values, field) for field, name in names.items()}
            more = {name: value for name, value in (values.model_extra or {}).items() if name not in bound}
            return more | {name: value for name, value in given.items() if name in arguments or name not in own}

        return schema, read


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(source_of(function), "__name__", type(function).__name__))


def source_of(function: Callable[..., Any]) -> Any:
    """What has its name and its docstring."""
    return source_of(function.func) if isinstance(function, functools.partial) else function


def _bound_keywords(function: Callable[..., Any]) -> dict[str, Any]:
    """What `functools.partial` has set is the program's choice, and the model must not change it."""
    return function.keywords if isinstance(function, functools.partial) else {}


def _without_words(parameter: inspect.Parameter) -> tuple[inspect.Parameter, str]:
    """Takes the description out of `Annotated[int, "The year."]`."""
    if typing.get_origin(parameter.annotation) is not Annotated:
        return parameter, ""
    hint, *notes = typing.get_args(parameter.annotation)
    words = [note for note in notes if isinstance(note, str)]
    return parameter.replace(annotation=hint) if len(words) == len(notes) else parameter, " ".join(words)


def _default_of(parameter: inspect.Parameter) -> Any:
    return ... if parameter.default is _NOTHING else parameter.default


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    source = inspect.unwrap(source_of(function))
    module = sys.modules.get(getattr(source, "__module__", ""))
    namespaces = getattr(source, "__globals__", vars(module) if module else {}), _names_of_the_caller()
    parameters = []
    for one in inspect.signature(function).parameters.values():
        if one.kind == one.VAR_POSITIONAL:
            raise TypeError(f"a model names each argument, so the tool {name_of(function)} cannot take *{one.name}")
        try:
            if one.name not in _bound_keywords(function):
                parameters.append(one.replace(annotation=_resolve(one.annotation, *namespaces)))
        except NameError as error:
            raise TypeError(f"the hint of {one.name} in {name_of(function)} cannot be read: {error}") from None
    return parameters


def _names_of_the_caller() -> dict[str, Any]:
    """A hint that is a string can name a class of the function in which the tool is defined."""
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def _resolve(hint: Any, global_names: dict[str, Any], local_names: dict[str, Any]) -> Any:
    # The type of the deps is often imported only for the type checker.
    if isinstance(hint, str) and re.match(r"(\w+\.)*RunContext\b", hint):
        return RunContext
    holder = types.SimpleNamespace(__annotations__={"hint": Any if hint is _NOTHING else hint})
    hint = typing.get_type_hints(holder, global_names, local_names, include_extras=True)["hint"]
    return RunContext if typing.get_origin(hint) is RunContext else hint


def _plain_schema(parameter: inspect.Parameter) -> dict[str, Any] | None:
    hint, default = parameter.annotation, parameter.default
    choices = [choice for choice in typing.get_args(hint) if choice is not type(None)]
    if default is None and typing.get_origin(hint) in (typing.Union, types.UnionType) and len(choices) == 1:
        hint = choices[0]
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    schema: dict[str, Any]
    if type(hint) is type and hint in _SCALARS:
        schema = {"type": _SCALARS[hint]}
    elif origin is list and inner == (str,):
        schema = {"type": "array", "items": {"type": "string"}}
    elif origin is Literal and all(type(choice) is str for choice in inner):
        schema = {"type": "string", "enum": list(inner)}
    else:
        return None
    if default is None or default is _NOTHING:
        return schema
    return _with_default(schema, default) if type(default) in _SCALARS else None


def _with_default(schema: dict[str, Any], default: Any) -> dict[str, Any]:
    return schema if isinstance(default, float) and not math.isfinite(default) else schema | {"default": default}


class Output:
    """The type of an answer."""

    def __init__(self, hint: Any) -> None:
        self.schema: dict[str, Any] | None = None
        if hint is not str:
            import pydantic

            with _explained(f"the output_type {hint!r}"):
                self._adapter = pydantic.TypeAdapter(hint)
                self.schema = self._adapter.json_schema()

    def read(self, text: str) -> Any:
        """Raises `ModelRetry` if the text is not of this type."""
        if self.schema is None:
            return text
        with _sent_back("That answer cannot be read: {}. Reply with nothing but the JSON."):
            return self._adapter.validate_json(text)


_outputs = functools.lru_cache(maxsize=256)(Output)


def output_of(hint: Any) -> Output:
    if hint is None or isinstance(hint, (list, tuple, dict, set, str)):
        raise TypeError(f"output_type must be a type, such as a dataclass or `A | B`, not {hint!r}")
    return _outputs(hint)


def to_text(value: Any) -> str:
    """A tool's result, as the model sees it."""
    if value is None or isinstance(value, str):
        return value or ""
    with contextlib.suppress(TypeError):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    import pydantic_core

    return pydantic_core.to_json(value, fallback=str).decode()


@contextlib.contextmanager
def _explained(subject: str) -> Iterator[None]:
    import pydantic

    try:
        yield
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, AttributeError) as error:
        raise TypeError(f"{subject} cannot be put as a JSON Schema: {str(error).splitlines()[0]}") from error


@contextlib.contextmanager
def _sent_back(advice: str) -> Iterator[None]:
    import pydantic

    try:
        yield
    except pydantic.ValidationError as error:
        places = ((".".join(map(str, one["loc"])), one["msg"]) for one in error.errors()[:5])
        problems = (f"`{place}`: {problem}" if place else problem for place, problem in places)
        raise ModelRetry(advice.format("; ".join(problems))) from error
