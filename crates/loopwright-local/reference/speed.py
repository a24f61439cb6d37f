"""Time the engine beside llama-server, on the same file and the same tokens, by turns.

Run it from the root of the checkout, on an idle machine:

    cargo build --release -p loopwright-local --example speed
    python crates/loopwright-local/reference/speed.py MODEL.gguf

LOOPWRIGHT_KERNELS=avx2 holds the engine to AVX2. Put a llama-server on the PATH that is built
for the same instructions.

Both first read all but the last 500 tokens of a context. Then each round times reading those 500,
writing a story, and writing out some code from the prompt with one name changed.
"""

import argparse
import inspect
import json
import os
import shlex
import subprocess
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llama import Server

READ = 500
WRITTEN = 96
# Code that nobody here chose the words of.
PADDING = inspect.getsource(argparse)
CODE = inspect.getsource(textwrap.indent) + inspect.getsource(shlex.quote)
TASKS = {
    "prose": "Leave that code aside. Tell a long story about a lighthouse.",
    "copying": "Write out the functions `indent` and `quote`, with `prefix` renamed to `margin`.",
}

Speeds = dict[str, float]


class Engine:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self, question: str, max_tokens: int) -> Any:
        assert self.process.stdin and self.process.stdout
        request = json.dumps({"question": question, "max_tokens": max_tokens})
        print(request, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@contextmanager
def start_engine(program: str, model: str, threads: int) -> Iterator[Engine]:
    environment = os.environ | {"RAYON_NUM_THREADS": str(threads)}
    pipe = subprocess.PIPE
    with subprocess.Popen([program, model], stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        yield Engine(process)


def text_of(server: Server, text: str, tokens: int) -> str:
    """Return the first so many tokens of a text."""
    kept = server.post("tokenize", content=text)["tokens"][: max(tokens, 0)]
    return str(server.post("detokenize", tokens=kept)["content"])


def fill(engine: Engine, server: Server, context: int) -> str:
    """Have both read the start of a context, and return it."""
    start = text_of(server, PADDING, context - READ - 70)
    server.complete(engine.ask(start, 1)["prompt"], 1)
    return start


def time_round(engine: Engine, server: Server, start: str, number: int) -> tuple[Speeds, Speeds]:
    """Return the engine's tokens a second, and the server's."""
    code_tokens = len(server.post("tokenize", content=CODE)["tokens"])
    more = text_of(server, PADDING[-20_000:], READ - code_tokens - 30)
    ours: Speeds = {}
    theirs: Speeds = {}
    for name, task in TASKS.items():
        reply = engine.ask(f"{start}\n# Part {number}\n{more}\n\n{CODE}\n{task}", WRITTEN)
        timings = server.complete(reply["prompt"], WRITTEN)["timings"]
        # The second task finds the code in the cache.
        ours.setdefault("reading", reply["read"] / reply["reading"])
        theirs.setdefault("reading", timings["prompt_per_second"])
        ours[name] = reply["written"] / reply["writing"]
        theirs[name] = timings["predicted_per_second"]
    return ours, theirs


def report(context: int, rounds: list[tuple[Speeds, Speeds]]) -> None:
    for name in rounds[0][0]:
        ours, theirs = (max(pair[side][name] for pair in rounds) for side in (0, 1))
        print(f"{context:5} {name:8} {ours:6.1f} against {theirs:5.1f}: {ours / theirs:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the engine beside llama-server.")
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--context", type=int, nargs="+", default=[500, 4000])
    parser.add_argument("--rounds", type=int, default=3, help="the best one counts")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--engine", default="target/release/examples/speed")
    arguments = parser.parse_args()

    window = max(arguments.context) + 500
    with (
        start_engine(arguments.engine, arguments.model, arguments.threads) as engine,
        Server(arguments.model, f"--threads={arguments.threads}", window=window) as server,
    ):
        for context in arguments.context:
            start = fill(engine, server, context)
            report(context, [time_round(engine, server, start, n) for n in range(arguments.rounds)])


if __name__ == "__main__":
    main()
