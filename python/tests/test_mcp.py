import json
import os
import sys
from pathlib import Path

import pytest

from loopwright import Agent, Call, Policy
from loopwright.testing import FunctionModel, Scripted

SERVER = """
import os
from mcp.server import MCPServer

server = MCPServer("own", instructions="Ask for the process.")

@server.tool()
def process() -> str:
    return str(os.getpid())

server.run()
"""
ENTRY = {"command": sys.executable, "args": ["-c", SERVER]}


def asks_for_the_process(request):
    assert "Ask for the process." in request.instructions
    results = request.messages[-1].results
    return results[0].text if results else Call("own__process")


def test_servers_from_a_file_ask_first_and_last_until_they_are_closed():
    Path("mcp.json").write_text("// With a comment.\n" + json.dumps({"mcpServers": {"own": ENTRY}}))
    agent = Agent(FunctionModel(asks_for_the_process), mcp_servers="mcp.json")
    assert agent.run_sync("Go.").status == "waiting"
    agent.approver(lambda ctx, question: True)
    with agent:
        first = agent.run_sync("Go.").output
        assert agent.run_sync("Go.").output == first
    with agent:
        assert agent.run_sync("Go.").output not in (first, str(os.getpid()))


def test_a_server_that_is_not_required_is_left_out_with_a_warning(caplog):
    agent = Agent(Scripted("Done."), mcp_servers={"lost": {"command": "./nothing", "required": False}})
    assert agent.run_sync("Go.").output == "Done."
    assert "without the MCP server lost" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_has_its_own_server_and_leaves_the_parents_alone():
    agent = Agent(FunctionModel(asks_for_the_process), mcp_servers={"own": ENTRY}, policy=Policy(allow=["own__*"]))
    with agent:
        parents = agent.run_sync("Go.").output
        if (child := os.fork()) == 0:
            try:
                with agent:
                    Path("childs").write_text(agent.run_sync("Go.").output)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert Path("childs").read_text() != parents == agent.run_sync("Go.").output
