"""An MCP server on stdio, under the old handshake, with the quirks that its arguments name."""

import json
import os
import sys
import time

DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
quirks = sys.argv[1:]


def tool(name, schema=None, description="A tool."):
    return {"name": name, "description": description, "inputSchema": schema or {"type": "object"}}


def text(words):
    return {"type": "text", "text": words}


def send(**message):
    if "noisy" in quirks:
        print('starting…\n{"level":"info"}', flush=True)
        print("x" * 1_000_000, file=sys.stderr, flush=True)
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


tools = [tool(name) for name in ["echo", "big", "image", "both", "structured", "die", "hang", "grow", "key"]]
if "names" in quirks:
    tools = [tool(name) for name in ["a.b", "a_b", "a/b", "n" * 89 + "1", "n" * 89 + "2", "search"]]
if "many" in quirks:
    tools = [tool(f"tool{number}", description=f"Handles widget{number}. " + "More. " * 30) for number in range(500)]
    tools += [tool(name) for name in ["get_issue_comments", "get_issues_by_tag", "target_issue", "get_issue"]]
    tools += [tool("zoom", description="Handles widget.")]
if "schemas" in quirks:
    tools = [
        tool("choice", {"oneOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {}}}]}),
        tool("linked", {"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "integer"}}}),
        tool("broken", {"properties": {"a": {"$ref": "#/nowhere"}}}),
        {**tool("output"), "outputSchema": {"$ref": "#/nowhere"}},
    ]


def ask():
    fields = {"age": {"type": "integer", "minimum": 1}, "size": {"type": "string", "enum": ["S", "L"]}}
    fields["urgent"] = {"type": "boolean", "default": False}
    form = {"type": "object", "properties": fields, "required": ["age", "size"]}
    send(id="q", method="elicitation/create", params={"message": "Who is it for?", "requestedSchema": form})
    return json.dumps(json.loads(sys.stdin.readline())["result"], sort_keys=True)


def call(name):
    if "asking" in quirks:
        return {"content": [text(ask())]}
    if "slow" in quirks:
        time.sleep(0.2)
    if name == "die":
        sys.exit("out of memory")
    if name == "grow":
        tools.append(tool("grown"))
        send(method="notifications/tools/list_changed")
    return {
        "hang": None,
        "big": {"content": [text("line\n" * 1_000_000)]},
        "image": {"content": [{"type": "image", "data": DOT, "mimeType": "image/png"}]},
        "both": {"content": [text("useful")], "structuredContent": {"ms": 3}},
        "structured": {"content": [], "structuredContent": {"n": 1}},
        "key": {"content": [text(f"{os.environ.get('OPENAI_API_KEY')} {os.environ.get('OWN_TOKEN')}")]},
    }.get(name, {"content": [text(f"{quirks[0]} ran {name}")]})


def answer(method, params):
    if method == "initialize":
        time.sleep(1 if "slow" in quirks else 0)
        about = {"name": "quirky", "version": "1"}
        advice = {"instructions": "Echo before all else."} if "advising" in quirks else {}
        return {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": about, **advice}
    if method == "tools/list" and "cursor" not in params:
        return {"tools": tools[:2], "nextCursor": "2"}
    if method == "tools/list":
        return {"tools": tools[1:], "nextCursor": "2"}
    return call(params["name"])


for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "notifications/cancelled":
        open("cancelled", "w").close()
    if "id" not in request or "silent" in quirks:
        continue
    with open(os.environ.get("METHODS", os.devnull), "a") as log:
        print(request["method"], file=log)
    if request["method"] not in ["initialize", "tools/list", "tools/call"]:
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
    elif result := answer(request["method"], request.get("params") or {}):
        send(id=request["id"], result=result)
time.sleep(600 if "stubborn" in quirks else 0)
