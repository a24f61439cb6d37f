"""A run opens on its changes, and leads from a file to the step that changed it."""

import re
import subprocess

from desk import bash, call, edit, sums, write
from playwright.sync_api import expect

LINES = "".join(f"line {number}\n" for number in range(1, 61))


def file(page, path):
    return page.locator(f'.file[data-anchor="file:{path}"]')


def a_job_with_a_sub_agent(desk):
    desk.put("notes.txt", LINES)
    desk.script(
        "Count the herons", call("read_file", path="notes.txt"), edit("notes.txt", "line 50", "heron 50"), "Two."
    )
    steps = [bash("sed -i 's/^line 5$/line five/' notes.txt"), call("delegate", task="Count the herons")]
    desk.task("job", "Tidy up", *steps, write("new.txt", "fresh\n"), *sums(60), "Done.")


def test_each_file_has_its_diff_and_leads_to_its_steps(desk, page):
    a_job_with_a_sub_agent(desk)
    page.goto(desk.address)
    page.get_by_text("Tidy up").click()
    notes = file(page, "notes.txt")
    expect(notes.locator(".added code")).to_have_text(["line five", "heron 50"])
    expect(notes.locator(".differs")).to_have_text(["5", "five"])
    expect(notes.locator(".added .at").last).to_have_attribute("data-at", "50")
    expect(notes.locator(".chip")).to_have_text(["step 1bash", "helper-1 · 2edit_file"])
    expect(page.locator(".tree .name")).to_have_text(["new.txt", "notes.txt"])

    expect(notes).not_to_contain_text("line 30")
    notes.get_by_text("Show 38 unchanged lines").click()
    expect(notes).to_contain_text("line 30")
    page.get_by_role("button", name="Split").click()
    expect(notes.locator(".row:has(.added)").first.locator("code")).to_have_text(["line 5", "line five"])

    notes.locator(".added", has_text="heron 50").get_by_role("link", name="helper-1 · 2").click()
    expect(page.locator(".step h2").first).to_have_text("Step 2 edit_file notes.txt")
    expect(page.locator(".step .added code")).to_have_text(["heron 50"])
    page.get_by_text("Started in step 2").click()
    expect(page.locator(".subagent")).to_contain_text(["helper-1answered3 steps"])
    expect(page.locator(".subagent")).to_contain_text("Count the herons")
    page.locator(".subagent").click()
    expect(page.locator(".step h2").first).to_have_text("Step 1 read_file notes.txt")


def test_moves_modes_odd_files_and_the_users_own_edits_are_told_apart(desk, page):
    files = {"old.txt": LINES, "gone.txt": "bye\n", "run.sh": "true\n", "latin.txt": b"caf\xe9\n", "both.txt": "a\nb\n"}
    for name, content in files.items():
        desk.put(name, content)
    commands = "mv old.txt 'né w.txt'; rm gone.txt; chmod +x run.sh; printf '\\0\\1' > data.bin; printf x >> latin.txt"
    commands += "; ln -s run.sh link"
    steps = [bash(commands), bash("echo more >> 'né w.txt'; echo c >> both.txt")]
    desk.task("odd", "Shuffle", *steps, "Done.")
    desk.put("both.txt", "mine\nb\nc\n")
    desk.run("resume", "odd", desk.script("Once more", bash("echo d >> both.txt"), "Done."))

    page.goto(f"{desk.address}#/run/odd")
    expect(file(page, "né w.txt").locator("h3")).to_have_text("old.txt → né w.txt")
    expect(file(page, "né w.txt").locator(".added code, .removed code")).to_have_text(["more"])
    expect(file(page, "gone.txt").locator(".removed code")).to_have_text(["bye"])
    expect(file(page, "run.sh")).to_contain_text("The mode changed from 644 to 755")
    expect(file(page, "link")).to_contain_text("A symbolic link")
    expect(file(page, "data.bin")).to_contain_text("it is not text")
    expect(file(page, "latin.txt").locator(".row code")).to_have_text(["caf\\xe9", "x", ""])
    expect(file(page, "both.txt").locator(".added code, .removed code")).to_have_text(["c", "d"])
    expect(file(page, "both.txt")).to_contain_text("Someone else changed the file here")
    page.get_by_label("Which changes").select_option(index=2)
    expect(page.locator(".file h3")).to_have_text(["both.txt"])
    expect(page.locator(".added code")).to_have_text(["d"])


