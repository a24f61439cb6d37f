"""The page keeps the user's place."""

import pytest
from desk import Held, bash, sums, write
from playwright.sync_api import expect

LONG = "".join(f"line {number}\n" for number in range(300))
SELECT = "(node) => getSelection().selectAllChildren(node)"
BACKGROUND = "getComputedStyle(document.body).backgroundColor"


def top_of(locator):
    return round(locator.bounding_box()["y"])


def scroll(page, distance):
    before = page.url
    page.mouse.move(800, 400)
    page.mouse.wheel(0, distance)
    page.wait_for_function("(before) => location.href !== before", arg=before)
    page.wait_for_timeout(400)


def test_a_live_update_closes_scrolls_and_deselects_nothing(desk, page):
    holds = [Held(bash("sed -i '1i above' long.txt; seq 40 > a.txt")), Held(sums(1)[0]), Held("Done.")]
    desk.start("run", "--id", "live", desk.script("Work", write("long.txt", LONG), bash("seq 1000 1200"), *holds))
    assert holds[0].asked.wait(40)
    page.goto(f"{desk.address}#/run/live")
    line = page.locator(".row code").get_by_text("line 100", exact=True)
    expect(line).to_be_visible()
    scroll(page, 2000)
    line.evaluate(SELECT)
    top = top_of(line)
    holds[0].release()
    expect(page.locator(".added code", has_text="above")).to_have_count(1)
    expect(page.locator(".file")).to_have_count(2)
    assert (page.evaluate("String(getSelection())"), top_of(line)) == ("line 100", top)

    page.goto(f"{desk.address}#/run/live/2")
    page.get_by_text("more lines").click()
    page.get_by_text("Request", exact=True).click()
    page.get_by_text("System prompt").click()
    prompt = page.locator(".request pre").first
    prompt.evaluate(SELECT)
    top, selected = top_of(prompt), page.evaluate("String(getSelection())")
    holds[1].release()
    expect(page.locator(".steps a")).to_have_count(4)
    expect(page.locator(".step h2").first).to_contain_text("Step 2")
    assert (page.evaluate("String(getSelection())"), top_of(prompt)) == (selected, top)
    assert page.evaluate("document.activeElement.textContent") == "System prompt"

    page.get_by_label("Follow").check()
    holds[2].release()
    expect(page.locator(".step h2").first).to_contain_text("Step 5")


def test_back_reload_and_a_link_keep_the_place_also_after_a_restart(desk, page, new_page):
    desk.task("other", "Something else", "No.")
    desk.task("job", "Write herons", write("a.txt", LONG), write("b.txt", LONG.replace("line", "row")), "Done.")
    page.goto(desk.address)
    page.locator("#q").fill("herons")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_text("Write herons").click()
    light = page.evaluate(BACKGROUND)
    page.get_by_role("button", name="Light or dark").click()
    dark = page.evaluate(BACKGROUND)
    assert dark != light
    page.locator("#q").fill("row")
    page.locator(".hit", has_text="step 2").click()
    expect(page.locator(".step .diff")).to_be_visible()
    scroll(page, 3000)

    def row(page):
        return page.locator(".step .row code").get_by_text("row 150", exact=True)

    top, link = top_of(row(page)), page.url

    def is_in_its_place(page):
        expect(page.locator(".step h2").first).to_contain_text("Step 2")
        expect(page.locator("#q")).to_have_value("row")
        expect(row(page)).to_be_visible()
        assert (top_of(row(page)), page.evaluate(BACKGROUND)) == (top, dark)

    page.get_by_role("link", name="Timeline").click()
    page.go_back()
    is_in_its_place(page)
    page.reload()
    is_in_its_place(page)

    address = desk.address
    desk.server.terminate()
    desk.server.wait()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    assert desk.serve() == address
    expect(page.get_by_role("alert")).to_have_count(0)
    is_in_its_place(page)
    elsewhere = new_page()
    elsewhere.goto(link)
    is_in_its_place(elsewhere)
    elsewhere.evaluate("localStorage.setItem('theme', 'light')")
    elsewhere.reload()
    is_in_its_place(elsewhere)

    page.go_back()
    page.go_back()
    expect(page.locator("#q")).to_have_value("herons")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert page.evaluate(BACKGROUND) == dark


