"""The page over plain HTTP: what it escapes, whom it refuses, and how it pages."""

import re
import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import eventually, http

from backstory.base.history import USER
from backstory.doors.page import markup, site
from backstory.kinds import notes
from backstory.kinds.archive import Header, Message
from backstory.work.browsing.finding import matches
from backstory.work.browsing.paging import SIZE, page_from, page_of

HOSTILE = "\"'><img src=//example.invalid/a onerror=alert(1)><script>alert(2)</script> ![b](http://example.invalid/b)"
FRIEND = "http://localhost:3000"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def active(self):
        """Whatever could run or fetch, apart from the page's own files."""
        return [
            (tag, name, value)
            for tag, attributes in self.tags
            for name, value in [*attributes.items(), *([("src", "")] if tag == "script" and not attributes else [])]
            if name.startswith("on")
            or name == "style"
            or (name == "src" and not value.startswith("/static/"))
            or (name == "href" and not re.match(r"(?i)$|#|/(?!/)|https?://|mailto:", value))
        ]


@pytest.fixture
def memory(memory):
    memory.home.configure({"embedder": "none", "allowed_origins": [FRIEND], "learn": False})
    return memory


@pytest.fixture
def see(url, memory):
    def get(path, status=200, **query):
        memory.library.settle(10)
        response = http.get(url + path + (f"?{urlencode(query)}" if query else ""))
        assert response.status_code == status, response.text
        return Parsed(response.text)

    return get


@pytest.fixture
def do(url):
    return lambda action, **form: http.post(f"{url}/do/{action}", data=form, headers={"origin": url}).json()


def talk(memory, id, *texts, **header):
    messages = [Message(role=("user", "assistant")[i % 2], content=text) for i, text in enumerate(texts)]
    memory.chats.append(Header(id=id, **header), messages)


def test_stored_text_is_only_text_in_every_view(memory, see, chat, model):
    memory.remember(f"Trap: {HOSTILE}")
    talk(memory, HOSTILE, f"trap {HOSTILE}", f"[a](javascript:alert(3)) {HOSTILE}", title=HOSTILE, space=HOSTILE)
    seed = memory.save(HOSTILE, "a' onclick='b", "c&lt;#d").name
    with memory.home.change(USER) as change:
        note = memory.notes.write_note(HOSTILE, f"trap {HOSTILE}", change, [HOSTILE], HOSTILE).id
    model.replies = [HOSTILE]
    chat(chat="live").say("What is the trap?")
    pages = [see(f"/{view}") for view in ("facts", "saved", "notes", "chats", "history", "")]
    pages += [see("/item", id=id) for id in (f"chat:{HOSTILE}", "chat:live", f"seed:{seed}", note)]
    pages += [see("/", q="trap"), see("/", q=HOSTILE), see("/notes", tag=HOSTILE), see("/", 404, profile=HOSTILE)]
    assert [page.active for page in pages] == [[]] * len(pages)
    assert all("<img src=//example.invalid/a" in page.text for page in pages)


@given(st.lists(st.sampled_from([HOSTILE, *"[]()<>!`*|-:\n \"'", "javascript:a", "data:text/html,a", "http://a"])))
def test_no_markdown_runs_or_fetches_anything(pieces):
    assert Parsed(markup.markdown("".join(pieces))).active == []


@given(st.text(), st.text(max_size=20))
def test_highlighting_never_changes_a_text(text, query):
    assert "".join(piece for piece, _ in matches(text, query + text[:5])) == text


@pytest.mark.parametrize(
    ("text", "query", "marked"),
    [("Watering cafés, twice", "water the CAFE", ["Watering", "cafés"]), ("我喜欢喝绿茶", "绿茶", ["绿茶"])],
)
def test_matches_are_marked_as_search_finds_them(text, query, marked):
    assert [piece for piece, hit in matches(text, query) if hit] == marked


@pytest.mark.parametrize("typed", ["ga", "gard", "garden", "gardeni", "gardening"])
def test_a_word_is_found_while_it_is_being_typed(memory, see, typed):
    memory.remember("Hobby: gardening")
    assert "Hobby: gardening" in see("/", q=typed).text


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"origin": "null"},
        {"origin": "http://example.invalid"},
        {"origin": FRIEND},
        {"origin": "OWN", "sec-fetch-site": "same-site"},
        {"origin": "OWN", "sec-fetch-dest": "iframe"},
    ],
)
def test_only_the_page_itself_may_write(url, memory, headers):
    headers = {name: value.replace("OWN", url) for name, value in headers.items()}
    assert http.post(f"{url}/do/remember", data={"text": "Pet: cat"}, headers=headers).status_code == 403
    assert memory.facts.all() == []


