import os
import shutil
import subprocess
import sysconfig
import threading
from pathlib import Path

import pytest

import loopwright
from loopwright import Agent, Call, Deny, Journal, RunContext, Tool
from loopwright.testing import FunctionModel, Scripted, crash_after

COMMAND = shutil.which("loopwright", path=sysconfig.get_path("scripts"))


@pytest.fixture(params=["sqlite", "postgres"])
def place(request):
    return "runs" if request.param == "sqlite" else request.getfixturevalue("postgres")


def pays_once(request):
    return "Done." if request.messages[-1].results else Call("pay")


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_crash_at_any_event_never_pays_twice(idempotent):
    keys = []

    def pay(ctx: RunContext):
        keys.append(ctx.idempotency_key)

    for events in range(100):
        keys.clear()
        agent = Agent(FunctionModel(pays_once), tools=[Tool(pay, idempotent=idempotent)])
        crash_after(agent.journal, events)
        try:
            agent.run_sync("Pay.", run_id="a")
            break
        except loopwright.JournalError:
            if any(run.title for run in agent.journal.runs().wait()):
                assert agent.conversation("a").resume().wait().output == "Done."
                assert len(set(keys)) == 1 if idempotent else len(keys) <= 1
    assert 5 < events < 99


def test_another_process_takes_over_from_one_that_is_killed(python, eventually):
    program = python("""
        import time
        from loopwright import Agent, Call, Tool
        from loopwright.testing import Scripted

        pay = Tool(lambda: print("paying") or time.sleep(600), name="pay")
        Agent(Scripted(Call("pay")), tools=[pay], journal="runs").run_sync("Pay.", run_id="a")
    """)
    assert program.stdout.readline() == "paying\n"
    model = Scripted("I will check.")
    agent = Agent(model, tools=[Tool(lambda: pytest.fail("paid twice"), name="pay")], journal="runs")
    with pytest.raises(loopwright.BusyError):
        agent.run_sync("Hello?", run_id="a")
    program.kill()
    (run,) = eventually(lambda: agent.journal.abandoned().wait())
    assert agent.conversation(run.id).join().wait().output == "I will check."
    assert model.requests[0].messages[-1].results[0].status == "unknown"


def test_replicas_share_approvals(place):
    paid = []
    pay = Tool(lambda: paid.append(1), name="pay", irreversible=True)
    first, second = (Agent(FunctionModel(pays_once), tools=[pay], journal=place) for _ in range(2))
    result = first.run_sync("Pay.")
    assert second.conversation(result.run_id).waiting().wait() == result.waiting
    tasks = [agent.conversation(result.run_id).approve(result.waiting[0]) for agent in (first, second)]
    assert ([task.wait().output for task in tasks], paid) == (["Done.", "Done."], [1])


def test_a_replica_steers_and_cancels(place, eventually):
    has_begun = threading.Event()

    def work(ctx: RunContext):
        has_begun.set()
        eventually(lambda: ctx.is_cancelled)

    model = Scripted(Call("work"), "Blue, then.")
    task = Agent(model, tools=[work], journal=place).start("Work.")
    has_begun.wait()
    elsewhere = Agent(model, tools=[work], journal=place).conversation(task.run_id)
    elsewhere.cancel().wait()
    with pytest.raises(loopwright.StoppedError):
        task.wait()
    elsewhere.steer("The blue one.").wait()
    assert elsewhere.resume(wait_for_turn=30).wait().output == "Blue, then."
    assert "The blue one." in model.requests[-1].messages[-1].text


def test_runs_are_listed_forked_and_deleted():
    agent = Agent(Scripted("One.", "Two.", "Other."), journal=Journal(Path("runs")))
    for prompt in "First.", "Second.":
        agent.run_sync(prompt, run_id="a")
    fork = agent.conversation(agent.journal.fork("a", 1, "b").wait())
    fork.run_sync("Instead.")
    agent.journal.delete("a").wait()
    assert [(run.id, run.status, run.steps) for run in agent.journal.runs().wait()] == [("b", "answered", 2)]
    assert [message.text for message in fork.messages().wait()] == ["First.", "One.", "Instead.", "Other."]
    with pytest.raises(loopwright.NoSuchRunError):
        agent.journal.events("a").wait()


def test_replay_finds_what_has_changed():
    def make(instructions):
        return Agent(FunctionModel(pays_once), instructions=instructions, tools=[Tool(lambda: "Paid.", name="pay")])

    agent = make("Be brief.")
    events = agent.journal.events(agent.run_sync("Pay.").run_id).wait()
    assert make("Be brief.").replay(events).wait() == loopwright.Replay(len(events), None)
    assert "step 1" in make("Be long.").replay(events).wait().divergence
    agent.rule(lambda ctx, call: Deny("No."))
    assert agent.replay(events).wait().divergence


def test_the_wheels_command_does_a_task(server):
    server.replies += [("write_file", {"path": "a.txt", "content": "A"}), "Written."]
    command = [COMMAND, "run", "--model=openai-chat:test", "Write it."]
    assert subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True) == "Written.\n"
    assert Path("a.txt").read_text() == "A"


def test_the_wheels_command_reads_a_journal_of_pythons():
    agent = Agent(Scripted("Hello."), journal="runs")
    agent.run_sync("Hi.", run_id="a")
    variables = {**os.environ, "LOOPWRIGHT_HOME": "runs"}
    Path("a.jsonl").write_bytes(subprocess.check_output([COMMAND, "show", "a", "--json"], env=variables))
    assert agent.replay("a.jsonl").wait().divergence is None
    assert loopwright.__version__ in subprocess.check_output([COMMAND, "--version"], text=True)
