"""What the tests of a release share. RELEASE names the folder that `release/pack` has filled."""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

# Each kind of change has a system call of its own, whose number differs from one processor to another.
# A rewind knows a new cache by its time of birth, which takes another call with musl than with glibc.
COMMAND = """cat greeting.txt; grep -o -e TOKEN -e c2Vj .env > seen; touch ~/outside
mkdir folder; mv moved folder; rm removed; : > emptied; chmod +x marked; ln -s greeting.txt soft; ln seen hard
mkdir folder/__pycache__; touch folder/__pycache__/new"""
CALLS = [
    ("read_file", {"path": "greeting.txt"}),
    ("edit_file", {"path": "greeting.txt", "old": "Helo", "new": "Hello"}),
    ("bash", {"command": COMMAND}),
]


class Model(BaseHTTPRequestHandler):
    """Makes the calls above, and answers with the last one's result."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if len(results) < len(CALLS):
            name, arguments = CALLS[len(results)]
            call = {"index": 0, "id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        else:
            choice = {"delta": {"content": results[-1]}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


@pytest.fixture
def serve():
    """Starts a server with a handler, or with the files of a folder, and gives its port."""
    servers = []

    def start(what):
        handler = partial(SimpleHTTPRequestHandler, directory=what) if isinstance(what, Path) else what
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.05], daemon=True).start()
        return servers[-1].server_port

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture(scope="session")
def release():
    return Path(os.environ["RELEASE"]).resolve()


@pytest.fixture
def model_port(serve):
    return serve(Model)


@pytest.fixture
def environment(tmp_path, model_port):
    """A new user's, with nothing of the developer's keys or settings."""
    kept = ["PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC", "TEMP", "TMP", "PROGRAMFILES"]
    (tmp_path / "user").mkdir()
    return {name: os.environ[name] for name in kept if name in os.environ} | {
        "HOME": (tmp_path / "user").as_posix(),
        "USERPROFILE": str(tmp_path / "user"),
        "OPENAI_BASE_URL": f"http://127.0.0.1:{model_port}/v1",
        # With no model named, it would look for an Ollama on this machine.
        "LOOPWRIGHT_MODEL": "openai-chat:mock",
    }


@pytest.fixture
def run(tmp_path, environment):
    """Runs a program outside the checkout. Keyword arguments are variables."""

    def run(program, *words, input="", **variables):
        return subprocess.run(
            [shutil.which(program), *map(str, words)],
            cwd=tmp_path,
            env=environment | {name: str(value) for name, value in variables.items()},
            input=input.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=600,
            check=False,
        )

    return run


@pytest.fixture
def main_job(run, environment):
    """Has the `loopwright` in a folder do a task."""

    def do(folder, sandboxed=os.name != "nt"):
        assert shutil.which("loopwright", path=folder)
        script, path = Path(__file__).with_name("main_job.sh"), f"{folder}{os.pathsep}{environment['PATH']}"
        done = run("sh", script.as_posix(), "sandboxed" if sandboxed else "unsandboxed", PATH=path)
        assert done.returncode == 0, done.stdout.decode()

    return do
