import datetime
import enum
import functools
import os
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest

from loopwright import Agent, Call, Image, ModelRetry, Policy, Progress, RunContext, Tool, tools
from loopwright.testing import Scripted

PIXEL = bytes.fromhex("474946383961010001008000000000000000002c00000000010001000002024401003b")


def offered(function):
    model = Scripted("Done.")
    Agent(model, tools=[function]).run_sync("Go.")
    return model.requests[0].tools[0]


def result_of(tool, arguments, **options):
    model = Scripted(Call(tool.name if isinstance(tool, Tool) else tool.__name__, arguments), "Done.")
    Agent(model, tools=[tool], **options).run_sync("Go.")
    return model.requests[-1].messages[-1].results[0]


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Item:
    title: str
    size: Size


class Node(pydantic.BaseModel):
    children: list["Node"] = []


def test_a_schema_comes_from_plain_hints():
    def find(ctx: RunContext, words: list[str], order: Literal["new", "old"] = "new", most: int | None = None):
        """Find things."""

    assert offered(find) == {
        "name": "find",
        "description": "Find things.",
        "parameters": {
            "type": "object",
            "properties": {
                "words": {"type": "array", "items": {"type": "string"}},
                "order": {"type": "string", "enum": ["new", "old"], "default": "new"},
                "most": {"type": "integer"},
            },
            "required": ["words"],
            "additionalProperties": False,
        },
    }


@pytest.mark.parametrize(
    "rest",
    [
        "Args:\n    city: Where\n        it is.",
        "Parameters\n----------\ncity : str\n    Where\n    it is.",
        ":param city: Where\n    it is.",
    ],
)
def test_a_docstring_describes_the_parameters(rest):
    def weather(city: str): ...

    weather.__doc__ = f"Get the weather.\n\n{rest}"
    tool = offered(weather)
    assert tool["description"] == "Get the weather."
    assert tool["parameters"]["properties"]["city"]["description"].split() == ["Where", "it", "is."]


def test_words_in_a_hint_describe_the_parameter():
    def since(year: Annotated[int, "The first year."]): ...

    assert offered(since)["parameters"]["properties"] == {"year": {"type": "integer", "description": "The first year."}}


def test_rich_hints_are_written_out_and_read_as_their_types():
    got = []

    def order(items: list[Item], day: datetime.date, schema: Annotated[int, pydantic.Field(ge=1)] = 1, _id=None):
        got.extend([items, day, schema, _id])

    item = offered(order)["parameters"]["properties"]["items"]["items"]
    assert item["properties"] == {"title": {"type": "string"}, "size": {"enum": ["small", "large"], "type": "string"}}
    assert result_of(order, {"items": [{"title": "tea", "size": "large"}], "day": "2027-01-02"}).status == "ok"
    assert got == [[Item("tea", Size.LARGE)], datetime.date(2027, 1, 2), 1, None]
    assert "`day`" in result_of(order, {"items": [], "day": "2027-02-30"}).text
    assert "`schema`" in result_of(order, {"items": [], "day": "2027-02-03", "schema": 0}).text
    assert len(got) == 4


def test_a_type_can_hold_itself():
    def depth(tree: Node) -> int:
        return 1 + max(map(depth, tree.children), default=0)

    assert result_of(depth, {"tree": {"children": [{"children": [{}]}]}}).text == "3"


def test_a_field_can_be_the_default():
    def page(size: int = pydantic.Field(7, description="Lines.", le=9)):
        return size

    assert offered(page)["parameters"]["properties"]["size"]["description"] == "Lines."
    assert result_of(page, {}).text == "7"


def test_hints_that_are_strings_can_name_local_and_missing_types():
    @dataclass
    class Point:
        x: int

    def move(ctx: "RunContext[Missing]", to: "Point") -> "Missing":  # noqa: F821
        return to.x

    model = Scripted(Call("move", {"to": {"x": 4}}), "Done.")
    Agent(model, tools=[move]).run_sync("Go.")
    assert model.requests[1].messages[-1].results[0].text == "4"


def test_numbers_arrive_as_their_hints_say():
    def kinds(whole: int, /, real: float, *, note: str | None = None):
        return repr((whole, real, note))

    assert result_of(kinds, {"whole": "3", "real": 2, "note": None}).text == "(3, 2.0, None)"
    assert result_of(kinds, {"whole": 3, "real": 2, "other": 1}).status == "failed"


def test_the_model_cannot_change_what_partial_has_set():
    def query(text: str, tenant: str, **more):
        return [text, tenant, more]

    tool = Tool(functools.partial(query, tenant="ours"))
    assert list(offered(tool)["parameters"]["properties"]) == ["text"]
    assert result_of(tool, {"text": "a", "tenant": "theirs", "b": 1}).text == '["a","ours",{"b":1}]'


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("é\n", "é\n"),
        ("half \ud83d", "half ?"),
        (None, "(no output)"),
        (False, "false"),
        ({"é": [1, None]}, '{"é":[1,null]}'),
        (Item("tea", Size.SMALL), '{"title":"tea","size":"small"}'),
        ([Node(), datetime.date(2027, 1, 2)], '[{"children":[]},"2027-01-02"]'),
    ],
    ids=ascii,
)
def test_the_model_sees_a_result_as_text(value, text):
    assert result_of(Tool(lambda: value, name="give"), {}).text == text


