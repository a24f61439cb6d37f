"""An MCP server on the official Python SDK: on stdio, or on the loopback port that is given, with `sse` after it for
the old transport."""

import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("sums", instructions="Add only whole numbers.")


class Addend(BaseModel):
    number: int


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def ask() -> Elicit[Addend]:
    return Elicit("What shall I add?", Addend)


@server.tool()
def add_asked(a: int, b: Annotated[Addend, Resolve(ask)]) -> int:
    """Add a number that the user chooses."""
    return a + b.number


if len(sys.argv) > 1:
    server.run("sse" if "sse" in sys.argv else "streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