def test_a_get_writes_nothing_and_the_page_is_not_for_frames_or_other_origins(url, memory, see):
    assert http.get(f"{url}/do/remember?text=Pet:+cat", headers={"origin": url}).status_code == 405
    assert "no profile “new”" in see("/facts", 404, profile="new").text
    assert not memory.facts.all() and not (memory.home.root / "profiles").exists()
    assert http.get(url, headers={"sec-fetch-dest": "iframe"}).status_code == 403
    assert http.get(f"{url}/facts", headers={"origin": FRIEND}).status_code == 403
    assert http.get(f"{url}/health", headers={"origin": FRIEND}).status_code == 200
    policy = http.get(url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_the_token_is_the_pages_password(url, memory):
    memory.home.configure({"token": "sesame"})
    assert [http.get(url, auth=("", password)).status_code for password in ("wrong", "sesame")] == [401, 200]


def test_every_view_of_an_empty_store_shows(see):
    assert "Welcome to Backstory" in see("/").text
    for view in site.VIEWS:
        assert see(f"/{view}", 404 if view == "item" else 200, page="9" * 30).active == []


def test_opening_a_note_or_a_skills_file_reads_no_other_note(memory, see, monkeypatch):
    texts = {"a.markdown": "Some *leeks*.", "b.md": "Beets.", "ship/SKILL.md": "Steps.", "ship/run.sh": "make"}
    with memory.home.change(None) as change:
        for name, text in texts.items():
            change.write(memory.home.root / "notes" / name, text)
    memory.library.settle(10)
    described, summary = [], notes._summary
    monkeypatch.setattr(notes, "_summary", lambda file: described.append(file.id) or summary(file))
    assert ("em", {}) in see("/item", id="note:a.markdown").tags
    assert "/item?id=skill%3Aship" in [a.get("href") for _, a in see("/item", id="skill:ship/run.sh").tags]
    assert described == ["note:a.markdown", "skill:ship"]


def test_status_shows_what_learning_says_of_itself_and_each_failure_once(memory, see, model):
    memory.home.configure({"extract_model": "small: v2; fast"})
    model.respond = lambda body: (500, {"error": "out of memory"})
    talk(memory, "bees", "I keep bees.")
    memory.learning.run()
    text = see("/status").text
    assert "small: v2; fast" in text
    assert text.count("out of memory") == 1


def test_chats_are_paged_with_the_latest_first(memory, see):
    for number in range(2 * SIZE + 5):
        talk(memory, f"c{number}", f"Topic-{number} about kites", created=f"{1900 + number}-01-01T00:00:00")

    def topics(path, page, **query):
        return list(dict.fromkeys(map(int, re.findall(r"Topic-(\d+)", see(path, page=page, **query).text))))

    assert [n for page in (1, 2, 3) for n in topics("/chats", page)] == list(range(2 * SIZE + 4, -1, -1))
    assert topics("/chats", 99) == topics("/chats", 3)
    assert topics("/chats", "-1") == topics("/chats", "x") == topics("/chats", 1)
    assert sorted(n for page in (1, 2, 3) for n in topics("/", page, q="kites")) == list(range(2 * SIZE + 5))


def test_a_link_to_a_message_opens_the_page_that_holds_it(memory, see, do):
    talk(memory, "long", *(f"Line-{number}." for number in range(1, 101)))
    page = see("/item", id="chat:long#86")
    assert re.findall(r"Line-(\d+)", page.text)[-20:] == [str(number) for number in range(81, 101)]
    assert [a["value"] for _, a in page.tags if a.get("name") == "reply"] == [str(n) for n in range(41, 51)]
    do("save-replies", chat="long", reply=43, category="a", name="b")
    assert [seed.output for seed in memory.seeds.load("a/b.json")] == ["Line-86."]


@given(st.integers(0, 200), st.integers(1, 9))
def test_pages_hold_every_item_once(total, number):
    items = list(range(total))
    last = page_of(items, 1).last
    assert [item for page in range(1, last + 1) for item in page_of(items, page).items] == items
    counted, lazy = page_of(items, number), page_from(iter(items), number)
    assert (lazy.items, lazy.more) == (counted.items, number < last)


def test_a_chat_goes_on_getting_a_file_that_was_moved(memory, do, chat, model):
    talk(memory, "old", "Which knot?", "A bowline.")
    memory.save("old", "boats", "knots")
    (talking := chat(chat="new")).say("Hello")
    do("inject", chat="new", pattern="boats/knots.json")
    do("move-saved", old="boats/knots.json", category="rope", name="loops")
    undo = do("rename-category", old="rope", category="line")["undo"]
    talking.say("Go on")
    assert "[line/loops.json" in model.added
    do("undo", id=undo)
    talking.say("And now?")
    assert "[rope/loops.json" in model.added


def test_what_a_turn_was_given_is_not_shown_once_it_is_forgotten(memory, see, chat):
    [saved] = memory.remember("Pet: axolotl")
    talk(memory, "old", "My kayak is painted vermilion.", "Noted.")
    memory.library.settle(10)
    chat(chat="new").say("What colour is my kayak painted?")
    assert eventually(lambda: {"axolotl", "vermilion"} <= set(re.findall(r"\w+", see("/item", id="chat:new").text)))
    memory.forget(saved.fact.id)
    memory.forget("chat:old")
    assert not re.search("axolotl|vermilion", see("/item", id="chat:new").text)


@pytest.mark.parametrize(
    ("action", "form", "cause"),
    [
        ("remember", {}, "lacks the field “text”"),
        ("edit-fact", {"id": "fact:0000000000", "text": "a"}, "changed or removed meanwhile"),
        ("move-saved", {"old": "../config.toml", "category": "a", "name": "b"}, "moved or deleted meanwhile"),
        ("save-replies", {"reply": ""}, "lacks the field"),
        ("undo", {"id": ""}, "nothing to undo"),
        ("choose", {"name": "note_dirs", "value": "/"}, "changed in config.toml"),
        ("choose", {"name": "recall_tokens", "value": "many"}, "recall_tokens"),
        ("import-history", {"path": " "}, "Give the path"),
        ("import-history", {"path": "no such file"}, "no file or folder"),
        ("import-history", {"path": "~no-such-user/chats"}, "no file or folder"),
        ("purge", {}, "no such action"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(memory, do, action, form, cause):
    before = list(memory.home.history.actions())
    assert cause in do(action, **form)["error"]
    assert list(memory.home.history.actions()) == before


def test_a_setting_that_a_flag_overrides_says_so(do):
    assert "BACKSTORY_UPSTREAM" in do("choose", name="upstream", value="")["message"]


def test_the_server_starts_without_loading_templates():
    code = "import sys, backstory.doors.http.server; print({'jinja2', 'markdown_it'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"
