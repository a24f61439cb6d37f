"""Searching the list, and showing what models and programs wrote."""

from desk import bash, call, sums, write
from playwright.sync_api import expect

MARKUP = "</script><img src=x onerror=\"document.title='hacked'\">"


def test_the_list_is_searched_by_words_statuses_errors_and_later_prompts(desk, page):
    desk.task("greek", "Ο ΔΡΌΜΟΣ στη Straße", "Ναι.")
    desk.run("resume", "greek", desk.script("Теперь цапли", "Да."))
    desk.task("broken", "Count the herons", (401, "quota exceeded"), exits=1)
    desk.script("Fetch owls", (400, "no perch"))
    desk.task("dear", "Add up", call("delegate", task="Fetch owls"), *sums(9), options=["--max-cost", "0.015"], exits=3)
    page.goto(desk.address)
    expect(page.locator("tbody tr")).to_have_count(3)
    for words, run in {
        "δρόμος STRASSE": "greek",
        "failed herons": "broken",
        '"cost limit"': "dear",
        "ЦАПЛИ": "greek",
        "owls perch": "dear",
        "quota": "broken",
    }.items():
        page.locator("#q").fill(words)
        expect(page.locator(".about small:first-of-type")).to_contain_text([f"{run} · "])
        expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator(".excerpt")).to_contain_text("quota exceeded")
    page.get_by_role("button", name="answered").click()
    expect(page.locator("main")).to_contain_text("No run matches")


def test_a_match_is_marked_whatever_its_case_does_to_its_length(desk, page):
    desk.task("job", "Say it", "Größe der Straße in İstanbul.")
    page.goto(f"{desk.address}#/run/job/1?q=STRASSE+istanbul")
    expect(page.locator(".reply")).to_contain_text("Größe")
    marked = (
        "[...CSS.highlights.get('match')].filter((it) => it.startContainer.parentNode.closest('.reply')).map(String)"
    )
    assert page.evaluate(marked) == ["Straße", "İstanbul"]


def test_an_input_method_composes_undisturbed(desk, page):
    desk.task("birds", "数一数苍鹭", "三。")
    page.goto(desk.address)
    page.locator("#q").focus()
    browser = page.context.new_cdp_session(page)
    browser.send("Input.imeSetComposition", {"text": "cang", "selectionStart": 4, "selectionEnd": 4})
    desk.task("other", "Something else", "No.")
    expect(page.locator("tbody tr")).to_have_count(2)
    browser.send("Input.imeSetComposition", {"text": "cang lu", "selectionStart": 7, "selectionEnd": 7})
    browser.send("Input.insertText", {"text": "苍鹭"})
    expect(page.locator("#q")).to_have_value("苍鹭")
    expect(page.locator(".about a")).to_have_text(["数一数苍鹭"])


def test_colours_show_as_colours_and_no_other_escape_has_an_effect(desk, page):
    desk.put("log.txt", "\x1b[38;5;46mlime\x1b[m \x1b]8;;javascript:alert(1)\x07link\x1b]8;;\x07\x1b[2J\n")
    command = r"printf '\033[1;31mFAILED é\033[0m plain \033[32mone\ntwo\033[0m\n'"
    desk.task("job", "Test", bash(command) + call("read_file", path="log.txt"), "Done.")
    assert "\\u001b[1;31m" not in desk.model.bodies[-1]
    page.goto(f"{desk.address}#/run/job/1")
    expect(page.locator(".call .ansi")).to_have_text(["FAILED é", "one", "two", "lime"])
    colours = page.locator(".ansi, .call pre").evaluate_all("(all) => all.map((it) => getComputedStyle(it).color)")
    assert len(set(colours)) == 4
    expect(page.locator(".call pre").last).to_have_text("1 lime link")
    expect(page.locator(".call a")).to_have_count(0)


def test_markdown_is_shown_as_such_and_markup_as_text(desk, page):
    answer = (
        f"## Found\n\n- **bold** and `code`\n\n|a|b|\n|-|-|\n|1|2|\n\n```py\nreturn 1\n```\n\n{MARKUP}\n\n"
        "[good](https://example.com/) [bad](javascript:alert(1)) ![leak](https://example.com/key.png)\n\n"
        + "> " * 3000
        + "deep"
    )
    desk.task("job", f"Tidy {MARKUP} {{script}}", write("<b>.txt", MARKUP), answer)
    desk.put("../job.html", desk.run("show", "job", "--html"))
    for address in [f"{desk.address}#/run/job", (desk.work.parent / "job.html").as_uri()]:
        page.goto(address)
        expect(page.locator("h1")).to_have_text(f"Tidy {MARKUP} {{script}}")
        expect(page.locator(".markdown :is(h4, strong, td, .keyword)")).to_have_text(
            ["Found", "bold", "a", "b", "1", "2", "return"]
        )
        expect(page.locator(".markdown a")).to_have_text(["good", "leak"])
        expect(page.locator(".markdown")).to_contain_text(MARKUP)
        expect(page.locator(".added code")).to_have_text([MARKUP])
        expect(page.locator("img")).to_have_count(0)


def test_no_field_lets_a_control_character_through(desk, page):
    odd = "\x1b[31mred\x1b[0m \u202egnp"
    desk.script("Help", f"Helped {odd}")
    steps = [call("delegate", task=f"Help {odd}"), write(f"{odd}.txt", odd)]
    desk.task("job", f"Tidy {odd}", *steps, f"Said {odd}\n\n```\n{odd}\n```")
    ready = {"": ".runs", "run/job/1": ".subagent", "compare/job/job": ".pair", "run/job/2?q=red": ".hit"}
    for address, selector in (ready | {"run/job": ".diff"}).items():
        page.goto(f"{desk.address}#/{address}")
        page.wait_for_selector(selector)
        assert not {"\x1b", "\u202e"} & set(page.locator("#page").text_content()), address
    expect(page.locator(".markdown .ansi")).to_have_text(["red", "red"])
    expect(page.locator("h1 .unseen").last).to_have_attribute("data-name", "U+202E")
