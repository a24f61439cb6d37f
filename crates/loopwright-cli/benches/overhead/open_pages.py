"""Prints the median milliseconds until a dashboard shows its list of runs, and the run `long` with its last step."""

import shutil
import statistics
import sys
import time

from playwright.sync_api import Browser, sync_playwright


def time_to_show(browser: Browser, address: str, selector: str) -> float:
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(address)
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    took = time.perf_counter() - start
    page.close()
    return took * 1000


with sync_playwright() as playwright:
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
    pages = [(sys.argv[1], "tbody tr"), (f"{sys.argv[1]}#/run/long", ".step .new")]
    print([statistics.median(time_to_show(chromium, *page) for _ in range(7)) for page in pages])
