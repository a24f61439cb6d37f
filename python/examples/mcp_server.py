"""An MCP server for `mcp_client.py` to start. It needs `pip install mcp`."""

from mcp.server import MCPServer

server = MCPServer("text")


@server.tool()
def shout(text: str) -> str:
    """Turn a text into capitals."""
    return text.upper()


server.run()
