"""The page in real Chromium. Every test also fails on a console error or a request to another host."""

import json
import re
import shutil
import subprocess

import pytest
from furnished import furnish
from scripted import eventually

from backstory.base.history import USER
from backstory.kinds.archive import Header, Message

pytestmark = pytest.mark.browser
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
VIEWS = [
    *("/", "/?q=herb", "/?q=zzzz", "/facts", "/learned", "/chats", "/saved?category=garden", "/notes", "/history"),
    *("/status", "/settings", "/?profile=guest", "/chats?profile=guest", "/item?id=chat:supper"),
    *("/item?id=chat:herbs%232", "/item?id=seed:garden/shade-herbs.json", "/item?id=note:planting-plan.md"),
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def axe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    install = ["install", "--ignore-scripts", "--no-audit", "--prefix", folder, "axe-core@4"]
    subprocess.run([shutil.which("npm"), *install], check=True)
    return (folder / "node_modules" / "axe-core" / "axe.min.js").read_text(encoding="utf-8")


@pytest.fixture
def page(browser, url):
    page, faults = browser.new_page(base_url=url), []
    page.set_default_timeout(15_000)
    expect.set_options(timeout=15_000)
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url.startswith((f"{url}/", "data:")) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def supper(memory, model, url):
    """Fills the store, and gives the client of its latest chat."""
    return furnish(memory, model, url)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def told(page, text):
    expect(page.locator(".toast")).to_contain_text(text)


def facts(memory):
    return sorted(fact.text for fact in memory.facts.all())


def test_an_empty_store_shows_how_to_connect_and_imports_history(page, url, tmp_path):
    file = tmp_path / "old chats.jsonl"
    file.write_text(json.dumps({"id": "k", "messages": [{"role": "user", "content": "Kites?"}]}), encoding="utf-8")
    page.goto("/")
    expect(page.get_by_text(f"{url}/v1")).to_be_visible()
    page.get_by_label("Path to import").fill(f"{file}x")
    press(page, "Import")
    expect(page.get_by_role("alert")).to_contain_text("There is no file or folder")
    page.get_by_label("Path to import").fill(f'"{file}"')
    press(page, "Import")
    told(page, "Imported 1 message in 1 chat")
    expect(page.get_by_role("link", name="Kites?")).to_be_visible()
    page.goto("/status")
    expect(page.locator(".panel", has_text="Import").first).to_contain_text("old chats.jsonl")


def test_search_follows_the_keyboard_filters_and_leads_to_the_message(page, supper):
    page.goto("/history")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("parsl", delay=20)
    expect(page.locator("#results mark").first).to_have_text(re.compile("parsley", re.IGNORECASE))
    expect(page.locator("#results")).to_contain_text("Planting plan")
    page.get_by_role("radio", name="Chats").check()
    expect(page.locator("#results")).not_to_contain_text("Planting plan")
    page.reload()
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#here")).to_contain_text("parsley")


def test_facts_are_added_edited_in_place_and_forgotten_by_keyboard(page, memory):
    page.goto("/facts")
    page.get_by_label("New fact").fill("Tea: green")
    page.keyboard.press("Enter")
    told(page, "Tea: green")
    page.get_by_label("Edit Tea: green").press("Enter")
    page.keyboard.type(" or not")
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    page.keyboard.type(" with mint")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Edit Tea: green with mint")).to_be_focused()
    assert facts(memory) == ["Tea: green with mint"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No facts here yet")).to_be_visible()
    press(page, "Undo")
    told(page, "Undone")
    assert facts(memory) == ["Tea: green with mint"]


def test_overridden_facts_are_marked_and_an_open_edit_outlasts_another_change(page, memory, supper):
    with (memory.facts.folder / "global.md").open("a", encoding="utf-8") as file:
        file.write("User diet: vegan\n")
    page.goto("/facts")
    expect(page.locator("li", has_text="vegetarian")).to_contain_text("Overridden by a later line")
    expect(page.locator("li", has_text="cups and spoons")).to_contain_text("Overrides “metric” here")
    press(page, "Edit User units: metric")
    page.keyboard.type(" only")
    press(page, "Forget User diet: vegetarian")
    told(page, "Forgot")
    expect(page.get_by_role("textbox", name="Fact", exact=True)).to_have_value("User units: metric only")


def test_saved_exchanges_are_read_renamed_moved_and_deleted(page, memory, supper):
    page.goto("/saved")
    expect(page.get_by_role("row", name="shade-herbs")).to_contain_text("2 exchanges")
    press(page, "Rename or move kitchen/dense-loaf.json")
    page.get_by_role("textbox", name="Name").fill("starter")
    page.get_by_role("combobox", name="Category").fill("baking")
    press(page, "Save")
    page.get_by_role("link", name="baking 1").click()
    press(page, "Rename category")
    page.get_by_role("textbox", name="Category").fill("bread")
    press(page, "Rename")
    told(page, "now bread")
    page.get_by_role("link", name="starter").click()
    expect(page.locator("strong")).to_have_text("doubled")
    press(page, "Delete")
    told(page, "Deleted bread/starter.json")
    page.get_by_role("link", name="garden 1").click()
    press(page, "Delete category")
    press(page, "Delete")
    expect(page.get_by_text("Nothing is saved yet")).to_be_visible()
    assert memory.seeds.all() == []


def test_a_note_is_rendered_and_edited_but_never_over_a_change_made_elsewhere(page, memory, supper):
    file, text = memory.home.root / "notes" / "planting-plan.md", page.get_by_role("textbox", name="Text")
    page.goto("/notes")
    page.get_by_role("link", name="Planting plan").click()
    expect(page.get_by_role("cell", name="The long trough")).to_be_visible()
    press(page, "Edit")
    text.fill(text.input_value().replace("a quarter", "a half"))
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("listitem").first).to_have_text("Turn the pots by a half")
    press(page, "Edit")
    text.fill("Mine")
    file.write_text("Theirs", encoding="utf-8")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you opened it")
    expect(text).to_have_value("Mine")
    assert file.read_text(encoding="utf-8") == "Theirs"


def test_a_skill_is_written_without_replacing_another_and_its_files_are_shown(page, memory, supper):
    page.goto("/notes")
    press(page, "New skill")
    for name, value in {"Name": "scale-a-recipe", "When to use it": "For pots.", "Text": "Lift it out."}.items():
        page.get_by_role("textbox", name=name).fill(value)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("exists already")
    assert "Weigh it all" in memory.read("skill:scale-a-recipe")
    page.get_by_role("textbox", name="Name").fill("repot")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("repot")
    with memory.home.change(USER) as change:
        memory.notes.write_companion("repot", "scripts/sizes.py", "# litres\nprint(5)", change)
    page.reload()
    page.get_by_role("link", name="scripts/sizes.py").click()
    expect(page.locator("pre")).to_contain_text("# litres")
    page.locator(".back").click()
    press(page, "Delete")
    told(page, "Forgot")
    assert [note.title for note in memory.notes.all()] == ["Planting plan", "scale-a-recipe"]


def test_a_turn_shows_what_it_was_given_why_and_at_what_cost(page, supper):
    page.goto("/chats")
    page.get_by_role("link", name="Supper from the balcony").click()
    (given := page.locator(".given").first).locator("summary").click()
    expect(given).to_contain_text("of 4,096 tokens")
    expect(given.locator(".added li", has_text="vegetarian")).to_contain_text("A fact that you saved for all chats")
    expect(given.locator(".added li", has_text="prefers trains")).to_contain_text("Learned from your chats")
    widths = [float(rect.get_attribute("width")[:-1]) for rect in given.locator(".inside rect").all()]
    spent = [int(number) for number in given.locator(".legend b").all_inner_texts()]
    assert widths == pytest.approx([100 * tokens / sum(spent) for tokens in spent], abs=0.01)
    given.locator(".added li", has_text="Relevant to your message").get_by_role("link").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Herbs for a shady balcony")


def test_replies_are_ticked_and_saved_and_a_chats_seeds_are_chosen(page, memory, model, supper):
    page.goto("/item?id=chat:supper")
    page.get_by_label("Save reply 2").check()
    page.get_by_label("Saved exchange to add").select_option("kitchen/dense-loaf.json")
    press(page, "Add")
    told(page, "now gets kitchen/dense-loaf.json")
    page.get_by_label("Category").fill("garden")
    page.get_by_label("Name").fill("cutting")
    press(page, "Save replies")
    told(page, "Saved 1 exchange to garden/cutting.json")
    assert [seed.direct_input for seed in memory.seeds.load("garden/cutting.json")] == ["How much can I cut at once?"]
    supper.say("Thanks")
    assert "[kitchen/dense-loaf.json" in model.added
    press(page, "Remove kitchen/dense-loaf.json")
    told(page, "no longer gets")
    supper.say("Bye")
    assert "[kitchen/dense-loaf.json" not in model.added


def test_a_chat_is_compacted_and_forgotten(page, memory, model, supper):
    page.goto("/item?id=chat:supper")
    model.respond = lambda body: (500, {"error": "out of memory"})
    press(page, "Compact")
    press(page, "Compact")
    expect(page.get_by_role("alert")).to_contain_text("No summary was made")
    model.respond = lambda body: "The user is making tabbouleh with herbs from the balcony, and asked how to cut them."
    press(page, "Compact")
    expect(page.locator(".aside")).to_contain_text("The user is making tabbouleh")
    supper.say("Go on")
    assert "The user is making tabbouleh" in model.added
    press(page, "Forget")
    press(page, "Forget")
    expect(page.get_by_role("heading", level=1)).to_have_text("Chats")
    expect(page.get_by_role("link", name="Supper")).to_have_count(0)
    assert not memory.chats.exists("supper")


def test_learned_items_show_their_source_and_are_confirmed_edited_or_rejected(page, memory, supper):
    page.goto("/learned")
    press(page, "Confirm User prefers trains to flying")
    told(page, "Confirmed")
    press(page, "Edit User bakes bread on Sundays")
    page.keyboard.type(" and Fridays\n")
    told(page, "Changed")
    page.get_by_label("Reject User's balcony").click()
    told(page, "Rejected")
    kept = {item.text: item.confirmed for item in memory.learned.items()}
    assert kept == {"User prefers trains to flying": True, "User bakes bread on Sundays and Fridays": True}
    page.locator("figure", has_text="I prefer trains to flying").get_by_role("link").click()
    expect(page.locator("#here")).to_contain_text("I prefer trains to flying")


def test_any_change_in_the_history_can_be_undone(page, memory, chat):
    chat(chat="c").say("remember global: Tea: green")
    memory.remember("Pet: cat")
    page.goto("/history")
    press(page, "Undo Remember Tea: green")
    expect(page.get_by_role("listitem").last).to_contain_text("Undone")
    assert facts(memory) == ["Pet: cat"]


def test_status_shows_the_server_and_failed_jobs_and_keeps_itself_current(page, memory, model):
    model.load(8192)
    model.respond = lambda body: (500, {"error": "out of memory"})
    page.goto("/status")
    expect(page.locator(".panel").first).to_contain_text("8,192 tokens")
    memory.chats.append(Header(id="b", title="Bees"), [Message(role="user", content="I keep bees.")])
    memory.learning.run()
    expect(page.get_by_role("listitem")).to_contain_text("out of memory")
    model.respond = lambda body: json.dumps({"1": ["User keeps bees", "years"]})
    press(page, "Try the jobs again")
    expect(page.get_by_text("Nothing has failed")).to_be_visible()
    model.pages.clear()
    expect(page.locator(".panel").first).to_contain_text("does not list its models")


def test_settings_models_the_theme_and_the_profile_are_chosen(page, memory):
    guest = memory.profile("Guest/2")
    page.goto("/settings")
    page.get_by_role("switch", name="Archive chats").press("Space")
    expect(page.get_by_role("switch", name="Archive chats", checked=False)).to_be_focused()
    page.get_by_role("combobox", name="Model that learns").select_option("m")
    press(page, "Save Model that learns")
    assert eventually(lambda: (memory.settings.record, memory.settings.extract_model) == (False, "m"))
    expect(page.get_by_role("button", name="Save Model that learns")).to_have_count(0)
    page.get_by_role("radio", name="Dark").check()
    page.get_by_role("link", name="guest/2").click()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("link", name="Facts").click()
    page.get_by_label("New fact").fill("Pet: cat")
    press(page, "Remember")
    told(page, "Pet: cat")
    assert (facts(memory), facts(guest)) == ([], ["Pet: cat"])


def test_html_scripts_and_images_in_a_memory_do_nothing(page, memory, model):
    trap = f"<script>window.ran=1</script><img src={model.url}/a onerror='window.ran=1'> ![b]({model.url}/b)"
    memory.remember(f"Trap: {trap}")
    memory.chats.append(Header(id="t"), [Message(role=role, content=trap) for role in ("user", "assistant")])
    for path in ("/item?id=chat:t", "/?q=trap", "/facts"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text("<script>window.ran=1</script>")
    page.get_by_label("Forget Trap").click()
    told(page, "<script>")
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 360)])
def test_every_view_is_accessible_and_fits_its_window(page, memory, supper, axe, scheme, width):
    memory.profile("guest")
    memory.remember(f"Link: {'long' * 60}")
    page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
    page.set_viewport_size({"width": width, "height": 800})
    found = []

    def check():
        found.extend(
            (page.url, violation["id"], node["html"])
            for violation in page.evaluate("axe.run()")["violations"]
            for node in violation["nodes"]
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

    for path in VIEWS:
        page.goto(path)
        page.evaluate(axe)
        check()
        for opener in (".given summary", ".tick input", "[data-edits]", "[data-opens]"):
            if page.locator(opener).count():
                page.locator(opener).first.click()
                check()
    assert found == []
