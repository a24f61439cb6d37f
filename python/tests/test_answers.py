import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydantic
import pytest

import loopwright
from loopwright import Agent, Call, Limits, Message, Model, ModelRetry, RunLimits, Usage, tools
from loopwright.testing import Failure, FunctionModel, Scripted


@dataclass
class City:
    name: str
    people: int


class Even(pydantic.BaseModel):
    number: int

    @pydantic.field_validator("number")
    @classmethod
    def is_even(cls, number):
        if number % 2:
            raise ValueError("it must be even")
        return number


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (City, '```json\n{"name": "Oslo", "people": 7}\n```', City("Oslo", 7)),
        (Even, '{"number": 2}', Even(number=2)),
        (list[City], '[{"name": "Oslo", "people": 7}]', [City("Oslo", 7)]),
        (Even | City, '{"name": "Oslo", "people": 7}', City("Oslo", 7)),
        (Literal["yes", "no"], '"no"', "no"),
        (bool, "false", False),
    ],
)
def test_an_answer_has_its_type(kind, text, value):
    assert Agent(Scripted(text), output_type=kind).run_sync("Go.").output == value
    assert Agent(Scripted(text)).run_sync("Go.", output_type=kind).output == value


def test_a_result_can_go_to_another_process():
    result = pickle.loads(pickle.dumps(Agent(Scripted('{"number": 2}'), output_type=Even).run_sync("Go.")))
    assert (result.output, result.steps) == (Even(number=2), 1)


def test_what_a_schema_or_a_validator_refuses_goes_back_to_the_model():
    model = Scripted("Two.", '{"number": 3}', '{"number": 4}')
    assert Agent(model, output_type=Even).run_sync("Go.").output.number == 4
    assert "not JSON" in model.requests[1].messages[-1].text
    assert "it must be even" in model.requests[2].messages[-1].text


def test_a_check_sends_an_answer_back_three_times():
    model = Scripted(*(f'{{"name": "Atlantis", "people": {n}}}' for n in range(9)))
    agent = Agent(model, output_type=City)

    @agent.check
    def exists(ctx, city):
        raise ModelRetry(f"{city.name} does not exist.")

    with pytest.raises(loopwright.StuckError, match="Atlantis does not exist"):
        agent.run_sync("Go.")
    assert len(model.requests) == 4


def test_the_fixed_example_works_over_http(server):
    server.replies += [("add", {"a": 2, "b": 3}), "It is 5."]
    agent = Agent("openai-chat:test", instructions="Be brief.", journal="runs/")

    @agent.tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    result = agent.run_sync("What is 2 + 3?")
    assert (result.output, result.steps, result.usage) == ("It is 5.", 2, Usage(200, 20, 0, None))
    assert server.requests[1]["messages"][-1]["content"] == "5"
    assert add(1, 1) == 2


