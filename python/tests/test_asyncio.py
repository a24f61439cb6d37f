"""Event loops, cancellation, context variables and the collector."""

import asyncio
import contextlib
import contextvars
import gc
import threading
import weakref

import pytest

import loopwright
from loopwright import Agent, Call, Limits, RunContext, Tool
from loopwright.testing import Failure, FunctionModel, Scripted

USER = contextvars.ContextVar("user")


def calls_once(request):
    results = request.messages[-1].results
    return results[0].text if results else Call("work")


def agent_with(work, **traits):
    return Agent(FunctionModel(calls_once), tools=[Tool(work, name="work", **traits)])


def status(agent):
    return agent.journal.runs().wait()[0].status


def test_an_async_tool_runs_on_the_callers_loop_while_that_stays_free():
    async def main():
        asked, answer = asyncio.Event(), asyncio.get_running_loop().create_future()

        async def work():
            asked.set()
            return await answer

        running = asyncio.create_task(agent_with(work).run("Go."))
        await asked.wait()
        answer.set_result("From the loop.")
        return (await running).output

    assert asyncio.run(main()) == "From the loop."


@pytest.mark.parametrize("is_async", [False, True])
def test_each_of_many_conversations_has_its_own_context_variables(is_async):
    def plain():
        return USER.get()

    async def later():
        await asyncio.sleep(0)
        return USER.get()

    agent = agent_with(later if is_async else plain)

    async def serve(user):
        USER.set(user)
        return (await agent.run("Go.")).output

    async def main():
        return await asyncio.gather(*(serve(f"user {n}") for n in range(100)))

    assert asyncio.run(main()) == [f"user {n}" for n in range(100)]


def test_run_sync_keeps_one_loop_for_async_tools():
    loops = set()

    async def work():
        loops.add(asyncio.get_running_loop())
        return USER.get()

    agent = agent_with(work)
    for user in "ada", "bob":
        USER.set(user)
        assert agent.run_sync("Go.").output == user
    assert len(loops) == 1


def test_run_sync_works_in_a_running_loop_and_in_a_tool_at_any_depth():
    def nested(depth):
        async def work():
            return nested(depth - 1).run_sync("Go.").output if depth else "The bottom."

        return agent_with(work)

    async def main():
        return nested(3).run_sync("Go.").output

    assert asyncio.run(main()) == "The bottom."


def test_a_task_goes_wherever_a_coroutine_does():
    async def main():
        may_end = asyncio.Event()
        agent = agent_with(lambda: may_end.wait())
        task, other = agent.start("Go."), agent.start("Go.")
        waiters = [asyncio.create_task(it) for it in (task, task, other)]
        waiters.pop().cancel()
        await task.started()
        with pytest.raises(loopwright.StoppedError):
            await other
        may_end.set()
        return agent, await asyncio.gather(*waiters)

    agent, (first, second) = asyncio.run(main())
    assert first is second and first.output == "true"
    assert first.run_id in [run.id for run in asyncio.run(agent.journal.runs())]


def test_blocking_on_a_tool_of_the_same_loop_is_refused():
    async def main():
        has_begun = asyncio.Event()

        async def work():
            has_begun.set()
            await asyncio.Event().wait()

        async with agent_with(work).start("Go.") as task:
            await has_begun.wait()
            with pytest.raises(loopwright.UsageError, match="await"):
                task.wait()

    asyncio.run(main())


@pytest.mark.parametrize("way", ["run", "iterate", "leave the block", "by id"])
def test_a_cancellation_reaches_the_tool_and_is_recorded(way):
    async def main():
        has_begun, has_tidied = asyncio.Event(), asyncio.Event()

        async def work():
            try:
                has_begun.set()
                await asyncio.Event().wait()
            finally:
                has_tidied.set()

        async def iterate():
            async for _ in agent.start("Go.", run_id="a"):
                pass

        agent = agent_with(work)
        if way == "leave the block":
            async with agent.start("Go.", run_id="a"):
                await has_begun.wait()
        else:
            running = asyncio.create_task(iterate() if way == "iterate" else agent.run("Go.", run_id="a"))
            await has_begun.wait()
            await agent.conversation("a").cancel() if way == "by id" else running.cancel()
            with pytest.raises(loopwright.StoppedError if way == "by id" else asyncio.CancelledError):
                await running
        assert has_tidied.is_set() and status(agent) == "interrupted"
        assert "interrupted" in (await agent.conversation("a").resume()).output

    asyncio.run(main())


