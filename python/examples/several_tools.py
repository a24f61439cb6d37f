"""Several tools, their calls as they happen, and an answer that is a Python value.

python several_tools.py MODEL
"""

import asyncio
import sys
from dataclasses import dataclass

from loopwright import Agent, Call, ModelRetry, ToolResult, tools

PRICES = {"tea": 3.5, "cake": 4.25}


@dataclass
class Bill:
    items: list[str]
    total: float


agent = Agent(sys.argv[1] if sys.argv[1:] else None, tools=[tools.calculate], output_type=Bill)


@agent.tool(read_only=True)
async def price_of(item: str) -> float:
    """Look up a price in dollars.

    Args:
        item: One thing on the menu.
    """
    if item not in PRICES:
        raise ModelRetry(f"The menu has only {', '.join(PRICES)}.")
    return PRICES[item]


async def main() -> None:
    async with agent.start("What do two teas and a cake cost?") as task:
        async for update in task:
            match update:
                case Call(name, arguments):
                    print("calls", name, arguments)
                case ToolResult(text=text):
                    print("  gets", text)
        bill = (await task).output
    print(f"{' and '.join(bill.items)}: ${bill.total:.2f}")


asyncio.run(main())
