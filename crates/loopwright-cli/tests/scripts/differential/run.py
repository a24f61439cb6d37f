"""Runs everyday commands bare and in the sandbox, and compares: `run.py BINARY root|plain [PROJECT...]`.

A command agrees if its exit code, its changes to files and what it prints do. If it does not, its result must name the
sandbox and a cure; the model then asks for that cure, and the command must agree. Anything else is a silent difference.
"""

import ctypes
import hashlib
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.dont_write_bytecode = True
import indexes

HERE = Path(__file__).resolve().parent
MOST_QUESTIONS = 0.03
CURE = re.compile(r'\[The sandbox .*? call again with "(\w+)": (true|"[^"]*")')
# What differs from one bare run to the next, or is a cache.
UNSTABLE = re.compile(
    r"/(__pycache__|\.pytest_cache|\.ruff_cache|\.vite|target|\.cache|\.npm|\.cargo/(registry|\.\w.*cache.*)|objects)$"
    r"|\.git/(.*/)?(index|logs|lfs/(tmp|cache|logs))$"
)
CLONE_NEWNS = 0x20000


@dataclass
class Outcome:
    code: int
    changes: dict
    text: str


class Files:
    """Tells what has changed in a folder since it was last asked."""

    def __init__(self, root):
        self.root, self.known, self.hashes = str(root), {}, {}
        self.changes()

    def walk(self, folder):
        for entry in os.scandir(folder):
            if UNSTABLE.search(entry.path):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self.walk(entry.path)
            elif entry.is_symlink():
                yield entry.path, os.readlink(entry)
            elif entry.is_file():
                about = entry.stat()
                stamp = (entry.path, about.st_ino, about.st_ctime_ns)
                if stamp not in self.hashes:
                    self.hashes[stamp] = hashlib.sha256(Path(entry).read_bytes()).hexdigest()[:12]
                yield entry.path, f"{about.st_mode:o} {self.hashes[stamp]}"

    def changes(self):
        before, self.known = self.known, dict(self.walk(self.root))
        changed = (path for path in before | self.known if before.get(path) != self.known.get(path))
        return {path.removeprefix(self.root): self.known.get(path) for path in changed}


class Server(ThreadingHTTPServer):
    """The indexes, and a model that makes the calls that `script` gives. Its address is not localhost, so commands
    reach it as they would any host."""

    def __init__(self):
        super().__init__(("127.0.0.2", 0), Handler)
        self.host = f"127.0.0.2:{self.server_port}"
        self.pages, self.script = indexes.pages(f"http://{self.host}"), None
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, body, kind):
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send(self.server.pages.get(self.path, b""), "text/html")

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        try:
            arguments = self.server.script.send(results[-1] if results else None)
            delta = {"tool_calls": [{"index": 0, "function": {"name": "bash", "arguments": json.dumps(arguments)}}]}
        except StopIteration:
            delta = {"content": "Done."}
        chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})
        self.send(f"data: {chunk}\n\ndata: [DONE]\n\n".encode(), "text/event-stream")


def difference(command, bare, found):
    if bare.code != found.code:
        return f"exit code {found.code}, bare {bare.code}"
    if bare.changes != found.changes:
        return f"files {sorted(set(bare.changes.items()) ^ set(found.changes.items()), key=str)[:6]}"
    missing = (line for line in bare.text.splitlines() if line.strip() not in found.text)
    return next((f"no line {line!r}" for line in missing if not command.startswith("~")), None)


