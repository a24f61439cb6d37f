"""Start time, a step's time, memory and disk of several builds of the command, taken in turns.

    python3 side_by_side.py OLD/loopwright NEW/loopwright

A scripted model asks for reads of 2 KB files, over Chat Completions on loopback. Each run has a new home.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path


def serve(listener: socket.socket, steps: int, arrivals: list[float]) -> None:
    with listener.accept()[0] as client, client.makefile("rb", 1 << 20) as requests:
        for step in range(steps + 1):
            head = list(iter(requests.readline, b"\r\n"))
            length = next(int(line.split(b":")[1]) for line in head if line.lower().startswith(b"content-length"))
            requests.read(length)
            arrivals.append(time.perf_counter())
            function = {"name": "read_file", "arguments": json.dumps({"path": f"{step}.txt"})}
            delta = {"tool_calls": [{"id": f"c{step}", "function": function}]} if step < steps else {"content": "Done."}
            usage = {"prompt_tokens": length // 4, "completion_tokens": 9}
            event = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage})
            body = f"data: {event}\n\ndata: [DONE]\n\n"
            client.sendall(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())


def measure(binary: Path, steps: int, workspace: str) -> dict[str, float]:
    arrivals: list[float] = []
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=serve, args=(listener, steps, arrivals), daemon=True).start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        variables = {"PATH": os.defpath, "HOME": home, "LOOPWRIGHT_HOME": f"{home}/data", "OPENAI_BASE_URL": address}
        options = ["--model=openai-chat:scripted", "--max-steps=100000", "--context-window=100000000"]
        command, quiet = [str(binary.resolve()), "run", *options, "Read."], subprocess.DEVNULL
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=workspace, env=variables, stdin=quiet, stdout=quiet, stderr=quiet)
        _, child.returncode, used = os.wait4(child.pid, 0)
        assert (child.returncode, len(arrivals)) == (0, steps + 1), f"{binary} did not finish the script"
        return {
            "start ms": (arrivals[0] - began) * 1e3,
            "step ms": (arrivals[-1] - arrivals[0]) * 1e3 / steps,
            "CPU s": used.ru_utime + used.ru_stime,
            "memory MB": used.ru_maxrss / 1e3,
            "disk MB": sum(path.stat().st_size for path in Path(home).rglob("*") if path.is_file()) / 1e6,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=1_000)
    parser.add_argument("--repeat", type=int, default=9)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as workspace:
        for step in range(given.steps):
            Path(workspace, f"{step}.txt").write_text(
                "".join(f"{step} {line} ".ljust(63, "x") + "\n" for line in range(32))
            )
        rounds = [[measure(binary, given.steps, workspace) for binary in given.binaries] for _ in range(given.repeat)]
    for binary, runs in zip(given.binaries, zip(*rounds, strict=True), strict=True):
        print(binary)
        for name in runs[0]:
            figures = [run[name] for run in runs]
            print(f"  {name:10} median {statistics.median(figures):7.2f}, least {min(figures):7.2f}")


if __name__ == "__main__":
    main()