def test_keys_and_addresses_are_found_as_for_the_command(server, monkeypatch):
    server.otherwise = "Hello."
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.delenv("OPENAI_API_KEY")
    Path(".env").write_text(f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY=from-the-file\n")
    Agent("openai-chat:test").run_sync("Hi.")
    own = Model("openai-chat:own", base_url=server.url, api_key="given", temperature=0.5, headers={"x-a": "b"})
    Agent(own).run_sync("Hi.")
    assert [headers["authorization"] for headers in server.headers] == ["Bearer from-the-file", "Bearer given"]
    assert (server.requests[1]["temperature"], server.headers[1]["x-a"]) == (0.5, "b")


def test_a_key_can_be_set_after_the_agent_is_made(server, monkeypatch):
    server.replies.append("Hello.")
    monkeypatch.delenv("OPENAI_API_KEY")
    agent = Agent("openai-chat:test")
    monkeypatch.setenv("OPENAI_API_KEY", "late")
    agent.run_sync("Hi.")
    assert server.headers[0]["authorization"] == "Bearer late"


def test_options_hold_for_one_task(server):
    server.replies += [("calculate", {"expression": "1+1"}), "Deux.", "Two."]
    conversation = Agent("openai-chat:usual", tools=[tools.calculate]).conversation()
    options = {"temperature": 0.2, "headers": {"x-id": "7"}, "extra_body": {"user": "ada"}, "tool_choice": "calculate"}
    conversation.run_sync("Add.", model="openai-chat:other", instructions="In French.", **options)
    conversation.run_sync("Again.")
    first, _, last = server.requests
    assert (first["model"], first["temperature"], first["user"], server.headers[0]["x-id"]) == (
        "other",
        0.2,
        "ada",
        "7",
    )
    assert first["tool_choice"]["function"]["name"] == "calculate" and "French" in first["messages"][0]["content"]
    assert last["model"] == "usual" and "temperature" not in last


def test_a_model_that_fails_raises_and_can_be_resumed(server):
    server.replies += [401, "Hello."]
    with pytest.raises(loopwright.ModelError) as raised:
        Agent("openai-chat:test").run_sync("Hi.")
    assert (raised.value.cause, raised.value.result.status) == ("key", "failed")
    assert pickle.loads(pickle.dumps(raised.value)).cause == "key"
    assert raised.value.result.conversation.resume().wait().output == "Hello."


def test_a_fallback_takes_over():
    agent = Agent(Scripted(Failure("no credit")), fallback=Scripted("Hello.", name="scripted:second"))
    assert agent.run_sync("Hi.").output == "Hello."


def test_limits_raise():
    model = FunctionModel(lambda request: Call("calculate", {"expression": str(len(request.messages))}))
    with pytest.raises(loopwright.LimitError, match="3 steps"):
        Agent(model, tools=[tools.calculate], limits=Limits(steps=3)).run_sync("Go.")
    conversation = Agent(Scripted("One.", "Two."), run_limits=RunLimits(steps=1)).run_sync("Go.").conversation
    with pytest.raises(loopwright.LimitError):
        conversation.run_sync("Again.")


def test_history_goes_out_and_comes_in():
    first = Agent(Scripted(Call("calculate", {"expression": "6*7"}), "42."), tools=[tools.calculate]).run_sync("6*7?")
    messages = first.conversation.messages().wait()
    assert [(message.role, message.text) for message in messages][::3] == [("user", "6*7?"), ("assistant", "42.")]

    kept = pydantic.TypeAdapter(list[Message])
    model = Scripted("Yes.", "Yes.")
    Agent(model).run_sync("Sure?", history=kept.validate_json(kept.dump_json(messages)))
    assert model.requests[0].messages == [*messages, Message("user", "Sure?")]
    Agent(model).run_sync(
        "Sure?", history=[{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Yo."}]
    )
    assert [message.text for message in model.requests[1].messages] == ["Hi.", "Yo.", "Sure?"]


def test_a_message_with_an_id_is_taken_once():
    model = Scripted("One.", "Two.")
    agent = Agent(model)
    results = [agent.run_sync("Go.", run_id="a", message_id="m", attachments={"log": "a line"}) for _ in range(2)]
    assert ([result.output for result in results], len(model.requests)) == (["One.", "One."], 1)
    assert "a line" in model.requests[0].messages[0].text


def test_a_function_can_be_the_model():
    async def echo(request):
        return request.messages[-1].text.upper()

    assert Agent(FunctionModel(echo)).run_sync("hi").output == "HI"
    with pytest.raises(loopwright.ModelError, match="ZeroDivisionError"):
        Agent(FunctionModel(lambda request: 1 / 0)).run_sync("hi")


def test_a_sub_agent_shares_the_deps_and_the_bill():
    helper = Agent(Scripted(Call("who"), "It is Ada."), deps_type=str)
    lead = Agent(Scripted(Call("ask", {"task": "Who?"}), "Ada."), tools=[helper.as_tool("ask", "Ask.")], deps_type=str)

    @helper.tool
    def who(ctx: loopwright.RunContext[str]):
        return ctx.deps

    updates = list(lead.start("Go.", deps="ada"))
    of_the_helper = [update.update for update in updates if isinstance(update, loopwright.ChildUpdate)]
    assert [update.text for update in of_the_helper if isinstance(update, loopwright.ToolResult)] == ["ada"]
    assert [update.text for update in updates if isinstance(update, loopwright.ToolResult)] == ["It is Ada."]


def test_handoffs_can_go_round():
    models = [
        Scripted(Call("transfer_to_billing"), "Desk again."),
        Scripted(Call("transfer_to_legal")),
        Scripted("Legal here.", Call("transfer_to_desk")),
    ]
    desk, billing, legal = (Agent(model, name=name) for model, name in zip(models, ["desk", "billing", "legal"]))
    desk.handoff(billing, "For bills.")
    billing.handoff(legal, "For disputes.")
    legal.handoff(desk, "For the rest.")
    assert desk.run_sync("I dispute this.", run_id="a").output == "Legal here."
    assert desk.run_sync("Something else.", run_id="a").output == "Desk again."
    assert [tool["name"] for tool in models[0].requests[0].tools] == ["transfer_to_billing"]