class Trial:
    def __init__(self, root, binary, projects):
        self.root, self.binary, self.projects, self.home, self.server = root, binary, projects, root / "home", Server()
        self.env = {name: os.environ[name] for name in ["PATH"]} | {"HOME": str(self.home), "LANG": "C.UTF-8"}
        self.env |= {f"GIT_{role}_DATE": "2020-01-01T00:00:00Z" for role in ["AUTHOR", "COMMITTER"]}
        self.env |= {"GIT_EDITOR": "true", "NO_COLOR": "1", "TERM": "dumb", "PAGE_KEY": "user-settings"}
        self.env |= {"DATABASE_URL": "postgres://app:decoy-of-db-1290@db/shop", "PAYMENT_TOKEN": "decoy-of-money-6650"}
        self.home.mkdir()
        self.run(["bash", HERE / "set_up.sh"], self.home, {"INDEX": f"http://{self.server.host}"}, check=True)
        self.home.rename(root / "pristine")

    def run(self, words, folder, env=None, check=False):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
        done = subprocess.run(words, cwd=folder, env=self.env | (env or {}), timeout=600, check=False, **options)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def fresh_home(self):
        subprocess.run(["rm", "-rf", self.home, self.root / "data"], check=True)
        subprocess.run(["cp", "-a", self.root / "pristine", self.home], check=True)
        return Files(self.home)

    def bare(self):
        files, outcomes = self.fresh_home(), {}
        for project, commands in self.projects.items():
            for place, command in enumerate(commands):
                done = self.run(["bash", "-c", command.lstrip("~")], self.home / "code" / project)
                assert done.returncode != 127, f"{command}: {done.stderr}"
                outcomes[project, place] = Outcome(done.returncode, files.changes(), done.stdout)
        return outcomes

    def script(self, project, bare, files, report):
        for place, command in enumerate(self.projects[project]):
            arguments, changes = {"command": command.lstrip("~")}, {}
            while True:
                report["now"] = command
                text = yield arguments
                code, changes = re.match(r"exit code (\d+)", text), changes | files.changes()
                differs = difference(command, bare[project, place], Outcome(code and int(code[1]), changes, text))
                cure = CURE.search(text)
                if "decoy-of-" in text:
                    report["faults"].append(f"{command}: a secret was sent\n{text}")
                if not differs and "[The sandbox" in text:
                    report["noted"].append(f"{command}: {text[text.index('[The sandbox') :]}")
                if not differs or not cure or cure[1] in arguments:
                    break
                arguments = arguments | {cure[1]: json.loads(cure[2])}
            if differs:
                report["faults"].append(f"{command}: {differs}\n{text[-1500:]}")

    def sandboxed(self, bare, launcher):
        files, report = self.fresh_home(), {"faults": [], "noted": [], "asked": [], "history": []}
        env = {"LOOPWRIGHT_HOME": str(self.root / "data"), "OPENAI_BASE_URL": f"http://{self.server.host}"}
        env |= {"LOOPWRIGHT_MODEL": "openai-chat:scripted"}
        grants = ["--allow-net", self.server.host, "--allow-dir", self.home / "remotes"]
        for number, project in enumerate(self.projects):
            self.server.script, folder = self.script(project, bare, files, report), self.home / "code" / project
            words = ["run", "--id", f"r{number}", "--max-steps", "500", "--context-window", "1000000", *grants, "Go"]
            while (done := self.run([*launcher, self.binary, *words], folder, env)).returncode == 4:
                # Rewriting git's history is asked about for its own sake, in the sandbox or not.
                report["history" if "discards git history" in done.stderr else "asked"].append(report["now"])
                words = ["approve", f"r{number}"]
            assert done.returncode == 0, done.stderr[-2000:]
        return report


def become_plain_user(needed):
    """Root's folder may hold the tools, so this process gets a view of it with only those."""
    hidden = [(place, top) for place in needed for top in place.parents if not top.stat().st_mode & 0o001]
    if hidden:
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        opened = {place: os.open(place, os.O_PATH) for place, _ in hidden}
        for top in sorted({top for _, top in hidden}):
            subprocess.run(["mount", "--mkdir", "-t", "tmpfs", "-o", "mode=755", "tmpfs", top], check=True)
        for place, folder in sorted(opened.items()):
            words = ["mount", "--mkdir", "--no-canonicalize", "--bind", f"/proc/self/fd/{folder}", place]
            subprocess.run(words, pass_fds=[folder], check=True)
    user = pwd.getpwnam("nobody")
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)


def main(binary, user, *wanted):
    projects = {}
    for line in (HERE / "commands.txt").read_text().splitlines():
        if line.startswith("["):
            commands = projects[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            commands.append(line)
    projects = {project: commands for project, commands in projects.items() if project in wanted or not wanted}
    total, binary = sum(map(len, projects.values())), Path(binary).resolve()

    rust = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    programs = [Path(shutil.which(name)).parent for name in ["pytest", "node", "vite", "git"]]
    os.environ["PATH"] = ":".join(map(str, [rust / "bin", *programs, "/usr/bin", "/bin"]))
    if user == "plain" and os.geteuid() == 0:
        become_plain_user([rust, Path(sys.base_prefix), binary.parent, HERE.parent, *(bin.parent for bin in programs)])

    holds = True
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
        trial = Trial(Path(root), binary, projects)
        bare = trial.bare()
        for tier, lacks in [
            ("with namespaces", []),
            ("without", [sys.executable, HERE.parent / "machine.py", "namespaces"]),
        ]:
            report = trial.sandboxed(bare, lacks)
            faults, asked, noted = report["faults"], report["asked"], report["noted"]
            print(
                f"{user}, {tier}: {total} commands, {len(faults)} silent differences, {len(asked)} questions: {asked}"
            )
            print(f"questions about git's history: {report['history']}")
            print(*faults, *(f"agrees, with a note: {note}" for note in noted), sep="\n", flush=True)
            holds &= not faults and len(asked) <= MOST_QUESTIONS * total
    sys.exit(not holds)


main(*sys.argv[1:])
