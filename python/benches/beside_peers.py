"""The start, a step, and many conversations at once, from Python. It needs Linux.

    python beside_peers.py [pydantic-ai=PYTHON] [openai-agents=PYTHON] [langgraph=PYTHON]

Each PYTHON is that of an environment with that framework alone; loopwright is taken from this one. A scripted model
answers at once, over Chat Completions on loopback. The frameworks take turns, each run in a new folder.
"""

import argparse
import asyncio
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DRIVERS = Path(__file__).resolve().with_name("drivers.py")


class Model:
    """Asks for one page after another. It answers nobody until every conversation has begun."""

    def __init__(self, conversations: int, steps: int) -> None:
        self.absent, self.steps, self.all_here = conversations, steps, asyncio.Event()
        self.arrivals: list[float] = []
        self.own_seconds = 0.0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                if not length:
                    writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                    continue
                body = await reader.readexactly(int(length[1]))
                self.arrivals.append(time.perf_counter())
                self.absent -= 1
                if self.absent == 0:
                    self.all_here.set()
                await self.all_here.wait()
                began = time.perf_counter()
                writer.write(self.reply(body))
                self.own_seconds += time.perf_counter() - began
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def reply(self, body: bytes) -> bytes:
        latest = re.match(rb"<page (\d+)>", body[body.rfind(b"<page ") :][:20])
        pages = int(latest[1]) + 1 if latest else 0
        assert len(body) > 2_000 * pages, "the request lacks earlier pages"
        function = {"name": "read_page", "arguments": json.dumps({"number": pages})}
        call = {"index": 0, "id": f"call_{pages}", "type": "function", "function": function}
        is_done, is_streamed = pages == self.steps, b'"stream":true' in body[:200] + body[-2_000:]
        message = {"role": "assistant", **({"content": "Done."} if is_done else {"tool_calls": [call]})}
        ending = "stop" if is_done else "tool_calls"
        choice = {"index": 0, "delta" if is_streamed else "message": message, "finish_reason": ending}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 9, "total_tokens": len(body) // 4 + 9}
        about = {"id": os.urandom(8).hex(), "object": "chat.completion", "created": 1, "model": "test"}
        text = json.dumps({**about, "choices": [choice], "usage": usage})
        kind, text = (
            ("text/event-stream", f"data: {text}\n\ndata: [DONE]\n\n") if is_streamed else ("application/json", text)
        )
        return f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()


def cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


async def run(framework: str, python: str, conversations: int, steps: int) -> dict[str, float]:
    model = Model(conversations, steps)
    async with await asyncio.start_server(model.serve, "127.0.0.1", 0, backlog=4_096, limit=1 << 22) as server:
        with tempfile.TemporaryDirectory() as home:
            address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            variables = {"PATH": os.defpath, "HOME": home, "OPENAI_BASE_URL": address, "OPENAI_API_KEY": "none"}
            command = [python, str(DRIVERS), framework, str(conversations)]
            began, cpu = time.perf_counter(), cpu_of_children()
            peak = await asyncio.to_thread(subprocess.check_output, command, cwd=home, env=variables)
    assert len(model.arrivals) == conversations * (steps + 1), f"{framework} did not keep to the script"
    return {
        "start": (model.arrivals[0] - began) * 1e3,
        "step": (model.arrivals[-1] - model.arrivals[0] - model.own_seconds) * 1e3 / steps,
        "cpu": cpu_of_children() - cpu,
        "memory": int(peak) * 1_024 / 1e6,
    }


def measure(framework: str, python: str, steps: int, conversations: int) -> dict[str, float]:
    short, long, many = (
        asyncio.run(run(framework, python, *size)) for size in [(1, 1), (1, steps), (conversations, 5)]
    )
    return {
        "start ms": min(short["start"], long["start"]),
        "one step, CPU ms": short["cpu"] * 1e3,
        "step ms": long["step"],
        "step, CPU ms": (long["cpu"] - short["cpu"]) * 1e3 / (steps - 1),
        "at once, CPU s": many["cpu"],
        "at once, MB": many["memory"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peers", nargs="*", metavar="FRAMEWORK=PYTHON")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--conversations", type=int, default=500, help="each of five calls")
    parser.add_argument("--repeat", type=int, default=3)
    given = parser.parse_args()
    pythons = {"loopwright": sys.executable, "loopwright-read-only": sys.executable}
    pythons |= {name: os.path.abspath(path) for name, path in (peer.split("=", 1) for peer in given.peers)}
    for name, python in pythons.items():
        asyncio.run(run(name, python, 1, 1))  # Warms the caches.
    rounds = [
        {name: measure(name, python, given.steps, given.conversations) for name, python in pythons.items()}
        for _ in range(given.repeat)
    ]
    print("median (least)".ljust(22), *(column.rjust(18) for column in rounds[0]["loopwright"]))
    for name in pythons:
        columns = zip(*(taken[name].values() for taken in rounds), strict=True)
        print(name.ljust(22), *(f"{statistics.median(it):.2f} ({min(it):.2f})".rjust(18) for it in columns))


if __name__ == "__main__":
    main()
