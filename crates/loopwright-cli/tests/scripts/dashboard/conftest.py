import shutil

import pytest
from desk import Desk
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.serve()
    yield desk
    desk.close()


@pytest.fixture
def new_page(browser, desk):
    """Each page is a browser of its own, with nothing stored. None may have an error, or load from elsewhere."""
    pages, problems = [], []
    ours = (desk.address, "file:", "data:")

    def open_one(**options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 720}, **options})
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "console", lambda it: it.type == "error" and "load resource" not in it.text and problems.append(it.text)
        )
        page.on("request", lambda request: request.url.startswith(ours) or problems.append(request.url))
        pages.append(page)
        return page

    yield open_one
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture
def page(new_page):
    return new_page()
