"""One agent with one plain tool, in each framework, with its defaults but for the cap on steps.

    python drivers.py FRAMEWORK CONVERSATIONS

`beside_peers.py` runs this. Only loopwright and LangGraph store their runs, both in SQLite.
"""

import sys
from collections.abc import Callable, Coroutine
from typing import Any

INSTRUCTIONS, PROMPT, MOST_STEPS = "You are a helpful assistant.", "Read the pages.", 100_000


def read_page(number: int) -> str:
    """Read one page."""
    return f"<page {number}>".ljust(2_000, "x")


def all_at_once(count: int, run: Callable[[int], Coroutine[Any, Any, Any]]) -> Coroutine[Any, Any, list[Any]]:
    import asyncio

    async def gather() -> list[Any]:
        return await asyncio.gather(*map(run, range(count)))

    return gather()


def wait(work: Coroutine[Any, Any, list[Any]]) -> list[Any]:
    import asyncio

    return asyncio.run(work)


def loopwright(count: int, read_only: bool = False) -> list[str]:
    from loopwright import Agent, Limits

    limits = Limits(steps=MOST_STEPS)
    agent = Agent("openai-chat:test", instructions=INSTRUCTIONS, journal="runs", limits=limits, context_window=10**8)
    agent.tool(read_page, read_only=read_only)
    results = [agent.run_sync(PROMPT)] if count == 1 else wait(all_at_once(count, lambda _: agent.run(PROMPT)))
    return [result.output for result in results]


def loopwright_read_only(count: int) -> list[str]:
    return loopwright(count, read_only=True)


def pydantic_ai(count: int) -> list[str]:
    from pydantic_ai import Agent, UsageLimits

    agent = Agent("openai-chat:test", instructions=INSTRUCTIONS, tools=[read_page])
    limits = UsageLimits(request_limit=MOST_STEPS)
    return [result.output for result in wait(all_at_once(count, lambda _: agent.run(PROMPT, usage_limits=limits)))]


def openai_agents(count: int) -> list[str]:
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
    from openai import AsyncOpenAI

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("test", AsyncOpenAI())
    agent = Agent(name="reader", instructions=INSTRUCTIONS, tools=[function_tool(read_page)], model=model)
    results = wait(all_at_once(count, lambda _: Runner.run(agent, PROMPT, max_turns=MOST_STEPS)))
    return [result.final_output for result in results]


def langgraph(count: int) -> list[str]:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def run_all() -> list[Any]:
        async with AsyncSqliteSaver.from_conn_string("runs.db") as saver:
            model = ChatOpenAI(model="test", use_responses_api=False)
            agent = create_agent(model, [read_page], system_prompt=INSTRUCTIONS, checkpointer=saver)

            def run(number: int) -> Any:
                options = {"configurable": {"thread_id": str(number)}, "recursion_limit": MOST_STEPS}
                return agent.ainvoke({"messages": [("user", PROMPT)]}, options, durability="sync")

            return await all_at_once(count, run)

    return [state["messages"][-1].content for state in wait(run_all())]


if __name__ == "__main__":
    conversations = int(sys.argv[2])
    assert globals()[sys.argv[1].replace("-", "_")](conversations) == ["Done."] * conversations
    # `ru_maxrss` would count the peak of the process that started this one.
    with open("/proc/self/status") as status:
        print(next(line.split()[1] for line in status if line.startswith("VmHWM")))
