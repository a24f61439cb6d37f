"""Times a dashboard's pages for a small home and a big one, in turns. Each round starts the server anew."""

import os
import shutil
import subprocess
import sys
import time

from playwright.sync_api import Browser, Page, sync_playwright

ROUNDS = 9
CHANGES = "document.querySelectorAll('.file .chip').length >= 5 && document.querySelector('.diff .removed')"
PAGES = {
    "the changes of 10 and 5,000 steps, the moment the server starts": ("#/run/long", CHANGES),
    "10 and 10,000 runs": ("", "document.querySelector('tbody tr')"),
    "the changes of 10 and 5,000 steps": ("#/run/long", CHANGES),
    "the last of 10 and 5,000 steps": ("#/run/long/last", "document.querySelector('.step')"),
}


def time_to_show(page: Page, address: str, is_shown: str) -> float:
    """The milliseconds from the start of the navigation to the end of the first frame that shows it."""
    page.add_init_script(
        f"""window.shown = new Promise((resolve) => {{
            const done = () => resolve(performance.now());
            const look = () => ({is_shown} ? setTimeout(done) : requestAnimationFrame(look));
            look();
        }})"""
    )
    page.goto(address)
    took = float(page.evaluate("shown"))
    # What it goes on to fetch must not be in the next page's way.
    page.close()
    time.sleep(0.5)
    return took


def one_round(browser: Browser, binary: str, home: str) -> list[float]:
    environment, pages = os.environ | {"LOOPWRIGHT_HOME": home}, [browser.new_page() for _ in PAGES]
    # New tabs are busy for a while.
    time.sleep(3)
    with subprocess.Popen([binary, "dashboard"], env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().strip()
            return [time_to_show(page, address + path, shown) for page, (path, shown) in zip(pages, PAGES.values())]
        finally:
            server.kill()


with sync_playwright() as playwright:
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
    rounds = [[one_round(chromium, sys.argv[1], home) for home in sys.argv[2:]] for _ in range(ROUNDS)]
    for place, name in enumerate(PAGES):
        small, big = (min(times[home][place] for times in rounds) for home in (0, 1))
        print(f"dashboard: {name}: {small:.0f} ms and {big:.0f} ms; ratio {big / small:.2f}")
