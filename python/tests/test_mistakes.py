from pathlib import Path

import pytest

import loopwright
from loopwright import Agent, ChatRequest, Image, Limits, Message, Model, Policy, Tool, UsageError
from loopwright.testing import Scripted


def agent(**options):
    return Agent(Scripted("Hello."), **options)


def run(prompt="Hi.", **options):
    return agent().run_sync(prompt, **options)


def with_a_socket(connection: __import__("socket").socket): ...


def with_a_missing_type(thing: "Missing"): ...  # noqa: F821


def its_own_sub_agent():
    own = agent()
    own.add_tool(own.as_tool("again", "Ask yourself."))
    own.run_sync("Hi.")


def journal_in_a_file():
    Path("file").touch()
    agent(journal="file").run_sync("Hi.")


MISTAKES = [
    (lambda: Agent(5), TypeError, "model must be"),
    (lambda: Agent("gpt-5"), UsageError, "PROVIDER:NAME"),
    (lambda: Agent(""), UsageError, "PROVIDER:NAME"),
    (lambda: Model("openai-chat:a", temperature=-1), UsageError, "temperature"),
    (lambda: Model("local", api_key="a"), UsageError, "a model on a server"),
    (lambda: agent(instructions=5), UsageError, "instructions"),
    (lambda: agent(instructions=lambda a, b: ""), TypeError, r"takes \(ctx\)"),
    (lambda: agent(tools=["bash"]), TypeError, "must be a function"),
    (lambda: agent(tools=[lambda: 1]), UsageError, "name that services refuse"),
    (lambda: agent(tools=[run, run]), UsageError, "already"),
    (lambda: agent(output_type=[int, str]), TypeError, "must be a type"),
    (lambda: agent(output_type=5), TypeError, "output_type"),
    (lambda: agent(journal=5), TypeError, "journal must be"),
    (lambda: agent(journal="mysql://host/db"), UsageError, "postgres://"),
    (journal_in_a_file, loopwright.JournalError, "file"),
    (lambda: agent(workspace="nowhere"), UsageError, "nowhere"),
    (lambda: agent(limits={"steps": 3}), TypeError, "a Limits"),
    (lambda: agent(limits=Limits(steps=-1)), UsageError, "limits.steps"),
    (lambda: agent(limits=Limits(steps=2**80)), UsageError, "limits.steps"),
    (lambda: agent(limits=Limits(cost_usd=float("nan"))), ValueError, "range"),
    (lambda: agent(policy=Policy("yolo")), UsageError, "policy.mode"),
    (lambda: agent(policy=Policy(deny="bash")), UsageError, "policy.deny"),
    (lambda: agent(policy=Policy(deny=["bash("])), UsageError, "bash"),
    (lambda: agent(context_window=0), UsageError, "at least 1"),
    (lambda: agent(effort="much"), UsageError, "effort"),
    (lambda: agent(until=" "), UsageError, "until"),
    (lambda: agent(on_tool_error="ignore"), UsageError, "on_tool_error"),
    (lambda: agent(mcp_servers=["a"]), TypeError, "mcp_servers"),
    (lambda: agent(mcp_servers={"a": {}}), UsageError, "MCP server a"),
    (lambda: agent(mcp_servers={"a": {"command": "./nothing"}}).run_sync("Hi."), UsageError, "MCP server a"),
    (lambda: agent(deps_type=str).run_sync("Hi."), UsageError, "deps"),
    (lambda: agent().handoff(agent(), "For all."), UsageError, "name"),
    (lambda: agent().rule(lambda call: None), TypeError, r"takes \(ctx, call\)"),
    (its_own_sub_agent, UsageError, "own sub-agent"),
    (lambda: Tool(with_a_socket), TypeError, "parameters of with_a_socket"),
    (lambda: Tool(with_a_missing_type), TypeError, "Missing"),
    (lambda: Tool(lambda *all: 1, name="a"), TypeError, r"\*all"),
    (lambda: Tool(run, readonly=True), TypeError, "read_only"),
    (lambda: Tool(run, read_only=True, irreversible=True), UsageError, "both"),
    (lambda: Tool(run, requires_approval="{other}?"), UsageError, "no such parameter"),
    (lambda: run(None), TypeError, "prompt"),
    (lambda: run(" "), UsageError, "empty"),
    (lambda: run("word " * 200_000), UsageError, "window"),
    (lambda: run(run_id="../a"), UsageError, "cannot be a run's id"),
    (lambda: run(message_history=[]), TypeError, "history"),
    (lambda: run(temperature="hot"), UsageError, "hot"),
    (lambda: run(temperature=-1), UsageError, "temperature"),
    (lambda: run(tool_choice="nothing"), UsageError, "nothing"),
    (lambda: run(wait_for_turn=-1), UsageError, "wait_for_turn"),
    (lambda: run(extra_body={"a": object()}), TypeError, "object"),
    (lambda: run(history="Hi."), TypeError, "a Message"),
    (lambda: run(history=[{"role": "system", "content": "a"}]), UsageError, "instructions"),
    (lambda: run(history=[Message("assistant", calls=[loopwright.Call("a", id="1")])]), UsageError, "one result"),
    (lambda: run(images=[b"GIF"]), TypeError, "an Image"),
    (lambda: Image.from_bytes(b"words"), UsageError, "PNG"),
    (lambda: ChatRequest({"messages": []}), UsageError, "no message"),
    (lambda: agent().conversation("a").resume().wait(), loopwright.NoSuchRunError, '"a"'),
    (lambda: agent().conversation("a").approve(True), TypeError, "question"),
    (lambda: agent().replay([]).wait(), UsageError, "start of a run"),
    (lambda: agent().journal.fork("a", -1), UsageError, "step"),
]


@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES, ids=[words for _, _, words in MISTAKES])
def test_a_mistake_raises_a_clear_error(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()
