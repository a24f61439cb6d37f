"""Imports, signals, exits, forks, servers and notebooks, each in an interpreter of its own."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from jupyter_client.manager import start_new_kernel

from loopwright import Journal

posix = pytest.mark.skipif(os.name != "posix", reason="it takes signals and forks")

AGENT = """
import asyncio, os, sys, time
from loopwright import Agent

agent = Agent("openai-chat:test", journal=sys.argv[1] if sys.argv[0].startswith("program") else "runs")

@agent.tool
async def process() -> int:
    return os.getpid()

@agent.tool
def hang() -> None:
    print("hanging")
    time.sleep(600)
"""


def obeys(request):
    """Calls the tool that the prompt names, and answers with its result."""
    last = request["messages"][-1]
    return last["content"] if last["role"] == "tool" else (last["content"], {})


def test_a_plain_agent_imports_nothing_heavy(output_of):
    output = output_of("""
        import sys
        from loopwright import Agent, Call
        from loopwright.testing import Scripted

        agent = Agent(Scripted(Call("add", {"a": 1}), "Done."))

        @agent.tool
        def add(a: int, b: float = 0.5) -> float:
            "Add."
            return a + b

        print(agent.run_sync("Go.").output, {"asyncio", "pydantic", "docstring_parser"} & set(sys.modules))
    """)
    assert output == "Done. set()\n"


@posix
@pytest.mark.parametrize("line", ["agent.run_sync('hang')", "asyncio.run(agent.run('hang'))", "[*agent.start('hang')]"])
def test_ctrl_c_stops_and_records_the_task(server, python, line):
    server.otherwise = obeys
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program = python(AGENT + handler + line, "runs")
    assert program.stdout.readline() == "hanging\n"
    program.send_signal(signal.SIGINT)
    assert program.communicate()[1].splitlines()[-1] == "KeyboardInterrupt"
    assert Journal("runs").runs().wait()[0].status == "interrupted"


def test_a_program_can_end_while_tasks_run(server, python):
    server.otherwise = lambda request: ("process", {})
    program = python(AGENT + "for task in [agent.start('Go.') for _ in range(20)]: task.started().wait()", "runs")
    assert (program.communicate()[1], program.returncode) == ("", 0)


def test_a_program_can_end_while_a_tasks_objects_are_freed(python):
    program = python("""
        import threading, time
        from loopwright import Agent
        from loopwright.testing import Scripted

        is_being_freed = threading.Event()

        class Deps:
            def __del__(self, sleep=time.sleep, tell=is_being_freed.set):
                tell()
                while threading.current_thread().daemon:
                    sleep(0.0001)

        agent = Agent(Scripted("Done."), deps_type=Deps)
        may_answer = threading.Event()
        agent.on_answer(lambda ctx, answer: may_answer.wait() and None)
        agent.start("Go.", deps=Deps())
        may_answer.set()
        is_being_freed.wait()
    """)
    assert (program.communicate()[1], program.returncode) == ("", 0)


@posix
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_an_agent_that_has_been_used_works_on_both_sides_of_a_fork(server, output_of, request, store):
    server.otherwise = obeys
    code = """
first = agent.run_sync("process")
for _ in range(3):
    if (child := os.fork()) == 0:
        assert first.conversation.run_sync("process").output == str(os.getpid())
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
print(first.conversation.run_sync("process").output == str(os.getpid()), len(first.conversation.messages().wait()))
"""
    assert output_of(AGENT + code, "runs" if store == "sqlite" else request.getfixturevalue("postgres")) == "True 20\n"


@posix
def test_a_child_loses_nothing_when_its_parent_closes_the_journal(server, output_of):
    server.otherwise = obeys
    code = """
agent.run_sync("process")
(has_opened, tell), (parents_end, _held) = os.pipe(), os.pipe()
if os.fork():
    os.read(has_opened, 1)
    del agent
    sys.exit()
os.close(_held)
agent.run_sync("process")
os.write(tell, b".")
os.read(parents_end, 1)
agent.run_sync("process")
os._exit(0)
"""
    output_of(AGENT + code, "runs")
    assert [run.status for run in Journal("runs").runs().wait()] == ["answered"] * 3


@posix
@pytest.mark.parametrize("workers", ["sync", "gthread", "gevent"])
def test_gunicorn_forks_after_the_agent_has_been_used(server, workers):
    server.otherwise = obeys
    patch = "import gevent.monkey; gevent.monkey.patch_all()\n" if workers == "gevent" else ""
    application = """
agent.tool(lambda: os.getpid(), name="plain")
agent.run_sync("plain")

def app(environ, start_response):
    start_response("200 OK", [])
    return [f"{agent.run_sync('plain').output} {os.getpid()}".encode()]
"""
    Path("site_under_test.py").write_text(patch + AGENT + application)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers=2", f"--worker-class={workers}", f"--bind=fd://{listener.fileno()}"]
        command = [sys.executable, "-m", "gunicorn", *options, "site_under_test:app"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as gunicorn, ThreadPoolExecutor(4) as clients:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                replies = list(clients.map(lambda _: httpx.get(url, timeout=60, trust_env=False).text, range(12)))
            finally:
                gunicorn.terminate()
    assert all(by_tool == worker != str(gunicorn.pid) for by_tool, worker in map(str.split, replies))
    assert len(Journal("runs").runs().wait()) == 13


def test_a_notebook_can_await_block_and_interrupt(server):
    server.otherwise = obeys
    manager, kernel = start_new_kernel()

    def cell(code):
        printed = []

        def hear(message):
            printed.append(message["content"].get("text", ""))
            if "hanging" in printed[-1]:
                manager.interrupt_kernel()

        reply = kernel.execute_interactive(code, output_hook=hear)["content"]
        return reply.get("ename") or "".join(printed)

    try:
        cell(AGENT)
        assert cell("print((await agent.run('process')).output == str(os.getpid()))") == "True\n"
        assert cell("print(agent.run_sync('process').output == str(os.getpid()))") == "True\n"
        assert cell("agent.run_sync('hang')") == "KeyboardInterrupt"
        assert cell("print([run.status for run in await agent.journal.runs()][0])") == "interrupted\n"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