def test_a_file_is_viewed_until_it_changes_again(desk, page):
    desk.task("job", "Write", write("a.txt", "one\n"), "Done.")
    page.goto(f"{desk.address}#/run/job")
    page.get_by_label("Viewed").check()
    page.reload()
    expect(page.locator(".toolbar")).to_contain_text("1 viewed")
    expect(page.locator(".diff")).to_have_count(0)
    desk.run("resume", "job", desk.script("Again", bash("echo two >> a.txt"), "Done."))
    expect(page.locator(".added code")).to_have_text(["one", "two"])


def test_notes_on_lines_become_the_next_prompt(desk, page):
    desk.task("job", "Write", write("a.txt", "one\ntwo\n"), "Done.")
    page.goto(f"{desk.address}#/run/job")
    page.locator('.at[data-at="2"]').click()
    page.keyboard.type("Spell it out, just this once")
    page.reload()
    expect(page.get_by_label("Note on a.txt:2")).to_have_value("Spell it out, just this once")
    page.get_by_role("button", name="1 note").click()
    expect(page.locator("dialog pre")).to_contain_text("a.txt:2\n> two\nSpell it out")

    desk.script("I have reviewed", bash("echo three >> a.txt"), "Spelt.")
    command, prompt = page.locator("dialog code").inner_text(), page.locator("dialog pre").inner_text()
    desk.start(*command.split()[1:], stdin=subprocess.PIPE).communicate(prompt)
    page.get_by_role("button", name="Remove all notes").click()
    expect(page.locator(".conversation")).to_contain_text("Spelt.")
    expect(page.locator("textarea")).to_have_count(0)


def test_a_rewind_shows_its_plan_does_only_that_and_can_be_undone(desk, page):
    a_job_with_a_sub_agent(desk)
    page.goto(f"{desk.address}#/run/job")
    file(page, "notes.txt").get_by_text("History and rewind").click()
    for is_disturbed in [True, False]:
        page.get_by_role("button", name="Rewind to before step 2").click()
        expect(page.locator("dialog li")).to_have_text(["notes.txt", "new.txt"])
        assert desk.get("new.txt") == "fresh\n"
        if is_disturbed:
            desk.put("new.txt", "mine\n")
        page.get_by_role("button", name="Rewind", exact=True).click()
        expect(page.locator("dialog")).to_contain_text("nothing was done" if is_disturbed else "now has 1 step")
        page.get_by_role("button", name="Close").click()
        if is_disturbed:
            desk.put("new.txt", "fresh\n")
    assert (desk.get("new.txt"), desk.get("notes.txt")) == (None, LINES.replace("line 5\n", "line five\n"))
    expect(page.locator(".added code")).to_have_text(["line five"])

    page.get_by_role("button", name="Undo").click()
    page.locator("dialog").get_by_role("button", name="Undo").click()
    expect(page.locator("dialog")).to_contain_text("now has 64 steps")
    assert desk.get("new.txt") == "fresh\n"


def test_search_keys_and_the_timeline_reach_every_step(desk, page):
    a_job_with_a_sub_agent(desk)
    title = page.locator(".step h2").first
    page.goto(f"{desk.address}#/run/job")
    expect(page.locator(".file")).to_have_count(2)
    page.keyboard.type('/"HERON 50"')
    expect(page.locator(".hit b")).to_have_text(["diff", "helper-1 · 2"])
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(title).to_have_text("Step 2 edit_file notes.txt")
    page.wait_for_function("() => [...CSS.highlights.get('match')].some((range) => String(range) === 'heron 50')")
    page.get_by_role("button", name="Clear").click()

    page.keyboard.type("57\n")
    expect(title).to_have_text("Step 57 calculate 54+1000")
    expect(page.locator(".steps [aria-current]")).to_be_in_viewport()
    page.keyboard.type("kkj")
    expect(title).to_contain_text("Step 56")
    page.keyboard.type("gsed five\n")
    expect(title).to_contain_text("Step 1 bash sed -i")
    page.keyboard.type("G")
    expect(title).to_contain_text("Step 64")

    page.keyboard.type("t")
    expect(page.locator(".timeline > a")).to_have_text(["main agent", "helper-1"])
    assert page.locator(".lane .model").first.get_attribute("d").count("M") == 64
    expect(page.get_by_role("img", name=re.compile("in steps 1 to 64"))).to_have_count(4)
    page.locator(".lane").first.click(position={"x": 1, "y": 5})
    expect(title).to_contain_text("Step 1 bash")


