"""The whole idea, with no `Agent`: ask the model, run the tools that it calls, and repeat until it answers.

python fifty_lines.py MODEL
"""

import os
import sys
from collections.abc import Callable

from loopwright import Call, Message, Model, ToolResult


def list_folder(path: str) -> str:
    return "\n".join(sorted(os.listdir(path)))


INSTRUCTIONS = "Never guess: call a tool to find out. Then answer briefly."
FUNCTIONS: dict[str, Callable[..., str]] = {"list_folder": list_folder}
# The model never sees a function. It sees this.
TOOLS = [
    {
        "name": "list_folder",
        "description": "List the files in a folder. The current one is '.'.",
        "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    }
]


def run(call: Call) -> ToolResult:
    try:
        return ToolResult(call.id, call.name, FUNCTIONS[call.name](**call.arguments) or "(nothing)")
    except Exception as error:
        # A failure is a result too: the model can try something else.
        return ToolResult(call.id, call.name, repr(error), "failed")


def answer(model: Model, task: str) -> str:
    messages = [Message("user", task)]
    for _ in range(10):
        reply = model.reply(messages, tools=TOOLS, instructions=INSTRUCTIONS).wait()  # 1. Ask.
        messages.append(reply)
        if not reply.calls:
            return reply.text  # 3. Answer.
        messages.append(Message("user", results=[run(call) for call in reply.calls]))  # 2. Act.
    return "No answer after ten steps."


# A crash loses the run, a busy server ends it, and nobody is asked before a call. `Agent` adds what is missing.
print(answer(Model(sys.argv[1] if sys.argv[1:] else None), "Which files are in the current folder?"))
