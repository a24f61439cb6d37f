"""The same loop as an `Agent`. The tool's schema comes from its hints, and its description from its docstring.

python one_tool.py MODEL
"""

import sys

from loopwright import Agent

agent = Agent(sys.argv[1] if sys.argv[1:] else None, instructions="Use the tool, and be brief.")


@agent.tool
def count_words(text: str) -> int:
    """Count the words of a text."""
    return len(text.split())


print(agent.run_sync("How many words are in 'to be or not to be'?").output)
