"""Runs llama.cpp's server, for the scripts that compare the engine with it."""

import http.client
import json
import socket
import subprocess
import tempfile
import time
from typing import Any, Self


class Server:
    """A llama-server of its own, on a free port of the loopback."""

    def __init__(self, model: str, *flags: str, window: int) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        command = ["llama-server", "--model", model, "--ctx-size", str(window), "--parallel", "1"]
        command += ["--host", "127.0.0.1", "--port", str(self.port), "--offline", "--no-warmup"]
        command += [part for flag in flags for part in flag.split("=", 1)]
        self.command = command

    def __enter__(self) -> Self:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
            while self.process.poll() is None:
                try:
                    self.post("tokenize", content="")
                except OSError:
                    time.sleep(0.05)
                else:
                    return self
            log.seek(0)
            raise RuntimeError(f"llama-server did not start:\n{log.read()[-2000:]}")

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def post(self, path: str, **body: Any) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", f"/{path}", json.dumps(body))
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
        connection.close()
        if response.status != 200:
            raise OSError(f"llama-server answered {response.status}: {text}")
        return json.loads(text)

    def complete(self, prompt: list[int], tokens: int, **settings: Any) -> Any:
        return self.post("completion", prompt=prompt, n_predict=tokens, temperature=0, **settings)