def test_a_cancellation_waits_for_an_irreversible_tool():
    async def main():
        has_begun, may_end = asyncio.Event(), asyncio.Event()

        async def work():
            has_begun.set()
            await may_end.wait()
            return "Paid."

        agent = agent_with(work, irreversible=True)
        agent.approver(lambda ctx, question: True)
        running = asyncio.create_task(agent.run("Go.", run_id="a"))
        await has_begun.wait()
        running.cancel()
        await asyncio.sleep(0.1)
        may_end.set()
        with pytest.raises(asyncio.CancelledError):
            await running
        return (await agent.conversation("a").resume()).output

    assert asyncio.run(main()) == "Paid."


def test_a_cancel_reaches_an_agent_that_a_plain_tool_waits_for(eventually):
    has_begun = threading.Event()

    async def work():
        has_begun.set()
        await asyncio.Event().wait()

    inner = agent_with(work)
    with agent_with(lambda: inner.run_sync("Go.").output).start("Go."):
        has_begun.wait()
    assert eventually(lambda: status(inner)) == "interrupted"


def test_a_task_that_is_cancelled_before_its_turn_says_so():
    may_end = threading.Event()
    conversation = agent_with(lambda: may_end.wait()).conversation()
    first = conversation.start("Go.")
    first.started().wait()
    second = conversation.start("Again.", wait_for_turn=60)
    second.cancel()
    with pytest.raises(loopwright.StoppedError):
        second.wait()
    may_end.set()
    assert first.wait().status == "answered"


def test_a_time_limit_does_not_wait_for_a_plain_tool():
    never = threading.Event()
    with pytest.raises(loopwright.LimitError):
        agent_with(lambda: never.wait()).run_sync("Go.", limits=Limits(seconds=1))
    never.set()


def test_a_cancel_finds_a_task_that_has_only_just_been_started(eventually):
    def work(ctx: RunContext):
        eventually(lambda: ctx.is_cancelled)

    for _ in range(20):
        agent = agent_with(work)
        task = agent.start("Go.", run_id="a")
        agent.conversation("a").cancel().wait()
        with pytest.raises(loopwright.StoppedError):
            task.wait()


def test_the_collector_never_cancels_a_task(eventually):
    may_end, journal = threading.Event(), loopwright.Journal()

    def start():
        agent = Agent(FunctionModel(calls_once), journal=journal)
        agent.tool(lambda: may_end.wait(), name="work")
        next(iter(agent.start("Go.")))

    start()
    gc.collect()
    may_end.set()
    assert eventually(lambda: journal.runs().wait()[0].status) == "answered"


def test_a_task_outlives_the_loop_that_started_it():
    may_go_on = threading.Event()

    async def work():
        return "Done."

    agent = agent_with(work)
    agent.on_prompt(lambda ctx, prompt: may_go_on.wait() and None)

    async def start():
        return agent.start("Go.")

    task = asyncio.run(start())
    may_go_on.set()
    assert task.wait().output == "Done."


def test_a_failure_that_nobody_waits_for_is_logged(caplog, eventually):
    Agent(Scripted(Failure("the lonely failure"))).start("Go.")
    eventually(lambda: gc.collect() is None or "the lonely failure" in caplog.text)


@pytest.mark.parametrize("on_tool_error", ["report", "raise"])
def test_nothing_is_kept_of_an_agent_that_is_dropped(eventually, caplog, on_tool_error):
    class Deps: ...

    def use():
        deps, agent = Deps(), Agent(FunctionModel(calls_once), deps_type=Deps, on_tool_error=on_tool_error)

        @agent.tool
        def work(ctx: RunContext[Deps]):
            raise ValueError(agent, ctx)

        with contextlib.suppress(ValueError):
            agent.run_sync("Go.", deps=deps)
        return weakref.ref(deps), weakref.ref(agent)

    with caplog.at_level("CRITICAL", "loopwright"):
        kept = use()
    eventually(lambda: gc.collect() is None or all(reference() is None for reference in kept))
