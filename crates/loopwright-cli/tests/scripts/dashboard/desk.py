"""A scratch home and workspace, a scripted model, and the binary set up to use them."""

import json
import os
import pty
import subprocess
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "canary-1234567890"


def call(tool, **arguments):
    return [{"function": {"name": tool, "arguments": json.dumps(arguments)}}]


def bash(command):
    return call("bash", command=command)


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


def write(path, content):
    return call("write_file", path=path, content=content)


def sums(count):
    return [call("calculate", expression=f"{number}+1000") for number in range(1, count + 1)]


class Held:
    """A reply that the model gives only once the test lets it."""

    def __init__(self, reply):
        self.reply, self.asked, self.released = reply, threading.Event(), threading.Event()

    def release(self):
        self.released.set()


def eventually(happened):
    deadline = time.monotonic() + 40
    while not happened():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


class Model(BaseHTTPRequestHandler):
    """For each prompt, a list of replies: a text, some calls, or a status and an error's message."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.answer(404, "application/json", "{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.bodies.append(body)
        for message in json.loads(body)["messages"]:
            known = [it for it in self.server.scripts if message["role"] == "user" and it in message["content"]]
            if known:
                replies, step = self.server.scripts[known[-1]], 0
            elif message["role"] == "assistant":
                step += 1
        reply = replies[min(step, len(replies) - 1)]
        if isinstance(reply, Held):
            reply.asked.set()
            reply.released.wait(60)
            reply = reply.reply
        if isinstance(reply, tuple):
            return self.answer(reply[0], "application/json", json.dumps({"error": {"message": reply[1]}}))
        delta = {"content": reply}
        if isinstance(reply, list):
            delta = {"tool_calls": [{"index": index, **call} for index, call in enumerate(reply)]}
        choice = {"index": 0, "delta": delta, "finish_reason": "stop"}
        chunk = {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 0}}
        self.answer(200, "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


class Desk:
    """Each reply costs a cent."""

    def __init__(self, root):
        self.work, self.started = root / "work", []
        self.work.mkdir()
        self.model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        self.model.scripts, self.model.bodies = {}, []
        threading.Thread(target=self.model.serve_forever, args=[0.02], daemon=True).start()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "USER": "tester",
            "TERM": "xterm-256color",
            "LOOPWRIGHT_HOME": str(root / "data"),
            "LOOPWRIGHT_MODEL": "openai-chat:scripted",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.model.server_port}",
            "OPENAI_API_KEY": KEY,
        }
        (root / "data").mkdir()
        (root / "data/config.toml").write_text('price = ["scripted=10,10", "other=10,10"]\n')

    def script(self, prompt, *replies):
        self.model.scripts[prompt] = replies
        return prompt

    def put(self, name, content):
        (self.work / name).parent.mkdir(parents=True, exist_ok=True)
        (self.work / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def get(self, name):
        return (self.work / name).read_text() if (self.work / name).exists() else None

    def start(self, *arguments, **streams):
        streams = streams or {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [os.environ["LOOPWRIGHT_BIN"], *map(str, arguments)]
        options = {"cwd": self.work, "env": self.environment, "text": True, "start_new_session": True}
        self.started.append(subprocess.Popen(command, **options, **streams))
        return self.started[-1]

    def run(self, *arguments, exits=0):
        process = self.start(*arguments)
        out, err = process.communicate(timeout=120)
        assert process.returncode == exits, err
        return out

    def task(self, run, prompt, *replies, options=(), exits=0):
        self.run("run", "--id", run, *options, self.script(prompt, *replies), exits=exits)

    def in_a_terminal(self, *arguments):
        """Gives the process, the terminal's keyboard, and a list of what it has shown."""
        (master, slave), shown = pty.openpty(), []

        termios.tcsetwinsize(master, (40, 100))

        def read():
            try:
                while printed := os.read(master, 4096):
                    shown.append(printed.decode(errors="replace"))
                    os.write(master, b"\x1b[1;1R" * printed.count(b"\x1b[6n"))
            except OSError:
                pass

        threading.Thread(target=read, daemon=True).start()
        return self.start(*arguments, stdin=slave, stdout=slave, stderr=slave), master, shown

    def serve(self):
        self.server = self.start("dashboard")
        self.address = self.server.stdout.readline().strip()
        return self.address

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
        self.model.shutdown()
