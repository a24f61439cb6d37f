"""The examples, and the code in the manual."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "python" / "examples"


def repeats_the_result(request):
    return request["messages"][-1]["content"]


def run(name, model="openai-chat:test"):
    return subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py", model], text=True).strip()


@pytest.mark.parametrize(
    ("name", "call", "answer"),
    [
        ("fifty_lines", ("list_folder", {"path": "."}), "notes.txt"),
        ("one_tool", ("count_words", {"text": "to be or not to be"}), "6"),
        ("local_model", ("calculate", {"expression": "847 * 0.15"}), "127.05"),
        ("mcp_client", ("text__shout", {"text": "the fox"}), "THE FOX"),
    ],
)
def test_an_example_calls_its_tool(server, name, call, answer):
    Path("notes.txt").touch()
    server.replies += [call, repeats_the_result]
    assert run(name) == answer


def test_several_tools(server):
    calls = [("price_of", {"item": "teas"}), ("price_of", {"item": "tea"}), ("calculate", {"expression": "7 + 4.25"})]
    server.replies += [*calls, '{"items": ["tea", "cake"], "total": 11.25}']
    lines = run("several_tools").splitlines()
    assert lines[1::2] == ["  gets The menu has only tea, cake.", "  gets 3.5", "  gets 11.25"]
    assert lines[-1] == "tea and cake: $11.25"


@pytest.mark.skipif("TEST_LOCAL_MODEL" not in os.environ, reason="set TEST_LOCAL_MODEL to local:FILE.gguf")
@pytest.mark.timeout(900)
def test_the_real_local_model():
    assert "127.05" in run("local_model", os.environ["TEST_LOCAL_MODEL"])


def test_the_service_keeps_a_refund_waiting_across_a_restart(server, monkeypatch, capsys):
    server.replies += [("refund", {"dollars": 20}), "It is on its way."]
    monkeypatch.setenv("LOOPWRIGHT_MODEL", "openai-chat:test")

    def service(**headers):
        return TestClient(runpy.run_path(EXAMPLES / "service.py")["app"], headers=headers)

    with service(customer="ada") as client:
        frames = client.post("/messages", json={"text": "Refund me."}).text.split("data: ")
        assert json.loads(frames[-1])["status"] == "waiting"
        assert client.post("/messages", json={"text": " "}).status_code == 400
    with service(colleague="bob") as client:
        (question,) = client.get("/approvals").json()
        assert question["text"] == "Refund 20 dollars?"
        assert client.post("/approvals/ada/other").status_code == 409
        assert client.post(f"/approvals/ada/{question['id']}").json()["text"] == "It is on its way."
    assert capsys.readouterr().out.count("paying ada $20") == 1


def code_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_readmes_agent_runs(server, output_of):
    server.replies += [("add", {"a": 2, "b": 3}), repeats_the_result]
    (code,) = code_in("README.md")
    assert output_of(re.sub(r'Agent\("[^"]+"', 'Agent("openai-chat:test"', code)) == "5\n"


def test_the_manuals_tests_pass():
    tests = [code for code in code_in("docs/python.md") if "def test_" in code]
    Path("test_manual.py").write_text("\n".join(tests))
    subprocess.run([sys.executable, "-m", "pytest", "--quiet", "test_manual.py"], check=True)


@pytest.mark.timeout(600)
def test_the_manual_and_a_users_types_pass_mypy():
    for number, code in enumerate(code_in("docs/python.md")):
        Path(f"manual_{number}.py").write_text(code, encoding="utf-8")
    subprocess.run([sys.executable, "-m", "mypy", "--strict", ".", Path(__file__).with_name("typed.py")], check=True)
