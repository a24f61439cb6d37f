"""What a run has cost, why it stopped, and what it sent."""

import json

from desk import KEY, Held, bash, call, sums, write
from playwright.sync_api import expect


def test_a_live_cost_includes_sub_agents_once(desk, page):
    inner, last = Held("Found."), Held("Done.")
    desk.script("Dig deeper", *sums(2), inner)
    desk.script("Look around", call("delegate", task="Dig deeper"), "Looked.")
    desk.start("run", "--id", "live", desk.script("Survey", call("delegate", task="Look around"), last))
    assert inner.asked.wait(40)
    page.goto(desk.address)
    expect(page.locator("tbody tr")).to_contain_text("$0.0400")
    page.get_by_text("Survey").click()
    expect(page.locator(".facts")).to_contain_text("$0.0400 · 4,000 tokens")
    inner.release()
    expect(page.locator(".facts")).to_contain_text("$0.0600")
    last.release()
    expect(page.locator(".heading")).to_contain_text("answered")
    expect(page.locator(".facts")).to_contain_text("$0.0700")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".bill td:last-child")).to_have_text(["$0.0200", "$0.0200", "$0.0300", "$0.0700"])


def test_a_stopped_run_names_its_limit_and_the_command_that_goes_on(desk, page):
    desk.task("short", "Add up", *sums(3), "Done.", options=["--max-steps", 2], exits=3)
    page.goto(f"{desk.address}#/run/short")
    expect(page.locator(".stop")).to_contain_text("Reached the limit of 2 steps")
    desk.run(*page.locator(".stop code").inner_text().split()[1:])
    expect(page.locator(".conversation")).to_contain_text("Done.")
    expect(page.locator(".stop")).to_have_count(0)


def test_a_run_can_be_stopped(desk, page):
    held = Held("Never.")
    process = desk.start("run", "--id", "slow", desk.script("Think", held))
    assert held.asked.wait(40)
    page.goto(f"{desk.address}#/run/slow")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".stop")).to_contain_text("loopwright resume slow")
    assert process.wait(40) == 130


def test_a_failed_request_can_be_read_as_it_went_on_the_wire(desk, new_page):
    desk.task("bad", "Ask badly", *sums(1), (400, "no such field"), options=["--temperature", 0.3], exits=1)
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto(f"{desk.address}#/run/bad")
    expect(page.locator(".stop")).to_contain_text("no such field")
    page.get_by_text("See the request").click()
    page.locator(".failure").get_by_text("Request", exact=True).click()
    expect(page.locator(".fresh")).to_contain_text("1001")
    page.get_by_role("button", name="On the wire").click()
    assert json.loads(page.locator("pre.body").inner_text()) == json.loads(desk.model.bodies[-1])
    page.get_by_role("button", name="Copy the exact body").click()
    assert page.evaluate("navigator.clipboard.readText()") == desk.model.bodies[-1]
    expect(page.locator(".failure")).to_contain_text(f"POST {desk.environment['OPENAI_BASE_URL']}")
    assert KEY not in page.content()


def test_a_comparison_has_both_prompts_models_errors_and_diffs(desk, page):
    desk.task("first", "Write a poem", write("shared.txt", "both\n"), write("poem.txt", "roses\n"), "Written.")
    (desk.work / "poem.txt").unlink()
    prompt = desk.script("Make it blue", bash("echo violets > poem.txt"), (401, "the key has expired"))
    desk.run("fork", "first", "--at", 1, "--id", "second", "--model", "openai-chat:other", prompt, exits=1)
    page.goto(f"{desk.address}#/run/first")
    page.get_by_label("Compare with a fork").select_option("second")
    expect(page.locator("main h1")).to_have_text("They part after step 1")
    wanted = {
        "first": ["openai-chat:scripted", "Written.", "write_file poem.txt", "roses"],
        "second": ["openai-chat:other", "the key has expired", "echo violets", "violets"],
    }
    for run, texts in wanted.items():
        expect(page.locator(f'[data-run="{run}"]')).to_contain_text(texts)
    expect(page.locator(".prompt")).to_have_text(["Write a poem", "Make it blue"])

    desk.task("third", "Unrelated", "Yes.")
    page.goto(desk.address)
    page.get_by_label("Compare first").check()
    page.get_by_label("Compare third").check()
    page.get_by_role("link", name="Compare").click()
    expect(page.locator("main h1")).to_have_text("They share no step")
