"""The official Python MCP client against a command that serves, under the old and the new handshake."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


async def main(mode):
    news = []

    async def on_progress(progress, total, message):
        news.append(message)

    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        assert {"bash", "read_file", "run_task"} <= {tool.name for tool in (await client.list_tools()).tools}
        assert "42" in (await client.call_tool("calculate", {"expression": "6 * 7"})).content[0].text
        assert (await client.call_tool("read_file", {"path": "missing"})).is_error
        done = await client.call_tool("run_task", {"task": "Go"}, progress_callback=on_progress)
        assert (done.content[0].text, news) == ("Done.", ["answering"]), (done, news)


asyncio.run(main("legacy"))
asyncio.run(main("auto"))
