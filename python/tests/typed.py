"""What a type checker must make of a user's code. With --strict, an `ignore` that is not needed is an error too."""

from dataclasses import dataclass

from typing_extensions import assert_type

from loopwright import Agent, Call, Deny, Question, Result, RunContext


@dataclass
class City:
    name: str


plain = Agent("local")
typed = Agent("local", deps_type=int, output_type=City)


@typed.tool(read_only=True)
def add(ctx: RunContext[int], a: int) -> int:
    return ctx.deps + a


@typed.rule  # type: ignore[arg-type]
def for_other_deps(ctx: RunContext[str], call: Call) -> Deny | None:
    return None


async def use() -> None:
    assert_type(plain, Agent[None, str])
    assert_type(plain.run_sync("").output, str)
    assert_type(plain.run_sync("", output_type=list[City]).output, list[City])
    assert_type(plain.run_sync("", output_type=City | None).output, City | None)
    assert_type((await typed.run("", deps=1, temperature=0.5)).output, City)
    assert_type(await typed.conversation(deps=1).approve("call"), Result[City])
    assert_type(typed.journal.waiting().wait(), list[Question])
    assert_type(add(RunContext(1), 2), int)
    async for words in plain.start("").text():
        assert_type(words, str)
    typed.run_sync("", deps="one")  # type: ignore[call-overload]
    plain.run_sync("", temprature=1)  # type: ignore[call-overload]
