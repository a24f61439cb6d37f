import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """A workspace and a home of the test's own, and none of the user's keys or addresses."""
    for name in list(os.environ):
        if name.startswith("LOOPWRIGHT_") or name.endswith(("_API_KEY", "_BASE_URL")):
            monkeypatch.delenv(name)
    for folder in "work", "home":
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LOOPWRIGHT_HOME", str(tmp_path / "home" / "loopwright"))


class ChatServer(ThreadingHTTPServer):
    """Speaks Chat Completions. A reply is words, a (tool, arguments), an HTTP status, or a function that gives one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.headers = [], [], []
        self.otherwise = 400


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send(404, "{}")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        reply = self.server.replies.pop(0) if self.server.replies else self.server.otherwise
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, int):
            return self.send(reply, '{"error": {"message": "no"}}')
        if isinstance(reply, str):
            deltas = [{"content": reply[start : start + 4]} for start in range(0, len(reply), 4)]
        else:
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            deltas = [{"tool_calls": [{"index": 0, "id": f"c{len(request['messages'])}", "function": function}]}]
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        chunks.append({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
        self.send(200, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n")

    def send(self, status, body):
        self.wfile.write(f"HTTP/1.1 {status} -\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
        yield server
        server.shutdown()


@pytest.fixture
def python():
    """Starts a program in an interpreter of its own."""
    started = []

    def start(code, *arguments):
        path = Path(f"program_{len(started)}.py")
        path.write_text(textwrap.dedent(code), encoding="utf-8")
        command = [sys.executable, "-u", path, *arguments]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for program in started:
        program.kill()
        program.communicate()


@pytest.fixture
def output_of(python):
    def run(code, *arguments):
        program = python(code, *arguments)
        output, errors = program.communicate()
        assert program.returncode == 0, errors
        return output

    return run


@pytest.fixture
def eventually():
    def wait(condition):
        while not (value := condition()):
            time.sleep(0.01)
        return value

    return wait


@pytest.fixture(scope="session")
def postgres():
    """The address of a server that is started for these tests."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found or os.name != "posix":
        pytest.skip("Postgres is not installed")
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(found).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=test", "--no-sync")
        run("pg_ctl", "start", "--wait", "-o", f"-p {port} -k {folder} -h 127.0.0.1 -F")
        yield f"postgres://test@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "--mode=immediate")