def test_a_wrong_address_gives_a_clear_page(desk, page):
    desk.task("job", "Say it", "Said.")
    for address, words in {
        "#/run/nobody": 'no run named "nobody"',
        "#/run/..": 'no run named ".."',
        "#/run/job?from=-1&count=1e30": "No file was changed",
        "#/run/100%": "cannot be read",
        "#/run/job/7": "There is no step 7",
        "#/run/job/1?agent=none": "no sub-agent",
        "#/run/job/elsewhere": "no such page",
        "#/compare/job/nobody": "cannot be compared",
        "#/?q=%&count=x&at=%%": "No run matches",
        "%zz/more": "no such page",
    }.items():
        page.goto(desk.address + address)
        expect(page.locator("main")).to_contain_text(words)
    page.get_by_text("Back to the start").click()
    expect(page.locator("tbody tr")).to_have_count(1)


@pytest.mark.parametrize("selects", [True, False])
def test_the_place_holds_while_files_are_renamed_and_change_their_order(desk, page, selects):
    held = Held(bash("rm a.txt; mv b.txt c.txt"))
    steps = [write("a.txt", "above\n" * 20), write("b.txt", LONG), held, "Done."]
    desk.start("run", "--id", "live", desk.script("Work", *steps))
    assert held.asked.wait(40)
    page.goto(f"{desk.address}#/run/live")
    line = page.locator(".row code").get_by_text("line 100", exact=True)
    expect(line).to_be_visible()
    scroll(page, 2400)
    if selects:
        line.evaluate(SELECT)
    top = top_of(line)
    held.release()
    expect(page.locator(".file h3")).to_have_text(["c.txt", "a.txt"])
    expect(page.locator(".conversation")).to_contain_text("Done.")
    assert page.evaluate("String(getSelection())") == ("line 100" if selects else "")
    assert top_of(line) == pytest.approx(top, abs=1)
    page.wait_for_url("**c.txt*")
    page.reload()
    expect(line).to_be_in_viewport()


def test_a_viewed_file_that_was_opened_again_stays_open_when_it_changes(desk, page):
    desk.task("job", "Write", write("a.txt", "one\n"), "Done.")
    page.goto(f"{desk.address}#/run/job")
    page.get_by_label("Hide the diff").click()
    page.get_by_label("Viewed").check()
    page.get_by_label("Show the diff").click()
    desk.run("resume", "job", desk.script("More", bash("echo two >> a.txt"), "Done."))
    expect(page.locator(".added code")).to_have_text(["one", "two"])


def test_a_row_that_moves_in_the_list_stays_selected(desk, page):
    desk.task("old", "Older", "Done.")
    desk.task("new", "Newer", "Done.")
    page.goto(desk.address)
    page.get_by_text("Older").evaluate(SELECT)
    desk.run("resume", "old", desk.script("More", "Done."))
    expect(page.locator(".about a")).to_have_text(["Older", "Newer"])
    assert page.evaluate("String(getSelection())") == "Older"


def test_the_page_stays_while_the_journal_is_away_and_goes_when_its_run_is_deleted(desk, page):
    desk.task("job", "Write", write("a.txt", "one\n"), "Done.")
    page.goto(f"{desk.address}#/run/job")
    expect(page.locator(".added code")).to_have_text(["one"])
    page.route("**/runs/job", lambda route: route.fulfill(status=500, body="the database is away"))
    expect(page.get_by_role("alert")).to_have_text("the database is away")
    expect(page.locator(".added code")).to_have_text(["one"])
    page.unroute("**/runs/job")
    expect(page.get_by_role("alert")).to_have_count(0)
    desk.run("delete", "job")
    expect(page).to_have_title("There is no such run · loopwright")


def test_nothing_is_wider_than_a_phone(desk, new_page):
    name = "folder/" * 12 + "x" * 80
    desk.task("job", "Long " * 60, write(name, "y" * 500), bash(f"cat {name}"), f"|a|b|\n|-|-|\n|{name}|{name}|")
    page = new_page(viewport={"width": 360, "height": 700})
    ready = {"": ".runs", "run/job": ".diff", "run/job/2": ".call", "run/job/timeline": ".bill"}
    for address, selector in (ready | {"compare/job/job": ".pair"}).items():
        page.goto(f"{desk.address}#/{address}")
        page.wait_for_selector(selector)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