def test_a_tool_can_show_an_image():
    result = result_of(Tool(lambda: ["A dot.", Image.from_bytes(PIXEL)], name="draw"), {})
    assert (result.text, [image.media_type for image in result.images]) == ("A dot.", ["image/gif"])


def test_a_wrapper_can_hide_an_async_function():
    async def later():
        return "late"

    assert result_of(Tool(lambda: later(), name="wrapped"), {}).text == "late"


def broken():
    raise KeyError("postgres://ada:hunter2@db/shop")


def test_an_exception_goes_to_the_model_and_keeps_its_traceback(caplog):
    model = Scripted(Call("broken"), "Sorry.")
    result = Agent(model, tools=[broken]).run_sync("Go.")
    told = model.requests[1].messages[-1].results[0].text
    assert told.startswith("KeyError") and "hunter2" not in told
    assert traceback.extract_tb(result.tool_errors[0].__traceback__)[-1].name == "broken"
    assert caplog.records[0].exc_info[1] is result.tool_errors[0]


def test_an_exception_can_be_hidden_but_a_retry_never_is():
    def advise():
        raise ModelRetry("Use a name.")

    assert "KeyError" not in result_of(broken, {}, on_tool_error="hide").text
    assert result_of(advise, {}, on_tool_error="hide").text == "Use a name."


def test_an_exception_can_stop_the_task():
    model = Scripted(Call("broken"), "Sorry.")
    conversation = Agent(model, tools=[broken], on_tool_error="raise").conversation()
    with pytest.raises(KeyError) as raised:
        conversation.run_sync("Go.")
    assert (raised.traceback[-1].name, len(model.requests)) == ("broken", 1)
    assert conversation.resume().wait().output == "Sorry."


def test_an_exit_in_a_tool_reaches_the_caller():
    def leave():
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        result_of(leave, {})


def test_read_only_tools_run_side_by_side():
    all_here = threading.Barrier(8)
    model = Scripted([Call("meet", {"n": n}) for n in range(8)], "Done.")
    agent = Agent(model)

    @agent.tool(read_only=True)
    def meet(n: int):
        all_here.wait()
        return n

    agent.run_sync("Go.")
    assert [result.text for result in model.requests[1].messages[-1].results] == [str(n) for n in range(8)]


def test_deps_reach_tools_instructions_and_conditions():
    model = Scripted(Call("who"), "Done.", "Done.")
    agent = Agent(model, instructions="Be brief.", deps_type=str)

    @agent.instructions
    async def greet(ctx):
        return f"The user is {ctx.deps}."

    @agent.tool(when=lambda ctx: ctx.deps == "ada")
    def who(ctx: RunContext[str]):
        return f"{ctx.deps} in {ctx.run_id}"

    agent.run_sync("Go.", deps="ada", run_id="first")
    agent.run_sync("Go.", deps="bob")
    _, second, third = model.requests
    assert second.instructions == "Be brief.\n\nThe user is ada."
    assert second.messages[-1].results[0].text == "ada in first"
    assert third.tools == []


def test_notes_outlast_the_agent_and_progress_is_streamed():
    def count(ctx: RunContext):
        ctx.progress("counting", 1, 2)
        ctx.note("count", ctx.recall("count", 0) + 1)
        return ctx.recall("count")

    for expected in "1", "2":
        model = Scripted(Call("count"), "Done.")
        assert Progress("counting", 1, 2) in list(Agent(model, tools=[count], journal="runs").start("Go.", run_id="a"))
        assert model.requests[1].messages[-1].results[0].text == expected


def test_a_conversation_gets_a_tool_that_is_added_later():
    model = Scripted("One.", "Two.")
    agent = Agent(model)
    conversation = agent.run_sync("Go.").conversation
    agent.add_tool(tools.calculate)
    conversation.run_sync("Again.")
    assert [len(request.tools) for request in model.requests] == [0, 1]


def test_built_in_tools_keep_to_the_policy_and_can_be_rewound():
    model = Scripted(
        Call("write_file", {"path": "a.txt", "content": "A"}),
        Call("write_file", {"path": "b.txt", "content": "B"}),
        "Done.",
    )
    policy = Policy(deny=["write_file(b.txt)"])
    agent = Agent(model, tools=tools.standard, policy=policy, snapshots=True, journal="../runs")
    result = agent.run_sync("Go.")
    assert (os.listdir(), [call.arguments["path"] for call in result.denied]) == (["a.txt"], ["b.txt"])
    assert [Path(path).name for path in agent.journal.rewind(result.run_id, 0).wait().removed] == ["a.txt"]
    assert os.listdir() == []


@pytest.mark.skipif(os.name != "posix", reason="Windows has no sandbox")
def test_a_command_runs_in_the_sandbox():
    secret = Path.home() / ".ssh" / "id_test"
    secret.parent.mkdir()
    secret.write_text("the private words")
    result = result_of(tools.bash, {"command": f"echo made > made.txt; python3 -c 'print(open(\"{secret}\").read())'"})
    assert Path("made.txt").read_text() == "made\n"
    assert "the private words" not in result.text