def test_a_forks_page_and_export_hold_its_shared_sub_agents(desk, page):
    a_job_with_a_sub_agent(desk)
    desk.run("fork", "job", "--at", 2, "--id", "fork", desk.script("Another way", "So."))
    desk.put("../fork.html", desk.run("show", "fork", "--html"))
    for address in [f"{desk.address}#/run/fork", (desk.work.parent / "fork.html").as_uri()]:
        page.goto(address)
        expect(page.locator(".added code")).to_have_text(["line five", "heron 50"])
        page.locator(".chip", has_text="helper-1").click()
        expect(page.locator(".step .added code")).to_have_text(["heron 50"])
        page.get_by_text("Request", exact=True).click()
        expect(page.locator(".fresh")).to_contain_text("line 60")
        page.get_by_text("System prompt").click()
        expect(page.locator(".request")).to_contain_text("You are a sub-agent")
        page.keyboard.type("/two.")
        expect(page.locator(".hit b")).to_have_text(["step 2", "helper-1 · 3"])
        page.get_by_role("link", name="Timeline").click()
        expect(page.locator(".timeline > a")).to_have_text(["main agent", "helper-1"])


def test_a_file_that_one_call_renames_and_edits_is_one_file(desk, page):
    desk.put("old.txt", LINES)
    desk.put("gone.txt", "bye\n")
    rename = "mv old.txt new.txt; sed -i 's/^line 9$/nine/' new.txt; rm gone.txt; echo hello > other.txt"
    desk.task("job", "Rename", bash("echo more >> old.txt"), bash(rename), "Done.")
    page.goto(f"{desk.address}#/run/job")
    expect(page.locator(".file h3")).to_have_text(["gone.txt", "old.txt → new.txt", "other.txt"])
    expect(file(page, "new.txt").locator(":is(.added, .removed) code")).to_have_text(["line 9", "nine", "more"])
    expect(file(page, "new.txt").locator(".chip")).to_have_text(["step 1bash", "step 2bash"])


def test_utf_16_is_text_and_names_that_are_not_utf_8_stay_apart(desk, page):
    desk.put("wide.txt", "héllo\r\nworld\r\n".encode("utf-16"))
    desk.put("marked.txt", "one\n")
    commands = r"echo 1 > $'\xfe'; echo 2 > $'\xff'; printf '\xef\xbb\xbfone\n' > marked.txt"
    steps = [call("read_file", path="wide.txt"), edit("wide.txt", "world", "Welt"), bash(commands)]
    desk.task("job", "Encode", *steps, "Done.")
    page.goto(f"{desk.address}#/run/job")
    expect(page.locator(".file h3")).to_have_text(["marked.txt", "wide.txt", r"\xfe", r"\xff"])
    expect(page.locator(".added code")).to_have_text(["one", "Welt", "1", "2"])
    expect(file(page, "wide.txt").locator(".row code")).to_have_text(["héllo", "world", "Welt"])
    expect(file(page, "wide.txt").locator(".unseen")).to_have_count(0)
    expect(file(page, "marked.txt").locator(".added .unseen")).to_have_attribute("data-name", "U+FEFF")


def test_a_run_whose_changes_may_be_incomplete_does_not_claim_to_have_none(desk, page):
    desk.task("job", "Say it", "Said.")
    page.route("**/changes", lambda route: route.fulfill(json={"files": [], "doubts": ["it took no snapshots"]}))
    page.goto(f"{desk.address}#/run/job")
    expect(page.locator(".nothing")).to_contain_text("No change to a file is on record")
