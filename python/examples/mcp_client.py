"""An agent that discovers the tools of an MCP server, and calls them.

python mcp_client.py MODEL
"""

import sys
from pathlib import Path

from loopwright import Agent, Policy

with Agent(
    sys.argv[1] if sys.argv[1:] else None,
    mcp_servers={"text": {"command": sys.executable, "args": [Path(__file__).with_name("mcp_server.py")]}},
    # Without this, each call of another program's tool would wait for an approval.
    policy=Policy(allow=["text__*"]),
) as agent:
    print(agent.run_sync("Turn 'the quick brown fox' into capitals.").output)
