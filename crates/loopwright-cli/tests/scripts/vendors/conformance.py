"""Whether JSON fits an SDK's type. Unlike the SDKs themselves, these checks refuse a field that the type lacks."""

import base64
import collections.abc
import functools
import re
import types
import typing

import pydantic
import typing_extensions


class Misfit(AssertionError):
    pass


def require(holds, place, problem):
    if not holds:
        raise Misfit(f"{place}: {problem}")


@functools.cache
def fields_of(typed_dict):
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)


def fits_type(value, kind, place="body"):
    """For the TypedDicts of Anthropic's and OpenAI's SDKs, and those made like them."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        fits_type(value, kind.__value__, place)
    elif origin in (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated):
        fits_type(value, inner[0], place)
    elif origin in (typing.Union, types.UnionType):
        misfits = []
        for alternative in inner:
            try:
                return fits_type(value, alternative, place)
            except Misfit as misfit:
                misfits.append(misfit)
        raise max(misfits, key=lambda misfit: len(str(misfit).split(":")[0]))
    elif origin is typing.Literal:
        require(value in inner, place, f"{value!r} is none of {inner}")
    elif typing_extensions.is_typeddict(kind):
        require(isinstance(value, dict), place, "no object")
        for name, field in fields_of(kind).items():
            require(name in value or typing.get_origin(field) is not typing_extensions.Required, place, f"no {name}")
        for name in sorted(value, key=lambda name: name not in ("type", "role")):
            require(name in fields_of(kind), f"{place}.{name}", f"unknown to {kind.__name__}")
            fits_type(value[name], fields_of(kind)[name], f"{place}.{name}")
    elif origin is dict:
        require(isinstance(value, dict), place, "no object")
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "SequenceNotStr" in str(origin):
        require(isinstance(value, list), place, "no array")
        for index, item in enumerate(value):
            fits_type(item, inner[0], f"{place}.{index}")
    else:
        plain = (int, float) if kind is float else origin or kind
        require(kind is object or (isinstance(plain, type | tuple) and isinstance(value, plain)), place, f"no {kind}")


def fits_model(value, model, beyond=()):
    """For the SDKs of pydantic models: all that was sent, but the fields `beyond`, survives a round trip."""

    def survives(sent, kept, place):
        if isinstance(sent, dict):
            require(isinstance(kept, dict) and not kept.get("is_unknown"), place, "of an unknown kind")
            for name in (name for name in sent if name not in beyond and sent[name] is not None):
                require(name in kept, f"{place}.{name}", "unknown")
                survives(sent[name], kept[name], f"{place}.{name}")
        elif isinstance(sent, list):
            for index, pair in enumerate(zip(sent, kept, strict=True)):
                survives(*pair, f"{place}.{index}")

    try:
        parsed = model.model_validate(value)
    except pydantic.ValidationError as error:
        raise Misfit(str(error)) from error
    survives(value, parsed.model_dump(mode="json", by_alias=True, exclude_none=True), "body")


def fits_shape(value, shape, place="body"):
    """For AWS's service models, as botocore ships them."""
    rules = shape.metadata
    if shape.type_name == "structure" and not shape.is_document_type:
        require(isinstance(value, dict), place, "no object")
        require(set(shape.required_members) <= set(value) <= set(shape.members), place, f"has {sorted(value)}")
        require(not shape.is_tagged_union or len(value) == 1, place, "a union has one member")
        for name, member in value.items():
            fits_shape(member, shape.members[name], f"{place}.{name}")
    elif shape.type_name == "list":
        require(isinstance(value, list) and len(value) >= rules.get("min", 0), place, "no array, or too short")
        for index, item in enumerate(value):
            fits_shape(item, shape.member, f"{place}.{index}")
    elif shape.type_name == "blob":
        require(base64.b64decode(value, validate=True), place, "empty")
    elif shape.type_name != "structure":
        is_text = shape.type_name == "string"
        require(isinstance(value, str if is_text else (int, float)), place, f"no {shape.type_name}")
        size = len(value) if is_text else value
        require(rules.get("min", size) <= size <= rules.get("max", size), place, "out of bounds")
        require(value in rules.get("enum", [value]), place, "not among the values")
        require("pattern" not in rules or re.fullmatch(rules["pattern"], value), place, "against the pattern")
