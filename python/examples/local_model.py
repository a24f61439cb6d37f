"""A model that runs in the process: no key and no server. The first start downloads 2 GB.

python local_model.py [local:OWNER/NAME or local:FILE.gguf]
"""

import sys

from loopwright import Agent, Progress, prompts, tools

agent = Agent(
    sys.argv[1] if sys.argv[1:] else "local",
    instructions=prompts.STANDARD,
    tools=[tools.calculate, tools.get_current_date],
)

with agent.start("What is 15% of 847?") as task:
    for update in task:
        if isinstance(update, Progress):
            print(f"\r{update.label}: {update.done} of {update.total}   ", end="", file=sys.stderr)
    print("\n" + task.wait().output)
