"""A small MCP server for the suite's tasks. It needs nothing but Python."""

import json
import sys
from typing import Any

ITEMS = {"lamp": (47, 8), "chair": (89, 31), "desk": (260, 23)}
ITEM = {"type": "string", "enum": list(ITEMS)}


def tool(name: str, description: str, only_reads: bool, **arguments: object) -> dict[str, object]:
    schema = {"type": "object", "properties": arguments, "required": list(arguments)}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": only_reads},
    }


def call(name: str, item: str, count: int = 0) -> str:
    if name == "order":
        with open("orders.txt", "a") as orders:
            print(count, item, file=orders)
        return "The order is placed."
    return "price: {}, in stock: {}".format(*ITEMS[item])


def answer(method: str, params: dict[str, Any]) -> dict[str, object] | None:
    if method == "initialize":
        server = {"name": "shop", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        look_up = tool("look_up", "Get an item's price and stock in the shop.", True, item=ITEM)
        return {"tools": [look_up, tool("order", "Order from the shop.", False, item=ITEM, count={"type": "integer"})]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": call(params["name"], **params["arguments"])}]}
    return None


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
