"""An answer is for the question that the user has read."""

import json
import os
import subprocess

import pytest
from desk import bash, call, eventually
from playwright.sync_api import expect

ASK = ["--mode", "ask"]


def allow(page):
    return page.get_by_role("button", name="Allow once")


@pytest.mark.parametrize("pause", [0, 300, 2500])
def test_a_second_click_approves_nothing(desk, page, pause):
    desk.put("precious", "keep")
    desk.task("asks", "Clean", bash("touch harmless"), bash("rm precious"), "Left it.", options=ASK, exits=4)
    page.goto(f"{desk.address}#/run/asks")
    expect(allow(page)).to_be_enabled()
    box = allow(page).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(x, y)
    page.wait_for_timeout(pause)
    page.mouse.click(x, y)

    expect(page.locator(".action")).to_contain_text("rm precious")
    expect(allow(page)).to_be_enabled()
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).closest('button')", [x, y]) is None
    page.mouse.click(x, y)
    page.keyboard.press("Enter")
    page.get_by_label("Why not").fill("It is precious")
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".conversation")).to_contain_text("Left it.")
    assert (desk.get("harmless"), desk.get("precious")) == ("", "keep")
    assert "Not approved: It is precious" in desk.model.bodies[-1]


def test_a_page_that_is_behind_cannot_answer_the_next_question(desk, page):
    desk.task("asks", "Clean", bash("touch one"), bash("touch two"), "Done.", options=ASK, exits=4)
    page.goto(f"{desk.address}#/run/asks")
    expect(allow(page)).to_be_enabled()
    page.route("**/runs/asks", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    desk.run("approve", "asks", exits=4)
    allow(page).click()
    expect(page.locator(".question")).to_contain_text("no longer waiting")
    assert desk.get("two") is None


def test_a_question_that_is_open_in_a_terminal_is_answered_here_or_there(desk, page):
    desk.script("Help out", bash("touch by-child"), "Helped.")
    steps = [bash("touch first"), bash("touch second"), call("delegate", task="Help out")]
    prompt = desk.script("Work", *steps, call("ask_user", question="Which colour?", options=["red", "blue"]), "Done.")
    process, keyboard, shown = desk.in_a_terminal("run", "--id", "asks", *ASK, prompt)
    page.goto(f"{desk.address}#/?q=waiting")
    page.get_by_role("link", name="Work").click()
    expect(page.locator(".action")).to_contain_text("touch first")
    allow(page).click()

    expect(page.locator(".action")).to_contain_text("touch second")
    eventually(lambda: "".join(shown).count("Allow?") == 2)
    os.write(keyboard, b"y\n")
    expect(page.locator(".question")).to_contain_text("The sub-agent helper-1 wants to")
    page.get_by_role("button", name="Always allow").click()
    page.get_by_role("button", name="blue").click()
    assert process.wait(40) == 0
    assert [desk.get(name) for name in ["first", "second", "by-child"]] == [""] * 3
    assert "The user answered: blue" in desk.model.bodies[-1]
    assert "touch" in next((desk.work.parent / "data/allowed").iterdir()).read_text()
    expect(page.locator(".question")).to_have_count(0)


def test_the_chat_goes_on_after_an_answer_from_here(desk, page):
    _, keyboard, shown = desk.in_a_terminal("chat", *ASK, desk.script("Work", bash("touch made"), "Finished."))
    page.goto(desk.address)
    page.get_by_role("link", name="Work").click()
    allow(page).click()
    eventually(lambda: "Finished." in "".join(shown))
    os.write(keyboard, desk.script("yet more", "Gladly.").encode())
    eventually(lambda: "yet more" in "".join(shown))
    os.write(keyboard, b"\r")
    expect(page.locator(".conversation")).to_contain_text("Gladly.")
    assert desk.get("made") == ""


def test_a_paused_sub_agents_question_is_shown_once_and_with_what_cannot_be_seen(desk, page):
    desk.script("Help out", bash("touch made # \u202egnp"), "Helped.")
    desk.task("asks", "Work", call("delegate", task="Help out"), "Done.", options=ASK, exits=4)
    page.goto(f"{desk.address}#/run/asks")
    expect(page.locator(".action .unseen")).to_have_attribute("data-name", "U+202E")
    expect(page.locator(".question")).not_to_contain_text("1 of")
    allow(page).click()
    expect(page.locator(".conversation")).to_contain_text("Done.")
    assert desk.get("made") == ""


def test_a_held_key_approves_only_the_question_that_it_was_pressed_on(desk, page):
    desk.task("asks", "Work", bash("touch one"), bash("touch two"), "Done.", options=ASK, exits=4)
    page.goto(f"{desk.address}#/run/asks")
    expect(allow(page)).to_be_enabled()
    allow(page).focus()
    page.keyboard.down("Enter")
    expect(page.locator(".action")).to_contain_text("touch two")
    expect(allow(page)).to_be_enabled()
    page.keyboard.down("Enter")
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".conversation")).to_contain_text("Done.")
    assert (desk.get("one"), desk.get("two")) == ("", None)


def test_an_editors_late_answer_is_not_taken_for_the_next_question(desk, page):
    agent = desk.start("acp", *ASK, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    messages = map(json.loads, agent.stdout)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=agent.stdin, flush=True)

    def reply():
        return next(message["result"] for message in messages if "method" not in message)

    def question():
        return next(message for message in messages if message.get("method") == "session/request_permission")

    send(id=1, method="initialize", params={"protocolVersion": 1})
    reply()
    send(id=2, method="session/new", params={"cwd": str(desk.work), "mcpServers": []})
    run, prompt = reply()["sessionId"], desk.script("Work", bash("touch one"), bash("touch two"), "Done.")
    send(id=3, method="session/prompt", params={"sessionId": run, "prompt": [{"type": "text", "text": prompt}]})
    first = question()
    page.goto(f"{desk.address}#/run/{run}")
    allow(page).click()
    assert next(message for message in messages if "cancel" in message.get("method", ""))["params"] == {
        "requestId": first["id"]
    }
    question()
    once = next(option for option in first["params"]["options"] if option["kind"] == "allow_once")
    send(id=first["id"], result={"outcome": {"outcome": "selected", "optionId": once["optionId"]}})
    expect(page.locator(".action")).to_contain_text("touch two")
    page.get_by_role("button", name="Deny").click()
    assert reply()["stopReason"] == "end_turn"
    assert (desk.get("one"), desk.get("two")) == ("", None)
