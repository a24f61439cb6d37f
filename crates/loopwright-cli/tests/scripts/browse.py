"""Uses the dashboard at an address, and the export in this folder, as a person would."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

address, markup = sys.argv[1:]
expect.set_options(timeout=30_000)
with sync_playwright() as playwright:
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
    errors, fetched = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: fetched.append(request.url))

    def read_the_first_run():
        expect(page.locator("h1")).to_have_text(f"Tidy {markup}")
        expect(page.locator(".step h2").first).to_have_text("Step 3")
        expect(page.locator(".new")).to_contain_text("Looked.")
        page.get_by_text("3 messages as in the step before").click()
        expect(page.locator("details[open] h4")).to_have_text(["User", "Assistant", "Result of write_file"])
        page.keyboard.press("k")
        expect(page.locator(".step h2").first).to_have_text("Step 2")
        page.keyboard.press("k")
        expect(page.locator(".diff .added").last).to_have_text(f"+{markup}")
        page.get_by_text("System prompt").click()
        expect(page.locator("details[open] pre")).to_contain_text("You are loopwright")
        assert page.locator("img").count() == 0 and page.locator("svg").count() >= 3
        page.get_by_role("link", name="helper-1", exact=True).first.click()
        expect(page.locator("h1")).to_have_text("Look closer.")

    page.goto(address)
    expect(page.locator("tbody tr")).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("first")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    read_the_first_run()

    page.goto(f"{address}#/run/first")
    page.get_by_text("Compare with second").click()
    expect(page.locator("h1")).to_have_text("They part after step 1")
    expect(page.locator(".pair section").last).to_contain_text("Another way.")

    page.goto(f"{address}#/run/asks")
    expect(page.locator(".question")).to_contain_text("touch approved")
    page.get_by_role("button", name="Allow once").click()
    expect(page.locator("main")).to_contain_text("Went on.")

    ink = "getComputedStyle(document.body).color"
    light = page.evaluate(ink)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(ink) != light

    export = Path("export.html").resolve().as_uri()
    page.goto(export)
    read_the_first_run()
    assert not errors, errors
    assert all(url.startswith((address, export)) for url in fetched), fetched
