import asyncio
import json
import threading
from dataclasses import dataclass

import pytest

import loopwright
from loopwright import Agent, Call, ChatRequest, Deny, Event, TextDelta, ToolResult, tools
from loopwright.testing import Failure, Scripted


def calculator():
    return Agent(Scripted(["Let me see.", Call("calculate", {"expression": "6*7"})], "42."), tools=[tools.calculate])


def test_updates_come_in_order_to_both_kinds_of_loop():
    async def gather():
        return [update async for update in calculator().start("Go.")]

    for updates in list(calculator().start("Go.")), asyncio.run(gather()):
        assert [type(it) for it in updates if not isinstance(it, Event)] == [TextDelta, Call, ToolResult, TextDelta]
        assert (updates[0].type, updates[-1].type) == ("run_started", "task_ended")


def test_words_come_before_the_task_has_ended():
    has_read = threading.Event()
    agent = Agent(Scripted(["First.", Call("wait")], "Second."), tools=[loopwright.Tool(has_read.wait, name="wait")])
    task, words = agent.start("Go."), []
    for piece in task.text():
        words.append(piece)
        has_read.set()
    assert (words, task.wait().output) == (["First.", "\n\nSecond."], "Second.")


def test_a_typed_answer_comes_in_parts(server):
    @dataclass
    class Summary:
        points: list[str]

    server.replies.append('{"points": ["one thing", "another"]}')
    task = Agent("openai-chat:test").start("Go.", output_type=Summary)
    parts = list(task.partial_outputs())
    assert len(parts) > 3 and parts[-1] == {"points": ["one thing", "another"]}
    assert task.wait().output == Summary(["one thing", "another"])


def test_a_stream_raises_what_the_task_would():
    with pytest.raises(loopwright.ModelError):
        list(Agent(Scripted(Failure("down"))).start("Go.").text())


def test_a_task_has_one_stream():
    task = calculator().start("Go.")
    list(task)
    with pytest.raises(loopwright.UsageError, match="only once"):
        task.text()


def test_a_client_sees_no_tool_and_no_error_unless_it_is_shown(caplog):
    assert "calculate" not in "".join(calculator().start("Go.").for_client().sse())
    events = list(calculator().start("Go.").for_client(show_tools=["calculate"]).events())
    assert [event["result"] for event in events if event["type"] == "tool_returned"] == ["42"]
    (end,) = Agent(Scripted(Failure("the secret host is down"))).start("Go.").for_client().events()
    assert end["status"] == "failed" and "secret" not in json.dumps(end)


def test_the_chat_protocols():
    body = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi."}]}
    request, agent = ChatRequest(body), Agent(Scripted("Hello."))
    frames = list(agent.start(request, run_id=request.thread).for_client().ag_ui(request))
    assert json.loads(frames[0].removeprefix("data: ")) == {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}
    again = list(agent.start(request, run_id=request.thread).for_client().vercel())
    assert "Hello." in "".join(again) and again[-1] == "data: [DONE]\n\n"


def test_started_raises_before_anything_is_streamed():
    agent = Agent(Scripted("Hello."))
    agent.on_prompt(lambda ctx, prompt: Deny("rude") if "fool" in prompt else None)
    with pytest.raises(loopwright.RefusedError):
        agent.start("You fool.").started().wait()
    task = agent.start("Hi.")
    task.started().wait()
    assert [run.id for run in agent.journal.runs().wait()] == [task.run_id]
    assert list(task.text()) == ["Hello."]
