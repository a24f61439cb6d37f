"""A scratch home and workspace for the binary in LOOPWRIGHT_BIN, and servers on loopback for it to talk to."""

import json
import os
import subprocess
import threading
import traceback
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    @property
    def json(self):
        return json.loads(self.body)


class Server(ThreadingHTTPServer):
    """`respond` gives a body, or a status and a body, or those and headers. An exception in it fails the test."""

    def __init__(self, respond, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.requests, self.faults = respond, [], []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        try:
            answer = self.server.respond(request)
        except Exception:  # noqa: BLE001
            self.server.faults.append(traceback.format_exc())
            answer = 418, {"error": "the test has failed"}
        status, body, *headers = answer if isinstance(answer, tuple) else (200, answer)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(body), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Desk:
    def __init__(self, root):
        self.root, self.work, self.user, self.data = root, root / "work", root / "user", root / "data"
        self.tools = root / "bin"
        for folder in (self.work, self.user, self.data, self.tools):
            folder.mkdir()
        self.servers = []
        nothing = self.serve(lambda _: (404, {})).url
        # Whatever falls back to an Ollama or to a cloud's metadata service ends at a server of the test's own.
        fallbacks = ["OLLAMA_HOST", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "AZURE_IMDS_ENDPOINT"]
        self.env = dict.fromkeys(fallbacks, nothing) | {"GCE_METADATA_HOST": nothing.removeprefix("http://")}
        self.env |= {"PATH": f"{self.tools}:/usr/bin:/bin", "HOME": str(self.user), "LOOPWRIGHT_HOME": str(self.data)}
        self.program("az", "exit 1")

    def serve(self, respond, tls=None):
        self.servers.append(Server(respond, tls))
        return self.servers[-1]

    def program(self, name, script):
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        command, pipes = (
            [os.environ["LOOPWRIGHT_BIN"], *map(str, arguments)],
            {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True},
        )
        return subprocess.Popen(command, cwd=self.work, env=self.env, stdin=stdin, text=True, **pipes)

    def run(self, *arguments, exits=0):
        process = self.start(*arguments)
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
        assert not (faults := [fault for server in self.servers for fault in server.faults]), faults[0]
        assert process.returncode == exits, err
        return subprocess.CompletedProcess(arguments, exits, out, err)

    def stored(self):
        """All that lies in loopwright's home, but the keys."""
        files = [path for path in self.data.rglob("*") if path.is_file() and path.parent.name != "keys"]
        return b"".join(path.read_bytes() for path in files).decode(errors="replace")


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    yield desk
    for server in desk.servers:
        server.shutdown()
