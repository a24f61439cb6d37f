import pytest

import loopwright
from loopwright import Agent, Approve, Ask, Call, Deny, Policy, TextDelta, tools
from loopwright.testing import Scripted


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(paid):
    def make(*replies, traits=None, **options):
        model = Scripted(*replies)
        agent = Agent(model, journal="runs", **options)

        @agent.tool(**({"irreversible": True} if traits is None else traits))
        def refund(dollars: int, why: str = "none"):
            paid.append(dollars)
            return "Refunded."

        return agent, model

    return make


REFUND = Call("refund", {"dollars": 50})


def told(model):
    return model.requests[-1].messages[-1].results[0].text


def test_an_approval_outlasts_the_agent_and_counts_once(shop, paid):
    result = shop(REFUND)[0].run_sync("Refund me.")
    assert (result.status, paid) == ("waiting", [])
    with pytest.raises(loopwright.WaitingError):
        print(result.output)

    agent, _ = shop("Done.")
    (question,) = agent.journal.waiting().wait()
    assert [question] == result.waiting and (question.tool, question.arguments) == ("refund", {"dollars": 50})
    conversation = agent.conversation(question.run_id)
    for _ in range(2):
        assert conversation.approve(question, by="ada", arguments={"dollars": 10}).wait().output == "Done."
    assert paid == [10]
    with pytest.raises(loopwright.StaleError):
        conversation.deny(question.id).wait()


def test_a_denial_tells_the_model_why(shop, paid):
    agent, model = shop(REFUND, "Sorry.", traits={"requires_approval": "Refund {dollars} for {why}?"})
    result = agent.run_sync("Refund me.")
    assert result.waiting[0].text == "Refund 50 for none?"
    assert result.conversation.deny(result.waiting[0], "Too much.").wait().output == "Sorry."
    assert "Too much." in told(model) and paid == []


def test_a_required_approval_holds_in_every_mode(shop, paid):
    agent, _ = shop(REFUND, "Done.", traits={"requires_approval": True}, policy=Policy("full"))
    result = agent.run_sync("Refund me.")
    assert (result.waiting[0].text, paid) == ('call refund with {"dollars":50}', [])
    result.conversation.approve(result.waiting[0]).wait()
    assert paid == [50]


def test_an_answer_cannot_go_to_another_run(shop):
    agent, _ = shop(REFUND, REFUND)
    first, second = agent.run_sync("Refund me."), agent.run_sync("Me too.")
    with pytest.raises(loopwright.UsageError, match="is of run"):
        second.conversation.approve(first.waiting[0])


@pytest.mark.parametrize(
    ("answer", "status", "dollars"),
    [
        (True, "answered", [50]),
        (Approve(by="ada", arguments={"dollars": 5}), "answered", [5]),
        (False, "answered", []),
        ("yes", "answered", []),
        (Deny("No."), "answered", []),
        (None, "waiting", []),
    ],
)
def test_an_approver_answers_at_once(shop, paid, answer, status, dollars):
    agent, _ = shop(REFUND, "Done.")
    agent.approver(lambda ctx, question: answer)
    assert (agent.run_sync("Refund me.").status, paid) == (status, dollars)


def test_the_model_can_ask_the_user():
    model = Scripted(Call("ask_user", {"question": "Which?", "options": ["red", "blue"]}), "Blue it is.")
    result = Agent(model, tools=[tools.ask_user]).run_sync("Choose.")
    assert (result.waiting[0].is_open, result.waiting[0].options) == (True, ("red", "blue"))
    assert result.conversation.reply(result.waiting[0], "blue").wait().output == "Blue it is."
    assert "blue" in told(model)


def test_a_rule_asks_or_denies(shop, paid):
    agent, model = shop(*(Call("refund", {"dollars": n}) for n in (5, 5000, 50)), traits={})

    @agent.rule
    async def by_size(ctx, call):
        dollars = call.arguments["dollars"]
        return Deny("Never.") if dollars > 1000 else Ask("it is big") if dollars > 10 else None

    assert (agent.run_sync("Refund me.").waiting[0].reasons, paid) == (("it is big",), [5])
    assert "Never." in told(model)


def test_guardrails_rewrite(shop, paid):
    agent, model = shop(REFUND, "See internal.example.", traits={})
    agent.on_prompt(lambda ctx, prompt: prompt.replace("4111", "[card]"))
    agent.on_call(lambda ctx, call: {"dollars": 1})
    agent.on_result(lambda ctx, call, result: result.text.upper())
    agent.on_answer(lambda ctx, answer: answer.replace("internal.example", "our site"))
    words = [update.text for update in agent.start("My card is 4111.") if isinstance(update, TextDelta)]
    assert (words, paid, told(model)) == (["See our site."], [1], "REFUNDED.")
    assert model.requests[0].messages[0].text == "My card is [card]."


@pytest.mark.parametrize("seam", ["on_prompt", "on_answer"])
def test_guardrails_refuse(shop, seam):
    agent, _ = shop("I promise.")
    getattr(agent, seam)(lambda ctx, text: Deny("not that"))
    with pytest.raises(loopwright.RefusedError, match="not that"):
        agent.run_sync("Promise.")


def test_the_guardrail_of_a_second_agent_holds_the_stream_too():
    first, second = Agent(Scripted(Call("transfer_to_b")), name="a"), Agent(Scripted("A secret."), name="b")
    first.handoff(second, "For all.")
    second.on_answer(lambda ctx, answer: "Nothing.")
    assert list(first.start("Go.").text()) == ["Nothing."]


@pytest.mark.parametrize(
    ("seam", "requests", "dollars"),
    [
        ("instructions", 0, []),
        ("on_prompt", 0, []),
        ("on_call", 1, []),
        ("rule", 1, []),
        ("approver", 1, []),
        ("on_result", 1, [50]),
        ("check", 2, [50]),
        ("on_answer", 2, [50]),
    ],
)
def test_a_function_that_raises_lets_nothing_through(shop, paid, seam, requests, dollars):
    agent, model = shop(REFUND, "Unchecked.")
    agent.approver(lambda ctx, question: True)

    def broken(*_):
        raise ZeroDivisionError

    getattr(agent, seam)(broken)
    words = []
    with pytest.raises(ZeroDivisionError) as raised:
        words.extend(agent.start("Refund me.").text())
    assert (raised.traceback[-1].name, len(model.requests), paid, words) == ("broken", requests, dollars, [])


@pytest.mark.parametrize("seam", ["rule", "on_call", "on_prompt"])
def test_false_is_never_taken_for_no_objection(shop, paid, seam):
    agent, _ = shop(REFUND, "Done.", traits={})
    getattr(agent, seam)(lambda ctx, subject: False)
    with pytest.raises(TypeError, match="or None, not bool"):
        agent.run_sync("Refund me.")
    assert paid == []
