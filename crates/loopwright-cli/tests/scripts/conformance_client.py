"""What the conformance suite starts: it sets loopwright up for the suite's server, and runs one task."""

import json
import os
import subprocess
import sys
import tempfile

program, address = sys.argv[1:]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
oauth = {"clientId": context.get("client_id"), "clientSecret": context.get("client_secret")}
if os.environ["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd":
    oauth["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
with tempfile.TemporaryDirectory() as home:
    with open(f"{home}/mcp.json", "w") as file:
        json.dump({"mcpServers": {"s": {"url": address, "oauth": oauth, "required": True}}}, file)
    settings = {**os.environ, "LOOPWRIGHT_HOME": home, "BROWSER": "curl --silent --location"}
    if os.environ["MCP_CONFORMANCE_SCENARIO"] == "json-schema-2020-12-preservation":
        # It wants back the schema that the client holds, before that is made fit for a vendor.
        listed = subprocess.check_output([program, "tools", "--json"], env=settings).splitlines()
        schema = next(tool["parameters"] for tool in map(json.loads, listed) if "2020_12" in tool["name"])
        context["toolCalls"] = [{"name": "json_schema_echo", "arguments": {"schema": schema}}]
    task = [program, "run", "--mode", "full", json.dumps(context.get("toolCalls", []))]
    sys.exit(subprocess.call(task, env=settings, stdin=subprocess.DEVNULL))
